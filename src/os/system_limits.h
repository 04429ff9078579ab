/* How many cores and how much memory and cache the process may use. */
#pragma once

#include "base/common.h"

/* The smaller of the affinity mask's count and the cgroup's quota, and at least 1. */
size_t lnx_allowed_cores(void);

/* The smaller of the machine's bytes and the cgroup's. */
size_t lnx_allowed_memory(void);

/* The size of a core's second-level cache, or a usual one if the system does not tell. */
size_t lnx_cache_bytes(void);

/* The tightest quota of the process's cgroups and their ancestors, or SIZE_MAX. The controller is
 * "cpu", for whole cores, or "memory", for bytes. membership is a file like /proc/self/cgroup, and
 * root is where cgroups are mounted. */
size_t lnx_cgroup_quota(const char *controller, const char *membership, const char *root);
