/* What the reference evaluator and the executor of cache_update share. */
#pragma once

#include "ops/infer.h"

/* Refuses a start that is out of range, in a call that the shape function accepted. */
lnx_status lnx_check_starts(const lnx_call *call);

/* Makes slabs of the result, once the starts are checked. The axes before attrs.axis count them. */
void lnx_update_slabs(const lnx_call *call, size_t first, size_t end);
