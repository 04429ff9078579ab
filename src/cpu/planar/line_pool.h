/* Max and average pools of planes, which read their input where it lies. They combine the lines of
 * a window into one padded line, and then pool along that. */
#pragma once

#include "runtime/executor.h"

/* The taps along one axis that an average counts. */
size_t lnx_counted_taps(const lnx_call *call, const lnx_geometry *g, int axis, size_t out);

/* Sets *is_done to whether it gave the result. It leaves very long lines alone, and a maximum that
 * could be -0, where the order of the taps decides between equal zeros. */
lnx_status lnx_pool_by_lines(const lnx_job *job, const lnx_geometry *g, bool *is_done);
