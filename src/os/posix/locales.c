#include "os/locales.h"

#include <errno.h>
#include <locale.h>
#include <stdatomic.h>
#include <wctype.h>
#ifdef __APPLE__
#include <xlocale.h>
#endif

#include "base/error.h"
#include "os/posix/extensions.h"

static lnx_status load(_Atomic(locale_t) *kept, const char *name, lnx_error *error)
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
    return LNX_OK;
}

lnx_status lnx_enter_plain_locale(lnx_host_locale *host, lnx_error *error)
{
    static _Atomic(locale_t) kept;
    LNX_TRY(load(&kept, "C", error));
    host->locale = (lnx_locale *)uselocale(kept);
    return LNX_OK;
}

void lnx_leave_plain_locale(const lnx_host_locale *host)
{
    uselocale((locale_t)host->locale);
}

lnx_status lnx_unicode_locale(lnx_locale **out, lnx_error *error)
{
    static _Atomic(locale_t) kept;
    LNX_TRY(load(&kept, lnx_unicode_locale_name, error));
    *out = (lnx_locale *)kept;
    return LNX_OK;
}

uint32_t lnx_to_lower(uint32_t character, lnx_locale *unicode)
{
    return towlower_l(character, (locale_t)unicode);
}

uint32_t lnx_to_upper(uint32_t character, lnx_locale *unicode)
{
    return towupper_l(character, (locale_t)unicode);
}
