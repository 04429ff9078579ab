/* A chain is steps in a row, each of whose results is read only by the next, as its first operand.
 * A back end may run several of them together, piece by piece, and never store those results whole.
 *
 * The plan finds the chains, and keeps all that a chain reads alive until its end. Which steps run
 * together depends on the shapes, so a frame infers those of the whole chain before any step runs.
 */
#pragma once

#include "runtime/plan.h"

enum { LNX_MAX_CHAIN = 4 };

typedef struct lnx_chainer {
    /* Whether a chain may go on from a step to the next one. Both have this chainer, and one
     * result. As with lnx_executor.matches, the answer must not rest on constants' data. */
    bool (*links)(const lnx_step *step);
    /* How many of the steps, from the first on, should run together. It reads only shapes. */
    size_t (*count)(const lnx_step *steps, const lnx_job *jobs, size_t count);
    /* Runs as many steps as count gave, if that is at least 2. Only the last result has memory.
     * Unless seconds is NULL, the time that one thread spends on each step is added to it. */
    lnx_status (*run)(const lnx_step *steps, const lnx_job *jobs, size_t count, double *seconds);
} lnx_chainer;

/* Sets each step's chain_before and chain_after. Steps need their executors. */
void lnx_plan_chains(lnx_plan *plan);
