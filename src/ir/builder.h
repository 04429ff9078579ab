/* Makes nodes. Each is checked and typed as it is made, and folded if its operands are constant.
 *
 * The builder keeps its first error and ignores later calls, which return a harmless placeholder
 * and never NULL. So a rule or a pass reads straight down, and its caller checks status once. */
#pragma once

#include "ir/graph.h"

typedef struct lnx_builder {
    lnx_module *module;
    lnx_graph *graph;
    lnx_node *before;       /* The node that new ones go in front of, or NULL for the end. */
    const char *origin;     /* The ONNX node that new nodes and errors are attributed to. */
    bool folds_large;       /* Whether to fold results of more than a few kilobytes. */
    bool keeps_nodes;       /* Whether to fold nothing, and only propagate symbols. */
    const lnx_op *unfolded; /* An operator that is left alone even on constants. */
    size_t discarded;       /* How many nodes the discarded regions have had. */
    bool is_malformed;      /* Whether the error would stand for any types and shapes. */
    lnx_status status;
    lnx_error *error;
    lnx_value placeholder;
} lnx_builder;

void lnx_builder_init(lnx_builder *b, lnx_module *module, lnx_error *error);

/* Records the first error, prefixed with the origin. Returns the placeholder. */
LNX_PRINTF(3, 4) lnx_value *lnx_reject(lnx_builder *b, lnx_status status, const char *format, ...);

/* Records a status whose message is in b->error already. Returns true if none has failed. */
bool lnx_builder_accept(lnx_builder *b, lnx_status status);

/* Zeroed memory that lives as long as the module. NULL, with the error recorded, on failure. */
void *lnx_builder_alloc(lnx_builder *b, size_t count, size_t size);

/* A value of the current graph that no node makes: an input. Unknown sizes get new symbols. */
lnx_value *lnx_new_value(lnx_builder *b, const lnx_tensor *type);

/* A copy of the tensor. Equal small constants are the same value. */
lnx_value *lnx_constant(lnx_builder *b, const lnx_tensor *tensor);

/* Like lnx_constant, but a large tensor's data is only pointed to, until lnx_own_constants. */
lnx_value *lnx_borrowed_constant(lnx_builder *b, const lnx_tensor *tensor, bool mapped);

/* A constant that takes over the buffer, which holds its data. */
lnx_value *lnx_adopted_constant(lnx_builder *b, const lnx_tensor *type, lnx_buffer *data);

/* A constant that shares another's data. */
lnx_value *lnx_constant_view(lnx_builder *b, const lnx_tensor *type, lnx_value *source);

/* Makes a node, and sets every entry of outputs. attrs may be NULL, and so may optional inputs. */
void lnx_emit_all(lnx_builder *b, const lnx_op *op, const lnx_attrs *attrs,
                  lnx_value *const *inputs, size_t input_count, lnx_value **outputs,
                  size_t output_count);

/* lnx_emit_all for an operator with one result. */
lnx_value *lnx_emit(lnx_builder *b, const lnx_op *op, const lnx_attrs *attrs,
                    lnx_value *const *inputs, size_t input_count);

#define LNX_EMIT(b, op, attrs, ...)                      \
    lnx_emit(b, op, attrs, (lnx_value *[]){__VA_ARGS__}, \
             sizeof((lnx_value *[]){__VA_ARGS__}) / sizeof(lnx_value *))

/* Sets outputs to the node's results as constants, if they can be computed now. */
bool lnx_fold(lnx_builder *b, const lnx_node *node, lnx_value **outputs);

/* Links a node with its operands counted as used, and results of the given types. It is for
 * operators that have no shape function. NULL on failure. */
lnx_node *lnx_append(lnx_builder *b, const lnx_op *op, const lnx_attrs *attrs,
                     lnx_value *const *inputs, size_t input_count, const lnx_tensor *types,
                     size_t output_count);

/* Makes b->graph a new region with inputs of those types and room for its outputs, unless it
 * fails, and returns the outer graph. Once the outputs are set, lnx_close_region goes back to the
 * outer graph, and discards the region if there was an error. */
lnx_graph *lnx_open_region(lnx_builder *b, const struct lnx_value_type *types, size_t input_count,
                           size_t output_count);
void lnx_close_region(lnx_builder *b, lnx_graph *outer);

/* Takes back the uses that a region has made, if it will not be attached. */
void lnx_discard_region(lnx_builder *b, lnx_graph *region);

/* Gives the node regions that were built reading outer values directly. Each such value becomes
 * one more operand of the node, and one more input of every region. */
void lnx_attach_regions(lnx_builder *b, lnx_node *node, lnx_graph *const *regions, size_t count);
