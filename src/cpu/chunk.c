#include "cpu/chunk.h"

#include <string.h>

enum { OPERANDS = LNX_ITER_OPERANDS - 1 };

/* How an operand's chunk is made. */
typedef enum access {
    IN_PLACE,  /* Its elements lie as the result's do. */
    COPY_ONCE, /* Every row is the same. */
    COPY       /* Its rows are gathered for each chunk. */
} access;

/* A chunk is several whole rows, or else one of the parts of a row. */
typedef struct chunking {
    const lnx_job *job;
    const lnx_iterator *iter;
    lnx_chunk_fn *run;
    size_t rows, parts;
    size_t result_size, sizes[OPERANDS]; /* The bytes of an element. */
    const char *data[OPERANDS];
    access access[OPERANDS];
} chunking;

/* Copies a width of elements from each of the iterator's next rows to an operand's chunk. The rows
 * must not pass the end of the innermost outer axis. */
static void copy_rows(const chunking *c, const lnx_iterator *iter, int k, char *to, size_t rows,
                      size_t width)
{
    const size_t size = c->sizes[k], row_bytes = width * size;
    const size_t stride = iter->rank ? (size_t)iter->strides[k + 1][iter->rank - 1] * size : 0;
    const char *from = c->data[k] + (size_t)iter->at[k + 1] * size;
    if (!iter->step[k + 1] && !stride)
        c->job->kernels->typed->repeat(to, from, 0, 1, size, rows * width);
    else if (!iter->step[k + 1])
        c->job->kernels->typed->repeat(to, from, stride, rows, size, width);
    else if (stride == row_bytes)
        memcpy(to, from, rows * row_bytes);
    else
        c->job->kernels->copy_rows(to, row_bytes, from, stride, rows, row_bytes);
}

static void run_parts_of_rows(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const chunking *c = work;
    lnx_iterator iter = *c->iter;
    const size_t length = (size_t)iter.length;
    lnx_chunk room[OPERANDS];
    lnx_iter_seek(&iter, (int64_t)(first / c->parts), iter.rows_left);
    for (size_t chunk = first, done = first % c->parts * LNX_CHUNK; chunk < end; chunk++) {
        const void *x[OPERANDS] = {0};
        for (int k = 0; k < iter.operands - 1; k++) {
            x[k] = &room[k];
            if (iter.step[k + 1])
                x[k] = c->data[k] + ((size_t)iter.at[k + 1] + done) * c->sizes[k];
            else if (chunk == first || (!done && c->access[k] != COPY_ONCE))
                copy_rows(c, &iter, k, room[k].bytes, 1, lnx_min(length, LNX_CHUNK));
        }
        char *y = (char *)c->job->call.out[0]->data + ((size_t)iter.at[0] + done) * c->result_size;
        c->run(c->job, y, x, lnx_min(length - done, LNX_CHUNK));
        done += LNX_CHUNK;
        if (done >= length) {
            done = 0;
            lnx_iter_next(&iter);
        }
    }
}

static void run_whole_rows(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const chunking *c = work;
    lnx_iterator iter = *c->iter;
    const size_t length = (size_t)iter.length, all_rows = (size_t)iter.rows_left;
    const int last = iter.rank - 1;
    lnx_chunk room[OPERANDS];
    lnx_iter_seek(&iter, (int64_t)(first * c->rows), iter.rows_left);
    for (size_t chunk = first; chunk < end; chunk++) {
        const size_t rows = lnx_min(c->rows, all_rows - chunk * c->rows);
        const size_t at = chunk * c->rows * length;
        const void *x[OPERANDS] = {0};
        unsigned copied = 0;
        for (int k = 0; k < iter.operands - 1; k++) {
            x[k] = c->access[k] == IN_PLACE ? c->data[k] + at * c->sizes[k] : (char *)&room[k];
            if (c->access[k] == COPY || (c->access[k] == COPY_ONCE && chunk == first))
                copied |= 1U << k;
        }
        for (size_t row = 0, block; copied && row < rows; row += block) {
            block = lnx_min(rows - row, (size_t)(iter.dims[last] - iter.index[last]));
            for (int k = 0; k < OPERANDS; k++)
                if (copied >> k & 1)
                    copy_rows(c, &iter, k, room[k].bytes + row * length * c->sizes[k], block,
                              length);
            lnx_iter_skip(&iter, (int64_t)block - 1);
            lnx_iter_next(&iter);
        }
        c->run(c->job, (char *)c->job->call.out[0]->data + at * c->result_size, x, rows * length);
    }
}

static access access_of(const lnx_iterator *iter, int operand)
{
    bool is_dense = iter->step[operand] == iter->step[0], repeats = true;
    for (int axis = 0; axis < iter->rank; axis++) {
        is_dense &= iter->strides[operand][axis] == iter->strides[0][axis];
        repeats &= iter->strides[operand][axis] == 0;
    }
    return is_dense ? IN_PLACE : repeats ? COPY_ONCE : COPY;
}

void lnx_for_chunks(const lnx_job *job, const lnx_iterator *iter, size_t element_cost,
                    lnx_chunk_fn *run)
{
    static const uint64_t zero = 0;
    const size_t length = (size_t)iter->length, rows = (size_t)iter->rows_left;
    chunking c = {job,
                  iter,
                  run,
                  LNX_CHUNK / length,
                  lnx_divide_up(length, LNX_CHUNK),
                  .result_size = lnx_dtype_bits(job->call.out[0]->dtype) / 8};
    for (int k = 0; k < iter->operands - 1; k++) {
        const lnx_tensor *x = job->call.in[k];
        c.data[k] = x ? x->data : (const void *)&zero;
        c.sizes[k] = x ? lnx_dtype_bits(x->dtype) / 8 : sizeof zero;
        c.access[k] = access_of(iter, k + 1);
    }
    if (rows > 1 && c.rows > 1)
        lnx_for_ranges(job, lnx_divide_up(rows, c.rows), LNX_CHUNK * element_cost, run_whole_rows,
                       &c);
    else
        lnx_for_ranges(job, rows * c.parts, LNX_CHUNK * element_cost, run_parts_of_rows, &c);
}

/* The function is inlined for each size, where memcpy becomes one move. */
static inline __attribute__((always_inline)) void
transpose_elements(char *y, const char *x, size_t rows, size_t length, size_t size)
{
    for (size_t i = 0; i < length; i++)
        for (size_t row = 0; row < rows; row++)
            memcpy(y + (i * rows + row) * size, x + (row * length + i) * size, size);
}

/* The transpose kernel works in squares, which rows of a few elements would leave empty. */
void lnx_transpose_rows(const lnx_job *job, void *y, const void *x, size_t rows, size_t length,
                        size_t size)
{
    if (size == 4 && length > LNX_MAX_ZIPPED)
        job->kernels->transpose(y, size * rows, x, size * length, rows, length);
    else if (length == 1)
        memcpy(y, x, rows * size);
    else if (length <= LNX_MAX_ZIPPED && (size == 1 || size == 4))
        for (size_t i = 0; i < length; i++)
            job->kernels->copy_stepping((char *)y + i * rows * size, (const char *)x + i * size,
                                        (ptrdiff_t)length, rows, size);
    else if (size == 8)
        transpose_elements(y, x, rows, length, 8);
    else if (size == 2)
        transpose_elements(y, x, rows, length, 2);
    else
        transpose_elements(y, x, rows, length, 1);
}
