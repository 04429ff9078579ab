/* Cancellation: stops work that is cancelled, has passed its deadline, or has used up its quota.
 *
 * A check reads the clock, so loops poll instead, which checks only now and then:
 *
 *     lnx_cancel_count_work   before work that can outgrow its operands; only it uses the quota
 *     lnx_cancel_poll         in the condition of any other loop
 *     lnx_cancel_poll_at      in the condition of a long loop; only it is safe in a pool's task
 *
 * Work is measured in elements read, or in multiply-adds. Polls and lnx_is_cancelled accept NULL.
 */
#pragma once

#include <stdatomic.h>

#include "base/common.h"

/* The work between two checks: a round figure that takes a few milliseconds at most. */
enum { LNX_POLL_INTERVAL = 1 << 16 };

/* A zeroed token lets work go on. */
typedef struct lnx_cancel_token {
    atomic_bool is_cancelled;
    atomic_bool has_stopped;  /* Some work was left undone, so no result can be trusted. */
    double seconds, deadline; /* The time limit of a run, and when it ends. 0 for none. */
    size_t work, max_work;    /* The work counted so far, and its quota. 0 for none. */
    size_t next_check;        /* The value of work at which lnx_cancel_count_work checks. */
    size_t polled_work;       /* The work that lnx_cancel_poll has seen since it last checked. */
} lnx_cancel_token;

/* Begins a run: sets the deadline, and forgets an earlier stop. */
void lnx_cancel_reset(lnx_cancel_token *cancel);

/* Checks now, on any thread. Once the answer is true, it stays so until the next run. */
bool lnx_is_cancelled(lnx_cancel_token *cancel);

/* Checks now, the quota included, and fails with LNX_CANCELLED and the reason. */
lnx_status lnx_check_cancelled(lnx_cancel_token *cancel, lnx_error *error);

/* Counts work that is about to be done, and fails as lnx_check_cancelled does. */
static inline lnx_status lnx_cancel_count_work(lnx_cancel_token *cancel, size_t work,
                                               lnx_error *error)
{
    if (!cancel)
        return LNX_OK;
    cancel->work += lnx_min(work, SIZE_MAX - cancel->work);
    return cancel->work < cancel->next_check ? LNX_OK : lnx_check_cancelled(cancel, error);
}

/* Whether to go on with that much work. It is false from a stop on, so a later loop never reads
 * what an earlier one left unset. The work's caller learns of the stop from lnx_check_cancelled. */
static inline bool lnx_cancel_poll(lnx_cancel_token *cancel, size_t work)
{
    if (!cancel)
        return true;
    if ((cancel->polled_work += work) < LNX_POLL_INTERVAL)
        return !atomic_load_explicit(&cancel->has_stopped, memory_order_relaxed);
    cancel->polled_work = 0;
    return !lnx_is_cancelled(cancel);
}

/* Whether to go on to that iteration. It keeps no count, so a short loop never checks. */
static inline bool lnx_cancel_poll_at(lnx_cancel_token *cancel, size_t iteration)
{
    return (iteration + 1) % LNX_POLL_INTERVAL || !lnx_is_cancelled(cancel);
}
