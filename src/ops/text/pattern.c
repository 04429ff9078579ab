#include "ops/text/pattern.h"

#include <wctype.h>

#include "base/error.h"
#include "base/utf8.h"
#include "os/locales.h"

/* The limit on repeats is RE2's. The others are round figures that bound time, memory and stack. */
enum { MAX_REPEATS = 1000, MAX_STATES = 100000, MAX_DEPTH = 64 };
enum { LAST_WITH_CASE = 0x1E943, MAX_CASE_LOOKUPS = 1 << 22 }; /* U+1E943 is an Adlam letter. */
enum { IGNORES_CASE = 1, DOT_TAKES_NEWLINE = 2, MULTILINE = 4, UNGREEDY = 8 };

typedef struct letter_set {
    bool has[LNX_LETTERS];
} letter_set;

/* While the automaton has no room for states, parsing only counts them and finds the ranges. */
typedef struct parser {
    lnx_string rest;
    lnx_automaton *automaton;
    lnx_locale *unicode; /* If NULL, letters match only in their own case. */
    const char *fault;
    size_t case_lookups;
    int flags, depth;
    bool is_quoting, ignores_case;
} parser;

static void refuse(parser *t, const char *fault)
{
    t->fault = t->fault ? t->fault : fault;
    t->rest.size = 0;
}

static bool looks_at(const parser *t, const char *word)
{
    return t->rest.size >= strlen(word) && memcmp(t->rest.data, word, strlen(word)) == 0;
}

static bool take(parser *t, const char *word)
{
    bool is_there = looks_at(t, word);
    if (is_there)
        t->rest = (lnx_string){t->rest.data + strlen(word), t->rest.size - strlen(word)};
    return is_there;
}

/* Takes the next byte if it is among the choices, and gives its position there, or else -1. */
static int take_one_of(parser *t, const char *choices)
{
    const char *found = t->rest.size && *t->rest.data ? strchr(choices, *t->rest.data) : NULL;
    if (found)
        lnx_take_character(&t->rest);
    return found ? (int)(found - choices) : -1;
}

static uint32_t next(parser *t)
{
    if (!t->rest.size)
        refuse(t, "it ends too early");
    return t->rest.size ? lnx_take_character(&t->rest) : 0;
}

/* Takes a number of up to max_digits, or gives -1 if no digit comes next. */
static int take_number(parser *t, int base, int max_digits)
{
    const char *digits = base == 16  ? "0123456789abcdefABCDEF"
                         : base == 8 ? "01234567"
                                     : "0123456789";
    int number = -1;
    for (int digit; max_digits-- && (digit = take_one_of(t, digits)) >= 0;)
        number = (number < 0 ? 0 : number * base) + (digit < 16 ? digit : digit - 6);
    return number;
}

/* ---- Sets of characters ---- */

static void start_range(parser *t, uint32_t character)
{
    lnx_automaton *a = t->automaton;
    if (character < LNX_ASCII)
        return;
    size_t position = lnx_letter_for(a, character) - LNX_ASCII + 1;
    if (character == a->range_starts[position - 1])
        return;
    if (a->range_count == LNX_COUNT_OF(a->range_starts)) {
        refuse(t, "it tells apart more than 128 ranges beyond ASCII");
        return;
    }
    memmove(&a->range_starts[position + 1], &a->range_starts[position],
            (a->range_count++ - position) * sizeof *a->range_starts);
    a->range_starts[position] = character;
}

static void add_exactly(parser *t, letter_set *set, uint32_t low, uint32_t high)
{
    start_range(t, low);
    start_range(t, high + 1);
    size_t first = lnx_letter_for(t->automaton, low);
    memset(&set->has[first], true, lnx_letter_for(t->automaton, high) + 1 - first);
}

static void add_range(parser *t, letter_set *set, uint32_t low, uint32_t high)
{
    add_exactly(t, set, low, high);
    if (!(t->flags & IGNORES_CASE))
        return;
    t->ignores_case = true;
    t->case_lookups += lnx_min(high - low, LAST_WITH_CASE);
    if (t->case_lookups > MAX_CASE_LOOKUPS)
        refuse(t, "it ignores the case of too many characters");
    for (uint32_t c = low; t->unicode && !t->fault && c <= lnx_min(high, LAST_WITH_CASE); c++) {
        uint32_t lower = lnx_to_lower(c, t->unicode);
        uint32_t other = lower != c ? lower : lnx_to_upper(c, t->unicode), last = other;
        if (other >= low && other <= high)
            continue;
        while (c < high && (lnx_to_lower(c + 1, t->unicode) == last + 1 ||
                            lnx_to_upper(c + 1, t->unicode) == last + 1)) {
            c++;
            last++;
        }
        add_exactly(t, set, other, last);
    }
}

/* Takes a class such as \d or [:alpha:], and gives whether one came next. */
static bool take_named_class(parser *t, letter_set *set, bool in_brackets)
{
    static const struct {
        const char *name, *negated, *ranges;
    } classes[] = {
#define POSIX(name, ranges) {"[:" name ":]", "[:^" name ":]", ranges}
        {"\\d", "\\D", "09"},       {"\\s", "\\S", "\t\n\f\r  "}, {"\\w", "\\W", "09AZaz__"},
        POSIX("alnum", "09AZaz"),   POSIX("alpha", "AZaz"),       POSIX("ascii", "\1\177"),
        POSIX("blank", "\t\t  "),   POSIX("digit", "09"),         POSIX("cntrl", "\1\37\177\177"),
        POSIX("graph", "!~"),       POSIX("lower", "az"),         POSIX("print", " ~"),
        POSIX("punct", "!/:@[`{~"), POSIX("space", "\t\r  "),     POSIX("upper", "AZ"),
        POSIX("word", "09AZaz__"),  POSIX("xdigit", "09AFaf")};
    for (size_t i = 0; i < (in_brackets ? LNX_COUNT_OF(classes) : 3); i++) {
        bool is_negated = take(t, classes[i].negated);
        if (!is_negated && !take(t, classes[i].name))
            continue;
        letter_set named = {0};
        for (const char *range = classes[i].ranges; *range; range += 2) /* \1 stands for NUL. */
            add_range(t, &named, range[0] == 1 ? 0 : range[0], range[1]);
        for (int letter = 0; letter < LNX_LETTERS; letter++)
            set->has[letter] |= named.has[letter] != is_negated;
        return true;
    }
    return false;
}

static uint32_t take_literal(parser *t)
{
    if (!take(t, "\\"))
        return next(t);
    int control = take_one_of(t, "afnrtv");
    if (control >= 0)
        return "\a\f\n\r\t\v"[control];
    if (take(t, "x")) {
        bool is_braced = take(t, "{");
        int number = take_number(t, 16, is_braced ? 6 : 2);
        if (number < 0 || number > LNX_LAST_CHARACTER || (is_braced && !take(t, "}")))
            refuse(t, "a hexadecimal escape is invalid");
        return t->fault ? 0 : number;
    }
    const char *start = t->rest.data;
    int octal = take_number(t, 8, 3);
    if (octal > 0 && t->rest.data == start + 1)
        refuse(t, "it has a backreference");
    if (octal >= 0)
        return octal;
    uint32_t escaped = next(t);
    if (escaped == 'p' || escaped == 'P')
        refuse(t, "Unicode classes such as \\p{L} are not supported");
    if (escaped < LNX_ASCII && iswalnum(escaped))
        refuse(t, "it has an unknown escape");
    return escaped;
}

static void read_brackets(parser *t, letter_set *set)
{
    bool is_negated = take(t, "^");
    do {
        if (take_named_class(t, set, true))
            continue;
        uint32_t low = take_literal(t);
        uint32_t high = !looks_at(t, "-]") && take(t, "-") ? take_literal(t) : low;
        if (high < low)
            refuse(t, "a range runs backward");
        else
            add_range(t, set, low, high);
    } while (!t->fault && !take(t, "]"));
    for (int letter = 0; letter < LNX_LETTERS; letter++)
        set->has[letter] ^= is_negated;
}

/* ---- States ---- */

static void grow(parser *t, size_t states)
{
    t->automaton->state_count += states;
    if (t->automaton->state_count > MAX_STATES)
        refuse(t, "it is too large");
}

/* Appends a state, and gives its index. */
static size_t add_state(parser *t, lnx_automaton_state state)
{
    lnx_automaton *a = t->automaton;
    if (a->states)
        a->states[a->state_count] = state;
    grow(t, 1);
    return a->state_count - 1;
}

/* Appends a fork whose branches both lead to the next state, until patch redirects one. */
static size_t add_fork(parser *t)
{
    return add_state(t, (lnx_automaton_state){LNX_FORK, 1, {0}});
}

static void patch(const parser *t, size_t state, lnx_state_kind kind, size_t target)
{
    if (t->automaton->states)
        t->automaton->states[state] =
            (lnx_automaton_state){kind, (int32_t)target - (int32_t)state, {0}};
}

static void add_set(parser *t, const letter_set *set)
{
    lnx_automaton_state state = {.kind = LNX_TAKE_LETTER};
    for (int letter = 0; letter < LNX_LETTERS; letter++)
        state.letters[letter / 8] |= set->has[letter] << letter % 8;
    add_state(t, state);
}

/* Repeats the states from a fork at start up to the last. most is -1 for no end. */
static void repeat(parser *t, size_t start, int least, int most)
{
    lnx_automaton *a = t->automaton;
    size_t size = a->state_count - start;
    int copies = most > 0 ? most : least > 0 ? least : 1;
    for (size_t i = 0; a->states && i < (size_t)(copies - 1) * size; i++)
        a->states[a->state_count + i] = a->states[start + i];
    grow(t, (size_t)(copies - 1) * size);
    if (most < 0) {
        size_t back = add_fork(t);
        patch(t, back, LNX_FORK, back - size);
    }
    for (int copy = least; copy < copies; copy++)
        patch(t, start + (size_t)copy * size, most ? LNX_FORK : LNX_JUMP, a->state_count);
}

/* ---- Expressions. Those that give a bool say if there was something that can be repeated. ---- */

static void read_alternatives(parser *t);

static bool read_group(parser *t)
{
    int outer_flags = t->flags;
    if (looks_at(t, "?=") || looks_at(t, "?!") || looks_at(t, "?<=") || looks_at(t, "?<!")) {
        refuse(t, "it looks ahead or behind");
    } else if (take(t, "?P<") || take(t, "?<")) {
        while (!t->fault && !take(t, ">"))
            next(t);
    } else if (take(t, "?")) {
        for (int flag; (flag = take_one_of(t, "ismU")) >= 0;)
            t->flags |= 1 << flag;
        if (take(t, "-"))
            for (int flag; (flag = take_one_of(t, "ismU")) >= 0;)
                t->flags &= ~(1 << flag);
        if (take(t, ")"))
            return false;
        if (!take(t, ":"))
            refuse(t, "a group has an unknown flag");
    }
    if (++t->depth > MAX_DEPTH)
        refuse(t, "its groups are nested too deeply");
    read_alternatives(t);
    if (!take(t, ")"))
        refuse(t, "a parenthesis is not closed");
    t->depth--;
    t->flags = outer_flags;
    return true;
}

static bool read_atom(parser *t)
{
    static const struct {
        const char *word;
        lnx_state_kind plain, multiline;
    } anchors[] = {{"^", LNX_AT_TEXT_START, LNX_AT_LINE_START},
                   {"$", LNX_AT_TEXT_END, LNX_AT_LINE_END},
                   {"\\A", LNX_AT_TEXT_START, LNX_AT_TEXT_START},
                   {"\\z", LNX_AT_TEXT_END, LNX_AT_TEXT_END},
                   {"\\b", LNX_AT_WORD_EDGE, LNX_AT_WORD_EDGE},
                   {"\\B", LNX_AT_NO_WORD_EDGE, LNX_AT_NO_WORD_EDGE}};
    t->is_quoting = t->is_quoting || take(t, "\\Q");
    letter_set set = {0};
    if (t->is_quoting) {
        bool is_empty = !t->rest.size || looks_at(t, "\\E");
        uint32_t character = is_empty ? 0 : next(t);
        t->is_quoting = !take(t, "\\E");
        if (is_empty)
            return false;
        add_range(t, &set, character, character);
        add_set(t, &set);
        return true;
    }
    for (size_t i = 0; i < LNX_COUNT_OF(anchors); i++) {
        if (!take(t, anchors[i].word))
            continue;
        add_state(t, (lnx_automaton_state){.kind = t->flags & MULTILINE ? anchors[i].multiline
                                                                        : anchors[i].plain});
        return true;
    }
    if (take(t, "("))
        return read_group(t);
    if (take_one_of(t, "*+?") >= 0) {
        refuse(t, "a repetition has nothing to repeat");
    } else if (take(t, "[")) {
        read_brackets(t, &set);
    } else if (take(t, ".")) {
        memset(set.has, true, sizeof set.has);
        set.has['\n'] = t->flags & DOT_TAKES_NEWLINE;
    } else if (!take_named_class(t, &set, false)) {
        uint32_t character = take_literal(t);
        add_range(t, &set, character, character);
    }
    add_set(t, &set);
    return true;
}

/* Whether a repetition is lazy makes no difference to the longest match. */
static void read_repetition(parser *t, size_t start)
{
    lnx_string before = t->rest;
    int least = 0, most = -1;
    if (take(t, "{")) {
        least = take_number(t, 10, 8);
        most = take(t, ",") ? take_number(t, 10, 8) : least;
        if (least < 0 || !take(t, "}")) {
            t->rest = before;
            return;
        }
        if (least > MAX_REPEATS || most > MAX_REPEATS || (most >= 0 && most < least))
            refuse(t, "a repetition's count is out of range");
    } else if (take(t, "+")) {
        least = 1;
    } else if (take(t, "?")) {
        most = 1;
    } else if (!take(t, "*")) {
        return;
    }
    take(t, "?");
    if (!t->fault)
        repeat(t, start, least, most);
}

static void read_sequence(parser *t)
{
    while (t->rest.size && (t->is_quoting || (!looks_at(t, ")") && !looks_at(t, "|")))) {
        size_t start = add_fork(t);
        if (read_atom(t) && !t->is_quoting)
            read_repetition(t, start);
    }
}

/* Each alternative but the last ends in a jump to the end of the next. */
static void read_alternatives(parser *t)
{
    size_t fork = add_fork(t);
    read_sequence(t);
    while (take(t, "|")) {
        size_t leave = add_fork(t), next_fork = add_fork(t);
        patch(t, fork, LNX_FORK, next_fork);
        fork = next_fork;
        read_sequence(t);
        patch(t, leave, LNX_JUMP, t->automaton->state_count);
    }
}

static lnx_status parse(parser *t, lnx_string source, lnx_error *error)
{
    t->rest = source;
    t->case_lookups = t->automaton->state_count = 0;
    t->flags = t->is_quoting = false;
    read_alternatives(t);
    if (t->rest.size)
        refuse(t, "a parenthesis closes nothing");
    if (t->fault)
        return lnx_fail(error, LNX_UNSUPPORTED, "the pattern \"%.*s\" cannot be used: %s",
                        (int)lnx_min(source.size, 200), source.data, t->fault);
    return LNX_OK;
}

lnx_status lnx_pattern_check(lnx_string source, lnx_error *error)
{
    lnx_automaton automaton = {.range_starts = {LNX_ASCII}, .range_count = 1};
    return parse(&(parser){.automaton = &automaton}, source, error);
}

lnx_status lnx_pattern_compile(lnx_string source, lnx_buffer *memory, lnx_cancel_token *cancel,
                               lnx_automaton *automaton, lnx_error *error)
{
    *automaton = (lnx_automaton){.range_starts = {LNX_ASCII}, .range_count = 1};
    parser t = {.automaton = automaton};
    LNX_TRY(parse(&t, source, error));
    LNX_TRY(lnx_cancel_count_work(cancel, source.size + t.case_lookups + automaton->state_count,
                                  error));
    if (t.ignores_case) {
        LNX_TRY(lnx_unicode_locale(&t.unicode, error));
        LNX_TRY(parse(&t, source, error));
    }
    LNX_TRY(lnx_buffer_reserve(memory, lnx_automaton_bytes(automaton->state_count), error));
    automaton->states = (lnx_automaton_state *)memory->data;
    automaton->cached_sets = 0;
    return parse(&t, source, error);
}
