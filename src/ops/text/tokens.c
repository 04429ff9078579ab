#include "ops/text/tokens.h"

#include "base/utf8.h"
#include "ops/infer.h"
#include "ops/text/pattern.h"

static lnx_string part_of(lnx_string text, size_t start, size_t end)
{
    return (lnx_string){text.data + start, end - start};
}

static bool is_long_enough(const lnx_call *call, lnx_string token)
{
    int32_t count = 0;
    for (; token.size && count < call->attrs->text.shortest; count++)
        lnx_take_character(&token);
    return count && count == call->attrs->text.shortest;
}

static size_t next_character(lnx_string text, size_t at)
{
    lnx_string rest = part_of(text, at, text.size);
    lnx_take_character(&rest);
    return text.size - rest.size;
}

static lnx_status add_token(const lnx_call *call, lnx_tokens *tokens, lnx_string token)
{
    if (!is_long_enough(call, token))
        return LNX_OK;
    if (tokens->count == tokens->capacity) {
        tokens->capacity = 2 * tokens->count + 64;
        lnx_string *longer = lnx_arena_alloc(call->heap, tokens->capacity, sizeof *longer);
        if (!longer)
            return lnx_no_memory(call->error);
        tokens->list =
            tokens->count ? memcpy(longer, tokens->list, tokens->count * sizeof *longer) : longer;
    }
    tokens->list[tokens->count++] = token;
    return LNX_OK;
}

/* As in onnxruntime, a separator that matches nothing cuts out the character behind it. */
static lnx_status divide(const lnx_call *call, lnx_automaton *automaton, lnx_string text,
                         lnx_tokens *tokens)
{
    const bool cuts = call->attrs->kind == LNX_CUT_TOKENS;
    size_t last_cut = 0;
    for (size_t at = 0, end; at < text.size; at = end) {
        LNX_TRY(lnx_automaton_match(automaton, text, at, call->cancel, &end, call->error));
        const bool matches = end != SIZE_MAX;
        if (matches)
            LNX_TRY(add_token(call, tokens,
                              cuts ? part_of(text, last_cut, at) : part_of(text, at, end)));
        if (!matches || end == at || (!cuts && !is_long_enough(call, part_of(text, at, end))))
            end = next_character(text, at);
        last_cut = matches ? end : last_cut;
    }
    return cuts && text.size ? add_token(call, tokens, part_of(text, last_cut, text.size)) : LNX_OK;
}

lnx_status lnx_find_tokens(const lnx_call *call, lnx_tokens *tokens)
{
    const size_t rows = lnx_tensor_count(call->in[0]);
    size_t *starts = lnx_arena_alloc(call->heap, rows + 1, sizeof *starts);
    if (!starts)
        return lnx_no_memory(call->error);
    for (size_t i = 0; i <= rows; i++)
        starts[i] = i;
    *tokens = (lnx_tokens){.list = call->in[0]->data, .starts = starts};
    const lnx_string *patterns = call->in[1]->data;
    for (size_t p = 0; p < lnx_tensor_count(call->in[1]); p++) {
        lnx_automaton automaton;
        LNX_TRY(
            lnx_pattern_compile(patterns[p], call->scratch, call->cancel, &automaton, call->error));
        const lnx_string *pieces = tokens->list;
        *tokens = (lnx_tokens){.starts = starts};
        for (size_t i = 0, piece = 0; i < rows; starts[++i] = tokens->count) {
            LNX_TRY(lnx_count_work(call, 1));
            for (; piece < starts[i + 1]; piece++)
                LNX_TRY(divide(call, &automaton, pieces[piece], tokens));
        }
    }
    return LNX_OK;
}
