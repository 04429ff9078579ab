#include "os/folder.h"

#include <dirent.h>
#include <errno.h>

#include "base/error.h"

lnx_status lnx_list_folder(const char *path, lnx_entry_fn *visit, void *user, lnx_error *error)
{
    DIR *listing = opendir(path);
    if (!listing)
        return lnx_fail(error, LNX_IO_ERROR, "cannot list the folder: %s", strerror(errno));
    lnx_status status = LNX_OK;
    for (const struct dirent *entry; status == LNX_OK && (entry = readdir(listing));)
        status = visit(user, entry->d_name, error);
    closedir(listing);
    return status;
}
