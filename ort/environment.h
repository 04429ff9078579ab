#pragma once

#include "status.h"

/* lonnx logs nothing, so all that is left of an environment, and of its threading options, is the
 * number of threads for sessions that ask for no pool of their own. */
struct OrtEnv {
    int threads;
};
