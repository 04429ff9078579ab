/* concat and split. Each task covers a range of the whole tensor, so a few long rows are shared
 * too. A part that already lies in its place is skipped. */
#include "cpu/parallel.h"
#include "ops/infer.h"

/* The parts take turns on this much of the whole, which stays in the first-level cache meanwhile.
 */
enum { BLOCK_BYTES = 16384 };

/* Where a part lies in the whole. */
typedef struct placement {
    char *whole, *part;
    size_t row_bytes, part_row_bytes, offset;
    size_t stride, part_stride; /* The bytes from one row to the next. */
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
        char *piece = p->part + row * p->part_stride + (from - start),
             *place = p->whole + row * p->stride + p->offset + (from - start);
        if (job->call.op == &lnx_op_concat)
            job->kernels->copy_rows(place, p->stride, piece, p->part_stride, rows, to - from);
        else
            job->kernels->copy_rows(piece, p->part_stride, place, p->stride, rows, to - from);
    }
}

static size_t bytes_from(const lnx_tensor *tensor, int axis)
{
    return lnx_dtype_bytes(tensor->dtype, (size_t)lnx_dims_product(tensor, axis, tensor->rank));
}

/* Describes the whole, before its first part. */
static placement start_parts(const lnx_job *job, int axis)
{
    bool is_concat = job->call.op == &lnx_op_concat;
    const lnx_tensor *whole = is_concat ? job->call.out[0] : job->call.in[0];
    placement p = {whole->data, .row_bytes = bytes_from(whole, axis)};
    size_t stride = job->strides ? job->strides[is_concat ? job->call.input_count : 0] : 0;
    p.stride = stride ? lnx_dtype_bytes(whole->dtype, stride) : p.row_bytes;
    return p;
}

/* Moves on to that part. Returns whether it has to be copied. */
static bool next_part(const lnx_job *job, int axis, size_t index, placement *p)
{
    bool is_concat = job->call.op == &lnx_op_concat;
    const lnx_tensor *part = is_concat ? job->call.in[index] : job->call.out[index];
    size_t stride =
        job->strides ? job->strides[(is_concat ? 0 : job->call.input_count) + index] : 0;
    p->offset += p->part_row_bytes;
    p->part = part->data;
    p->part_row_bytes = bytes_from(part, axis);
    p->part_stride = stride ? lnx_dtype_bytes(part->dtype, stride) : p->part_row_bytes;
    return p->part_row_bytes && p->part != p->whole + p->offset;
}

static size_t count_parts(const lnx_call *call)
{
    return call->op == &lnx_op_concat ? call->input_count : call->output_count;
}

static void copy_range(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const lnx_job *job = work;
    const lnx_call *call = &job->call;
    int axis = lnx_call_axis(call);
    const placement whole = start_parts(job, axis);
    size_t row_bytes = whole.row_bytes, size = lnx_dtype_bytes(call->in[0]->dtype, 1);
    /* A block has enough rows to pay for finding each part. Long rows need no blocks. */
    size_t block = row_bytes > BLOCK_BYTES / 4
                       ? end - first
                       : lnx_max(BLOCK_BYTES / row_bytes, 64) * row_bytes / size;
    for (; first < end; first += block) {
        placement p = whole;
        for (size_t i = 0; i < count_parts(call); i++)
            if (next_part(job, axis, i, &p))
                copy_part(job, &p, first * size, lnx_min(first + block, end) * size);
    }
}

static lnx_status run_concat_split(const lnx_job *job)
{
    const lnx_call *call = &job->call;
    int axis = lnx_call_axis(call);
    placement p = start_parts(job, axis);
    bool copies = false;
    for (size_t i = 0; !copies && i < count_parts(call); i++)
        copies = next_part(job, axis, i, &p);
    if (copies)
        lnx_for_ranges(job,
                       lnx_tensor_count(call->op == &lnx_op_concat ? call->out[0] : call->in[0]), 1,
                       copy_range, job);
    return LNX_OK;
}

static bool matches_concat_split(const lnx_node *node, const lnx_kernels *kernels)
{
    return (node->op == &lnx_op_concat || node->op == &lnx_op_split) &&
           lnx_takes_whole_bytes(node, kernels);
}

static bool takes_stride(const lnx_node *node, size_t tensor)
{
    int rank = node->out[0]->type.rank;
    bool is_sizes = node->op == &lnx_op_split && tensor == 1;
    return !is_sizes && rank > 0 && (node->attrs.axis == -1 || node->attrs.axis == rank - 1);
}

const lnx_executor lnx_concat_split_executor = {.name = "copy",
                                                .matches = matches_concat_split,
                                                .run = run_concat_split,
                                                .takes_stride = takes_stride};
