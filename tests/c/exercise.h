/* Makes up inputs for any model, and runs it. For tests of what must hold whatever the model is. */
#pragma once

#include "base/common.h"

/* A model's inputs. Each lies in an allocation of just its size, so that a sanitizer guards it. */
typedef struct made_inputs {
    const lnx_tensor **tensors;
    void **blocks;
    size_t block_count;
} made_inputs;

/* The seed decides the free sizes and the values. Seed 0 gives what is likeliest to be valid, and
 * an odd one also gives extremes. False if an input would be large. They need freeing either way.
 */
bool make_inputs(made_inputs *inputs, const lnx_model *model, unsigned seed);
void free_inputs(made_inputs *inputs);

/* Sets the inputs, runs, and on success gives a hash of all of the outputs. */
lnx_status run_on(lnx_context *context, const lnx_model *model, const made_inputs *inputs,
                  uint64_t *digest, lnx_error *error);

/* A hash of a tensor's type, its shape, and all that it holds or points to. */
uint64_t digest_of(const lnx_tensor *tensor);

bool is_random(const lnx_model *model);

/* Options with limits so tight that no model takes long, or much memory. */
lnx_options *tight_options(void);

/* Ends the program if a failure has no message, or is lonnx's own. Returns whether it is none. */
bool is_success(lnx_status status, const lnx_error *error);

/* Runs the model on several sets of inputs in one context. Returns how many runs succeeded. */
size_t exercise(const lnx_model *model, unsigned seed);
