/* Writes a decoded model, which may have been edited, as an ONNX file. */
#pragma once

#include "onnx/model.h"

#define LNX_PROTOBUF_LIMIT ((size_t)INT32_MAX)

/* What model.h does not decode, such as metadata, is copied from the encoded bytes that the model,
 * its graphs and its nodes point to. If the file would pass inline_limit, large tensors go to
 * PATH.data, or to PATH.N.data if that is among the source's paths. The first opset must be the
 * default domain's. */
lnx_status lnx_onnx_write_model(const lnx_onnx_model *model, const char *path, size_t inline_limit,
                                lnx_error *error);

/* The same for a model whose calls have not been inlined: it keeps the model's functions. */
lnx_status lnx_onnx_copy_model(const lnx_onnx_model *model, const char *path, lnx_error *error);

/* The size that the file has with all its tensors inline. */
size_t lnx_onnx_encoded_size(const lnx_onnx_model *model);
