/* Says what a file is, once it has turned out not to be what was asked for. */
#pragma once

#include "base/common.h"

typedef struct lnx_file_kind {
    const char *name; /* The name begins with "a" or "an", where it needs one. */
    const char *advice;
    bool is_stand_in; /* The file came in the real one's place, whatever that was to hold. */
} lnx_file_kind;

/* Judges by the first bytes and the outermost fields. Returns NULL for a file of no known kind. */
const lnx_file_kind *lnx_identify(lnx_bytes file);

bool lnx_is_lfs_pointer(lnx_bytes file);

/* If an input's file is of another known kind, says so in the error and returns true. */
bool lnx_explain_input_file(lnx_bytes file, lnx_error *error);

/* Refuses a file that is no whole ModelProto, and says what it is instead. */
lnx_status lnx_check_model_file(lnx_bytes file, lnx_error *error);
