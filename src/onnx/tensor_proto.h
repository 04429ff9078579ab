/* TensorProto and SparseTensorProto. */
#pragma once

#include "onnx/model.h"
#include "onnx/wire.h"

/* Reads a tensor however it is stored: raw, in a typed field, or in an external file. */
lnx_status lnx_onnx_read_tensor(lnx_onnx_source *source, lnx_bytes message, lnx_onnx_tensor *out,
                                lnx_error *error);

/* The same, unless the source has a tensor that stands for the initializer. */
lnx_status lnx_onnx_read_initializer(lnx_onnx_source *source, lnx_bytes message,
                                     lnx_onnx_tensor *out, lnx_error *error);

/* Reads a sparse tensor, and makes it dense. */
lnx_status lnx_onnx_read_sparse_tensor(lnx_onnx_source *source, lnx_bytes message,
                                       lnx_onnx_tensor *out, lnx_error *error);

/* Encodes the lnx_onnx_tensor that argument points to. Its name may be NULL. */
lnx_wire_encoder lnx_onnx_encode_tensor;

/* Encodes a tensor's shape, element type and name, but not its data. */
void lnx_onnx_encode_tensor_type(lnx_wire_sink *sink, const lnx_onnx_tensor *named);
