#include "os/path.h"

#include <stdlib.h>
#include <sys/stat.h>

const char lnx_separators[] = "/";

int lnx_drive_length(const char *path)
{
    (void)path;
    return 0;
}

bool lnx_real_path(const char *path, char out[LNX_MAX_PATH])
{
    return realpath(path, out);
}

bool lnx_is_dangling_link(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && stat(path, &status) != 0;
}

bool lnx_get_file_id(const char *path, lnx_file_id *out)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return false;
    *out = (lnx_file_id){status.st_dev, status.st_ino};
    return true;
}
