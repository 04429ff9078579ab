/* Questions about paths, and about which file a path leads to. On Windows a path is UTF-8. */
#pragma once

#include "base/common.h"

enum { LNX_MAX_PATH = 4096 }; /* Linux's PATH_MAX, which counts the NUL. */

/* The characters that stand between the parts of a path. A slash is one on every system. */
extern const char lnx_separators[];

/* The length of a drive's name at the start of the path, such as "C:", or 0. */
int lnx_drive_length(const char *path);

/* The length of the path's folder, with its last separator. */
int lnx_folder_length(const char *path);

/* Makes the path absolute and resolves its links. The result has no separator but the slash.
 * False leaves the cause in errno. */
bool lnx_real_path(const char *path, char out[LNX_MAX_PATH]);

bool lnx_is_dangling_link(const char *path);

/* Two paths lead to the same file, by whatever spelling or link, if these bytes are equal. */
typedef struct lnx_file_id {
    uint64_t device, inode;
} lnx_file_id;

/* False leaves the cause in errno. */
bool lnx_get_file_id(const char *path, lnx_file_id *out);

bool lnx_path_leads_to(const char *path, lnx_file_id id);

typedef struct lnx_path_list {
    const char *path;
    const struct lnx_path_list *next;
} lnx_path_list;

/* The entry that leads to the same file as path, or NULL. */
const lnx_path_list *lnx_find_file(const lnx_path_list *list, const char *path);
