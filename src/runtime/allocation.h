/* An allocation is a growable buffer that holds one of a frame's values at a time.
 *
 * A loop's state, and an output that the caller feeds back, must outlive the next run of the step
 * that made it. Its allocation is pinned meanwhile, and the step takes another from the same ring.
 * So nothing is copied to be kept, however long it is passed on. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/tensor.h"

typedef struct lnx_allocation {
    lnx_buffer buffer;
    struct lnx_allocation *next; /* The next in its ring, which may be itself. */
    /* The frame whose later steps may write over the contents. NULL for an output's allocation,
     * which pins protect. */
    const struct lnx_frame *reuser;
    struct lnx_state *state; /* The state slot that it belongs to, or NULL. */
    size_t pins;
} lnx_allocation;

/* Makes a ring of one allocation, or of two if reuser is NULL. NULL when memory runs out. */
lnx_allocation *lnx_ring_create(lnx_arena *arena, const struct lnx_frame *reuser);

/* Moves *ring on to an allocation that is not pinned, which it adds if there is none. */
lnx_status lnx_ring_claim(lnx_allocation **ring, lnx_arena *arena, lnx_error *error);

/* Gives the ring's next allocation as much room as this one, so that moving on allocates nothing.
 * Its pages are not touched before then, and a failure is harmless. */
void lnx_ring_prepare(lnx_allocation *ring);

/* Frees the ring's buffers, except the pinned ones if spares_pinned is set. ring may be NULL. */
void lnx_ring_free(lnx_allocation *ring, bool spares_pinned);

/* Sets the tensor's data to room in the allocation, whose contents are lost. */
lnx_status lnx_allocation_place(lnx_allocation *allocation, lnx_tensor *tensor, lnx_error *error);

/* Pinning and unpinning accept NULL, which is the holder of a constant. */
static inline void lnx_pin(lnx_allocation *allocation)
{
    if (allocation)
        allocation->pins++;
}

static inline void lnx_unpin(lnx_allocation *allocation)
{
    if (allocation)
        allocation->pins--;
}
