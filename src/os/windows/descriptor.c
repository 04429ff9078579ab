/* Only 32 bits of a handle count, so that it fits in an int. */
#include "os/descriptor.h"

#include "os/windows/win32.h"

/* Reads through a handle that is not overlapped would wait for one another. */
int lnx_descriptor_open(const char *path)
{
    HANDLE file = lnx_open_shared(path, GENERIC_READ, FILE_FLAG_OVERLAPPED);
    return file ? HandleToLong(file) : -1;
}

int lnx_descriptor_duplicate(int descriptor)
{
    HANDLE self = GetCurrentProcess(), copy;
    if (DuplicateHandle(self, LongToHandle(descriptor), self, &copy, 0, FALSE,
                        DUPLICATE_SAME_ACCESS))
        return HandleToLong(copy);
    lnx_take_last_error();
    return -1;
}

void lnx_descriptor_close(int descriptor)
{
    CloseHandle(LongToHandle(descriptor));
}

static uint64_t join(DWORD high, DWORD low)
{
    return (uint64_t)high << 32 | low;
}

/* Windows counts in steps of 100 ns. Only differences matter, so its year 1601 stays the origin. */
static struct timespec time_of(uint64_t steps)
{
    return (struct timespec){(time_t)(steps / 10000000), (long)(steps % 10000000 * 100)};
}

bool lnx_descriptor_info(int descriptor, lnx_file_info *out)
{
    HANDLE file = LongToHandle(descriptor);
    *out = (lnx_file_info){.type = LNX_SPECIAL_FILE};
    if (GetFileType(file) != FILE_TYPE_DISK)
        return true;
    BY_HANDLE_FILE_INFORMATION facts;
    FILE_BASIC_INFO times;
    if (!GetFileInformationByHandle(file, &facts) ||
        !GetFileInformationByHandleEx(file, FileBasicInfo, &times, sizeof times))
        return lnx_take_last_error();
    *out = (lnx_file_info){
        .id = {facts.dwVolumeSerialNumber, join(facts.nFileIndexHigh, facts.nFileIndexLow)},
        .type = facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY ? LNX_FOLDER : LNX_REGULAR_FILE,
        .size = join(facts.nFileSizeHigh, facts.nFileSizeLow),
        .mode = facts.dwFileAttributes,
        .link_count = facts.nNumberOfLinks,
        .written = time_of(times.LastWriteTime.QuadPart),
        .status_changed = time_of(times.ChangeTime.QuadPart)};
    return true;
}

int64_t lnx_descriptor_read(int descriptor, void *out, size_t size, uint64_t offset)
{
    HANDLE file = LongToHandle(descriptor);
    OVERLAPPED request = {.Offset = (DWORD)offset,
                          .OffsetHigh = (DWORD)(offset >> 32),
                          .hEvent = CreateEventW(NULL, TRUE, FALSE, NULL)};
    DWORD count = 0;
    const bool has_begun =
        request.hEvent && (ReadFile(file, out, (DWORD)lnx_min(size, MAXLONG), NULL, &request) ||
                           GetLastError() == ERROR_IO_PENDING);
    const bool is_done = (has_begun && GetOverlappedResult(file, &request, &count, TRUE)) ||
                         GetLastError() == ERROR_HANDLE_EOF || lnx_take_last_error();
    if (request.hEvent)
        CloseHandle(request.hEvent);
    return is_done ? (int64_t)count : -1;
}

void *lnx_descriptor_map(int descriptor, size_t size)
{
    HANDLE mapping = CreateFileMappingW(LongToHandle(descriptor), NULL, PAGE_READONLY, 0, 0, NULL);
    void *data = mapping ? MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, size) : NULL;
    if (!data)
        lnx_take_last_error();
    if (mapping)
        CloseHandle(mapping);
    return data;
}

void lnx_descriptor_unmap(void *data, size_t size)
{
    (void)size;
    UnmapViewOfFile(data);
}

struct timespec lnx_file_clock(void)
{
    FILETIME now;
    GetSystemTimeAsFileTime(&now);
    return time_of(join(now.dwHighDateTime, now.dwLowDateTime));
}
