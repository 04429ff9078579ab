/* The number of channels in a block of the NCHWc layout. It is 16 if onnxruntime saved the model on
 * a processor with AVX-512 or on Arm, and else 8, and the model does not say which. */
#pragma once

#include "import/rule.h"

/* Works it out from the model's shapes, or else from its weights. If neither tells, it is what
 * onnxruntime would take on this processor. */
int lnx_block_size(lnx_node_context *n);
