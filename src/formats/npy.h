/* NumPy's .npy files. */
#pragma once

#include "base/buffer.h"
#include "base/tensor.h"
#include "os/file.h"
#include "os/output.h"

bool lnx_npy_detect(lnx_bytes file);

/* Reads any header version, byte order and element order into storage. Text becomes UTF-8. */
lnx_status lnx_npy_read(lnx_bytes file, lnx_tensor *out, lnx_buffer *storage, lnx_error *error);

/* Writes the lnx_tensor that argument points to. */
lnx_file_writer lnx_npy_write;
