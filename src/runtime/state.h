/* A state slot: a tensor that is an input of each run, and that an output then replaces.
 *
 * A cache is extended where it lies, in a buffer with room along one axis, and the rows that a run
 * overwrites are kept until it has succeeded. Any other value is computed in a second buffer, and
 * the two then change places. */
#pragma once

#include "ir/op.h"
#include "runtime/allocation.h"

typedef struct lnx_state {
    lnx_tensor value; /* It has no type until it is set. */
    /* The dense tensor that fills the buffer, and that the value is the start of along the axis. */
    lnx_tensor storage;
    int axis;
    size_t output;         /* The index of the output that replaces it. */
    lnx_allocation holder; /* Has the buffer. */
    lnx_buffer spare;      /* Where the next value is made, if not in place. */
    lnx_buffer undo;       /* What this run has overwritten, in undo_bytes. */
    size_t undo_bytes;
    bool is_cache; /* This run's plan reads it as it lies in its storage, and may extend it. */
    bool
        is_borrowed; /* The buffer is the caller's, for one run, so it can neither grow nor move. */
} lnx_state;

void lnx_state_init(lnx_state *state, size_t output);
void lnx_state_free(lnx_state *state);

/* A function that fails leaves the value as it was. */
lnx_status lnx_state_set(lnx_state *state, const lnx_tensor *value, lnx_error *error);
lnx_status lnx_state_rewind(lnx_state *state, int axis, int64_t length, lnx_error *error);
lnx_status lnx_state_make_dense(lnx_state *state, lnx_error *error);

/* Copies a value that lies in the state's storage to a dense tensor of the same shape. */
void lnx_state_read(const lnx_state *state, const lnx_tensor *value, const lnx_tensor *dense);

/* Places the result of a cache_update of the state in the state's own buffer. */
lnx_status lnx_state_extend(lnx_state *state, const lnx_call *call);

/* A run that succeeded stages each state's next value, and then commits all, which cannot fail.
 * Staging may change *next. After any failure, each state is rolled back. */
lnx_status lnx_state_stage(lnx_state *state, lnx_tensor *next, const lnx_allocation *holder,
                           lnx_error *error);
void lnx_state_commit(lnx_state *state, const lnx_tensor *next);
void lnx_state_roll_back(lnx_state *state);
