#include "../system.h"

#include <direct.h>
#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <stdio.h>
#include <stdlib.h>
#include <windows.h>

/* Windows' shells leave patterns such as input_*.pb to the program. This has them expanded. */
int _dowildcard = -1;

static UINT console_code_page;

static BOOL WINAPI restore_console(DWORD event)
{
    (void)event;
    SetConsoleOutputCP(console_code_page);
    return FALSE; /* Ctrl-C goes on to end the process. */
}

/* The command reads and writes the same bytes as elsewhere: UTF-8, with no carriage returns. */
int wmain(int argc, wchar_t **wide)
{
    char **argv = calloc((size_t)argc + 1, sizeof *argv);
    for (int i = 0; i < argc; i++) {
        const int size = WideCharToMultiByte(CP_UTF8, 0, wide[i], -1, NULL, 0, NULL, NULL);
        if (!argv || !(argv[i] = malloc((size_t)size))) {
            fputs("lonnx: out of memory\n", stderr);
            return EXIT_FAILURE;
        }
        WideCharToMultiByte(CP_UTF8, 0, wide[i], -1, argv[i], size, NULL, NULL);
    }
    _setmode(_fileno(stdout), _O_BINARY);
    _setmode(_fileno(stderr), _O_BINARY);
    console_code_page = GetConsoleOutputCP();
    SetConsoleCtrlHandler(restore_console, TRUE);
    SetConsoleOutputCP(CP_UTF8);
    const int status = cli_main(argc, argv);
    restore_console(0);
    return status;
}

const char cli_separators[] = "/\\";

typedef struct wide_path {
    wchar_t text[4096 + 16];
} wide_path;

/* Makes the path absolute, with the prefix that lifts the limit of 260 characters from a drive's.
 * One that cannot be converted becomes empty, and so names no file. */
static wide_path widen(const char *path)
{
    enum { PREFIX = 4, ROOM = 4096 };
    wide_path given, full = {L"\\\\?\\"};
    wchar_t *rest = full.text + PREFIX;
    if (!MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, given.text, ROOM) ||
        !_wfullpath(rest, given.text, ROOM))
        return (wide_path){L""};
    if (*rest == '\\')
        memmove(full.text, rest, ROOM * sizeof *rest);
    return full;
}

/* The C library's stat gives every file the same inode. */
bool cli_get_facts(const char *path, cli_file_facts *out)
{
    const wide_path wide = widen(path);
    const bool is_device = wcsncmp(wide.text, L"\\\\.\\", 4) == 0; /* A pipe would connect. */
    HANDLE file = is_device ? INVALID_HANDLE_VALUE
                            : CreateFileW(wide.text, FILE_READ_ATTRIBUTES, 0, NULL, OPEN_EXISTING,
                                          FILE_FLAG_BACKUP_SEMANTICS, NULL);
    BY_HANDLE_FILE_INFORMATION facts;
    const bool is_known = file != INVALID_HANDLE_VALUE && GetFileInformationByHandle(file, &facts);
    if (file != INVALID_HANDLE_VALUE)
        CloseHandle(file);
    if (!is_known) {
        errno = ENOENT;
        return false;
    }
    const bool is_folder = facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY;
    *out = (cli_file_facts){facts.dwVolumeSerialNumber,
                            (uint64_t)facts.nFileIndexHigh << 32 | facts.nFileIndexLow, !is_folder,
                            is_folder};
    return true;
}

bool cli_make_folder(const char *path)
{
    const wide_path wide = widen(path);
    return _wmkdir(wide.text) == 0;
}

bool cli_remove_file(const char *path)
{
    const wide_path wide = widen(path);
    return _wunlink(wide.text) == 0;
}

bool cli_list_folder(const char *path, bool (*visit)(void *user, const char *name), void *user)
{
    wide_path pattern = widen(path);
    const size_t length = wcslen(pattern.text);
    if (length)
        wcscat(pattern.text, pattern.text[length - 1] == '\\' ? L"*" : L"\\*");
    struct _wfinddata64_t entry;
    const intptr_t listing = _wfindfirst64(pattern.text, &entry);
    if (listing == -1)
        return false;
    char name[3 * MAX_PATH]; /* A unit of UTF-16 takes up to 3 bytes. */
    do
        WideCharToMultiByte(CP_UTF8, 0, entry.name, -1, name, sizeof name, NULL, NULL);
    while (visit(user, name) && _wfindnext64(listing, &entry) == 0);
    _findclose(listing);
    return true;
}

/* Windows has no streams in memory. T keeps a file in the cache, and D deletes it on closing. */
char *cli_capture(void (*print)(FILE *stream, const void *user), const void *user, size_t *size)
{
    wchar_t *path = _wtempnam(NULL, L"lonnx");
    FILE *stream = path ? _wfopen(path, L"w+bTD") : NULL;
    free(path);
    if (!stream)
        return NULL;
    print(stream, user);
    *size = (size_t)_ftelli64(stream);
    char *bytes = fflush(stream) == 0 && !ferror(stream) ? malloc(*size + 1) : NULL;
    rewind(stream);
    const bool is_read = bytes && fread(bytes, 1, *size, stream) == *size;
    fclose(stream);
    if (is_read)
        return bytes;
    free(bytes);
    return NULL;
}

double cli_now_ms(void)
{
    LARGE_INTEGER count, frequency;
    QueryPerformanceCounter(&count);
    QueryPerformanceFrequency(&frequency);
    return 1e3 * (double)count.QuadPart / (double)frequency.QuadPart;
}

bool cli_has_terminal(void)
{
    HANDLE console = GetStdHandle(STD_ERROR_HANDLE);
    DWORD mode;
    return GetConsoleMode(console, &mode) &&
           SetConsoleMode(console, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

static HANDLE ticker;
static void (*on_tick)(void);

static void CALLBACK run_tick(void *unused, BOOLEAN has_expired)
{
    (void)unused, (void)has_expired;
    on_tick();
}

/* With that flag, ticks do not overlap. */
bool cli_start_ticker(void (*tick)(void))
{
    on_tick = tick;
    return CreateTimerQueueTimer(&ticker, NULL, run_tick, NULL, CLI_TICK_MS, CLI_TICK_MS,
                                 WT_EXECUTEINTIMERTHREAD);
}

void cli_stop_ticker(void)
{
    DeleteTimerQueueTimer(NULL, ticker, INVALID_HANDLE_VALUE);
}
