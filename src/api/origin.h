/* Where an open model came from, so that it can be read again. Of a file it keeps only enough to
 * find it and to tell whether it has changed. Threads and models may share an origin. */
#pragma once

#include "onnx/model.h"

typedef struct lnx_origin lnx_origin;

/* Makes the origin of a source that has been read from that file. With holds, the files stay open,
 * so that they may be renamed or deleted. */
lnx_status lnx_origin_of_files(const lnx_onnx_source *source, const lnx_file *file, bool holds,
                               lnx_origin **out, lnx_error *error);

/* Makes the origin of a model in memory. Unless they are copied, the bytes must outlive it. */
lnx_status lnx_origin_of_bytes(lnx_bytes bytes, bool copies, lnx_origin **out, lnx_error *error);

/* An origin is reference-counted. Releasing accepts NULL. */
lnx_origin *lnx_origin_share(lnx_origin *origin);
void lnx_origin_release(lnx_origin *origin);

/* Opens the model's source again, without decoding it. The source needs closing after a failure
 * too. Opening and the checksum both fail if a file has changed, or for a NULL origin. */
lnx_status lnx_origin_open(const lnx_origin *origin, lnx_onnx_model *onnx, lnx_error *error);
lnx_status lnx_origin_checksum(const lnx_origin *origin, uint64_t *out, lnx_error *error);
