/* concat and split. Each task covers a range of the whole tensor, so a few long rows are shared
 * too. */
#include "cpu/parallel.h"
#include "ops/infer.h"

/* Copies one part's share of the bytes from first up to end of the whole. */
static void copy_part(char *whole, size_t row_bytes, char *part, size_t offset,
                      size_t part_row_bytes, size_t first, size_t end, bool is_concat)
{
    for (size_t row = first / row_bytes, start; (start = row * row_bytes + offset) < end; row++) {
        size_t from = lnx_max(start, first), to = lnx_min(start + part_row_bytes, end);
        char *piece = part + row * part_row_bytes + (from - start);
        if (from >= to)
            continue;
        if (to - from == sizeof(float))
            memcpy(is_concat ? whole + from : piece, is_concat ? piece : whole + from,
                   sizeof(float));
        else
            memcpy(is_concat ? whole + from : piece, is_concat ? piece : whole + from, to - from);
    }
}

static size_t bytes_from(const lnx_tensor *tensor, int axis)
{
    return lnx_dtype_bytes(tensor->dtype, (size_t)lnx_dims_product(tensor, axis, tensor->rank));
}

static void copy_range(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const lnx_call *call = work;
    bool is_concat = call->op == &lnx_op_concat;
    const lnx_tensor *whole = is_concat ? call->out[0] : call->in[0];
    int axis = lnx_call_axis(call);
    size_t row_bytes = bytes_from(whole, axis), size = lnx_dtype_bytes(whole->dtype, 1);
    for (size_t i = 0, offset = 0; i < (is_concat ? call->input_count : call->output_count); i++) {
        const lnx_tensor *part = is_concat ? call->in[i] : call->out[i];
        size_t part_row_bytes = bytes_from(part, axis);
        if (part_row_bytes)
            copy_part(whole->data, row_bytes, part->data, offset, part_row_bytes, first * size,
                      end * size, is_concat);
        offset += part_row_bytes;
    }
}

static lnx_status run_concat_split(const lnx_job *job)
{
    const lnx_call *call = &job->call;
    lnx_for_ranges(job, lnx_tensor_count(call->op == &lnx_op_concat ? call->out[0] : call->in[0]),
                   1, copy_range, call);
    return LNX_OK;
}

static bool matches_concat_split(const lnx_node *node, const lnx_kernels *kernels)
{
    return (node->op == &lnx_op_concat || node->op == &lnx_op_split) &&
           lnx_takes_whole_bytes(node, kernels);
}

const lnx_executor lnx_concat_split_executor = {
    .name = "copy", .matches = matches_concat_split, .run = run_concat_split};
