#include "os/path.h"

int lnx_folder_length(const char *path)
{
    int length = (int)strlen(path);
    while (length > lnx_drive_length(path) && !strchr(lnx_separators, path[length - 1]))
        length--;
    return length;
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
