#include "os/locales.h"

#include <errno.h>
#include <locale.h>
#include <stdatomic.h>
#include <wctype.h>

#include "base/error.h"

static lnx_status load(_Atomic(locale_t) *kept, const char *name, lnx_locale **out,
                       lnx_error *error)
{
    if (!*kept) {
        locale_t none = NULL, loaded = newlocale(LC_CTYPE_MASK, name, NULL);
        if (!loaded)
            return errno == ENOMEM
                       ? lnx_no_memory(error)
                       : lnx_fail(error, LNX_UNSUPPORTED, "it needs the locale %s", name);
        if (!atomic_compare_exchange_strong(kept, &none, loaded))
            freelocale(loaded);
    }
    *out = (lnx_locale *)*kept;
    return LNX_OK;
}

lnx_status lnx_plain_locale(lnx_locale **out, lnx_error *error)
{
    static _Atomic(locale_t) kept;
    return load(&kept, "C", out, error);
}

lnx_status lnx_unicode_locale(lnx_locale **out, lnx_error *error)
{
    static _Atomic(locale_t) kept;
    return load(&kept, "C.UTF-8", out, error);
}

lnx_locale *lnx_use_locale(lnx_locale *locale)
{
    return (lnx_locale *)uselocale((locale_t)locale);
}

uint32_t lnx_to_lower(uint32_t character, lnx_locale *unicode)
{
    return towlower_l(character, (locale_t)unicode);
}

uint32_t lnx_to_upper(uint32_t character, lnx_locale *unicode)
{
    return towupper_l(character, (locale_t)unicode);
}
