/* Operators with regions. Their rules give the results' types, and the runtime runs them. */
#include "ops/ops.h"

const lnx_op lnx_op_if = {.name = "if", .required = 1, .traits = LNX_VARIADIC | LNX_HAS_REGIONS};
