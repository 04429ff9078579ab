#include "os/locales.h"

#include <errno.h>
#include <stdatomic.h>

#include "base/error.h"

static lnx_status load(_Atomic(locale_t) *kept, const char *name, locale_t *out, lnx_error *error)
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
    *out = *kept;
    return LNX_OK;
}

lnx_status lnx_plain_locale(locale_t *out, lnx_error *error)
{
    static _Atomic(locale_t) kept;
    return load(&kept, "C", out, error);
}

lnx_status lnx_unicode_locale(locale_t *out, lnx_error *error)
{
    static _Atomic(locale_t) kept;
    return load(&kept, "C.UTF-8", out, error);
}
