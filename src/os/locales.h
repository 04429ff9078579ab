/* Locales for uselocale, so that no result depends on the host's. Each is loaded once, and kept. */
#pragma once

#include <locale.h>

#include "base/common.h"

/* Numbers have a decimal point. */
lnx_status lnx_plain_locale(locale_t *out, lnx_error *error);

/* It knows the case of every character. */
lnx_status lnx_unicode_locale(locale_t *out, lnx_error *error);
