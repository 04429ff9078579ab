/* Descriptions of types and shapes. */
#pragma once

#include "status.h"

ONNXType ort_kind_of(lnx_dtype dtype);
ONNXTensorElementDataType ort_element_type(lnx_dtype dtype);
/* LNX_UNDEFINED for a number that is no element type. */
lnx_dtype ort_dtype(ONNXTensorElementDataType type);

/* The caller releases the description. */
OrtStatus *ort_describe_port(const lnx_port *port, OrtTypeInfo **out);
OrtStatus *ort_describe_output(const lnx_port *port, OrtTypeInfo **out);
OrtStatus *ort_describe_tensor(const lnx_tensor *tensor, OrtTypeInfo **out);
