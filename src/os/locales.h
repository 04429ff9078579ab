/* Fixed locales, so that no result depends on the host's. */
#pragma once

#include "base/common.h"

typedef struct lnx_locale lnx_locale;

/* What a thread used before it entered the plain locale. */
typedef struct lnx_host_locale {
#ifdef _WIN32
    int thread_mode;
    char *name; /* NULL if the locale was plain already. */
#else
    lnx_locale *locale;
#endif
} lnx_host_locale;

/* Makes the calling thread print and parse numbers as in the "C" locale, with a decimal point.
 * After a success it must leave that locale again. */
lnx_status lnx_enter_plain_locale(lnx_host_locale *host, lnx_error *error);
void lnx_leave_plain_locale(const lnx_host_locale *host);

/* Gives a locale that knows the case of every Unicode character, for the two functions below. It is
 * loaded once, and kept. */
lnx_status lnx_unicode_locale(lnx_locale **out, lnx_error *error);
uint32_t lnx_to_lower(uint32_t character, lnx_locale *unicode);
uint32_t lnx_to_upper(uint32_t character, lnx_locale *unicode);
