/* The product of a mixture of experts, in which each row chooses its matrices. */
#include "ops/nn/grouped_matmul.h"

#include "ops/infer.h"

enum { X, W, INDICES, SCALE, ZERO }; /* Short names for those of the header. */

static const lnx_lowbit_operands quantized = {W, SCALE, ZERO};

lnx_groups lnx_find_groups(const lnx_attrs *attrs, const lnx_tensor *w)
{
    const size_t count = (size_t)attrs->layer.group;
    const size_t rows = (size_t)w->dims[0] / count, length = (size_t)w->dims[1];
    return attrs->layer.transposed_w ? (lnx_groups){count, rows, length, length, 1}
                                     : (lnx_groups){count, length, rows, 1, length};
}

lnx_status lnx_chosen_group(const lnx_call *call, size_t position, size_t *group)
{
    const int64_t index = lnx_get_int(call->in[INDICES], position);
    *group = (size_t)index;
    if (index < 0 || index >= call->attrs->layer.group)
        return lnx_refuse(call, "an index is %" PRId64 ", but there are %d groups", index,
                          call->attrs->layer.group);
    return LNX_OK;
}

static bool check_grouped_matmul(const lnx_node *node)
{
    if (node->in[SCALE])
        return node->attrs.layer.transposed_w && lnx_has_lowbit_matrix(node, quantized);
    return !node->in[ZERO] && node->attrs.kind == LNX_LOWBIT_FLOAT;
}

static lnx_status infer_grouped_matmul(const lnx_call *call)
{
    const lnx_tensor *const *in = call->in;
    if (in[W]->rank != 2 || !lnx_shape_known(in[W]) || in[W]->dims[0] % call->attrs->layer.group)
        return lnx_refuse(call, "%s is not %d matrices", LNX_TYPE(in[W]), call->attrs->layer.group);
    LNX_TRY(in[SCALE] ? lnx_check_lowbit_matrix(call, quantized)
                      : lnx_check_dtype(call, in[W], LNX_FLOAT32));
    LNX_TRY(lnx_check_dtype(call, in[X], LNX_FLOAT32));
    LNX_TRY(lnx_check_dtype(call, in[INDICES], LNX_INT64));
    const lnx_groups groups = lnx_find_groups(call->attrs, in[W]);
    LNX_TRY(LNX_CHECK_DIMS(call, in[X], "the input", -1, (int64_t)groups.depth));
    LNX_TRY(LNX_CHECK_DIMS(call, in[INDICES], "the indices", lnx_dim(in[X], 0), -1));
    const lnx_tensor y = {
        .rank = 3, .dims = {lnx_dim(in[X], 0), lnx_dim(in[INDICES], 1), (int64_t)groups.columns}};
    lnx_set_type(call->out[0], LNX_FLOAT32, &y);
    return LNX_OK;
}

static double sum_floats(const lnx_call *call, const lnx_groups *g, size_t first, const double *x)
{
    double sum = 0;
    for (size_t k = 0; k < g->depth && lnx_poll(call, 1); k++)
        sum += x[k] * lnx_get_float32(call->in[W], first + k * g->row_stride);
    return sum;
}

static lnx_status evaluate_grouped_matmul(const lnx_call *call)
{
    const lnx_tensor *const *in = call->in;
    const lnx_groups g = lnx_find_groups(call->attrs, in[W]);
    const lnx_lowbit_weights w =
        in[SCALE] ? lnx_find_lowbit_weights(call->attrs, in[W], in[SCALE], in[ZERO])
                  : (lnx_lowbit_weights){.depth = g.depth};
    LNX_TRY(lnx_buffer_reserve(call->scratch, g.depth * sizeof(double), call->error));
    double *x = (double *)call->scratch->data;
    for (size_t i = 0, count = lnx_tensor_count(in[INDICES]), group; i < count; i++) {
        LNX_TRY(lnx_chosen_group(call, i, &group));
        lnx_read_lowbit_row(call, &w, i / (size_t)in[INDICES]->dims[1], x);
        for (size_t column = 0; column < g.columns; column++) {
            LNX_TRY(lnx_count_work(call, g.depth + 1));
            lnx_set_real(
                call->out[0], i * g.columns + column,
                in[SCALE] ? lnx_sum_lowbit_column(call, &w, group * g.columns + column, x)
                          : sum_floats(call, &g,
                                       group * g.columns * g.depth + column * g.column_stride, x));
        }
    }
    return LNX_OK;
}

static double count_multiply_adds(const lnx_call *call)
{
    return (double)lnx_tensor_count(call->out[0]) * (double)call->in[X]->dims[1];
}

/* (X, W, INDICES, [SCALE], [ZERO]): result[r][i] is row r of X times matrix INDICES[r][i]. W has
 * layer.group matrices one below the other, each [K, N], or [N, K] with transposed_w. It is
 * float32, unless it is transposed and has a SCALE: then it is quantized as in lowbit_matmul. */
const lnx_op lnx_op_grouped_matmul = LNX_OP(
    grouped_matmul, LNX_HALF_AS_IS, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_LASTING, LNX_STORABLE,
    .required = 3, .optional = 2, .results = 1, .traits = LNX_PACKS, LNX_KINDS(LNX_LOWBIT_KINDS),
    LNX_ATTRS(LNX_INT_ATTR(layer, group, 1, INT32_MAX), LNX_ATTR(FLAG, layer, transposed_w),
              LNX_INT_ATTR(layer, block, 0, INT32_MAX)),
    .check = check_grouped_matmul, .multiply_adds = count_multiply_adds,
    .infer = infer_grouped_matmul, .evaluate = evaluate_grouped_matmul);
