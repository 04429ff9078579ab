/* The quotas of Linux's control groups. */
#pragma once

#include "base/common.h"

/* The tightest quota of the process's cgroups and their ancestors, or SIZE_MAX. The controller is
 * "cpu", for whole cores, or "memory", for bytes. membership is a file like /proc/self/cgroup, and
 * root is where cgroups are mounted. */
size_t lnx_cgroup_quota(const char *controller, const char *membership, const char *root);
