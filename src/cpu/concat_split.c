/* concat and split. Each task covers a range of the whole tensor, so a few long rows are shared
 * too. */
#include "cpu/parallel.h"
#include "ops/infer.h"

/* The parts take turns on this much of the whole, which stays in the first-level cache meanwhile.
 */
enum { BLOCK_BYTES = 16384 };

/* Where a part lies in the whole. */
typedef struct placement {
    char *whole, *part;
    size_t row_bytes, part_row_bytes, offset;
} placement;

/* Copies a part's share of the bytes from first up to end of the whole. */
static void copy_part(const lnx_job *job, const placement *p, size_t first, size_t end)
{
    for (size_t row = first / p->row_bytes, rows, start;
         (start = row * p->row_bytes + p->offset) < end; row += rows) {
        size_t from = lnx_max(start, first), to = lnx_min(start + p->part_row_bytes, end);
        rows = 1;
        if (from >= to)
            continue;
        if (to - from == p->part_row_bytes)
            rows += (end - to) / p->row_bytes;
        char *piece = p->part + row * p->part_row_bytes + (from - start), *place = p->whole + from;
        if (job->call.op == &lnx_op_concat)
            job->kernels->copy_rows(place, p->row_bytes, piece, p->part_row_bytes, rows, to - from);
        else
            job->kernels->copy_rows(piece, p->part_row_bytes, place, p->row_bytes, rows, to - from);
    }
}

static size_t bytes_from(const lnx_tensor *tensor, int axis)
{
    return lnx_dtype_bytes(tensor->dtype, (size_t)lnx_dims_product(tensor, axis, tensor->rank));
}

static void copy_range(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const lnx_job *job = work;
    const lnx_call *call = &job->call;
    bool is_concat = call->op == &lnx_op_concat;
    const lnx_tensor *whole = is_concat ? call->out[0] : call->in[0];
    int axis = lnx_call_axis(call);
    size_t parts = is_concat ? call->input_count : call->output_count;
    size_t row_bytes = bytes_from(whole, axis), size = lnx_dtype_bytes(whole->dtype, 1);
    /* A block has enough rows to pay for finding each part. Long rows need no blocks. */
    size_t block = row_bytes > BLOCK_BYTES / 4
                       ? end - first
                       : lnx_max(BLOCK_BYTES / row_bytes, 64) * row_bytes / size;
    for (; first < end; first += block) {
        placement p = {whole->data, .row_bytes = row_bytes};
        for (size_t i = 0; i < parts; i++, p.offset += p.part_row_bytes) {
            const lnx_tensor *part = is_concat ? call->in[i] : call->out[i];
            p.part = part->data;
            p.part_row_bytes = bytes_from(part, axis);
            if (p.part_row_bytes)
                copy_part(job, &p, first * size, lnx_min(first + block, end) * size);
        }
    }
}

static lnx_status run_concat_split(const lnx_job *job)
{
    const lnx_call *call = &job->call;
    lnx_for_ranges(job, lnx_tensor_count(call->op == &lnx_op_concat ? call->out[0] : call->in[0]),
                   1, copy_range, job);
    return LNX_OK;
}

static bool matches_concat_split(const lnx_node *node, const lnx_kernels *kernels)
{
    return (node->op == &lnx_op_concat || node->op == &lnx_op_split) &&
           lnx_takes_whole_bytes(node, kernels);
}

const lnx_executor lnx_concat_split_executor = {
    .name = "copy", .matches = matches_concat_split, .run = run_concat_split};
