#include "ops/pattern.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wctype.h>

#include "base/error.h"
#include "base/utf8.h"

/* libc copies what a count repeats, and recurses into groups. */
enum { MOST_REPEATS = 1000, MOST_ATOMS = 4000, MOST_DEPTH = 64 };
enum { NUL_BYTE = 0xFF, NEWLINE_BYTE = 0xFE }; /* glibc's anchors would match beside a newline. */
enum { LAST_WITH_CASE = 0x1E943 };
enum { IGNORES_CASE = 1, DOT_TAKES_NEWLINE = 2, MULTILINE = 4, UNGREEDY = 8 };

typedef struct byte_set {
    bool has[256];
} byte_set;

/* It reads the pattern twice: first to find the ranges, and then to write to the stream. */
typedef struct translator {
    lnx_string rest;
    lnx_pattern *pattern;
    locale_t unicode;
    FILE *stream;
    const char *fault;
    int flags, depth;
    bool is_quoting;
} translator;

static void refuse(translator *t, const char *fault)
{
    t->fault = t->fault ? t->fault : fault;
    t->rest.size = 0;
}

static bool looks_at(const translator *t, const char *word)
{
    return t->rest.size >= strlen(word) && memcmp(t->rest.data, word, strlen(word)) == 0;
}

static bool take(translator *t, const char *word)
{
    bool is_there = looks_at(t, word);
    if (is_there)
        t->rest = (lnx_string){t->rest.data + strlen(word), t->rest.size - strlen(word)};
    return is_there;
}

/* Takes the next byte if it is among the choices, and gives its position there, or else -1. */
static int take_one_of(translator *t, const char *choices)
{
    const char *found = t->rest.size && *t->rest.data ? strchr(choices, *t->rest.data) : NULL;
    if (found)
        lnx_take_character(&t->rest);
    return found ? (int)(found - choices) : -1;
}

static uint32_t next(translator *t)
{
    if (!t->rest.size)
        refuse(t, "it ends too early");
    return t->rest.size ? lnx_take_character(&t->rest) : 0;
}

/* -1 if there is no digit. */
static int take_number(translator *t, int base, int most_digits)
{
    const char *digits = base == 16  ? "0123456789abcdefABCDEF"
                         : base == 8 ? "01234567"
                                     : "0123456789";
    int number = -1;
    for (int digit; most_digits-- && (digit = take_one_of(t, digits)) >= 0;)
        number = (number < 0 ? 0 : number * base) + (digit < 16 ? digit : digit - 6);
    return number;
}

static void put(const translator *t, const char *text)
{
    if (t->stream)
        fputs(text, t->stream);
}

/* ---- Sets of characters ---- */

static size_t range_of(const lnx_pattern *pattern, uint32_t character)
{
    size_t range = 0;
    while (range + 1 < pattern->range_count && pattern->starts[range + 1] <= character)
        range++;
    return range;
}

static uint8_t byte_for(const lnx_pattern *pattern, uint32_t character)
{
    return !character         ? NUL_BYTE
           : character < 0x80 ? character
                              : 0x80 + range_of(pattern, character);
}

static void start_range(translator *t, uint32_t character)
{
    lnx_pattern *pattern = t->pattern;
    size_t place = range_of(pattern, character) + 1;
    if (character <= pattern->starts[place - 1])
        return;
    if (pattern->range_count == LNX_MOST_RANGES) {
        refuse(t, "it tells apart more than 126 ranges beyond ASCII");
        return;
    }
    memmove(&pattern->starts[place + 1], &pattern->starts[place],
            (pattern->range_count++ - place) * sizeof *pattern->starts);
    pattern->starts[place] = character;
}

static void add_exactly(translator *t, byte_set *set, uint32_t low, uint32_t high)
{
    start_range(t, low);
    start_range(t, high + 1);
    set->has[NUL_BYTE] |= low == 0;
    for (int byte = byte_for(t->pattern, low ? low : 1); high && byte <= byte_for(t->pattern, high);
         byte++)
        set->has[byte] = true;
}

static void add_range(translator *t, byte_set *set, uint32_t low, uint32_t high)
{
    add_exactly(t, set, low, high);
    if (!(t->flags & IGNORES_CASE))
        return;
    if (!t->unicode)
        t->unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", 0);
    if (!t->unicode)
        refuse(t, "ignoring case needs the locale C.UTF-8");
    for (uint32_t c = low; !t->fault && c <= lnx_min(high, LAST_WITH_CASE); c++) {
        uint32_t lower = towlower_l(c, t->unicode);
        uint32_t other = lower != c ? lower : towupper_l(c, t->unicode), last = other;
        if (other >= low && other <= high)
            continue;
        while (c < high && (towlower_l(c + 1, t->unicode) == last + 1 ||
                            towupper_l(c + 1, t->unicode) == last + 1)) {
            c++;
            last++;
        }
        add_exactly(t, set, other, last);
    }
}

/* \d, [:alpha:] and the like. Gives whether one came next. */
static bool take_named_class(translator *t, byte_set *set, bool in_brackets)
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
        byte_set named = {0};
        for (const char *range = classes[i].ranges; *range; range += 2) /* \1 stands for NUL. */
            add_range(t, &named, range[0] == 1 ? 0 : range[0], range[1]);
        for (int byte = 1; byte < 256; byte++)
            set->has[byte] |= named.has[byte] != is_negated;
        return true;
    }
    return false;
}

static uint32_t take_literal(translator *t)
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
    if (escaped < 0x80 && iswalnum_l(escaped, t->pattern->plain))
        refuse(t, "it has an unknown escape");
    return escaped;
}

static void read_brackets(translator *t, byte_set *set)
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
    for (int byte = 1; byte < 256; byte++)
        set->has[byte] ^= is_negated;
}

static void put_set(const translator *t, byte_set *set)
{
    set->has[NEWLINE_BYTE] = set->has['\n'];
    bool is_empty = !memchr(set->has + 1, true, 255);
    put(t, is_empty ? "[^" : "[");
    for (int byte = 1; t->stream && byte < 256; byte++)
        if (set->has[byte] || is_empty)
            fprintf(t->stream, strchr("[]^-.:=", byte) ? "[.%c.]" : "%c", byte);
    put(t, "]");
}

/* ---- Expressions. Each function gives the atoms that its part comes to. ---- */

static size_t read_alternatives(translator *t);

static size_t read_group(translator *t)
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
            return 0;
        if (!take(t, ":"))
            refuse(t, "a group has an unknown flag");
    }
    if (++t->depth > MOST_DEPTH)
        refuse(t, "its groups are nested too deeply");
    put(t, "(");
    size_t atoms = read_alternatives(t);
    put(t, ")");
    if (!take(t, ")"))
        refuse(t, "a parenthesis is not closed");
    t->depth--;
    t->flags = outer_flags;
    return atoms + 1;
}

static size_t read_atom(translator *t)
{
    static const char *const anchors[][2] = {{"^", "^"},   {"$", "$"},     {"\\A", "^"},
                                             {"\\z", "$"}, {"\\b", "\\b"}, {"\\B", "\\B"}};
    t->is_quoting = t->is_quoting || take(t, "\\Q");
    byte_set set = {0};
    if (t->is_quoting) {
        bool is_empty = !t->rest.size || looks_at(t, "\\E");
        uint32_t character = is_empty ? 0 : next(t);
        t->is_quoting = !take(t, "\\E");
        if (is_empty)
            return 0;
        add_range(t, &set, character, character);
        put_set(t, &set);
        return 1;
    }
    for (size_t i = 0; i < LNX_COUNT_OF(anchors); i++) {
        if (!take(t, anchors[i][0]))
            continue;
        if (i < 2 && t->flags & MULTILINE)
            refuse(t, "^ and $ are not supported with the flag m");
        put(t, anchors[i][1]);
        return 1;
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
    put_set(t, &set);
    return 1;
}

/* Whether a repetition is lazy makes no difference to a full match. */
static size_t read_repetition(translator *t, size_t atoms)
{
    lnx_string start = t->rest;
    int least = 2, most = -1;
    if (take(t, "{")) {
        least = take_number(t, 10, 8);
        most = take(t, ",") ? take_number(t, 10, 8) : least;
        if (least < 0 || !take(t, "}")) {
            t->rest = start;
            return atoms;
        }
        if (least > MOST_REPEATS || most > MOST_REPEATS || (most >= 0 && most < least))
            refuse(t, "a repetition's count is out of range");
    } else if (take_one_of(t, "*?") >= 0) {
        least = 1;
    } else if (!take(t, "+")) {
        return atoms;
    }
    if (t->stream)
        fwrite(start.data, 1, (size_t)(t->rest.data - start.data), t->stream);
    take(t, "?");
    return atoms * lnx_max(1, most < 0 ? least : most);
}

static size_t read_alternatives(translator *t)
{
    size_t atoms = 0;
    while (t->rest.size && (t->is_quoting || !looks_at(t, ")"))) {
        if (!t->is_quoting && take(t, "|")) {
            put(t, "|");
            atoms++;
        } else {
            size_t part = read_atom(t);
            atoms += part && !t->is_quoting ? read_repetition(t, part) : part;
        }
        if (atoms > MOST_ATOMS)
            refuse(t, "it is too large");
    }
    return atoms;
}

static void translate(translator *t, lnx_string source)
{
    t->rest = source;
    t->flags = t->is_quoting = false;
    put(t, "^(");
    read_alternatives(t);
    put(t, ")$");
    if (t->rest.size)
        refuse(t, "a parenthesis closes nothing");
}

static lnx_status compile(translator *t, lnx_string source, lnx_error *error)
{
    translate(t, source);
    char *posix = NULL;
    size_t size;
    t->stream = open_memstream(&posix, &size);
    if (!t->stream)
        return lnx_no_memory(error);
    if (!t->fault)
        translate(t, source);
    int code = fclose(t->stream) ? REG_ESPACE : 0;
    locale_t host = uselocale(t->pattern->plain);
    if (!code && !t->fault)
        code = regcomp(&t->pattern->compiled, posix, REG_EXTENDED | REG_NOSUB);
    uselocale(host);
    free(posix);
    if (code == REG_ESPACE)
        return lnx_no_memory(error);
    if (code || t->fault)
        return lnx_fail(error, LNX_UNSUPPORTED, "the pattern \"%.*s\" cannot be used: %s",
                        (int)lnx_min(source.size, 200), source.data,
                        t->fault ? t->fault : "libc refuses it");
    return LNX_OK;
}

lnx_status lnx_pattern_compile(lnx_string source, lnx_pattern *pattern, lnx_error *error)
{
    *pattern = (lnx_pattern){.plain = newlocale(LC_ALL_MASK, "C", 0), .starts = {0x80}, 1};
    if (!pattern->plain)
        return lnx_no_memory(error);
    translator t = {.pattern = pattern};
    lnx_status status = compile(&t, source, error);
    if (t.unicode)
        freelocale(t.unicode);
    if (status != LNX_OK)
        freelocale(pattern->plain);
    return status;
}

void lnx_pattern_free(lnx_pattern *pattern)
{
    regfree(&pattern->compiled);
    freelocale(pattern->plain);
}

lnx_status lnx_pattern_match(const lnx_pattern *pattern, lnx_string text, lnx_buffer *scratch,
                             bool *matches, lnx_error *error)
{
    LNX_TRY(lnx_buffer_reserve(scratch, text.size + 1, error));
    char *at = scratch->data;
    while (text.size) {
        uint32_t character = lnx_take_character(&text);
        *at++ = (char)(character == '\n' ? NEWLINE_BYTE : byte_for(pattern, character));
    }
    *at = '\0';
    locale_t host = uselocale(pattern->plain);
    int code = regexec(&pattern->compiled, scratch->data, 0, NULL, 0);
    uselocale(host);
    *matches = code == 0;
    return code && code != REG_NOMATCH ? lnx_no_memory(error) : LNX_OK;
}
