/* Matches text by following all paths through an automaton at once, so that the time is at most the
 * text's length times the number of states. libc's regcomp takes exponential time on some short
 * patterns, and crashes when memory runs out.
 *
 * A set of characters is a set of 256 letters. Those of ASCII stand for themselves, and each of the
 * others for one of the ranges beyond ASCII that the pattern tells apart. */
#pragma once

#include "base/cancel.h"

enum { LNX_ASCII = 128, LNX_LETTERS = 256 };

typedef enum lnx_state_kind {
    LNX_FORK, /* Leads both to the next state and to the jump's. */
    LNX_JUMP,
    LNX_TAKE_LETTER,
    /* The assertions, which lead to the next state only at such a position in the text. */
    LNX_AT_TEXT_START,
    LNX_AT_TEXT_END,
    LNX_AT_LINE_START,
    LNX_AT_LINE_END,
    LNX_AT_WORD_EDGE,
    LNX_AT_NO_WORD_EDGE
} lnx_state_kind;

typedef struct lnx_automaton_state {
    lnx_state_kind kind;
    int32_t jump; /* Relative, so that states can be copied. */
    uint8_t letters[LNX_LETTERS / 8];
} lnx_automaton_state;

/* An NFA that starts in its first state, and accepts beyond its last. */
typedef struct lnx_automaton {
    lnx_automaton_state
        *states; /* Has lnx_automaton_bytes: matching uses what follows the states. */
    size_t state_count;
    uint32_t range_starts[LNX_LETTERS - LNX_ASCII];
    size_t range_count;
    size_t cached_sets; /* The sets of states that earlier matches have met. It starts as 0. */
} lnx_automaton;

size_t lnx_automaton_bytes(size_t state_count);

uint8_t lnx_letter_for(const lnx_automaton *automaton, uint32_t character);

/* Gives the end of the longest match that begins at that byte of the text, or SIZE_MAX if there is
 * none. After a failure, the automaton must be compiled again. */
lnx_status lnx_automaton_match(lnx_automaton *automaton, lnx_string text, size_t start,
                               lnx_cancel_token *cancel, size_t *end, lnx_error *error);
