/* How many cores and how much memory and cache the process may use. */
#pragma once

#include "base/common.h"

/* The cores that the process may run on, within any cgroup's quota, and at least 1. */
size_t lnx_allowed_cores(void);

/* The machine's bytes, or the quota of a cgroup or a job object if that is smaller. */
size_t lnx_allowed_memory(void);

/* The size of a core's second-level cache, or a usual one if the system does not tell. */
size_t lnx_cache_bytes(void);

/* What the system says that size is, or 0. */
size_t lnx_reported_cache_bytes(void);
