/* Gives a step's results their memory in a run: a bound buffer, an allocation, a part of a larger
 * value, or a state slot's storage. */
#pragma once

#include "runtime/frame.h"

/* Gives the tensor the value's own memory, which is its bound buffer if it fits there. */
lnx_status lnx_place(lnx_frame *frame, const lnx_value *value, lnx_tensor *tensor,
                     lnx_error *error);

/* Places a result whose shape is inferred, which may be a subtensor. */
lnx_status lnx_place_result(lnx_frame *frame, const lnx_value *value, lnx_error *error);

/* The step's lnx_job.strides, once its results are placed. */
const size_t *lnx_list_strides(const lnx_frame *frame, const lnx_step *step);

/* Places all the step's results, and runs its executor unless there is nothing to compute. */
lnx_status lnx_place_and_run(lnx_frame *frame, const lnx_step *step, lnx_job *job);
