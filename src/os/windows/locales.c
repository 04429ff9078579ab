#include "os/locales.h"

#include <locale.h>
#include <stdlib.h>

#include "base/error.h"
#include "os/windows/win32.h"

lnx_status lnx_enter_plain_locale(lnx_host_locale *host, lnx_error *error)
{
    const char *name = setlocale(LC_NUMERIC, NULL);
    *host = (lnx_host_locale){0};
    if (strcmp(name, "C") == 0)
        return LNX_OK;
    host->name = malloc(strlen(name) + 1);
    if (!host->name)
        return lnx_no_memory(error);
    lnx_stpcpy(host->name, name);
    host->thread_mode = _configthreadlocale(_ENABLE_PER_THREAD_LOCALE);
    setlocale(LC_NUMERIC, "C");
    return LNX_OK;
}

void lnx_leave_plain_locale(const lnx_host_locale *host)
{
    if (!host->name)
        return;
    setlocale(LC_NUMERIC, host->name);
    _configthreadlocale(host->thread_mode);
    free(host->name);
}

/* Windows always has its invariant locale, so nothing is loaded. */
lnx_status lnx_unicode_locale(lnx_locale **out, lnx_error *error)
{
    (void)error;
    *out = NULL;
    return LNX_OK;
}

/* A character above U+FFFF is a pair of surrogates, with 10 bits each. */
static uint32_t map_case(uint32_t character, DWORD mapping)
{
    const int count = character > 0xFFFF ? 2 : 1;
    const uint32_t above = character - 0x10000;
    const wchar_t given[2] = {count == 1 ? character : 0xD800 + (above >> 10),
                              0xDC00 + (above & 0x3FF)};
    wchar_t mapped[2];
    if (LCMapStringEx(LOCALE_NAME_INVARIANT, mapping | LCMAP_LINGUISTIC_CASING, given, count,
                      mapped, count, NULL, NULL, 0) != count)
        return character;
    return count == 1 ? mapped[0] : 0x10000 + ((mapped[0] & 0x3FF) << 10 | (mapped[1] & 0x3FF));
}

uint32_t lnx_to_lower(uint32_t character, lnx_locale *unicode)
{
    (void)unicode;
    return map_case(character, LCMAP_LOWERCASE);
}

uint32_t lnx_to_upper(uint32_t character, lnx_locale *unicode)
{
    (void)unicode;
    return map_case(character, LCMAP_UPPERCASE);
}
