/* NumPy's .npz files: zip archives of .npy files. Only the parts that are needed are loaded. */
#pragma once

#include "formats/npy.h"

typedef struct lnx_npz {
    const lnx_file *file;
    lnx_bytes directory; /* The archive's central directory, whose entries have been checked. */
} lnx_npz;

/* Whether an open file, which need not be loaded, begins as a zip archive does. */
bool lnx_npz_detect(const lnx_file *file);

lnx_status lnx_npz_open(lnx_npz *npz, const lnx_file *file, lnx_error *error);

bool lnx_npz_has(const lnx_npz *npz, const char *name);

/* Reads the array of that name as lnx_npy_read does. NULL names the only one. */
lnx_status lnx_npz_read(const lnx_npz *npz, const char *name, lnx_tensor *out, lnx_buffer *storage,
                        lnx_error *error);
