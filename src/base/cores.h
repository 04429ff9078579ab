/* How many cores the process may use. */
#pragma once

#include "base/common.h"

/* The smaller of the affinity mask's count and the cgroup's quota, and at least 1. */
size_t lnx_allowed_cores(void);

/* The tightest CPU quota of the process's cgroups and their ancestors, rounded up to whole cores,
 * or SIZE_MAX. membership is a file like /proc/self/cgroup, and root is where cgroups are mounted.
 */
size_t lnx_cgroup_cores(const char *membership, const char *root);
