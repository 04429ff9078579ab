/* Every kernel, for the instruction set whose vector.h came before. */
#pragma once

#include "cpu/kernels/templates/circular.h"
#include "cpu/kernels/templates/elementwise.h"
#include "cpu/kernels/templates/functions.h"
#include "cpu/kernels/templates/half.h"
#include "cpu/kernels/templates/input_buffer.h"
#include "cpu/kernels/templates/lowbit.h"
#include "cpu/kernels/templates/matrix_vector.h"
#include "cpu/kernels/templates/reduce.h"
#include "cpu/kernels/templates/tile.h"
#include "cpu/kernels/templates/transpose.h"
#include "cpu/kernels/templates/winograd.h"

#define KERNEL_TABLE                                                                            \
    .lanes = LANES, .floats = &float_products, .bytes = &byte_products,                         \
    .small_bytes = &small_products, .prepare = prepare, .finish = finish_stored,                \
    .gemv_lowbit = gemv_lowbit, .unpack_lowbit = unpack_lowbit,                                 \
    .winograd_floats = &winograd_floats, .winograd_bytes = &winograd_bytes,                     \
    .depthwise_floats = &depthwise_floats, .depthwise_bytes = &depthwise_bytes, .widen = widen, \
    .interleave = interleave, .abs = abs_row, .neg = neg_row, .sqrt = sqrt_row, .exp = exp_row, \
    .erf = erf_row, .tanh = tanh_row, .sigmoid = sigmoid_row, .gelu = gelu_row, .add = add_row, \
    .sub = sub_row, .mul = mul_row, .div = div_row, .min = min_row, .max = max_row,             \
    .clamp = clamp_row, .quantize = quantize_row, .dequantize = dequantize_row,                 \
    .flip_sign = flip_sign_row, .qadd = qadd_row, .minmax = minmax, .sum = sum_row,             \
    .softmax = softmax, .norm = norm_row, .max_bytes = max_bytes, .max_floats = max_floats,     \
    .sum_floats = sum_floats, .gemv = gemv, .gemv_transposed = gemv_transposed,                 \
    .transpose = transpose, .zip = zip_any, .round = round_row, .floor = floor_row,             \
    .ceil = ceil_row, .log = log_row, .softplus = softplus_row, .sin = sin_row, .cos = cos_row, \
    .tan = tan_row, .asin = asin_row, .acos = acos_row, .atan = atan_row, .sinh = sinh_row,     \
    .cosh = cosh_row, .asinh = asinh_row, .acosh = acosh_row, .atanh = atanh_row,               \
    .log1p = log1p_row, .expm1 = expm1_row, .pow = pow_row,                                     \
    .subnormal_sigmoid = subnormal_sigmoid_row, .subnormal_softplus = subnormal_softplus_row,   \
    .from_half = from_half, .to_half = to_half
