/* Which of a plan's inputs a state slot may extend in place. */
#pragma once

#include "runtime/plan.h"

/* Sets is_cache in the inputs' slots. The steps need their executors. */
lnx_status lnx_find_caches(lnx_plan *plan, lnx_error *error);
