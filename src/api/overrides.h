/* What options put in place of parts of a model: dimensions, weights and the files of weights. */
#pragma once

#include "onnx/model.h"

/* An override has a text, which is a name or a path, and a tensor, whose data is the caller's. A
 * dimension's size is the tensor's first, and a file's bytes are its elements. */
typedef enum lnx_override_kind {
    LNX_NAMED_DIM,
    LNX_DENOTED_DIM,
    LNX_INITIALIZER,
    LNX_EXTERNAL_FILE,
    LNX_EXTERNAL_FOLDER
} lnx_override_kind;

struct lnx_override;

/* Adds to a list, in place of any override of the same thing. */
lnx_status lnx_override(struct lnx_override **list, lnx_override_kind kind, const char *text,
                        const lnx_tensor *tensor, lnx_error *error);
lnx_status lnx_overrides_copy(struct lnx_override **list, const struct lnx_override *other,
                              lnx_error *error);
void lnx_overrides_free(struct lnx_override *list);

/* Whether any of them makes the model differ from what its compiled file holds. */
bool lnx_overrides_change_plan(const struct lnx_override *list);

/* lnx_read_model, with the overrides, which must outlive the source. */
lnx_status lnx_read_overridden(lnx_onnx_model *onnx, const struct lnx_override *list,
                               lnx_error *error);
