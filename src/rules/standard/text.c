/* Strings, and TfIdfVectorizer. */
#include "import/expand.h"
#include "ops/infer.h"
#include "ops/ml/lookup.h"
#include "ops/text/pattern.h"
#include "rules/lowering.h"

static lnx_value *string_attribute(const lnx_node_context *n, const char *name)
{
    lnx_string text = lnx_attr_string(n, name);
    return lnx_constant(n->b, &(lnx_tensor){.dtype = LNX_STRING, .data = &text});
}

static void emit_text(lnx_builder *b, lnx_attrs attrs, lnx_value *x, lnx_value *operand,
                      const lnx_value_type *types, lnx_value **outputs)
{
    if (x->type.dtype != LNX_STRING)
        lnx_invalid(b, "it needs strings, but is given %s", LNX_TYPE(&x->type));
    lnx_append_typed(b, &lnx_op_text, &attrs, (lnx_value *[]){x, operand}, 2, types, outputs,
                     attrs.kind == LNX_SPLIT_TEXT ? 2 : 1);
}

static lnx_value_type shaped_like(const lnx_value *x, lnx_dtype dtype)
{
    lnx_value_type type = lnx_type_of(x);
    type.tensor.dtype = dtype;
    return type;
}

static void lower_concat(lnx_builder *b, lnx_node_context *n)
{
    lnx_value_type type = lnx_type_of(n->in[0]);
    const lnx_call call = {.error = b->error};
    if (lnx_builder_accept(b, lnx_check_dtype(&call, &n->in[1]->type, LNX_STRING)) &&
        lnx_builder_accept(b, lnx_broadcast_into(&call, &type.tensor, &n->in[1]->type)) &&
        lnx_builder_accept(b, lnx_tensor_check_size(&type.tensor, b->error)))
        emit_text(b, (lnx_attrs){.kind = LNX_APPEND_TEXT}, n->in[0], n->in[1], &type, n->out);
}

static void lower_split(lnx_builder *b, lnx_node_context *n)
{
    lnx_value_type types[] = {lnx_type_of(n->in[0]), shaped_like(n->in[0], LNX_INT64)};
    lnx_tensor *pieces = &types[0].tensor;
    if (pieces->rank >= 0 && pieces->rank < LNX_MAX_RANK)
        pieces->dims[pieces->rank++] = LNX_UNKNOWN;
    int64_t max_cuts = lnx_attr(n, "maxsplit") ? lnx_attr_int(n, "maxsplit") : -1;
    lnx_attrs attrs = {.kind = LNX_SPLIT_TEXT,
                       .text.max_cuts = (int32_t)lnx_clamp(max_cuts, -1, INT32_MAX)};
    emit_text(b, attrs, n->in[0], string_attribute(n, "delimiter"), types, n->out);
}

static void lower_match(lnx_builder *b, lnx_node_context *n)
{
    lnx_builder_accept(b, lnx_pattern_check(lnx_attr_string(n, "pattern"), b->error));
    lnx_value_type type = shaped_like(n->in[0], LNX_BOOL);
    emit_text(b, (lnx_attrs){.kind = LNX_MATCH_TEXT}, n->in[0], string_attribute(n, "pattern"),
              &type, n->out);
}

static lnx_value *in_case(lnx_builder *b, lnx_text_kind kind, lnx_value *x)
{
    lnx_value_type type = lnx_type_of(x);
    emit_text(b, (lnx_attrs){.kind = kind, .dtype = LNX_STRING}, x, NULL, &type, &x);
    return x;
}

/* Lowers the case of constant strings now, since a lookup needs its keys as a constant. */
static lnx_value *constant_in_lower_case(lnx_node_context *n, const lnx_value *words)
{
    lnx_arena heap = {0};
    lnx_buffer scratch = {0};
    lnx_tensor lowered = {0};
    lnx_call call = {.attrs = &(lnx_attrs){.kind = LNX_LOWER_CASE, .dtype = LNX_STRING},
                     .in = (const lnx_tensor *[]){&words->type},
                     .out = (lnx_tensor *[]){&lowered},
                     .scratch = &scratch,
                     .heap = &heap,
                     .error = n->b->error};
    if (!n->b->status)
        lnx_builder_accept(n->b, lnx_op_text.evaluate(&call));
    lnx_value *constant = lnx_constant(n->b, &lowered);
    lnx_buffer_free(&scratch);
    lnx_arena_free(&heap);
    return constant;
}

static void lower_normalizer(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *x = n->in[0], *stops = lnx_attr_value(n, "stopwords");
    lnx_value *wanted = lnx_scalar(b, LNX_BOOL, 1);
    if (stops) {
        bool is_exact = lnx_attr_flag(n, "is_case_sensitive");
        lnx_value *position = lnx_lookup(b, (lnx_attrs){.kind = LNX_FIND},
                                         is_exact ? x : in_case(b, LNX_LOWER_CASE, x),
                                         is_exact ? stops : constant_in_lower_case(n, stops), NULL);
        wanted = lnx_equal(b, position, LNX_INTS(b, stops->type.dims[0]));
    }
    lnx_value_type type = lnx_type_of(x);
    if (type.tensor.rank > 0)
        type.tensor.dims[type.tensor.rank - 1] = LNX_UNKNOWN;
    emit_text(b, (lnx_attrs){.kind = LNX_KEEP_TEXT}, x, wanted, &type, n->out);
    int action = lnx_attr_choice(n, "case_change_action", "NONE LOWER UPPER");
    if (action)
        n->out[0] = in_case(b, action == 1 ? LNX_LOWER_CASE : LNX_UPPER_CASE, n->out[0]);
}

/* ---- TfIdfVectorizer ---- */

/* The pool's n-grams form a trie. A token's id is the index where it first stands in the pool. */
typedef struct ngram_tree {
    lnx_tensor pool, tokens; /* The tokens, and a hash table that finds one's id. */
    lnx_tensor edges, table;
    int64_t *columns; /* By edge: the output column of the n-gram that ends there, or -1. */
} ngram_tree;

static void add_ngram(ngram_tree *tree, size_t first, size_t length, int64_t column)
{
    int64_t edge = -1, *keys = tree->edges.data;
    for (size_t at = first; at < first + length; at++) {
        int32_t *token = lnx_table_slot(&tree->tokens, &tree->pool, &tree->pool, at);
        if (!*token)
            *token = (int32_t)at + 1;
        keys[at] = lnx_ngram_key(edge, *token - 1);
        tree->columns[at] = -1;
        int32_t *slot = lnx_table_slot(&tree->table, &tree->edges, &tree->edges, at);
        if (!*slot)
            *slot = (int32_t)at + 1;
        edge = *slot - 1;
    }
    tree->columns[edge] = column;
}

/* Adds the n-grams of the wanted lengths to the trie. Returns the number of output columns. */
static int32_t add_ngrams(lnx_node_context *n, ngram_tree *tree)
{
    const lnx_onnx_attribute *starts = lnx_attr(n, "ngram_counts");
    const lnx_onnx_attribute *columns = lnx_attr(n, "ngram_indexes");
    int64_t shortest = lnx_attr_int(n, "min_gram_length"), size = tree->pool.dims[0], width = 0;
    int64_t longest = lnx_attr_int(n, "max_gram_length");
    for (size_t i = 0; i < columns->count; i++) {
        if (columns->ints[i] < 0 || columns->ints[i] >= INT32_MAX)
            lnx_invalid(n->b, "ngram_indexes has the entry %" PRId64, columns->ints[i]);
        else if (columns->ints[i] >= width)
            width = columns->ints[i] + 1;
    }
    size_t ngram = 0;
    for (int64_t length = 1; (size_t)length <= starts->count && !n->b->status; length++) {
        int64_t at = starts->ints[length - 1];
        int64_t end = (size_t)length < starts->count ? starts->ints[length] : size;
        if (at < 0 || end < at || end > size || (end - at) % length ||
            (size_t)((end - at) / length) > columns->count - ngram)
            lnx_invalid(n->b, "ngram_counts does not suit the pool and ngram_indexes");
        for (; !n->b->status && at < end; at += length, ngram++)
            if (length >= shortest && length <= longest)
                add_ngram(tree, (size_t)at, (size_t)length, columns->ints[ngram]);
    }
    return (int32_t)width;
}

/* Reorders the node's weights, one for each n-gram, by output column. */
static lnx_value *column_weights(lnx_node_context *n, int32_t width)
{
    const lnx_onnx_attribute *given = lnx_attr(n, "weights"),
                             *columns = lnx_attr(n, "ngram_indexes");
    if (given->count != columns->count)
        return lnx_invalid(n->b, "it has %zu weights for %zu n-grams", given->count,
                           columns->count);
    float *weights = lnx_rule_alloc(n, (size_t)width, sizeof *weights);
    for (size_t i = 0; weights && i < given->count; i++)
        weights[columns->ints[i]] = given->floats[i];
    return lnx_constant(n->b, &(lnx_tensor){LNX_FLOAT32, 1, {width}, weights});
}

static void lower_tfidf(lnx_builder *b, lnx_node_context *n)
{
    bool has_strings = n->in[0]->type.dtype == LNX_STRING;
    lnx_value *pool = lnx_attr_value(n, has_strings ? "pool_strings" : "pool_int64s");
    lnx_attrs attrs = {.kind = LNX_FIND_NGRAMS,
                       .lookup.max_skip = lnx_attr_int32(n, "max_skip_count")};
    if (!pool || attrs.lookup.max_skip < 0)
        lnx_invalid(b, "it needs a pool of its input's type, and a max_skip_count of 0 or more");
    if (!pool || b->status)
        return;
    size_t size = lnx_tensor_count(&pool->type);
    ngram_tree tree = {pool->type,
                       lnx_new_table(b, size),
                       {LNX_INT64, 1, {(int64_t)size}, lnx_rule_alloc(n, size, sizeof(int64_t))},
                       lnx_new_table(b, size),
                       lnx_rule_alloc(n, size, sizeof(int64_t))};
    if (!tree.columns)
        return;
    attrs.lookup.columns = add_ngrams(n, &tree);
    lnx_value *tokens = LNX_EMIT(b, &lnx_op_lookup, NULL, lnx_cast(b, n->in[0], pool->type.dtype),
                                 pool, lnx_constant(b, &tree.tokens));
    lnx_value *y = LNX_EMIT(b, &lnx_op_lookup, &attrs, tokens, lnx_constant(b, &tree.edges),
                            lnx_constant(b, &tree.table), lnx_ints(b, tree.columns, size));
    enum { TF, IDF, TFIDF } mode = lnx_attr_choice(n, "mode", "TF IDF TFIDF");
    if (mode == IDF)
        y = lnx_clamp_to(b, y, NULL, lnx_scalar_like(b, y, 1));
    if (mode != TF && lnx_attr(n, "weights") && lnx_attr(n, "weights")->count)
        y = lnx_mul(b, y, column_weights(n, attrs.lookup.columns));
    n->out[0] = y;
}

const lnx_rule lnx_text_rules[] = {
    LNX_RULE("RegexFullMatch", 20, LNX_LATEST, {1, 1}, {1, 1}, "pattern:s", lower_match),
    LNX_RULE("StringConcat", 20, LNX_LATEST, {2, 2}, {1, 1}, "", lower_concat),
    LNX_RULE("StringNormalizer", 10, LNX_LATEST, {1, 1}, {1, 1},
             "case_change_action:s=NONE is_case_sensitive:i=0 locale:s stopwords:S",
             lower_normalizer),
    LNX_RULE("StringSplit", 20, LNX_LATEST, {1, 1}, {2, 2}, "delimiter:s maxsplit:i", lower_split),
    LNX_RULE("TfIdfVectorizer", 9, LNX_LATEST, {1, 1}, {1, 1},
             "max_gram_length:i! max_skip_count:i! min_gram_length:i! mode:s! ngram_counts:I! "
             "ngram_indexes:I! pool_int64s:I pool_strings:S weights:F",
             lower_tfidf),
    {0},
};
