/* Helpers for the executors that take row strides. */
#pragma once

#include "cpu/parallel.h"

/* For lnx_executor.takes_stride. The first allows one to each tensor whose rows are long enough for
 * lnx_for_rows, and the second to operand 0 and the result. */
bool lnx_takes_long_strides(const lnx_node *node, size_t tensor);
bool lnx_takes_main_strides(const lnx_node *node, size_t tensor);

/* Gives an operand of an iterator that is not started the row stride of one of the job's operands
 * or of its first result. The iterator must have that tensor as dense, with its axes in order. */
void lnx_apply_stride(lnx_iterator *iter, int operand, const lnx_job *job, size_t tensor);

/* Starts an iterator over the result, with each of the operands that are present broadcast to it.
 */
void lnx_start_rows(lnx_iterator *iter, const lnx_job *job);

/* As lnx_for_elements, for a job whose result and operand 0 may have strides. Those have whole
 * bytes and one shape, and there are at most three operands. */
void lnx_for_strided_elements(const lnx_job *job, size_t element_cost, lnx_row_fn *run);
