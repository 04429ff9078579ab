/* The parts of detectors that vendors' rules share with the standard ones. */
#pragma once

#include "import/rule.h"

/* Emits nms on its five operands, and returns only the rows that it selects. */
lnx_value *lnx_select_boxes(lnx_builder *b, const lnx_attrs *attrs, lnx_value *const in[5]);
