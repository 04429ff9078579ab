/* SequenceProto, OptionalProto and MapProto. */
#pragma once

#include "onnx/tensor_proto.h"

/* Reads whichever message holds a value of the port's type, into the source's arena. */
lnx_status lnx_onnx_read_value(lnx_onnx_source *source, lnx_bytes message, const lnx_port *port,
                               lnx_tensor *out, lnx_error *error);

/* Encodes the lnx_tensor that argument points to, as the message for its type. */
lnx_wire_encoder lnx_onnx_encode_value;
