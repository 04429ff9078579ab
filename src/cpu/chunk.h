/* A chunk is a short, dense run of elements. An elementwise operator that is run a chunk at a time
 * needs no kernels for broadcasting, and is as fast on short rows as on long ones. */
#pragma once

#include "cpu/kernels/typed.h"
#include "cpu/parallel.h"

typedef union lnx_chunk {
    _Alignas(LNX_CACHE_LINE) float floats[LNX_CHUNK];
    double doubles[LNX_CHUNK];
    int64_t ints[LNX_CHUNK];
    uint32_t codes[LNX_CHUNK];
    char
        bytes[LNX_CHUNK * sizeof(double) + LNX_CACHE_LINE]; /* The kernel repeat needs the slack. */
} lnx_chunk;

/* Computes up to a chunk of the result. x has the operands' elements, in their own types. */
typedef void lnx_chunk_fn(const lnx_job *job, void *y, const void *const *x, size_t count);

/* Calls run on chunks that cover result 0, which a started iterator follows with the job's first
 * operands. Each of them moves along a row by 1 or by 0. One that is left out is all zeros. */
void lnx_for_chunks(const lnx_job *job, const lnx_iterator *iter, size_t element_cost,
                    lnx_chunk_fn *run);

/* Whether a started iterator is faster in chunks, even for a kernel that can broadcast. The
 * result of chunks must be dense. */
static inline bool lnx_prefers_chunks(const lnx_job *job, const lnx_iterator *iter)
{
    enum { SHORT_ROW = 64 }; /* A round figure, which changes no result. */
    return !job->strides && iter->rows_left > 1 && iter->length <= SHORT_ROW;
}

/* Transposes dense rows into a dense y, for a kernel to take one in each lane. An element has size
 * bytes: 1, 2, 4 or 8. */
void lnx_transpose_rows(const lnx_job *job, void *y, const void *x, size_t rows, size_t length,
                        size_t size);
