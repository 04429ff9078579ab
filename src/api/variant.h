/* A model compiled again, for inputs that its own plan cannot take.
 *
 * A key says which variant a run needs. It has a byte for each of the model's inputs, and then for
 * each overridable initializer: 0 if the model's own plan serves, and else LNX_VARIED plus the
 * number of axes that a tensor has where a scalar is declared. */
#pragma once

#include <stdatomic.h>

#include "base/tensor.h"

enum { LNX_VARIED = 1, LNX_KEPT_VARIANTS = 4 };

typedef struct lnx_variant {
    atomic_size_t users;
    lnx_model *model; /* NULL if the parent's plan turned out to serve. */
    size_t *sources;  /* By input: its place in the key. */
    uint8_t key[];
} lnx_variant;

/* The latest variants of one model. It starts zeroed. */
typedef struct lnx_variants {
    atomic_int holder; /* The process whose thread is using the list, or 0. */
    size_t oldest;
    lnx_variant *kept[LNX_KEPT_VARIANTS];
} lnx_variants;

size_t lnx_key_size(const lnx_model *model);

/* Whether any input can call for a variant. */
bool lnx_can_vary(const lnx_model *model);

/* Gives a scalar the axes that its byte of a key stands for. */
void lnx_give_axes(lnx_tensor *scalar, uint8_t entry);

/* Finds or compiles the variant, which needs releasing. Any thread may call these. */
lnx_status lnx_variant_acquire(const lnx_model *model, const uint8_t *key, lnx_variant **out,
                               lnx_error *error);
void lnx_variant_release(lnx_variant *variant);
