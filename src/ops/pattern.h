/* RE2's regular expressions, by way of libc's.
 *
 * libc's only know the characters of the host's locale. So characters beyond ASCII are divided into
 * the ranges that a pattern tells apart, and one byte stands for each range, in pattern and text.
 */
#pragma once

#include <locale.h>
#include <regex.h>

#include "base/buffer.h"

enum { LNX_MOST_RANGES = 126 };

typedef struct lnx_pattern {
    regex_t compiled;
    locale_t plain;
    uint32_t starts[LNX_MOST_RANGES];
    size_t range_count;
} lnx_pattern;

/* Refuses what is invalid or cannot be expressed. Only free the pattern after a success. */
lnx_status lnx_pattern_compile(lnx_string source, lnx_pattern *pattern, lnx_error *error);
void lnx_pattern_free(lnx_pattern *pattern);

/* Whether the whole text matches. */
lnx_status lnx_pattern_match(const lnx_pattern *pattern, lnx_string text, lnx_buffer *scratch,
                             bool *matches, lnx_error *error);
