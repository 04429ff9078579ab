/* The core IR: typed SSA with regions.
 *
 * A region is closed: it reads only its own inputs and constants. The values that it needs from
 * outside are operands of the node that holds it, so passes and lifetimes need no notion of scope.
 */
#pragma once

#include <stdio.h>

#include "base/map.h"
#include "ir/op.h"

typedef struct lnx_value {
    /* data holds a constant's contents. In any other int64 value short enough to be a shape, it
     * holds what is known of the contents, as numbers, symbols and LNX_UNKNOWN. */
    lnx_tensor type;
    struct lnx_graph *graph;       /* NULL for a constant, which every region may read. */
    struct lnx_node *producer;     /* NULL for a constant or a graph's input. */
    struct lnx_value *replacement; /* What lnx_replace has given its uses to, or NULL. */
    size_t uses;                   /* How often it is an operand or a graph's output. */
    uint32_t slot;    /* Its place in a plan's and a frame's arrays. Constants have none. */
    uint32_t scratch; /* Free for any walk over the graph, which must write it before reading it. */
    bool is_sensitive; /* Whether its last bits matter. passes/sensitivity.h sets it. */

    /* A large constant's data lives in one of three places, and is freed with its last use. */
    bool borrowed, mapped;   /* Whether it lies in the model file, and whether that is mapped. */
    bool is_disposable;      /* Whether no other constant borrows the same bytes. */
    lnx_buffer storage;      /* The data, if the constant has its own. */
    struct lnx_value *owner; /* The constant that holds the data, if this one is a view. */
    struct lnx_value *next_large;
    /* The step of another plan that has packed this constant, whose data may then be gone. */
    const struct lnx_step *packer;

    /* For a container, while importing: the type of its items, and each one if they are known. */
    const struct lnx_value_type *item;
    struct lnx_value **items;
} lnx_value;

/* The fields that every pass reads come first, since walking a large graph is bound by memory. */
typedef struct lnx_node {
    const lnx_op *op;
    struct lnx_node *previous, *next;
    const struct lnx_node *ahead; /* A node somewhat later at the last sweep, for prefetching. */
    size_t serial;                /* Its number in the order of creation. */
    bool dead; /* Whether it has released its operands. The next sweep unlinks it. */
    size_t region_count, input_count, output_count;
    lnx_value **in, **out;
    const char *origin; /* The ONNX node that it comes from, as errors name it. */
    lnx_attrs attrs;
    struct lnx_graph **regions;
    const char *sources; /* Its origin and those of the fused nodes, or NULL if there are none. */
    struct lnx_node *first_fused, *last_fused, *next_fused; /* Dead nodes whose work it does. */
    struct lnx_node *next_to_kill; /* The link of dead code removal's worklist. */
} lnx_node;

typedef struct lnx_graph {
    lnx_node *first, *last;
    lnx_value **inputs, **outputs;
    size_t input_count, output_count;
    bool is_swept;    /* Whether nothing was added, replaced or killed since the last sweep. */
    bool has_regions; /* Whether any node had regions at the last sweep. */
} lnx_graph;

/* Owns a graph and all that is in it. A zeroed module is empty, and it must not move. */
typedef struct lnx_module {
    lnx_arena arena;
    lnx_graph graph;
    lnx_map small_constants;
    lnx_value *large_constants;
    size_t symbol_count, node_count;
    size_t file_bytes, folded_work; /* The model's size sets the budget for folding. */
} lnx_module;

static inline lnx_node *lnx_next_node(const lnx_node *node)
{
    if (node->ahead) {
        __builtin_prefetch(node->ahead);
        __builtin_prefetch(&node->ahead->origin);
    }
    return node->next;
}

/* NOLINTBEGIN(*-macro-parentheses) */
#define LNX_FOR_EACH_NODE(node, graph) \
    for (lnx_node *node = (graph)->first; node; node = lnx_next_node(node))
/* NOLINTEND(*-macro-parentheses) */

static inline bool lnx_is_constant(const lnx_value *value)
{
    return value && !value->graph;
}

/* Whether the value is a constant with no NaN, and no element above the limit in size. */
bool lnx_is_within(const lnx_value *value, double limit);

/* The node that makes the value, if it is that operator. value may be NULL. */
static inline lnx_node *lnx_made_by(const lnx_value *value, const lnx_op *op)
{
    return value && value->producer && value->producer->op == op ? value->producer : NULL;
}

/* A call of the node on tensors: one for each operand, and then one for each result. */
static inline lnx_call lnx_node_call(const lnx_node *node, lnx_tensor *const *tensors,
                                     lnx_error *error)
{
    return (lnx_call){.op = node->op,
                      .attrs = &node->attrs,
                      .in = (const lnx_tensor *const *)tensors,
                      .out = tensors + node->input_count,
                      .input_count = node->input_count,
                      .output_count = node->output_count,
                      .error = error,
                      .node = node};
}

void lnx_module_free(lnx_module *module);

/* Drops one use. A node whose results have no use left dies, and so may its operands' nodes. */
void lnx_release(lnx_value *value);

/* Kills the node if nothing uses it, and then the nodes that only it used. */
void lnx_kill_if_unused(lnx_node *node);

/* Gives old's uses to its replacement. Later nodes see it once lnx_resolve has been applied to
 * their operands, which the pass driver does as it walks. Unless fused_into is NULL, the nodes
 * that die are recorded as fused into it. */
void lnx_replace(lnx_value *old, lnx_value *replacement, lnx_node *fused_into);
void lnx_resolve(lnx_value **values, size_t count);

/* Removes unused nodes, resolves operands, and frees the data of unused constants. */
void lnx_sweep(lnx_module *module);

/* Lets constants destroy the data that they borrow once it is packed or copied, so that memory
 * never holds it twice. Call it when no more will be borrowed. */
lnx_status lnx_dispose_of_borrowed(lnx_module *module, lnx_error *error);

/* Copies the constants that still borrow from the model file, so that it can be closed. Afterwards
 * every constant is aligned. */
lnx_status lnx_own_constants(lnx_module *module, lnx_error *error);

/* Infers a node's results from its operands' types. The caller frees *types, also on failure. */
lnx_status lnx_infer_node(const lnx_node *node, lnx_tensor **types, lnx_error *error);

/* Whether a node's counts, attributes and operands suit its operator, so that infer is safe to
 * call. The verifier and the reader of stored plans both ask. */
bool lnx_is_well_formed(const lnx_node *node);

/* Checks order, arity, use counts and types. A failure is a fault in a rule or a pass. */
lnx_status lnx_verify(lnx_module *module, lnx_error *error);

/* Writes the IR's text. */
void lnx_print(lnx_module *module, FILE *stream);
