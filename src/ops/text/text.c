/* The operator for strings. Its results, and the bytes of new strings, live in the run's heap. */
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/search.h"
#include "base/utf8.h"
#include "ops/infer.h"
#include "ops/text/pattern.h"
#include "ops/text/tokens.h"
#include "os/locales.h"

static const lnx_string *strings_of(const lnx_tensor *tensor)
{
    return tensor->data;
}

/* Gives a result that shape and type, and zeroed data, which for strings means empty ones. */
static lnx_status allocate(const lnx_call *call, size_t result, lnx_dtype dtype,
                           const lnx_tensor *shape)
{
    lnx_tensor *y = call->out[result];
    lnx_set_type(y, dtype, shape);
    LNX_TRY(lnx_tensor_check_size(y, call->error));
    y->data = lnx_arena_alloc(call->heap, lnx_tensor_bytes(y), 1);
    return y->data ? LNX_OK : lnx_no_memory(call->error);
}

static lnx_status store(const lnx_call *call, size_t index, const char *bytes, size_t size)
{
    const char *kept = lnx_arena_copy(call->heap, bytes, size);
    ((lnx_string *)call->out[0]->data)[index] = (lnx_string){kept, size};
    return kept ? LNX_OK : lnx_no_memory(call->error);
}

static lnx_status concatenate(const lnx_call *whole)
{
    lnx_call pair = *whole, *call = &pair;
    pair.input_count = 2; /* The third operand is absent, and cannot be broadcast. */
    LNX_TRY(lnx_infer_broadcast(call, LNX_STRING));
    LNX_TRY(allocate(call, 0, LNX_STRING, call->out[0]));
    lnx_string *y = call->out[0]->data;
    lnx_iterator iter;
    for (lnx_start_broadcast(&iter, call); iter.rows_left; lnx_iter_next(&iter)) {
        for (int64_t i = 0; i < iter.length; i++) {
            lnx_string left = strings_of(call->in[0])[lnx_iter_at(&iter, 1, i)];
            lnx_string right = strings_of(call->in[1])[lnx_iter_at(&iter, 2, i)];
            LNX_TRY(lnx_count_work(call, 1 + left.size + right.size));
            char *joined = lnx_arena_alloc(call->heap, left.size + right.size, 1);
            if (!joined)
                return lnx_no_memory(call->error);
            if (left.size)
                memcpy(joined, left.data, left.size);
            if (right.size)
                memcpy(joined + left.size, right.data, right.size);
            y[lnx_iter_at(&iter, 0, i)] = (lnx_string){joined, left.size + right.size};
        }
    }
    return LNX_OK;
}

static bool is_space(char byte)
{
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

static const char *skip(const char *at, const char *end, bool spaces)
{
    while (at < end && is_space(*at) == spaces)
        at++;
    return at;
}

/* Counts the pieces, and sets them if there is a list. They point into the text. */
static size_t split_one(lnx_string text, lnx_string delimiter, size_t max_cuts, lnx_string *pieces)
{
    if (!text.size)
        return 0;
    const char *at = text.data, *end = at + text.size;
    while (!delimiter.size && end > at && is_space(end[-1]))
        end--;
    for (size_t count = 0;; count++) {
        if (!delimiter.size && (at = skip(at, end, true)) == end)
            return count;
        const char *cut = NULL;
        if (count < max_cuts)
            cut = delimiter.size ? lnx_memmem((lnx_string){at, (size_t)(end - at)}, delimiter)
                                 : skip(at, end, false);
        if (pieces)
            pieces[count] = (lnx_string){at, (size_t)((cut ? cut : end) - at)};
        if (!cut)
            return count + 1;
        at = cut + delimiter.size;
    }
}

static lnx_status split(const lnx_call *call)
{
    const lnx_tensor *x = call->in[0];
    if (x->rank == LNX_MAX_RANK)
        return lnx_refuse(call, "rank %d is above the limit of %d", x->rank + 1, LNX_MAX_RANK);
    lnx_string delimiter = strings_of(call->in[1])[0];
    size_t max_cuts =
               call->attrs->text.max_cuts < 0 ? SIZE_MAX : (size_t)call->attrs->text.max_cuts,
           width = 0;
    LNX_TRY(allocate(call, 1, LNX_INT64, x));
    for (size_t i = 0, all = lnx_tensor_count(x); i < all; i++) {
        LNX_TRY(lnx_count_work(call, lnx_element_work(x, i)));
        size_t count = split_one(strings_of(x)[i], delimiter, max_cuts, NULL);
        ((int64_t *)call->out[1]->data)[i] = (int64_t)count;
        width = lnx_max(width, count);
    }
    lnx_tensor shape = *x;
    shape.dims[shape.rank++] = (int64_t)width;
    LNX_TRY(allocate(call, 0, LNX_STRING, &shape));
    lnx_string *pieces = call->out[0]->data;
    for (size_t i = 0, all = lnx_tensor_count(x); i < all && lnx_poll(call, lnx_element_work(x, i));
         i++)
        split_one(strings_of(x)[i], delimiter, max_cuts, pieces + i * width);
    return LNX_OK;
}

static lnx_status keep(const lnx_call *call)
{
    const lnx_tensor *x = call->in[0], *wanted = call->in[1];
    if (x->rank < 1 || x->rank > 2 || (x->rank == 2 && x->dims[0] != 1))
        return lnx_refuse(call, "the shape must be [C] or [1,C], but the input is %s", LNX_TYPE(x));
    lnx_tensor shape = *x;
    shape.dims[x->rank - 1]++; /* With nothing to keep, it gives one empty string. */
    LNX_TRY(allocate(call, 0, LNX_STRING, &shape));
    size_t kept = 0;
    for (size_t i = 0, all = lnx_tensor_count(x); i < all && lnx_poll(call, 1); i++)
        if (lnx_get_bits(wanted, lnx_is_single(wanted) ? 0 : i))
            lnx_copy_elements(call->out[0], kept++, x, i, 1);
    call->out[0]->dims[x->rank - 1] = (int64_t)lnx_max(kept, 1);
    return LNX_OK;
}

static lnx_status match(const lnx_call *call)
{
    const lnx_tensor *x = call->in[0];
    LNX_TRY(allocate(call, 0, LNX_BOOL, x));
    lnx_automaton automaton;
    LNX_TRY(lnx_pattern_compile(strings_of(call->in[1])[0], call->scratch, call->cancel, &automaton,
                                call->error));
    bool *matches = call->out[0]->data;
    for (size_t i = 0, all = lnx_tensor_count(x), end; i < all; i++) {
        LNX_TRY(
            lnx_automaton_match(&automaton, strings_of(x)[i], 0, call->cancel, &end, call->error));
        matches[i] = end == strings_of(x)[i].size;
    }
    return LNX_OK;
}

/* The marks are ASCII's start and end of text. A result without any token has none. */
static lnx_status tokenize(const lnx_call *call)
{
    const lnx_tensor *x = call->in[0];
    if (x->rank < 1 || x->rank > 2)
        return lnx_refuse(call, "the shape must be [C] or [N,C], but the input is %s", LNX_TYPE(x));
    lnx_tokens tokens;
    LNX_TRY(lnx_find_tokens(call, &tokens));
    const size_t rows = lnx_tensor_count(x);
    size_t width = 0;
    for (size_t i = 0; i < rows; i++)
        width = lnx_max(width, tokens.starts[i + 1] - tokens.starts[i]);
    const bool marks = width && call->attrs->text.marks;
    width += 2 * marks;
    lnx_tensor shape = *x;
    shape.dims[shape.rank++] = (int64_t)width;
    LNX_TRY(allocate(call, 0, LNX_STRING, &shape));
    lnx_string *y = call->out[0]->data;
    for (size_t i = 0; i < rows && lnx_poll(call, 1 + width); i++) {
        const lnx_string *end = y + width;
        if (marks)
            *y++ = (lnx_string){"\2", 1};
        for (size_t t = tokens.starts[i]; t < tokens.starts[i + 1]; t++)
            *y++ = tokens.list[t];
        if (marks)
            *y++ = (lnx_string){"\3", 1};
        while (y < end)
            *y++ = strings_of(call->in[2])[0];
    }
    return LNX_OK;
}

static uint32_t rotate(uint32_t word, int bits)
{
    return word << bits | word >> (32 - bits);
}

/* Austin Appleby's MurmurHash3, in its 32-bit form. */
static lnx_status hash(const lnx_call *call, size_t index)
{
    const lnx_string text = strings_of(call->in[0])[index];
    uint32_t state = (uint32_t)call->attrs->text.seed;
    for (size_t at = 0; at < text.size; at += 4) {
        uint32_t word = 0;
        for (size_t i = 0; i < 4 && at + i < text.size; i++)
            word |= (uint32_t)(uint8_t)text.data[at + i] << 8 * i;
        state ^= rotate(word * 0xCC9E2D51, 15) * 0x1B873593;
        if (at + 4 <= text.size)
            state = rotate(state, 13) * 5 + 0xE6546B64;
    }
    state ^= (uint32_t)text.size;
    state = (state ^ state >> 16) * 0x85EBCA6B;
    state = (state ^ state >> 13) * 0xC2B2AE35;
    lnx_set_bits(call->out[0], index, state ^ state >> 16);
    return LNX_OK;
}

static lnx_status change_case(const lnx_call *call, size_t index)
{
    lnx_string text = strings_of(call->in[0])[index];
    LNX_TRY(lnx_buffer_reserve(call->scratch, text.size * LNX_LONGEST_CHARACTER, call->error));
    lnx_locale *unicode;
    LNX_TRY(lnx_unicode_locale(&unicode, call->error));
    uint32_t (*change)(uint32_t, lnx_locale *) =
        call->attrs->kind == LNX_LOWER_CASE ? lnx_to_lower : lnx_to_upper;
    char *at = call->scratch->data;
    while (text.size)
        at = lnx_put_character(at, change(lnx_take_character(&text), unicode));
    return store(call, index, call->scratch->data, (size_t)(at - call->scratch->data));
}

/* This is several times as fast as snprintf. */
static lnx_status format_integer(const lnx_call *call, size_t index)
{
    const int64_t value = lnx_get_int(call->in[0], index);
    const bool is_negative = value < 0 && call->in[0]->dtype != LNX_UINT64;
    char text[24], *end = text + sizeof text, *at = end;
    for (uint64_t rest = is_negative ? -(uint64_t)value : (uint64_t)value; rest || at == end;
         rest /= 10)
        *--at = (char)('0' + rest % 10);
    if (is_negative)
        *--at = '-';
    return store(call, index, at, (size_t)(end - at));
}

static lnx_status format(const lnx_call *call, size_t index)
{
    if (!lnx_dtype_in(call->in[0]->dtype, LNX_FLOATS))
        return format_integer(call, index);
    double real = lnx_get_real(call->in[0], index);
    char text[32];
    if (isfinite(real))
        snprintf(text, sizeof text, "%.8g", real);
    else
        snprintf(text, sizeof text, "%s", isnan(real) ? "NaN" : real < 0 ? "-INF" : "INF");
    return store(call, index, text, strlen(text));
}

/* An integer is read as one, since a double cannot hold them all. */
static lnx_status parse(const lnx_call *call, size_t index)
{
    const lnx_tensor *y = call->out[0];
    lnx_string given = strings_of(call->in[0])[index];
    char *text = lnx_arena_copy(call->heap, given.data, given.size), *end, *integer_end;
    if (!text)
        return lnx_no_memory(call->error);
    double real = strtod(text, &end);
    if (end == text || skip(end, text + given.size, true) != text + given.size)
        return lnx_refuse(call, "\"%.200s\" is not a number", text);
    errno = 0;
    int64_t integer =
        real < 0 ? strtoll(text, &integer_end, 10) : (int64_t)strtoull(text, &integer_end, 10);
    if (lnx_dtype_in(y->dtype, LNX_INTEGERS) && integer_end == end && !errno)
        lnx_set_int(y, index, integer);
    else
        lnx_set_real(y, index, real);
    return LNX_OK;
}

/* Converts each element, in a locale that does not depend on the host's. */
static lnx_status convert(const lnx_call *call,
                          lnx_status (*convert_one)(const lnx_call *call, size_t index))
{
    LNX_TRY(allocate(call, 0, call->attrs->dtype, call->in[0]));
    lnx_host_locale host;
    LNX_TRY(lnx_enter_plain_locale(&host, call->error));
    lnx_status status = LNX_OK;
    for (size_t i = 0; status == LNX_OK && i < lnx_tensor_count(call->in[0]); i++) {
        status = lnx_count_work(call, lnx_element_work(call->in[0], i));
        status = status ? status : convert_one(call, i);
    }
    lnx_leave_plain_locale(&host);
    return status;
}

static lnx_status evaluate_text(const lnx_call *call)
{
    switch (call->attrs->kind) {
    case LNX_APPEND_TEXT:
        return concatenate(call);
    case LNX_SPLIT_TEXT:
        return split(call);
    case LNX_KEEP_TEXT:
        return keep(call);
    case LNX_MATCH_TEXT:
        return match(call);
    case LNX_FIND_TOKENS:
    case LNX_CUT_TOKENS:
        return tokenize(call);
    case LNX_HASH_TEXT:
        return convert(call, hash);
    case LNX_CAST_TEXT:
        return convert(call, call->attrs->dtype == LNX_STRING ? format : parse);
    default:
        return convert(call, change_case);
    }
}

/*     append(x, y)          split(x, delimiter): the pieces and their counts
 *     lower(x), upper(x)    keep(x, wanted): those of one row, or else one empty string
 *     match(x, pattern)     cast(x): to or from strings
 *     hash(x)               find, cut(x, patterns, padding): a row of tokens for each string
 *
 * A negative max_cuts sets no limit. tokens.h defines the tokens. */
const lnx_op lnx_op_text =
    LNX_OP(text, LNX_HALF_AS_IS, LNX_LAYOUT_FIXED, lnx_discontinuous, LNX_FUSIBLE, LNX_UNSTORABLE,
           .required = 1, .optional = 2, .results = LNX_ANY_RESULTS, LNX_KINDS(LNX_TEXT_KINDS),
           LNX_ATTRS(LNX_DTYPE_ATTR, LNX_INT_ATTR(text, max_cuts, INT32_MIN, INT32_MAX),
                     LNX_INT_ATTR(text, shortest, 0, INT32_MAX),
                     LNX_INT_ATTR(text, seed, INT32_MIN, INT32_MAX), LNX_ATTR(FLAG, text, marks)),
           .evaluate = evaluate_text);
