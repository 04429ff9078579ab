/* The epilogue of a float layer, for rows of sums that all belong to one channel. */
#pragma once

#include "cpu/kernels/kernels.h"

/* rows.x is ignored: the rows are those of sums, which are overwritten, with what lies between
 * them. residual is NULL, or is laid out as rows.y. Those of the epilogue are not used. */
void lnx_finish_channel(const lnx_kernels *k, const lnx_epilogue *e, size_t channel, float *sums,
                        lnx_strided_rows rows, const float *residual);
