#include "os/path.h"

#include <stdlib.h>
#include <sys/stat.h>

int lnx_folder_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash - path + 1) : 0;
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

bool lnx_path_leads_to(const char *path, lnx_file_id id)
{
    lnx_file_id found;
    return lnx_get_file_id(path, &found) && found.device == id.device && found.inode == id.inode;
}

const lnx_path_list *lnx_find_file(const lnx_path_list *list, const char *path)
{
    lnx_file_id id;
    if (!lnx_get_file_id(path, &id))
        return NULL;
    while (list && !lnx_path_leads_to(list->path, id))
        list = list->next;
    return list;
}
