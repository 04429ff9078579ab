#include "ops/text/automaton.h"

#include "base/utf8.h"

enum { NO_LETTER = -1 };

/* The states that are reached at one position in the text, each of them once. */
typedef struct state_set {
    uint32_t *states;
    bool *has;
    size_t count;
} state_set;

size_t lnx_automaton_bytes(size_t state_count)
{
    return (state_count + 1) * (sizeof(lnx_state) + sizeof(uint32_t) + sizeof(bool));
}

uint8_t lnx_letter_for(const lnx_automaton *automaton, uint32_t character)
{
    if (character < LNX_ASCII)
        return character;
    size_t range = 1;
    while (range < automaton->range_count && automaton->range_starts[range] <= character)
        range++;
    return LNX_ASCII + range - 1;
}

static void add_state(state_set *f, uint32_t state)
{
    if (!f->has[state])
        f->states[f->count++] = state;
    f->has[state] = true;
}

static bool is_in_word(int letter)
{
    return letter == '_' || (letter >= '0' && letter <= '9') ||
           ((letter | 0x20) >= 'a' && (letter | 0x20) <= 'z');
}

static bool falls_through(lnx_state_kind kind, int before, int after)
{
    switch (kind) {
    case LNX_AT_TEXT_START:
    case LNX_AT_LINE_START:
        return before == NO_LETTER || (kind == LNX_AT_LINE_START && before == '\n');
    case LNX_AT_TEXT_END:
    case LNX_AT_LINE_END:
        return after == NO_LETTER || (kind == LNX_AT_LINE_END && after == '\n');
    case LNX_AT_WORD_EDGE:
    case LNX_AT_NO_WORD_EDGE:
        return (is_in_word(before) != is_in_word(after)) == (kind == LNX_AT_WORD_EDGE);
    default:
        return kind == LNX_FORK;
    }
}

/* Adds every state that is reached without taking a letter. */
static void epsilon_closure(const lnx_automaton *automaton, state_set *f, int before, int after)
{
    for (size_t i = 0; i < f->count; i++) {
        uint32_t at = f->states[i];
        if (at == automaton->state_count)
            continue;
        const lnx_state *state = &automaton->states[at];
        if (state->kind == LNX_FORK || state->kind == LNX_JUMP)
            add_state(f, at + (uint32_t)state->jump);
        if (falls_through(state->kind, before, after))
            add_state(f, at + 1);
    }
}

static void take_letter(const lnx_automaton *automaton, state_set *f, int letter)
{
    size_t count = f->count;
    for (size_t i = 0; i < count; i++)
        f->has[f->states[i]] = false;
    f->count = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t at = f->states[i];
        if (at < automaton->state_count &&
            automaton->states[at].letters[letter / 8] >> letter % 8 & 1)
            add_state(f, at + 1);
    }
}

lnx_status lnx_automaton_match(const lnx_automaton *automaton, lnx_string text,
                               lnx_cancel_token *cancel, bool *matches, lnx_error *error)
{
    size_t room = automaton->state_count + 1;
    state_set f = {.states = (uint32_t *)(automaton->states + room)};
    f.has = memset(f.states + room, 0, room * sizeof *f.has);
    LNX_TRY(lnx_cancel_count_work(cancel, room, error));
    add_state(&f, 0);
    int before = NO_LETTER;
    while (text.size && f.count) {
        int letter = lnx_letter_for(automaton, lnx_take_character(&text));
        epsilon_closure(automaton, &f, before, letter);
        LNX_TRY(lnx_cancel_count_work(cancel, f.count, error));
        take_letter(automaton, &f, letter);
        before = letter;
    }
    epsilon_closure(automaton, &f, before, NO_LETTER);
    *matches = f.has[automaton->state_count];
    return LNX_OK;
}
