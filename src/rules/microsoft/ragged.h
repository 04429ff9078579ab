/* Batches whose sequences lie one after another along axis 0, without padding. */
#pragma once

#include "rules/expansion.h"

/* Each has an int64 for each sequence. */
typedef struct lnx_ragged {
    lnx_term *starts, *ends;
} lnx_ragged;

/* Reads the bounds of x's sequences, which a run requires to rise from 0 to its length. */
lnx_ragged lnx_read_ragged(lnx_node_context *n, lnx_term *bounds, lnx_term *x);

/* Returns the sequence of each position, given where the sequences end. */
lnx_term *lnx_find_sequences(lnx_node_context *n, lnx_term *positions, lnx_term *ends);
