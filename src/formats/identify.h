/* Says what a file is, once it has turned out not to be what was asked for. */
#pragma once

#include "os/file.h"

typedef struct lnx_file_kind {
    const char *name; /* With its article. */
    const char *advice;
    bool is_stand_in; /* It came in the real file's place, so the advice suits any file. */
} lnx_file_kind;

/* Goes by the first bytes and the outermost fields. NULL for a file of no known kind. */
const lnx_file_kind *lnx_identify(lnx_bytes file);

bool lnx_is_lfs_pointer(lnx_bytes file);

/* Replaces the error about an input's file, if that is of another known kind. Gives whether it is.
 */
bool lnx_explain_input_file(lnx_bytes file, lnx_error *error);

/* Refuses a file that is no whole ModelProto, as what it is instead. */
lnx_status lnx_check_model_file(lnx_bytes file, lnx_error *error);
