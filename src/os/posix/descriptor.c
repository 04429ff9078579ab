#include "os/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "os/posix/extensions.h"

int lnx_descriptor_open(const char *path)
{
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* Opening a FIFO would block. */
}

int lnx_descriptor_duplicate(int descriptor)
{
    return fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
}

void lnx_descriptor_close(int descriptor)
{
    close(descriptor);
}

bool lnx_descriptor_info(int descriptor, lnx_file_info *out)
{
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return false;
    *out = (lnx_file_info){.id = {status.st_dev, status.st_ino},
                           .type = S_ISREG(status.st_mode)   ? LNX_REGULAR_FILE
                                   : S_ISDIR(status.st_mode) ? LNX_FOLDER
                                                             : LNX_SPECIAL_FILE,
                           .size = status.st_size,
                           .mode = status.st_mode,
                           .link_count = status.st_nlink};
    lnx_take_file_times(out, &status);
    return true;
}

int64_t lnx_descriptor_read(int descriptor, void *out, size_t size, uint64_t offset)
{
    ssize_t count;
    do
        count = pread(descriptor, out, size, (off_t)offset);
    while (count < 0 && errno == EINTR);
    return count;
}

void *lnx_descriptor_map(int descriptor, size_t size)
{
    void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    return data == MAP_FAILED ? NULL : data;
}

void lnx_descriptor_unmap(void *data, size_t size)
{
    munmap(data, size);
}
