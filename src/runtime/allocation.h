/* The memory that a frame's values lie in.
 *
 * A loop's state, and an output that the caller feeds back, must outlive the next run of the step
 * that made it. Its block is pinned meanwhile, and the step takes another block of the same ring.
 * So nothing is copied to be kept, however long it is passed on. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/tensor.h"

typedef struct lnx_allocation {
    lnx_buffer buffer;
    struct lnx_allocation *next; /* In its ring, which may have this block alone. */
    /* The frame that may write over it while its contents are wanted elsewhere. NULL for an
     * output's block, which pins protect. */
    const struct lnx_frame *reuser;
    size_t pins;
} lnx_allocation;

/* A ring of one block, or of two for an output. NULL when memory runs out. */
lnx_allocation *lnx_ring_create(lnx_arena *arena, const struct lnx_frame *reuser);

/* Moves *ring on to a block that is not pinned, which it adds if there is none. */
lnx_status lnx_ring_claim(lnx_allocation **ring, lnx_arena *arena, lnx_error *error);

/* Gives the next block as much room as this one, so that moving on allocates nothing. Its pages are
 * not touched before then, and a failure is harmless. */
void lnx_ring_prepare(lnx_allocation *ring);

/* Frees the buffers, and may spare those that are pinned. ring may be NULL. */
void lnx_ring_free(lnx_allocation *ring, bool spares_pinned);

/* Sets the tensor's data to room in the block, whose contents are lost. */
lnx_status lnx_allocation_place(lnx_allocation *block, lnx_tensor *tensor, lnx_error *error);

/* These take NULL, which is the holder of a constant. */
static inline void lnx_pin(lnx_allocation *block)
{
    if (block)
        block->pins++;
}

static inline void lnx_unpin(lnx_allocation *block)
{
    if (block)
        block->pins--;
}
