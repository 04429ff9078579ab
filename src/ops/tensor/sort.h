/* Sorts that a stopped run can leave early, which qsort does not allow. */
#pragma once

#include "ir/op.h"

typedef struct lnx_sorting {
    const lnx_call *call;
    size_t size; /* The bytes of an item. */
    bool (*precedes)(const void *a, const void *b, const void *context);
    const void *context;
    void *spare; /* Room for half of the items. */
} lnx_sorting;

/* Equal items keep their order. If the run is stopped, the items are left unspecified. */
void lnx_sort(const lnx_sorting *how, void *items, size_t count);

typedef struct lnx_keyed {
    uint64_t key;
    size_t index;
} lnx_keyed;

/* A radix sort, with the same contract. spare has room for all the items. Gives whichever of the
 * two holds the result. */
lnx_keyed *lnx_sort_keys(const lnx_call *call, lnx_keyed *items, lnx_keyed *spare, size_t count);
