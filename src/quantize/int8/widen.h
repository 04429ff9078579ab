/* Makes a draft of float16 or bfloat16 compute in float32, whose scales have the range and the
 * digits that quantization needs. Its ports and initializers keep their types. */
#pragma once

#include "onnx/edit.h"

/* The cast of a constant has that constant's type and data as what is known of it. */
void lnx_widen_graph(lnx_editor *e);
