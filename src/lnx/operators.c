/* The operators that a stored plan may hold, and what their shape functions take on trust. */
#include "lnx/stored.h"
#include "ops/ops.h"
#include "ops/quant/gguf.h"

/* Whether a node's attributes and operands suit the operator. */
typedef bool node_check(const lnx_node *node);

static bool is_within(int64_t number, int64_t least, int64_t most)
{
    return number >= least && number <= most;
}

static bool has_window(const lnx_node *node)
{
    const lnx_window *w = &node->attrs.window;
    bool holds = is_within(w->rank, 1, LNX_MAX_SPATIAL) &&
                 is_within(w->padding, LNX_PAD_EXPLICIT, LNX_PAD_SAME_LOWER);
    for (int axis = 0; holds && axis < w->rank; axis++)
        holds = w->kernel[axis] >= (node->op == &lnx_op_pool) && w->stride[axis] > 0 &&
                w->dilation[axis] > 0 && w->pad_before[axis] >= 0 && w->pad_after[axis] >= 0;
    return holds;
}

/* Whether the bounds and the zero point keep a result within a byte. */
static bool gives_bytes(float low, float high, int32_t zero)
{
    return is_within(zero, 0, UINT8_MAX) && low >= (float)-zero && low <= high &&
           high <= (float)(UINT8_MAX - zero);
}

static bool adds_bytes(const lnx_node *node)
{
    const lnx_qadd *add = &node->attrs.add;
    return is_within(add->a_zero, 0, UINT8_MAX) && is_within(add->b_zero, 0, UINT8_MAX) &&
           gives_bytes(add->low, add->high, add->zero);
}

static bool is_layer(const lnx_node *node)
{
    lnx_dtype dtype = node->attrs.dtype;
    if (lnx_is_convolution(node->op) && (!has_window(node) || node->attrs.group < 1))
        return false;
    if (node->attrs.flags & LNX_TRANSPOSED_W &&
        (lnx_is_integer_layer(node->op) || node->in[LNX_LAYER_W]->type.rank < 2))
        return false;
    if (lnx_is_integer_layer(node->op) && dtype == LNX_UINT8)
        return gives_bytes(node->attrs.low, node->attrs.high, node->attrs.zero) && adds_bytes(node);
    if (lnx_is_integer_layer(node->op))
        return dtype == LNX_INT32 || dtype == LNX_FLOAT32;
    return dtype == node->in[LNX_LAYER_X]->type.dtype && !node->in[LNX_LAYER_X_ZERO] &&
           (node->op == &lnx_op_lowbit_matmul || !node->in[LNX_LAYER_W_ZERO]);
}

static bool is_blocked(const lnx_node *node)
{
    const lnx_value *w = node->in[LNX_LAYER_W], *scale = node->in[LNX_LAYER_W_SCALE],
                    *zero = node->in[LNX_LAYER_W_ZERO];
    bool is_transposed = node->attrs.flags & LNX_TRANSPOSED_W;
    return is_layer(node) && lnx_is_constant(w) && lnx_dtype_bits(w->type.dtype) <= 8 &&
           is_within(node->attrs.axis, 0, lnx_dim(&w->type, is_transposed)) &&
           lnx_is_constant(scale) && lnx_dtype_in(scale->type.dtype, LNX_FLOATS) &&
           (!zero || lnx_is_constant(zero));
}

static bool permutes(const lnx_node *node)
{
    const int rank = node->attrs.axis;
    if (!is_within(rank, 0, LNX_MAX_RANK))
        return false;
    uint32_t seen = 0;
    for (int axis = 0; axis < rank; axis++)
        if (is_within(node->attrs.perm[axis], 0, rank - 1))
            seen |= 1U << node->attrs.perm[axis];
    return seen == (1U << rank) - 1;
}

static bool is_reshape(const lnx_node *node)
{
    return node->in[1] || node->attrs.kind == LNX_SQUEEZE || node->attrs.kind == LNX_FLATTEN;
}

static bool is_resize(const lnx_node *node)
{
    const lnx_resampling *how = &node->attrs.resampling;
    const lnx_value *roi = node->in[1], *axes = node->in[4];
    return is_within(how->coordinates, 0, LNX_CROP) && (how->coordinates != LNX_CROP || roi) &&
           is_within(how->rounding, 0, LNX_UP_IF_SHRINKING) &&
           is_within(how->aspect, 0, LNX_NOT_SMALLER) && (!axes || lnx_is_constant(axes));
}

static bool is_indexing(const lnx_node *node)
{
    return is_within(node->attrs.group, 0, LNX_BINARY_COUNT - 1) &&
           (node->attrs.kind != LNX_BY_TUPLE || is_within(node->attrs.axis, 0, LNX_MAX_RANK));
}

static bool has_token_axis(const lnx_node *node)
{
    return is_within(node->attrs.axis, 1, 2);
}

static bool has_bins(const lnx_node *node)
{
    return node->attrs.window.kernel[0] > 0 && node->attrs.window.kernel[1] > 0;
}

static bool is_recurrence(const lnx_node *node)
{
    return node->output_count == (node->attrs.kind >= LNX_LSTM ? 3 : 2);
}

static bool has_conditions(const lnx_node *node)
{
    for (size_t i = 0; i < node->op->required; i++)
        if (!lnx_dtype_in(node->in[i]->type.dtype, LNX_SCALARS))
            return false;
    return true;
}

static bool is_loop(const lnx_node *node)
{
    size_t max_carried = lnx_min(node->input_count - 2, node->output_count);
    return has_conditions(node) && is_within(node->attrs.group, 0, (int64_t)max_carried);
}

#define ONE_MORE(constant, name) +1 /* NOLINT(*-macro-parentheses) */
#define KINDS(list) .last_kind = (-1 list(ONE_MORE))
#define ANY_NUMBER SIZE_MAX

/* An operator is left out if its safety rests on more than a short check can establish, such as
 * the links in a table or the types of a container's items. A model that needs one is compiled
 * whenever it is opened. Left out: lnx_op_container, lnx_op_text, lnx_op_lookup, lnx_op_forest and
 * lnx_op_pairwise_coupling. */
static const struct storable {
    const lnx_op *op;
    int32_t last_kind;
    size_t more_results; /* Than one. */
    node_check *check;
} operators[] = {
    {.op = &lnx_op_shape},
    {.op = &lnx_op_range},
    {&lnx_op_random, KINDS(LNX_RANDOM_KINDS)},
    {&lnx_op_unary, KINDS(LNX_UNARY_KINDS)},
    {&lnx_op_binary, KINDS(LNX_BINARY_KINDS)},
    {&lnx_op_compare, KINDS(LNX_COMPARE_KINDS)},
    {.op = &lnx_op_select},
    {.op = &lnx_op_clamp},
    {&lnx_op_cast, .last_kind = LNX_CAST_NEAREST},
    {.op = &lnx_op_bitcast},
    {.op = &lnx_op_quantize},
    {.op = &lnx_op_dequantize},
    {&lnx_op_choose_qparams, .more_results = 1},
    {&lnx_op_qadd, .check = adds_bytes},
    {.op = &lnx_op_lut},
    {&lnx_op_unpack_gguf, KINDS(LNX_GGUF_KINDS), .more_results = 2},
    {.op = &lnx_op_pack},
    {.op = &lnx_op_unpack},
    {&lnx_op_reshape, KINDS(LNX_RESHAPE_KINDS), .check = is_reshape},
    {&lnx_op_transpose, .check = permutes},
    {.op = &lnx_op_broadcast},
    {.op = &lnx_op_slice},
    {&lnx_op_split, .more_results = ANY_NUMBER},
    {.op = &lnx_op_concat},
    {.op = &lnx_op_gather},
    {&lnx_op_pad, KINDS(LNX_FILL_KINDS)},
    {&lnx_op_resize, KINDS(LNX_RESIZE_KINDS), .check = is_resize},
    {&lnx_op_col2im, .check = has_window},
    {&lnx_op_take, KINDS(LNX_INDEX_KINDS), .check = is_indexing},
    {&lnx_op_scatter, KINDS(LNX_INDEX_KINDS), .check = is_indexing},
    {&lnx_op_topk, .more_results = 1},
    {.op = &lnx_op_nonzero},
    {&lnx_op_unique, .more_results = 3},
    {.op = &lnx_op_dft},
    {.op = &lnx_op_det},
    {&lnx_op_cumulate, KINDS(LNX_REDUCE_KINDS)},
    {&lnx_op_reduce, KINDS(LNX_REDUCE_KINDS)},
    {&lnx_op_softmax, KINDS(LNX_SOFTMAX_KINDS)},
    {.op = &lnx_op_norm},
    {&lnx_op_pool, KINDS(LNX_POOL_KINDS), .check = has_window},
    {&lnx_op_conv, .check = is_layer},
    {&lnx_op_qconv, .check = is_layer},
    {&lnx_op_matmul, .check = is_layer},
    {&lnx_op_qmatmul, .check = is_layer},
    {&lnx_op_lowbit_matmul, .check = is_blocked},
    {.op = &lnx_op_attention},
    {&lnx_op_rope, .check = has_token_axis},
    {.op = &lnx_op_cache_update},
    {&lnx_op_linear_attention, .more_results = 1},
    {&lnx_op_sample, KINDS(LNX_RESIZE_KINDS)},
    {&lnx_op_roi_pool, KINDS(LNX_ROI_KINDS), .check = has_bins},
    {&lnx_op_nms, .more_results = 1},
    {&lnx_op_rnn, KINDS(LNX_RNN_KINDS), .more_results = ANY_NUMBER, .check = is_recurrence},
    {&lnx_op_require_shape, KINDS(LNX_SUBJECTS)},
    {&lnx_op_require_range, KINDS(LNX_SUBJECTS)},
    {&lnx_op_if, .more_results = ANY_NUMBER, .check = has_conditions},
    {&lnx_op_loop, .more_results = ANY_NUMBER, .check = is_loop},
    {&lnx_op_fail, .more_results = ANY_NUMBER},
};

size_t lnx_operator_number(const lnx_op *op)
{
    for (size_t i = 0; i < LNX_COUNT_OF(operators); i++)
        if (operators[i].op == op)
            return i;
    return SIZE_MAX;
}

const lnx_op *lnx_numbered_operator(uint64_t number)
{
    return number < LNX_COUNT_OF(operators) ? operators[number].op : NULL;
}

/* Only fail takes a string, and only an operator that packs takes a constant that has no data. */
static bool has_operands(const lnx_node *node)
{
    const lnx_op *op = node->op;
    bool is_variadic = op->traits & LNX_VARIADIC, packs = lnx_is_layer(op) || op == &lnx_op_rnn;
    if (is_variadic ? node->input_count < op->required
                    : node->input_count != (size_t)op->required + op->optional)
        return false;
    for (size_t i = 0; i < node->input_count; i++) {
        const lnx_value *operand = node->in[i];
        if (operand ? (operand->type.dtype == LNX_STRING) != (op == &lnx_op_fail) ||
                          (lnx_is_constant(operand) && !operand->type.data && !packs)
                    : is_variadic || i < op->required)
            return false;
    }
    return true;
}

static bool is_dtype_or_none(lnx_dtype dtype)
{
    return !dtype || (lnx_dtype_valid(dtype) && dtype != LNX_STRING);
}

bool lnx_is_well_formed(const lnx_node *draft)
{
    const struct storable *entry = &operators[lnx_operator_number(draft->op)];
    const lnx_attrs *attrs = &draft->attrs;
    return draft->output_count > 0 &&
           (entry->more_results == ANY_NUMBER || draft->output_count == 1 + entry->more_results) &&
           is_within(attrs->kind, 0, entry->last_kind) && attrs->block >= 0 &&
           is_dtype_or_none(attrs->dtype) && is_dtype_or_none(attrs->precision) &&
           has_operands(draft) && (!entry->check || entry->check(draft));
}
