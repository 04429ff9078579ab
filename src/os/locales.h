/* Fixed locales, so that no result depends on the host's. Each is loaded once, and kept. */
#pragma once

#include "base/common.h"

typedef struct lnx_locale lnx_locale;

/* Gives the "C" locale, in which numbers have a decimal point. */
lnx_status lnx_plain_locale(lnx_locale **out, lnx_error *error);

/* Makes the calling thread print and parse numbers in the locale. Returns the one it replaces. */
lnx_locale *lnx_use_locale(lnx_locale *locale);

/* Gives a locale that knows the case of every Unicode character, for the two functions below. */
lnx_status lnx_unicode_locale(lnx_locale **out, lnx_error *error);
uint32_t lnx_to_lower(uint32_t character, lnx_locale *unicode);
uint32_t lnx_to_upper(uint32_t character, lnx_locale *unicode);
