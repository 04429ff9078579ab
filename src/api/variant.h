/* Compiles a model again, for inputs that its own plan cannot take. model.h describes the key. */
#pragma once

#include "api/model.h"

/* Gives a scalar the axes that its byte of a key stands for. */
void lnx_give_axes(lnx_tensor *scalar, uint8_t entry);

/* Finds or compiles the variant, which needs lnx_variant_release. Any thread may call it. */
lnx_status lnx_variant_acquire(const lnx_model *model, const uint8_t *key, lnx_variant **out,
                               lnx_error *error);
