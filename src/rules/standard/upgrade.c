/* When an export raises the opset, these rules restate the nodes whose form or meaning changed, as
 * they would be written after the row's last opset. A node has already passed its own opset's rule,
 * and the result must pass the new one's. */
#include "base/element.h"
#include "export/record.h"
#include "import/attributes.h"
#include "rules/expansion.h"
#include "rules/standard/legacy.h"

static void apply_next_form(lnx_node_context *n, const char *op,
                            const lnx_onnx_attribute *attributes, size_t input_count)
{
    if (n->rule->last >= n->applied_opset)
        n->applied_opset = n->rule->last + 1;
    size_t output_count = n->output_count;
    while (output_count > 1 && !lnx_wants(n, output_count - 1))
        output_count--;
    lnx_apply_all(n, op, attributes, n->arguments, input_count, n->results, output_count);
}

/* Applies op with the attributes that the row does not declare, and with added if it has a name. */
static void reapply_with(lnx_node_context *n, const char *op, lnx_onnx_attribute added,
                         size_t input_count)
{
    lnx_onnx_attribute *kept = lnx_rule_alloc(n, n->node->attribute_count + 2, sizeof *kept);
    if (!kept)
        return;
    size_t count = 0;
    for (size_t i = 0; i < n->node->attribute_count; i++)
        if (!lnx_declared_type(n->rule, n->node->attributes[i].name))
            kept[count++] = n->node->attributes[i];
    kept[count] = added;
    apply_next_form(n, op, kept, input_count);
}

static void drop_declared(lnx_node_context *n)
{
    reapply_with(n, n->node->op, (lnx_onnx_attribute){0}, (size_t)n->rule->inputs.max);
}

static void upgrade_axes(lnx_node_context *n)
{
    n->arguments[1] = lnx_term_list(n, "axes");
    drop_declared(n);
}

static void upgrade_broadcast(lnx_node_context *n)
{
    int64_t axes[LNX_MAX_RANK];
    size_t count = lnx_legacy_broadcast_axes(n, axes);
    if (count)
        n->arguments[1] = APPLY("Unsqueeze", n->arguments[1], lnx_term_ints(n, axes, count));
    drop_declared(n);
}

static void upgrade_batch_normalization(lnx_node_context *n)
{
    if (lnx_wants(n, 1) || (!lnx_attr_flag(n, "spatial") && n->in[1]->type.rank != 1))
        lnx_unsupported(n->b, "later opsets lack its training outputs, and spatial=0");
    drop_declared(n);
}

static void upgrade_cast(lnx_node_context *n)
{
    reapply_with(n, "Cast", (lnx_onnx_attribute)LNX_INT("to", lnx_cast_target(n)), 1);
}

static void upgrade_clip(lnx_node_context *n)
{
    n->arguments[1] = lnx_new_term(n->importer, lnx_clip_bound(n, "min"));
    n->arguments[2] = lnx_new_term(n->importer, lnx_clip_bound(n, "max"));
    drop_declared(n);
}

static void upgrade_concat(lnx_node_context *n)
{
    apply_next_form(n, "Concat", LNX_WITH(LNX_INT("axis", lnx_attr_int(n, "axis"))),
                    n->input_count);
}

static void upgrade_dft(lnx_node_context *n)
{
    n->arguments[2] = lnx_term_scalar(n, LNX_INT64, lnx_attr_int32(n, "axis"));
    drop_declared(n);
}

static void upgrade_dropout(lnx_node_context *n)
{
    drop_declared(n);
    if (lnx_wants(n, 1) && n->opset < 10 && n->results[1])
        n->results[1] = lnx_apply_cast(n, n->results[1], n->in[0]->type.dtype);
}

static void upgrade_grid_sample(lnx_node_context *n)
{
    static const char *const modes[] = {"linear", "nearest", "cubic"};
    const char *mode = modes[lnx_attr_choice(n, "mode", "bilinear nearest bicubic")];
    reapply_with(n, "GridSample", (lnx_onnx_attribute)LNX_TEXT("mode", mode), 2);
}

static void upgrade_hamming_window(lnx_node_context *n)
{
    apply_next_form(n, "HammingWindow",
                    LNX_WITH(LNX_FLOAT("alpha", 25.0F / 46), LNX_FLOAT("beta", 21.0F / 46),
                             LNX_INT("output_datatype", lnx_attr_int(n, "output_datatype")),
                             LNX_INT("periodic", lnx_attr_int(n, "periodic"))),
                    1);
}

static void upgrade_pad(lnx_node_context *n)
{
    n->arguments[1] = lnx_term_list(n, n->opset < 2 ? "paddings" : "pads");
    n->arguments[2] = lnx_term_scalar(n, n->in[0]->type.dtype, lnx_attr_float(n, "value"));
    drop_declared(n);
}

/* Before opset 7, a vector of slopes ran along the channels. */
static void upgrade_prelu(lnx_node_context *n)
{
    int64_t axes[LNX_MAX_RANK], count = lnx_rank(n->b, n->in[0]) - 2;
    for (int i = 0; i < count; i++)
        axes[i] = i + 1;
    if (count > 0 && n->in[1]->type.rank == 1)
        n->arguments[1] =
            APPLY("Unsqueeze", n->arguments[1], lnx_term_ints(n, axes, (size_t)count));
    drop_declared(n);
}

static void upgrade_reshape(lnx_node_context *n)
{
    const lnx_onnx_attribute *shape = lnx_attr(n, "shape");
    n->arguments[1] = shape ? lnx_term_ints(n, shape->ints, shape->count) : NULL;
    drop_declared(n);
}

static void upgrade_resize(lnx_node_context *n)
{
    const char *mode = "coordinate_transformation_mode";
    if (lnx_find_word("tf_half_pixel_for_nn", lnx_attr_string(n, mode)) == 0)
        lnx_unsupported(n->b, "later opsets lack the %s tf_half_pixel_for_nn", mode);
    for (size_t i = 1; i < n->input_count; i++)
        if (lnx_is_constant(n->in[i]) && lnx_tensor_count(&n->in[i]->type) == 0)
            n->arguments[i] = NULL;
    drop_declared(n);
}

static void upgrade_roi_align(lnx_node_context *n)
{
    reapply_with(
        n, "RoiAlign",
        (lnx_onnx_attribute)LNX_TEXT("coordinate_transformation_mode", "output_half_pixel"), 3);
}

static void upgrade_scatter(lnx_node_context *n)
{
    reapply_with(n, "ScatterElements", (lnx_onnx_attribute){0}, 3);
}

static void upgrade_slice(lnx_node_context *n)
{
    n->arguments[1] = lnx_term_list(n, "starts");
    n->arguments[2] = lnx_term_list(n, "ends");
    n->arguments[3] = lnx_term_list(n, "axes");
    drop_declared(n);
}

/* Before opset 13, Softmax and its relatives covered all axes from the given one on. */
static void upgrade_softmax(lnx_node_context *n)
{
    lnx_term *x = n->arguments[0];
    int64_t axis = lnx_attr_int(n, "axis");
    bool flattens = axis != -1 && axis != n->in[0]->type.rank - 1;
    lnx_term *y = APPLY(n->node->op, flattens ? APPLY_ALONG("Flatten", axis, x) : x);
    n->results[0] = flattens ? APPLY("Reshape", y, APPLY("Shape", x)) : y;
}

static void upgrade_split(lnx_node_context *n)
{
    lnx_term *sizes = n->arguments[1];
    n->arguments[1] = sizes ? lnx_apply_cast(n, sizes, LNX_INT64) : lnx_term_list(n, "split");
    lnx_onnx_attribute count = LNX_INT("num_outputs", (int64_t)n->output_count);
    bool states_count = !sizes && n->rule->last >= LNX_EXPANSION_OPSET;
    n->applied_opset = n->rule->last + 1;
    lnx_apply_all(n, "Split",
                  LNX_WITH(LNX_INT("axis", lnx_attr_int(n, "axis")),
                           states_count ? count : (lnx_onnx_attribute){0}),
                  n->arguments, 2, n->results, n->output_count);
}

static void upgrade_top_k(lnx_node_context *n)
{
    n->arguments[1] = INTS(lnx_attr_int(n, "k"));
    lnx_apply_all(n, "TopK", lnx_own_attributes(n, "k"), n->arguments, 2, n->results, 2);
}

/* Upsample's nearest mode rounded up on an axis that shrinks, and down on one that grows. */
static void upgrade_upsample(lnx_node_context *n)
{
    lnx_value *listed = lnx_upsample_scales(n);
    lnx_term *scales = n->arguments[1] ? n->arguments[1] : lnx_new_term(n->importer, listed);
    bool is_linear = lnx_attr_choice(n, "mode", "nearest linear bilinear");
    bool shrinks = false, grows = false;
    for (size_t i = 0; lnx_is_constant(listed) && i < lnx_tensor_count(&listed->type); i++) {
        shrinks |= lnx_get_real(&listed->type, i) < 1;
        grows |= lnx_get_real(&listed->type, i) > 1;
    }
    bool may_mix = lnx_is_constant(listed) ? shrinks && grows : strcmp(n->node->op, "Resize") == 0;
    if (may_mix && !is_linear)
        lnx_warn(n, "later opsets round one way on every axis, so shrinking picks other pixels");
    const char *mode = is_linear ? "linear" : "nearest",
               *rounding = shrinks && !grows ? "ceil" : "floor";
    n->results[0] = LNX_APPLY(n, "Resize",
                              LNX_WITH(LNX_TEXT("coordinate_transformation_mode", "asymmetric"),
                                       LNX_TEXT("mode", mode), LNX_TEXT("nearest_mode", rounding)),
                              n->arguments[0], NULL, scales);
}

static void refuse(lnx_node_context *n)
{
    lnx_unsupported(n->b, "its meaning changed after opset %d, and it cannot be converted",
                    n->rule->last);
}

/* inputs is the most that the later form takes. An operator's rows are in the order of opsets. */
#define UPGRADE(op, last, inputs, attributes, rule) \
    LNX_RULE(op, 1, last, {0, inputs}, {0, LNX_UNBOUNDED}, attributes "*", .expand = (rule))
#define BROADCAST(op) UPGRADE(op, 6, 2, "axis:i broadcast:i ", upgrade_broadcast)
#define AXES(op, last) UPGRADE(op, last, 2, "axes:I ", upgrade_axes)

const lnx_rule lnx_upgrade_rules[] = {
    BROADCAST("Add"),
    BROADCAST("And"),
    BROADCAST("Div"),
    BROADCAST("Equal"),
    BROADCAST("Greater"),
    BROADCAST("Less"),
    BROADCAST("Mul"),
    BROADCAST("Or"),
    BROADCAST("Pow"),
    BROADCAST("Sub"),
    BROADCAST("Xor"),
    AXES("ReduceL1", 17),
    AXES("ReduceL2", 17),
    AXES("ReduceLogSum", 17),
    AXES("ReduceLogSumExp", 17),
    AXES("ReduceMax", 17),
    AXES("ReduceMean", 17),
    AXES("ReduceMin", 17),
    AXES("ReduceProd", 17),
    AXES("ReduceSum", 12),
    AXES("ReduceSumSquare", 17),
    AXES("Squeeze", 12),
    AXES("Unsqueeze", 12),
    UPGRADE("BatchNormalization", 8, 5, "is_test:i spatial:i=1 ", upgrade_batch_normalization),
    UPGRADE("BatchNormalization", 13, 5, "spatial:i=1 ", upgrade_batch_normalization),
    UPGRADE("Cast", 5, 1, "to:s ", upgrade_cast),
    UPGRADE("Clip", 10, 3, "max:f=3.4028235e38 min:f=-3.4028235e38 ", upgrade_clip),
    UPGRADE("Concat", 3, LNX_UNBOUNDED, "axis:i=1 ", upgrade_concat),
    UPGRADE("DFT", 19, 3, "axis:i=1 ", upgrade_dft),
    UPGRADE("Dropout", 11, 1, "is_test:i ratio:f ", upgrade_dropout),
    UPGRADE("GRU", 6, 6, "output_sequence:i ", drop_declared),
    UPGRADE("Gemm", 6, 3, "broadcast:i ", drop_declared),
    UPGRADE("GlobalLpPool", 1, 1, "", refuse),
    UPGRADE("GridSample", 19, 2, "mode:s=bilinear ", upgrade_grid_sample),
    UPGRADE("GroupNormalization", 20, 3, "", refuse),
    UPGRADE("HammingWindow", 28, 1, "output_datatype:i=1 periodic:i=1 ", upgrade_hamming_window),
    UPGRADE("Hardmax", 12, 1, "axis:i=1 ", upgrade_softmax),
    UPGRADE("LSTM", 6, 8, "output_sequence:i ", drop_declared),
    UPGRADE("LogSoftmax", 12, 1, "axis:i=1 ", upgrade_softmax),
    UPGRADE("LpPool", 1, 1, "", refuse),
    UPGRADE("PRelu", 6, 2, "", upgrade_prelu),
    UPGRADE("Pad", 10, 3, "paddings:I pads:I value:f ", upgrade_pad),
    UPGRADE("RNN", 6, 6, "output_sequence:i ", drop_declared),
    UPGRADE("Reshape", 4, 2, "shape:I ", upgrade_reshape),
    UPGRADE("Resize", 10, 2, "mode:s=nearest ", upgrade_upsample),
    UPGRADE("Resize", 12, 4, "", upgrade_resize),
    UPGRADE("RoiAlign", 15, 3, "", upgrade_roi_align),
    UPGRADE("Scan", 8, LNX_UNBOUNDED, "", refuse),
    UPGRADE("Scatter", 10, 3, "", upgrade_scatter),
    UPGRADE("Slice", 9, 4, "axes:I ends:I starts:I ", upgrade_slice),
    UPGRADE("Softmax", 12, 1, "axis:i=1 ", upgrade_softmax),
    UPGRADE("Split", 12, 2, "", upgrade_split),
    UPGRADE("Split", 17, 2, "", upgrade_split),
    UPGRADE("Tile", 5, 3, "", refuse),
    UPGRADE("TopK", 9, 2, "", upgrade_top_k),
    UPGRADE("Upsample", 9, 2, "mode:s=nearest ", upgrade_upsample),
    {0},
};
