/* Runs a chain's steps, together where its back end wants that. */
#pragma once

#include "runtime/frame.h"

/* Runs the chain that starts at a step, once all its shapes are inferred. */
lnx_status lnx_run_chain(lnx_frame *frame, size_t first, lnx_error *error);
