/* The Int8 operators that only move bytes. They keep their first input's parameters. */
#include "rules/caffe2/caffe2.h"

enum { TO_NCHW, TO_NHWC };

static void expand_transpose(lnx_node_context *n)
{
    const lnx_onnx_attribute *axes = lnx_attr(n, "axes");
    lnx_caffe2_note q = lnx_caffe2_kept(n);
    if (axes && axes->count && axes->count <= LNX_MAX_RANK)
        lnx_caffe2_set_transposed(n, n->arguments[0], axes->ints, (int)axes->count, q);
    else if (axes && axes->count)
        lnx_unsupported(n->b, "axes has more entries than the rank limit of %d", LNX_MAX_RANK);
    else
        lnx_caffe2_set_result(n, APPLY("Transpose", n->arguments[0]), q);
}

static void expand_layout(lnx_node_context *n)
{
    int rank = lnx_rank(n->b, n->in[0]);
    if (rank < 3)
        lnx_invalid(n->b, "the input needs rank 3 or more, but has rank %d", rank);
    int64_t perm[LNX_MAX_RANK] = {0};
    for (int axis = 1; axis < rank; axis++) {
        if (n->rule->variant == TO_NHWC)
            perm[axis] = axis == rank - 1 ? 1 : axis + 1;
        else
            perm[axis] = axis == 1 ? rank - 1 : axis - 1;
    }
    if (lnx_caffe2_note_of(n->arguments[0]))
        lnx_caffe2_set_transposed(n, n->arguments[0], perm, rank, lnx_caffe2_kept(n));
    else
        n->results[0] = lnx_caffe2_transpose(n, n->arguments[0], perm, rank);
}

static lnx_term *list_or_input(lnx_node_context *n, const char *name, size_t input)
{
    const lnx_onnx_attribute *list = lnx_attr(n, name);
    if (n->arguments[input])
        return lnx_apply_cast(n, n->arguments[input], LNX_INT64);
    if (!list)
        lnx_invalid(n->b, "it needs %s, as an attribute or an input", name);
    return lnx_term_ints(n, list ? list->ints : NULL, list ? list->count : 0);
}

static void expand_reshape(lnx_node_context *n)
{
    lnx_term *x = n->arguments[0];
    lnx_term *y = APPLY("Reshape", x, list_or_input(n, "shape", 1));
    lnx_caffe2_set_result(n, y, lnx_caffe2_kept(n));
    if (lnx_wants(n, 1))
        n->results[1] = APPLY("Shape", x);
}

static void expand_flatten(lnx_node_context *n)
{
    lnx_term *y = APPLY_ALONG("Flatten", lnx_attr_int(n, "axis"), n->arguments[0]);
    lnx_caffe2_set_result(n, y, lnx_caffe2_kept(n));
}

/* Caffe2 copies the bytes of later inputs whatever their scales. */
static void expand_concat(lnx_node_context *n)
{
    int64_t axis = lnx_attr_int(n, "axis");
    if (!lnx_attr(n, "axis") && lnx_attr(n, "order"))
        axis = lnx_attr_choice(n, "order", "NCHW NHWC") ? 3 : 1;
    lnx_term *y =
        lnx_apply(n, "Concat", LNX_WITH(LNX_INT("axis", axis)), n->arguments, n->input_count);
    lnx_caffe2_set_result(n, y, lnx_caffe2_kept(n));
}

/* A negative index counts from one past the end, so -1 is the end itself. */
static lnx_term *standard_indices(lnx_node_context *n, lnx_term *indices)
{
    lnx_term *is_negative = APPLY("Less", indices, INTS(0));
    lnx_term *shifted = APPLY("Add", indices, lnx_apply_cast(n, is_negative, LNX_INT64));
    lnx_term *is_end = APPLY("Equal", indices, INTS(-1));
    return APPLY("Where", is_end, INTS(INT64_MAX), shifted);
}

static void expand_slice(lnx_node_context *n)
{
    lnx_term *starts, *ends, *axes = NULL;
    if (lnx_attr(n, "dim")) {
        starts = INTS(lnx_attr_int(n, "start_idx"));
        ends = INTS(lnx_attr_int(n, "end_idx"));
        axes = INTS(lnx_attr_int(n, "dim"));
    } else {
        starts = list_or_input(n, "starts", 1);
        ends = list_or_input(n, "ends", 2);
    }
    starts = standard_indices(n, starts);
    ends = standard_indices(n, ends);
    lnx_term *y = APPLY("Slice", n->arguments[0], starts, ends, axes);
    lnx_caffe2_set_result(n, y, lnx_caffe2_kept(n));
}

/* Caffe2 divides the sizes as integers, and so returns another size unless they divide evenly. */
static float whole_scale(lnx_node_context *n, int axis, int64_t size)
{
    const lnx_tensor *x = &n->in[0]->type;
    if (x->rank != 4 || x->dims[axis] < 1)
        lnx_unsupported(n->b, "output_size needs an input of fixed height and width, but it is %s",
                        LNX_TYPE(x));
    else if (size % x->dims[axis])
        lnx_invalid(n->b, "output_size %" PRId64 " is not a whole multiple of the input's %" PRId64,
                    size, x->dims[axis]);
    int64_t quotient = n->b->status ? 1 : size / x->dims[axis];
    return (float)quotient;
}

static void expand_resize(lnx_node_context *n)
{
    float scales[] = {1, lnx_attr_float(n, "height_scale"), lnx_attr_float(n, "width_scale"), 1};
    int32_t sizes[2];
    lnx_attr_sizes(n, "output_size", 2, 1, 0, sizes);
    for (int i = 0; i < 2 && sizes[i]; i++)
        scales[i + 1] = whole_scale(n, i + 1, sizes[i]);
    if (lnx_attr_choice(n, "order", "NHWC NCHW"))
        lnx_invalid(n->b, "order must be \"NHWC\": Caffe2's Int8 operators take no other");
    lnx_term *y = LNX_APPLY(n, "Resize",
                            LNX_WITH(LNX_TEXT("coordinate_transformation_mode", "asymmetric"),
                                     LNX_TEXT("nearest_mode", "floor")),
                            n->arguments[0], NULL,
                            lnx_term_constant(n, &(lnx_tensor){LNX_FLOAT32, 1, {4}, scales}));
    lnx_caffe2_set_result(n, y, lnx_caffe2_kept(n));
}

const lnx_rule lnx_caffe2_movement_rules[] = {
    CAFFE2_RULE("Int8Concat", {1, LNX_UNBOUNDED}, {1, 1}, CAFFE2_OUTPUT "axis:i=0 order:s",
                .expand = expand_concat),
    CAFFE2_RULE("Int8Flatten", {1, 1}, {1, 1}, CAFFE2_OUTPUT "axis:i=1", .expand = expand_flatten),
    CAFFE2_RULE("Int8Reshape", {1, 2}, {1, 2}, CAFFE2_OUTPUT "shape:I", .expand = expand_reshape),
    CAFFE2_RULE("Int8ResizeNearest", {1, 1}, {1, 1},
                CAFFE2_OUTPUT "height_scale:f=1 order:s=NHWC output_size:I width_scale:f=1",
                .expand = expand_resize),
    CAFFE2_RULE("Int8Slice", {1, 3}, {1, 1},
                CAFFE2_OUTPUT "dim:i end_idx:i=-1 ends:I start_idx:i=0 starts:I",
                .expand = expand_slice),
    CAFFE2_RULE("Int8Transpose", {1, 1}, {1, 1}, CAFFE2_OUTPUT "axes:I",
                .expand = expand_transpose),
    CAFFE2_RULE("NCHW2NHWC", {1, 1}, {1, 1}, CAFFE2_OUTPUT, .expand = expand_layout,
                .variant = TO_NHWC),
    CAFFE2_RULE("NHWC2NCHW", {1, 1}, {1, 1}, CAFFE2_OUTPUT, .expand = expand_layout,
                .variant = TO_NCHW),
    {0},
};
