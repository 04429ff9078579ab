/* Turns an ONNX model into core IR, by the rules in the registry. */
#pragma once

#include "import/registry.h"

/* The graph's inputs are the model's inputs that have no initializer, in order, and its outputs
 * are the model's. Large constants borrow from the model's files until lnx_own_constants. After a
 * failure the module only needs freeing. plugins is a list, which may be empty. */
lnx_status lnx_import(const lnx_onnx_model *model, const lnx_registered *plugins,
                      lnx_module *module, lnx_error *error);
