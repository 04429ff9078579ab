/* Compiles every template with the primitives that precede it, and defines the instruction set's
 * table, lnx_<ISA_NAME>_kernels. test_isa.c fails if a field of lnx_kernels is left out here. */
#pragma once

#include "cpu/kernels/templates/copy.h"
#include "cpu/kernels/templates/depthwise.h"
#include "cpu/kernels/templates/gate.h"
#include "cpu/kernels/templates/gemv.h"
#include "cpu/kernels/templates/half.h"
#include "cpu/kernels/templates/input_buffer.h"
#include "cpu/kernels/templates/log_softmax.h"
#include "cpu/kernels/templates/lowbit.h"
#include "cpu/kernels/templates/planar.h"
#include "cpu/kernels/templates/reduce.h"
#include "cpu/kernels/templates/resample.h"
#include "cpu/kernels/templates/transpose.h"
#include "cpu/kernels/templates/trigonometry.h"
#include "cpu/kernels/templates/winograd.h"

/* A set has its own typed.c, unless it defines TYPED_KERNELS as the table of a set below it. */
#ifndef TYPED_KERNELS
#define TYPED_TABLE(isa) lnx_##isa##_typed_kernels
#define TYPED_TABLE_OF(isa) TYPED_TABLE(isa) /* This level expands ISA_NAME. */
#define TYPED_KERNELS TYPED_TABLE_OF(ISA_NAME)
#endif
extern const struct lnx_typed_kernels TYPED_KERNELS;

#define DEFINE_TABLE(isa, ...) const lnx_kernels lnx_##isa##_kernels = {.name = #isa, __VA_ARGS__}
#define DEFINE_KERNELS(...) DEFINE_TABLE(__VA_ARGS__) /* This level expands ISA_NAME. */

/* clang-format off */
DEFINE_KERNELS(ISA_NAME, .lanes = LANES, .typed = &TYPED_KERNELS,
    .floats = &FLOAT_GEMM, .bytes = &BYTE_GEMM,
    .depthwise_floats = &depthwise_floats, .depthwise_bytes = &depthwise_bytes,
    .winograd_floats = &winograd_floats, .winograd_bytes = &winograd_bytes,
    .planar = &planar_kernels,
    .gemv_lowbit = gemv_lowbit, .unpack_lowbit = unpack_lowbit, .lowbit = &float_gemm,
    .prepare = prepare, .finish = finish_stored, .widen = widen, .interleave = interleave,

    .abs = abs_row, .neg = neg_row, .sqrt = sqrt_row, .erf = erf_row, .gelu = gelu_row,
    .round = round_row, .floor = floor_row, .ceil = ceil_row, .clamp = clamp_row,
    .exp = exp_row, .expm1 = expm1_row, .log = log_row, .log1p = log1p_row,
    .sigmoid = sigmoid_row, .subnormal_sigmoid = subnormal_sigmoid_row,
    .softplus = softplus_row, .subnormal_softplus = subnormal_softplus_row,
    .sin = sin_row, .asin = asin_row, .sinh = sinh_row, .asinh = asinh_row,
    .cos = cos_row, .acos = acos_row, .cosh = cosh_row, .acosh = acosh_row,
    .tan = tan_row, .atan = atan_row, .tanh = tanh_row, .atanh = atanh_row,
    .add = add_row, .sub = sub_row, .mul = mul_row, .div = div_row,
    .min = min_row, .max = max_row, .pow = pow_row,

    .from_half = from_half, .to_half = to_half, .flip_sign = flip_sign_row,
    .quantize = quantize_row, .dequantize = dequantize_row, .qadd = qadd_row,
    .activate = activate_row, .translate = translate_row, .qmul = qmul_row, .sum_bytes = sum_bytes,

    .copy_rows = copy_rows, .copy_stepping = copy_stepping, .pick = pick,
    .transpose_narrow = transpose_narrow, .resampling = &resampling,

    .minmax = minmax, .sum = sum_row, .softmax = softmax, .log_softmax = log_softmax, .norm = norm_row,
    .max_bytes = max_bytes, .max_floats = max_floats, .sum_floats = sum_floats,
    .gemv = gemv, .gemv_transposed = gemv_transposed, .transpose = transpose, .zip = zip_any);
/* clang-format on */
