/* Compiles every template with the primitives that precede it, and defines the instruction set's
 * table, lnx_<ISA_NAME>_kernels. test_isa.c fails if a field of lnx_kernels is left out here. */
#pragma once

#include "cpu/kernels/templates/attention.h"
#include "cpu/kernels/templates/copy.h"
#include "cpu/kernels/templates/depthwise.h"
#include "cpu/kernels/templates/gate.h"
#include "cpu/kernels/templates/gemv.h"
#include "cpu/kernels/templates/half.h"
#include "cpu/kernels/templates/input_buffer.h"
#include "cpu/kernels/templates/linear_attention.h"
#include "cpu/kernels/templates/log_softmax.h"
#include "cpu/kernels/templates/lowbit.h"
#include "cpu/kernels/templates/lowbit_int8.h"
#include "cpu/kernels/templates/planar.h"
#include "cpu/kernels/templates/recurrent.h"
#include "cpu/kernels/templates/reduce.h"
#include "cpu/kernels/templates/resample.h"
#include "cpu/kernels/templates/transpose.h"
#include "cpu/kernels/templates/trigonometry.h"
#include "cpu/kernels/templates/winograd.h"

#define NAME_OF(isa, table) lnx_##isa##_##table
#define TABLE_OF(isa, table) NAME_OF(isa, table) /* This level expands ISA_NAME. */
#define TEXT(isa) #isa
#define TEXT_OF(isa) TEXT(isa)

extern const struct lnx_typed_kernels TABLE_OF(ISA_NAME, typed_kernels);

/* clang-format off */
/* The fields that depend on the integer dot products. */
#define DOT_KERNELS .name = TEXT_OF(ISA_NAME), \
    .bytes = &BYTE_GEMM, .lowbit_bytes = &lowbit_bytes, \
    .depthwise_bytes = &depthwise_bytes, .winograd_bytes = &winograd_bytes, \
    .prepare = prepare, .recurrent = &recurrent_kernels

#ifdef ONLY_DOT_KERNELS /* The compiler discards the full table, and all that only it refers to. */
const lnx_kernels TABLE_OF(ISA_NAME, kernels) = {DOT_KERNELS};
__attribute__((unused)) static
#define FULL_TABLE discarded
#else
#define FULL_TABLE TABLE_OF(ISA_NAME, kernels)
#endif
const lnx_kernels FULL_TABLE = {DOT_KERNELS,
    .lanes = LANES, .typed = &TABLE_OF(ISA_NAME, typed_kernels),
    .floats = &FLOAT_GEMM, .depthwise_floats = &depthwise_floats,
    .winograd_floats = &winograd_floats, .winograd_large_floats = &winograd_large_floats,
    .planar = &planar_kernels, .lowbit_floats = &lowbit_floats,
    .finish = finish_stored, .widen = widen,

    .abs = abs_row, .neg = neg_row, .sqrt = sqrt_row, .erf = erf_row, .gelu = gelu_row,
    .round = round_row, .floor = floor_row, .ceil = ceil_row, .clamp = clamp_row,
    .exp = exp_row, .expm1 = expm1_row, .log = log_row, .log1p = log1p_row,
    .sigmoid = sigmoid_row, .subnormal_sigmoid = subnormal_sigmoid_row,
    .softplus = softplus_row, .subnormal_softplus = subnormal_softplus_row,
    .sin = sin_row, .asin = asin_row, .sinh = sinh_row, .asinh = asinh_row,
    .cos = cos_row, .acos = acos_row, .cosh = cosh_row, .acosh = acosh_row,
    .tan = tan_row, .atan = atan_row, .tanh = tanh_row, .atanh = atanh_row,
    .add = add_row, .sub = sub_row, .mul = mul_row, .div = div_row,
    .min = min_row, .max = max_row, .pow = pow_row, .affine = affine_row,

    .from_half = from_half, .to_half = to_half, .flip_sign = flip_sign_row,
    .quantize = quantize_row, .dequantize = dequantize_row, .qadd = qadd_row,
    .activate = activate_row, .translate = translate_row, .qmul = qmul_row, .sum_bytes = sum_bytes,

    .copy_rows = copy_rows, .copy_stepping = copy_stepping, .pick = pick,
    .transpose_narrow = transpose_narrow, .resampling = &resampling, .attention = &attention_kernels,
    .update_state = update_state,

    .minmax = minmax, .sum = sum_row, .softmax = softmax, .log_softmax = log_softmax, .norm = norm_row,
    .sum_rows = sum_rows, .extreme_of_rows = extreme_of_rows,
    .max_bytes = max_bytes, .max_floats = max_floats, .sum_floats = sum_floats,
    .gemv = gemv, .gemv_transposed = gemv_transposed, .transpose = transpose, .zip = zip_any};
/* clang-format on */
