/* Finds the constants that scale a value's channels, which lie along its last axis. */
#pragma once

#include "onnx/edit.h"

/* The constant vector, such as a norm's scale, that multiplies x's channels, or NULL. */
const lnx_tensor *lnx_find_gains(const lnx_edit_value *x, size_t channels);

/* Takes a Mul whose input 1 is a vector of positive constants. If the constants that make its input
 * 0 can be multiplied by them in its place, its readers get that input. The editor must be swept.
 */
void lnx_fold_gains(lnx_editor *e, lnx_edit_node *mul);
