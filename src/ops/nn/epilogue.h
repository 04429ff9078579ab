/* What the five layer operators share. ops/ops.h gives the arithmetic. */
#pragma once

#include "ops/nn/activation.h"

#define LNX_EPILOGUE_ATTRS                                                                        \
    LNX_DTYPE_ATTR, LNX_ACTIVATION_ATTRS(layer.activation), LNX_ATTR(FLAG, layer, residual_last), \
        LNX_ATTR(BOUNDS, layer, clamp), LNX_INT_ATTR(layer, zero, 0, UINT8_MAX),                  \
        LNX_ATTR(QADD, layer, add)

bool lnx_check_layer(const lnx_node *node);
double lnx_layer_multiply_adds(const lnx_call *call);

/* Checks the operands' types and sets the result's, once its shape is set. */
lnx_status lnx_infer_epilogue(const lnx_call *call);

/* Widens X and W to double in the call's scratch, each less its zero point. w_zero is W_ZERO,
 * shaped to broadcast to W. Sums of 8-bit products are exact in double. */
lnx_status lnx_widen_operands(const lnx_call *call, const lnx_tensor *w_zero, const double **x,
                              const double **w);

/* Applies the epilogue to one sum of products, and stores it. */
void lnx_finish_element(const lnx_call *call, size_t index, double sum);

uint8_t lnx_add_quantized(const lnx_qadd *add, uint8_t a, uint8_t b);
