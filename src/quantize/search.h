/* Finds the fewest layers to keep wider for a fidelity. */
#pragma once

#include "quantize/trial.h"

/* Starts from a trial with every layer narrow that falls short of the settings' min_sqnr. Leaves
 * the layers with precisions that reach it, or fails with LNX_UNSUPPORTED and what was reached. */
lnx_status lnx_search_precisions(lnx_trial *t, lnx_error *error);
