#include "base/budget.h"

#include "base/error.h"
#include "os/system_limits.h"
#include "os/threads.h"

/* A round figure, below which it is not worth asking the system how much memory there is. */
#define ALWAYS_AFFORDABLE ((size_t)16 << 20)

lnx_budget *lnx_current_budget(void)
{
    return lnx_thread_local_get();
}

lnx_status lnx_budget_enter(lnx_budget *budget, lnx_error *error)
{
    budget->outer = lnx_current_budget();
    budget->refused = 0;
    return lnx_thread_local_set(budget) ? LNX_OK : lnx_no_memory(error);
}

lnx_status lnx_budget_leave(lnx_budget *budget, lnx_status status, lnx_error *error)
{
    lnx_slab_free(&budget->slab);
    lnx_thread_local_set(budget->outer);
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
    /* Without a default limit, the system would overcommit and then kill the process. */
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

size_t lnx_budget_limit(lnx_limit limit, size_t fallback)
{
    const lnx_budget *budget = lnx_current_budget();
    double value = budget ? budget->limits.values[limit] : 0;
    return value == 0 ? fallback : value < 0x1p62 ? (size_t)value : (size_t)1 << 62;
}
