/* Text is searched, printed and changed in case in the same way on every system. */
#include <inttypes.h>
#include <locale.h>

#include "base/search.h"
#include "check.h"
#include "os/locales.h"
#include "os/text_stream.h"

/* Few letters make many partial matches, and parts that repeat. */
static void test_search(void)
{
    char text[40], part[9];
    for (int trial = 0; trial < 100000; trial++) {
        const size_t size = (size_t)random_int(0, sizeof text);
        const size_t length = 1 + (size_t)trial % sizeof part;
        for (size_t i = 0; i < length; i++)
            part[i] = (char)random_int('a', 'b' + trial % 2);
        for (size_t i = 0; i < size; i++)
            text[i] = one_in(4) ? (char)random_int('a', 'b') : part[(i + i / 11) % length];
        const char *first = NULL;
        for (size_t at = 0; !first && at + length <= size; at++)
            first = memcmp(text + at, part, length) == 0 ? text + at : NULL;
        CHECK(lnx_memmem((lnx_string){text, size}, (lnx_string){part, length}) == first,
              "%.*s in %.*s", (int)length, part, (int)size, text);
    }
}

/* Microsoft's printf would give three digits to an exponent, and round a tie up. */
static void test_numbers(void)
{
    if (!setlocale(LC_NUMERIC, "de_DE.UTF-8")) /* These have a decimal comma, if they exist. */
        setlocale(LC_NUMERIC, "German");
    const char mark = *localeconv()->decimal_point;
    lnx_host_locale host;
    lnx_text_stream t;
    CHECK(lnx_enter_plain_locale(&host, NULL) == LNX_OK && lnx_text_stream_open(&t), "no memory");
    fprintf(t.stream, "%.8g %.2g %g %zu %" PRId64 "\n", 1e10, 0.125, strtod("0x1.8p1", NULL),
            (size_t)1 << 40, INT64_MIN);
    char *text = lnx_text_stream_close(&t);
    lnx_leave_plain_locale(&host);
    CHECK(strcmp(text, "1e+10 0.12 3 1099511627776 -9223372036854775808\n") == 0, "%s", text);
    CHECK(*localeconv()->decimal_point == mark, "the host's locale was not restored");
    free(text);
}

static void test_case(void)
{
    static const uint32_t pairs[][2] = {{'a', 'A'},        {'i', 'I'},     {0xE9, 0xC9},
                                        {0x3B1, 0x391},    {0x44F, 0x42F}, {0x4E2D, 0x4E2D},
                                        {0x10428, 0x10400}};
    lnx_locale *unicode;
    CHECK(lnx_unicode_locale(&unicode, NULL) == LNX_OK, "no locale");
    for (size_t i = 0; i < LNX_COUNT_OF(pairs); i++)
        CHECK(lnx_to_upper(pairs[i][0], unicode) == pairs[i][1] &&
                  lnx_to_lower(pairs[i][1], unicode) == pairs[i][0],
              "U+%04X", (unsigned)pairs[i][0]);
}

int main(void)
{
    test_search();
    test_numbers();
    test_case();
    return 0;
}
