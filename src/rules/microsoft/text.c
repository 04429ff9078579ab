/* The operators that skl2onnx writes for text and for hashed features. */
#include "ops/text/pattern.h"
#include "rules/expansion.h"

static void emit_text(lnx_node_context *n, const lnx_attrs *attrs, lnx_value *patterns,
                      lnx_value_type type)
{
    if (n->in[0]->type.dtype != LNX_STRING)
        lnx_invalid(n->b, "it needs strings, but is given %s", LNX_TYPE(&n->in[0]->type));
    lnx_value *in[] = {n->in[0], patterns, lnx_attr_value(n, "pad_value")};
    lnx_append_typed(n->b, &lnx_op_text, attrs, in, LNX_COUNT_OF(in), &type, n->out, 1);
}

/* One empty separator, or a dot as the expression, makes each character a token. */
static void lower_tokenizer(lnx_builder *b, lnx_node_context *n)
{
    const lnx_onnx_attribute *given = lnx_attr(n, "separators");
    bool cuts = given && given->count;
    given = cuts ? given : lnx_attr(n, "tokenexp");
    if (!given || (!cuts && !given->strings->size)) {
        lnx_invalid(b, "it needs separators or a tokenexp");
        return;
    }
    lnx_tensor patterns = {LNX_STRING, 1, {(int64_t)given->count}, (void *)given->strings};
    static const lnx_string any = {"(?s).", 5};
    if (given->count == 1 && given->strings->size == !cuts &&
        (cuts || *given->strings->data == '.')) {
        patterns.data = (void *)&any;
        cuts = false;
    }
    for (size_t i = 0; i < given->count && !b->status; i++)
        lnx_builder_accept(b, lnx_pattern_check(given->strings[i], b->error));
    lnx_value_type type = lnx_type_of(n->in[0]);
    if (type.tensor.rank == 0 || type.tensor.rank > 2)
        lnx_invalid(b, "X must be [C] or [N,C], but is %s", LNX_TYPE(&type.tensor));
    else if (type.tensor.rank > 0)
        type.tensor.dims[type.tensor.rank++] = LNX_UNKNOWN;
    const lnx_attrs attrs = {.kind = cuts ? LNX_CUT_TOKENS : LNX_FIND_TOKENS,
                             .text = {.shortest = lnx_attr_count(n, "mincharnum"),
                                      .marks = lnx_attr_int(n, "mark") != 0}};
    emit_text(n, &attrs, lnx_constant(b, &patterns), type);
}

/* ---- MurmurHash3 ---- */

static lnx_dtype hash_type(const lnx_node_context *n)
{
    return lnx_attr_flag(n, "positive") ? LNX_UINT32 : LNX_INT32;
}

static void lower_hash(lnx_builder *b, lnx_node_context *n)
{
    (void)b;
    lnx_value_type type = lnx_type_of(n->in[0]);
    if (type.tensor.dtype != LNX_STRING)
        return;
    type.tensor.dtype = hash_type(n);
    const lnx_attrs attrs = {.kind = LNX_HASH_TEXT,
                             .dtype = type.tensor.dtype,
                             .text.seed = (int32_t)lnx_attr_int(n, "seed")};
    emit_text(n, &attrs, NULL, type);
}

static lnx_term *shift(lnx_node_context *n, lnx_term *x, const char *direction, int bits)
{
    return LNX_APPLY(n, "BitShift", LNX_WITH(LNX_TEXT("direction", direction)), x,
                     lnx_term_scalar(n, lnx_term_dtype(x), bits));
}

/* Rotates a word to the left, and multiplies it. */
static lnx_term *stir(lnx_node_context *n, lnx_term *x, int bits, uint32_t factor)
{
    lnx_term *high = shift(n, x, "LEFT", bits);
    return lnx_apply_scalar(n, "Mul", APPLY("BitwiseOr", high, shift(n, x, "RIGHT", 32 - bits)),
                            factor);
}

static lnx_term *fold(lnx_node_context *n, lnx_term *x, int bits)
{
    return APPLY("BitwiseXor", x, shift(n, x, "RIGHT", bits));
}

/* A number's hash is that of its bytes, as one word or two. */
static void expand_hash(lnx_node_context *n)
{
    lnx_term *x = n->arguments[0];
    const lnx_dtype dtype = lnx_term_dtype(x);
    const size_t bits = lnx_dtype_bits(dtype);
    if (dtype == LNX_STRING)
        lnx_unsupported(n->b, "the hash of a string has no standard form");
    else if (bits != 32 && bits != 64)
        lnx_invalid(n->b, "X must have strings, or numbers of 32 or 64 bits, but is %s",
                    LNX_TYPE(lnx_term_type(x)));
    const lnx_dtype wide = bits == 64 ? LNX_UINT64 : LNX_UINT32;
    x = lnx_dtype_in(dtype, LNX_FLOATS) ? LNX_APPLY(n, "BitCast", LNX_WITH(LNX_INT("to", wide)), x)
                                        : lnx_apply_cast(n, x, wide);
    lnx_term *state = lnx_term_scalar(n, LNX_UINT32, (uint32_t)lnx_attr_int(n, "seed"));
    for (size_t at = 0; at < bits; at += 32) {
        lnx_term *word = lnx_apply_cast(n, at ? shift(n, x, "RIGHT", 32) : x, LNX_UINT32);
        word = stir(n, lnx_apply_scalar(n, "Mul", word, 0xCC9E2D51), 15, 0x1B873593);
        state = lnx_apply_scalar(n, "Add", stir(n, APPLY("BitwiseXor", word, state), 13, 5),
                                 0xE6546B64);
    }
    state = lnx_apply_scalar(n, "BitwiseXor", state, (double)bits / 8);
    state = lnx_apply_scalar(n, "Mul", fold(n, state, 16), 0x85EBCA6B);
    state = lnx_apply_scalar(n, "Mul", fold(n, state, 13), 0xC2B2AE35);
    n->results[0] = lnx_apply_cast(n, fold(n, state, 16), hash_type(n));
}

const lnx_rule lnx_microsoft_text_rules[] = {
    LNX_RULE("MurmurHash3", 1, 1, {1, 1}, {1, 1}, "positive:i=1 seed:i=0", lower_hash,
             .expand = expand_hash),
    LNX_RULE("Tokenizer", 1, 1, {1, 1}, {1, 1},
             "mark:i! mincharnum:i! pad_value:s! separators:S tokenexp:s", lower_tokenizer),
    {0},
};
