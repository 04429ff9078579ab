#include "ops/text/automaton.h"

#include "base/utf8.h"

enum { NO_LETTER = -1 };

/* The states that are reached at one position in the text, each of them once. */
typedef struct state_set {
    uint32_t *states;
    bool *has;
    size_t count;
} state_set;

/* Small sets are cached with the sets that follow them, which makes a part of the DFA. These are
 * round figures. */
enum { CACHED_SETS = 128, SMALL_SET = 14 };

typedef struct cached_set {
    uint32_t count, states[SMALL_SET]; /* The states before their epsilon closure. */
    int16_t before;            /* The last letter, or another that assertions take for it. */
    bool knows_end, accepts;   /* The second holds if the text ends here. */
    uint8_t next[LNX_LETTERS]; /* The set that each letter leads to, or 0 if that is unknown. */
    bool accepts_before[LNX_LETTERS]; /* For those letters: whether a match may end before them. */
} cached_set;

/* The first sets of the cache are the start, behind each of these. No letter leads to them. */
static const int starts[] = {NO_LETTER, '\n', '_', ' '};

size_t lnx_automaton_bytes(size_t state_count)
{
    return CACHED_SETS * sizeof(cached_set) +
           (state_count + 1) * (sizeof(lnx_automaton_state) + sizeof(uint32_t) + sizeof(bool));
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
        const lnx_automaton_state *state = &automaton->states[at];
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

/* Which of the starts assertions take the letter for. */
static size_t class_of(int letter)
{
    return letter == NO_LETTER ? 0 : letter == '\n' ? 1 : is_in_word(letter) ? 2 : 3;
}

/* Gives the set's place in the cache, or 0 if it is too large or the cache is full. */
static size_t find_or_add(lnx_automaton *automaton, cached_set *cache, const state_set *f,
                          int before)
{
    const size_t bytes = f->count * sizeof *f->states;
    before = starts[class_of(before)];
    for (size_t i = 0; f->count <= SMALL_SET && i < CACHED_SETS; i++) {
        if (i == automaton->cached_sets) {
            cache[automaton->cached_sets++] =
                (cached_set){.count = (uint32_t)f->count, .before = (int16_t)before};
            memcpy(cache[i].states, f->states, bytes);
        }
        if (cache[i].count == f->count && cache[i].before == before &&
            memcmp(cache[i].states, f->states, bytes) == 0)
            return i;
    }
    return 0;
}

static void clear(state_set *f)
{
    while (f->count)
        f->has[f->states[--f->count]] = false;
}

static int next_letter(const lnx_automaton *automaton, lnx_string *text)
{
    if ((uint8_t)*text->data >= LNX_ASCII)
        return lnx_letter_for(automaton, lnx_take_character(text));
    text->size--;
    return *text->data++;
}

static void restore(state_set *f, const cached_set *set)
{
    for (size_t i = 0; i < set->count; i++)
        add_state(f, set->states[i]);
}

/* Takes the text from that byte on without the cache, and leaves the set empty. */
static lnx_status finish(const lnx_automaton *automaton, state_set *f, int before, lnx_string text,
                         size_t at, lnx_cancel_token *cancel, size_t *end, lnx_error *error)
{
    for (lnx_string rest = {text.data + at, text.size - at}; f->count; at = text.size - rest.size) {
        const int letter = rest.size ? next_letter(automaton, &rest) : NO_LETTER;
        epsilon_closure(automaton, f, before, letter);
        *end = f->has[automaton->state_count] ? at : *end;
        LNX_TRY(lnx_cancel_count_work(cancel, f->count, error));
        if (letter == NO_LETTER)
            clear(f);
        else
            take_letter(automaton, f, letter);
        before = letter;
    }
    return LNX_OK;
}

lnx_status lnx_automaton_match(lnx_automaton *automaton, lnx_string text, size_t start,
                               lnx_cancel_token *cancel, size_t *end, lnx_error *error)
{
    size_t room = automaton->state_count + 1;
    cached_set *cache = (cached_set *)(automaton->states + room);
    state_set f = {.states = (uint32_t *)(cache + CACHED_SETS)};
    f.has = (bool *)(f.states + room);
    if (!automaton->cached_sets) {
        memset(f.has, 0, room * sizeof *f.has);
        add_state(&f, 0);
        for (size_t i = 0; i < LNX_COUNT_OF(starts); i++)
            find_or_add(automaton, cache, &f, starts[i]);
        clear(&f);
    }
    cached_set *set = cache + class_of(start ? (uint8_t)text.data[start - 1] : NO_LETTER);
    *end = SIZE_MAX;
    for (size_t at = start; at < text.size && set->count;) {
        lnx_string rest = {text.data + at, text.size - at};
        const int letter = next_letter(automaton, &rest);
        LNX_TRY(lnx_cancel_count_work(cancel, 1, error));
        if (!set->next[letter]) {
            restore(&f, set);
            epsilon_closure(automaton, &f, set->before, letter);
            set->accepts_before[letter] = f.has[automaton->state_count];
            LNX_TRY(lnx_cancel_count_work(cancel, f.count + CACHED_SETS, error));
            take_letter(automaton, &f, letter);
            set->next[letter] = (uint8_t)find_or_add(automaton, cache, &f, letter);
            if (set->next[letter])
                clear(&f);
        }
        *end = set->accepts_before[letter] ? at : *end;
        at = text.size - rest.size;
        if (!set->next[letter])
            return finish(automaton, &f, letter, text, at, cancel, end, error);
        set = cache + set->next[letter];
    }
    if (!set->knows_end) {
        size_t empty = SIZE_MAX;
        restore(&f, set);
        LNX_TRY(finish(automaton, &f, set->before, (lnx_string){"", 0}, 0, cancel, &empty, error));
        set->accepts = !empty;
        set->knows_end = true;
    }
    *end = set->accepts ? text.size : *end;
    return lnx_cancel_count_work(cancel, 1, error);
}
