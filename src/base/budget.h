/* The limits of one call into the library, and the memory that counts against them.
 *
 * Arenas and buffers charge the budget that their thread has entered, if any. So one limit covers
 * every reader, rule and kernel, and none of them has to pass it on. */
#pragma once

#include "base/buffer.h"

enum { LNX_LIMIT_COUNT = LNX_LIMIT_FOLDING + 1 };

/* By lnx_limit. 0 stands for the default. */
typedef struct lnx_limits {
    double values[LNX_LIMIT_COUNT];
} lnx_limits;

typedef struct lnx_budget {
    lnx_limits limits;
    size_t held;    /* Bytes. */
    double refused; /* The last total that was not granted, or 0. */
    lnx_slab slab;  /* For the call's zeroed buffers. */
    struct lnx_budget *outer;
} lnx_budget;

/* Each entry needs a leaving, also after a failure. That takes the status of what was done in
 * between, and returns it, with the limit added to the message if that was the cause. */
lnx_status lnx_budget_enter(lnx_budget *budget, lnx_error *error);
lnx_status lnx_budget_leave(lnx_budget *budget, lnx_status status, lnx_error *error);

/* The one that the thread has entered, or NULL. */
lnx_budget *lnx_current_budget(void);

/* False, with nothing charged, if the bytes would pass the limit. */
bool lnx_budget_charge(size_t bytes);
void lnx_budget_refund(size_t bytes);

/* The user's limit in the thread's budget, or else the standard one. */
size_t lnx_budget_limit(lnx_limit limit, size_t standard);
