/* What the reference evaluator and the executor of update share. */
#pragma once

#include "ops/infer.h"

/* For a call that the shape function accepted. Refuses a start that is out of range. */
lnx_status lnx_check_starts(const lnx_call *call);

/* Then makes the result from first up to end, counted over the axes before attrs.axis. */
void lnx_update_slabs(const lnx_call *call, size_t first, size_t end);
