#include "base/budget.h"

#include <pthread.h>

#include "base/error.h"
#include "os/system_limits.h"

/* Below this, it is not worth asking the system how much memory there is. */
#define ALWAYS_AFFORDABLE ((size_t)16 << 20)

/* Not _Thread_local: in a library that was loaded by dlopen, its first use may abort. */
static pthread_key_t key;
static bool has_key;

static void create_key(void)
{
    has_key = pthread_key_create(&key, NULL) == 0;
}

lnx_budget *lnx_current_budget(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_key);
    return has_key ? pthread_getspecific(key) : NULL;
}

lnx_status lnx_budget_enter(lnx_budget *budget, lnx_error *error)
{
    budget->outer = lnx_current_budget();
    budget->refused = 0;
    return has_key && pthread_setspecific(key, budget) == 0 ? LNX_OK : lnx_no_memory(error);
}

lnx_status lnx_budget_leave(lnx_budget *budget, lnx_status status, lnx_error *error)
{
    lnx_slab_free(&budget->slab);
    if (has_key)
        pthread_setspecific(key, budget->outer);
    if (status == LNX_OUT_OF_MEMORY && budget->refused != 0)
        lnx_error_append(error, ", since %.1f MB in all is above the memory limit of %.1f MB",
                         budget->refused / 1e6, budget->limits.values[LNX_LIMIT_MEMORY] / 1e6);
    return status;
}

bool lnx_budget_charge(size_t bytes)
{
    lnx_budget *budget = lnx_current_budget();
    if (!budget)
        return true;
    double *limit = &budget->limits.values[LNX_LIMIT_MEMORY];
    double wanted = (double)budget->held + (double)bytes;
    /* The system would promise more than it has, and then kill the process over it. */
    if (*limit == 0 && wanted > ALWAYS_AFFORDABLE)
        *limit = 0.9 * (double)lnx_allowed_memory();
    if (*limit != 0 && wanted > *limit) {
        budget->refused = wanted;
        return false;
    }
    budget->held += bytes;
    return true;
}

void lnx_budget_refund(size_t bytes)
{
    lnx_budget *budget = lnx_current_budget();
    if (budget)
        budget->held -= lnx_min(bytes, budget->held);
}

size_t lnx_budget_limit(lnx_limit limit, size_t standard)
{
    const lnx_budget *budget = lnx_current_budget();
    double value = budget ? budget->limits.values[limit] : 0;
    return value == 0 ? standard : value < 0x1p62 ? (size_t)value : (size_t)1 << 62;
}
