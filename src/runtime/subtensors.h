/* Puts the parts of a concat, a split or a slice within the memory of the whole, so that nothing is
 * copied. plan.h describes the result, at lnx_subtensor. */
#pragma once

#include "runtime/plan.h"

/* Sets the subtensor of each of the plan's slots, but not of its regions'. Steps need their
 * executors. */
lnx_status lnx_plan_subtensors(lnx_plan *plan, lnx_arena *arena, lnx_error *error);
