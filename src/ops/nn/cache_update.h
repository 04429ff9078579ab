/* What the reference evaluator, the executor and the state slots share of cache_update. */
#pragma once

#include "ops/infer.h"

enum { LNX_UPDATE_CACHE, LNX_UPDATE_ROWS, LNX_UPDATE_STARTS, LNX_UPDATE_LENGTH };

/* A slab is the elements of one index of the axes before attrs.axis. All sizes are in elements. */
typedef struct lnx_cache_update {
    const lnx_call *call;
    size_t slabs, slabs_per_batch, row;
    size_t old, added, size; /* A slab of the cache, of the new rows and of the result. */
    size_t stride;           /* From one slab of the result to the next. */
    bool is_in_place;        /* The result holds the cache's elements already. */
} lnx_cache_update;

/* Describes a call that the shape function accepted, for a dense result in memory of its own.
 * Refuses a start that is out of range. */
lnx_status lnx_call_cache_update(const lnx_call *call, lnx_cache_update *out);

/* Where in a slab the new rows start. */
size_t lnx_update_start(const lnx_cache_update *update, size_t slab);

void lnx_update_slab(const lnx_cache_update *update, size_t slab);
