/* What stands behind a public lnx_tensor that the caller owns. */
#pragma once

#include <stdatomic.h>

#include "base/arena.h"
#include "base/buffer.h"
#include "base/tensor.h"

typedef struct lnx_owned_tensor {
    lnx_tensor tensor;
    lnx_buffer storage; /* The data, unless that is the caller's or in the arena. */
    lnx_arena arena;
    struct lnx_recycler *recycler; /* Where it goes when it is destroyed, or NULL. */
} lnx_owned_tensor;

/* Keeps the memory of the last tensor to be destroyed, of those taken from one output. New pages
 * would cost a fault each. The context and each of those tensors hold a reference. */
typedef struct lnx_recycler {
    atomic_size_t references;
    _Atomic(lnx_owned_tensor *) spare;
} lnx_recycler;

/* Both accept NULL, and any thread may call them. The buffer is empty if there is no spare. */
lnx_buffer lnx_recycler_take(lnx_recycler *recycler);
void lnx_recycler_release(lnx_recycler *recycler);
