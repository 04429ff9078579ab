/* Keeps the values that outlast a frame's run, copying only those that would be written over. */
#pragma once

#include "runtime/frame.h"

/* Sets one of the frame's outputs, after its last step. */
lnx_status lnx_collect_output(lnx_frame *frame, size_t index, lnx_error *error);
