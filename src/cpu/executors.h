/* The CPU back end's table of executors. Most of them cut a step's work into tasks, and run vector
 * kernels on those. */
#pragma once

#include "runtime/executor.h"

/* In order of preference, and ended by NULL. The first that matches a node runs it, and every node
 * matches one. */
extern const lnx_executor *const lnx_cpu_executors[];
