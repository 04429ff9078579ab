/* Operators that prepare features, and those on maps. */
#include <math.h>

#include "ops/ml/lookup.h"
#include "rules/container.h"
#include "rules/ml/estimator.h"

static void lower_extractor(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *x = lnx_rank(b, n->in[0]) == 1 ? lnx_unsqueeze(b, n->in[0], 0) : n->in[0];
    n->out[0] = LNX_EMIT(b, &lnx_op_gather, &(lnx_attrs){.axis = -1}, x, lnx_ravel(b, n->in[1]));
}

static void lower_binarizer(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *x = lnx_as_float(b, n->in[0]);
    lnx_value *threshold = lnx_scalar_like(b, x, lnx_attr_float(n, "threshold"));
    lnx_cast_output(n, lnx_less(b, threshold, x));
}

static void lower_imputer(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *x = n->in[0];
    bool is_real = lnx_dtype_in(x->type.dtype, LNX_FLOATS);
    lnx_value *imputed =
        LNX_FIRST_ATTR(n, is_real ? "imputed_value_floats" : "imputed_value_int64s");
    if (!imputed) {
        lnx_invalid(b, "it has no imputed values for %s", LNX_TYPE(&x->type));
        return;
    }
    imputed = lnx_cast(b, imputed, x->type.dtype);
    float real = lnx_attr_float(n, "replaced_value_float");
    lnx_value *replaced =
        is_real ? lnx_scalar_like(b, x, real)
                : lnx_cast(b, LNX_INTS(b, lnx_attr_int(n, "replaced_value_int64")), x->type.dtype);
    lnx_value *y = is_real && isnan(real) ? lnx_select(b, lnx_equal(b, x, x), x, imputed)
                                          : lnx_select(b, lnx_equal(b, x, replaced), imputed, x);
    n->out[0] = x->type.rank == 0 ? y : lnx_require_like(b, LNX_THE_RESULT, y, x);
}

static void lower_normalizer(lnx_builder *b, lnx_node_context *n)
{
    enum { MAX, L1, L2 } norm = lnx_attr_choice(n, "norm", "MAX L1 L2");
    lnx_value *x = lnx_cast(b, n->in[0], LNX_FLOAT32);
    lnx_value *terms = norm == MAX ? x : norm == L1 ? lnx_unary(b, LNX_ABS, x) : lnx_mul(b, x, x);
    lnx_value *size = lnx_reduce(b, norm == MAX ? LNX_REDUCE_MAX : LNX_REDUCE_SUM, terms,
                                 LNX_INTS(b, -1), LNX_KEEP_DIMS);
    if (norm == L2)
        size = lnx_unary(b, LNX_SQRT, size);
    lnx_value *is_zero = lnx_equal(b, size, lnx_scalar_like(b, x, 0));
    n->out[0] = lnx_div(b, x, lnx_select(b, is_zero, lnx_scalar_like(b, x, 1), size));
}

static void lower_scaler(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *offset = LNX_FIRST_ATTR(n, "offset"), *scale = LNX_FIRST_ATTR(n, "scale");
    lnx_value *x =
        lnx_cast(b, n->in[0], n->in[0]->type.dtype == LNX_FLOAT64 ? LNX_FLOAT64 : LNX_FLOAT32);
    if (offset)
        x = lnx_binary_onto(b, LNX_SUB, x, lnx_cast(b, offset, x->type.dtype));
    if (scale)
        x = lnx_binary_onto(b, LNX_MUL, x, lnx_cast(b, scale, x->type.dtype));
    n->out[0] = lnx_cast(b, x, LNX_FLOAT32);
}

/* Each input is cut or padded to its stated width. */
static void lower_vectorizer(lnx_builder *b, lnx_node_context *n)
{
    const lnx_onnx_attribute *widths = lnx_attr(n, "inputdimensions");
    lnx_value **parts = lnx_rule_alloc(n, n->input_count, sizeof(lnx_value *));
    if (widths && widths->count != n->input_count)
        lnx_invalid(b, "it has %zu inputs, but %zu inputdimensions", n->input_count, widths->count);
    for (size_t i = 0; i < n->input_count && !b->status; i++) {
        int32_t axis = n->in[i] && n->in[i]->type.rank > 1 ? 1 : -1;
        parts[i] = lnx_cast(b, lnx_flatten(b, n->in[i], axis), LNX_FLOAT32);
        if (!widths || widths->ints[i] == parts[i]->type.dims[1])
            continue;
        lnx_value *more = lnx_sub(b, LNX_INTS(b, widths->ints[i]), lnx_axis_size(b, parts[i], 1));
        parts[i] =
            LNX_EMIT(b, &lnx_op_pad, NULL, parts[i], LNX_JOIN(b, LNX_INTS(b, 0, 0, 0), more));
    }
    n->out[0] = lnx_emit(b, &lnx_op_concat, &(lnx_attrs){.axis = 1}, parts, n->input_count);
}

/* ---- Encoders ---- */

static void lower_one_hot(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *x = n->in[0];
    bool has_strings = x->type.dtype == LNX_STRING;
    lnx_attrs attrs = {.kind = LNX_FIND_ONE_HOT, .lookup.must_find = !lnx_attr_flag(n, "zeros")};
    n->out[0] = lnx_lookup(b, attrs, has_strings ? x : lnx_cast(b, x, LNX_INT64),
                           lnx_attr_value(n, has_strings ? "cats_strings" : "cats_int64s"), NULL);
}

static lnx_value *default_for(const lnx_node_context *n, lnx_dtype dtype)
{
    lnx_builder *b = n->b;
    lnx_string text = lnx_attr_string(n, "default_string");
    if (lnx_attr(n, "default_tensor"))
        return lnx_ravel(b, lnx_attr_value(n, "default_tensor"));
    if (dtype == LNX_STRING)
        return lnx_constant(b, &(lnx_tensor){LNX_STRING, 1, {1}, &text});
    if (lnx_dtype_in(dtype, LNX_FLOATS))
        return lnx_ravel(b, lnx_scalar(b, dtype, lnx_attr_float(n, "default_float")));
    return lnx_cast(b, LNX_INTS(b, lnx_attr_int(n, "default_int64")), dtype);
}

static void translate(lnx_builder *b, lnx_node_context *n, lnx_value *keys, lnx_value *values)
{
    if (!keys || !values || !lnx_shapes_equal(&keys->type, &values->type)) {
        lnx_invalid(b, "it needs keys, and as many values");
        return;
    }
    lnx_value *positions = lnx_lookup(b, (lnx_attrs){.kind = LNX_FIND}, n->in[0], keys, NULL);
    lnx_value *choices = LNX_JOIN(b, values, default_for(n, values->type.dtype));
    n->out[0] = lnx_gather(b, choices, positions);
}

static lnx_value *positions_up_to(lnx_node_context *n, size_t count)
{
    int64_t *positions = lnx_rule_alloc(n, count, sizeof *positions);
    for (size_t i = 0; positions && i < count; i++)
        positions[i] = (int64_t)i;
    return lnx_ints(n->b, positions, count);
}

enum { BY_POSITION = 1 };

/* Maps strings to numbers or back. LabelEncoder of opset 1 numbers its strings in their order. */
static void lower_category_mapper(lnx_builder *b, lnx_node_context *n)
{
    const char *name = n->rule->variant == BY_POSITION ? "classes_strings" : "cats_strings";
    lnx_value *strings = lnx_attr_value(n, name);
    lnx_value *numbers = n->rule->variant == BY_POSITION
                             ? positions_up_to(n, lnx_attr_length(n, name))
                             : lnx_attr_value(n, "cats_int64s");
    bool from_strings = n->in[0]->type.dtype == LNX_STRING;
    translate(b, n, from_strings ? strings : numbers, from_strings ? numbers : strings);
}

static void lower_label_encoder(lnx_builder *b, lnx_node_context *n)
{
    translate(
        b, n, LNX_FIRST_ATTR(n, "keys_tensor", "keys_strings", "keys_int64s", "keys_floats"),
        LNX_FIRST_ATTR(n, "values_tensor", "values_strings", "values_int64s", "values_floats"));
}

/* ---- Maps ---- */

/* Sets the keys and the values of the map in input 0. Returns false after an error. */
static bool read_map(lnx_node_context *n, lnx_value *columns[2])
{
    for (int i = 0; i < 2 && lnx_expect_kind(n->b, n->in[0], LNX_MAP); i++)
        columns[i] = lnx_item_at(n->b, n->in[0], LNX_INTS(n->b, i));
    return n->b->status == LNX_OK;
}

static void lower_dict_vectorizer(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *map[2] = {0};
    if (read_map(n, map))
        n->out[0] = lnx_lookup(b, (lnx_attrs){.kind = LNX_FIND_SCATTER}, map[0],
                               LNX_FIRST_ATTR(n, "string_vocabulary", "int64_vocabulary"), map[1]);
}

static void lower_cast_map(lnx_builder *b, lnx_node_context *n)
{
    enum { MAX_WIDTH = 1 << 24 }; /* A round figure, which bounds the table built below. */
    static const lnx_dtype types[] = {LNX_FLOAT32, LNX_STRING, LNX_INT64};
    lnx_dtype dtype = types[lnx_attr_choice(n, "cast_to", "TO_FLOAT TO_STRING TO_INT64")];
    int64_t width = lnx_attr_int(n, "max_map");
    bool is_sparse = lnx_attr_choice(n, "map_form", "DENSE SPARSE");
    if (is_sparse && (width < 1 || width > MAX_WIDTH))
        lnx_invalid(b, "max_map must be from 1 to %d", MAX_WIDTH);
    lnx_value *map[2] = {0};
    if (!read_map(n, map))
        return;
    lnx_value *values = lnx_cast(b, map[1], dtype);
    if (is_sparse) {
        n->out[0] = lnx_lookup(b, (lnx_attrs){.kind = LNX_FIND_SCATTER}, map[0],
                               positions_up_to(n, (size_t)width), values);
        return;
    }
    lnx_value *order =
        lnx_top_indices(b, map[0], lnx_shape(b, map[0]), (lnx_attrs){.topk.smallest = true});
    n->out[0] = lnx_unsqueeze(b, lnx_gather(b, values, order), 0);
}

static void lower_zip_map(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *operands[] = {lnx_class_labels(n), lnx_cast(b, n->in[0], LNX_FLOAT32)};
    lnx_value_type map = lnx_map_type(b, operands[0]->type.dtype, LNX_FLOAT32);
    lnx_value_type maps = lnx_container_type(b, LNX_SEQUENCE, LNX_UNKNOWN, map);
    n->out[0] = lnx_emit_container(b, (lnx_attrs){.kind = LNX_ZIP}, maps, operands, 2);
}

#define ONE_TO_ONE(op, ...) LNX_RULE(op, 1, LNX_LATEST_ML, {1, 1}, {1, 1}, __VA_ARGS__)
#define DEFAULTS "default_int64:i=-1 default_string:s=_Unused "
#define PAIRS                                                                   \
    DEFAULTS "default_float:f=-0.0 keys_floats:F keys_int64s:I keys_strings:S " \
             "values_floats:F values_int64s:I values_strings:S "

const lnx_rule lnx_feature_rules[] = {
    LNX_RULE("ArrayFeatureExtractor", 1, LNX_LATEST_ML, {2, 2}, {1, 1}, "", lower_extractor),
    ONE_TO_ONE("Binarizer", "threshold:f=0", lower_binarizer),
    ONE_TO_ONE("CastMap", "cast_to:s=TO_FLOAT map_form:s=DENSE max_map:i=1", lower_cast_map,
               .takes_containers = true),
    ONE_TO_ONE("CategoryMapper", DEFAULTS "cats_int64s:I cats_strings:S", lower_category_mapper),
    ONE_TO_ONE("DictVectorizer", "int64_vocabulary:I string_vocabulary:S", lower_dict_vectorizer,
               .takes_containers = true),
    LNX_RULE("FeatureVectorizer", 1, LNX_LATEST_ML, {1, LNX_UNBOUNDED}, {1, 1}, "inputdimensions:I",
             lower_vectorizer),
    ONE_TO_ONE("Imputer",
               "imputed_value_floats:F imputed_value_int64s:I replaced_value_float:f=0 "
               "replaced_value_int64:i=0",
               lower_imputer),
    LNX_RULE("LabelEncoder", 1, 1, {1, 1}, {1, 1}, DEFAULTS "classes_strings:S",
             lower_category_mapper, BY_POSITION),
    LNX_RULE("LabelEncoder", 2, 3, {1, 1}, {1, 1}, PAIRS, lower_label_encoder),
    LNX_RULE("LabelEncoder", 4, LNX_LATEST_ML, {1, 1}, {1, 1},
             PAIRS "default_tensor:t keys_tensor:t values_tensor:t", lower_label_encoder),
    ONE_TO_ONE("Normalizer", "norm:s=MAX", lower_normalizer),
    ONE_TO_ONE("OneHotEncoder", "cats_int64s:I cats_strings:S zeros:i=1", lower_one_hot),
    ONE_TO_ONE("Scaler", "offset:F scale:F", lower_scaler),
    ONE_TO_ONE("ZipMap", "classlabels_int64s:I classlabels_strings:S", lower_zip_map),
    {0},
};
