/* The limits of one call into the library, and the memory that counts against them.
 *
 * Arenas and buffers charge the budget that their thread has entered, if any. So one limit covers
 * every reader, rule and kernel, and none of them has to pass it on. */
#pragma once

#include "os/pages.h"

enum { LNX_LIMIT_COUNT = LNX_LIMIT_FOLDING + 1 };

/* The value of each lnx_limit, where 0 stands for the default. */
typedef struct lnx_limits {
    double values[LNX_LIMIT_COUNT];
} lnx_limits;

typedef struct lnx_budget {
    lnx_limits limits;
    size_t held;    /* The bytes that are charged now. */
    double refused; /* The last total that was not granted, or 0. */
    lnx_slab slab;  /* The pages from which the call's zeroed buffers are cut. */
    struct lnx_budget *outer;
} lnx_budget;

/* Every enter needs a leave, also when it fails. lnx_budget_leave returns the status that it is
 * given, and adds the limit to the message if the limit was the cause. */
lnx_status lnx_budget_enter(lnx_budget *budget, lnx_error *error);
lnx_status lnx_budget_leave(lnx_budget *budget, lnx_status status, lnx_error *error);

/* The budget that the thread has entered, or NULL. */
lnx_budget *lnx_current_budget(void);

/* Returns false, with nothing charged, if the bytes would pass the limit. */
bool lnx_budget_charge(size_t bytes);
void lnx_budget_refund(size_t bytes);

/* The user's limit in the thread's budget, or the fallback if there is none. */
size_t lnx_budget_limit(lnx_limit limit, size_t fallback);
