/* Listing a folder. */
#pragma once

#include "base/common.h"

typedef lnx_status lnx_entry_fn(void *user, const char *name, lnx_error *error);

/* Calls visit with the name of each entry, in any order, and stops at its first failure. Error
 * messages do not name the folder. */
lnx_status lnx_list_folder(const char *path, lnx_entry_fn *visit, void *user, lnx_error *error);
