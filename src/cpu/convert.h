/* Conversions between element types. Those of a chunk give what the operator cast does. */
#pragma once

#include "cpu/chunk.h"

/* Whether the type has typed kernels, or is float16, bfloat16 or a float8 with a mantissa. */
bool lnx_is_convertible(const lnx_kernels *kernels, lnx_dtype dtype);

/* Gives the elements at x in another such type: x itself, or a copy in room. Truth values become 0
 * and 1, even as bool. A float8 saturates. */
const void *lnx_convert(const lnx_kernels *kernels, lnx_dtype to, lnx_dtype from, const void *x,
                        size_t count, void *room);

/* Rounds to float16, bfloat16 or a float8, from any other convertible type. */
void lnx_round_to_minifloats(const lnx_kernels *kernels, lnx_dtype to, lnx_dtype from,
                             const void *x, size_t count, void *y, bool saturate);

/* These convert a whole tensor of 2-bit or 4-bit integers to and from int8. Packing saturates. */
void lnx_unpack_integers(const lnx_job *job, int8_t *y, const lnx_tensor *x);
void lnx_pack_integers(const lnx_job *job, const lnx_tensor *y, const int8_t *x);
