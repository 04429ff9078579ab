/* Edits an ONNX graph and its subgraphs, as nodes and values that point to each other.
 *
 * An editor remembers that memory ran out, and then ignores later calls, which give a harmless
 * placeholder and never NULL. So an edit reads straight down, and lnx_edit_finish reports it. */
#pragma once

#include "onnx/model.h"

typedef struct lnx_edit_node lnx_edit_node;
typedef struct lnx_edit_graph lnx_edit_graph;

/* One place where a value is read. */
typedef struct lnx_edit_use {
    struct lnx_edit_value *value; /* NULL for an input that is left out. */
    lnx_edit_node *node;          /* NULL for a graph's output. */
    struct lnx_edit_use *next, **link;
} lnx_edit_use;

typedef struct lnx_edit_value {
    const char *name;
    /* What is known of it: LNX_UNDEFINED, or a type with negative numbers for unknown sizes. data
     * is set if the value is constant, and may be misaligned. */
    lnx_tensor type;
    lnx_edit_node *producer; /* NULL for an input or an initializer. */
    lnx_edit_graph *graph;
    lnx_edit_use *uses;
    struct lnx_edit_value *next_initializer;
    void *note; /* Free for the editor's user. */
} lnx_edit_value;

struct lnx_edit_node {
    lnx_onnx_node onnx; /* Its inputs and outputs are those of the graph that was opened. */
    lnx_edit_use *in;
    lnx_edit_value **out;       /* NULL where an output is left out. */
    lnx_edit_graph **subgraphs; /* For each attribute, its graph or NULL. NULL in an added node. */
    lnx_edit_graph *graph;
    lnx_edit_node *previous, *next;
    size_t edit; /* The editor's count of edits when the node was added. */
};

struct lnx_edit_graph {
    lnx_onnx_graph onnx; /* Its ports are copies, which may be given other types. */
    lnx_edit_node *first, *last, *holder;
    lnx_edit_value **inputs, *initializers;
    lnx_edit_use *outputs;
};

typedef struct lnx_editor {
    lnx_arena arena;
    lnx_edit_graph graph;
    lnx_map names;       /* The set of all names of values and of nodes. */
    lnx_edit_graph *in;  /* Where nodes are added. */
    lnx_edit_node *next; /* The node that they go in front of, or NULL for the end. */
    size_t edits;
    bool has_failed;
    lnx_edit_value placeholder;
} lnx_editor;

/* The graph's nodes must be sorted, and it must outlive the editor. The editor must not move. */
void lnx_editor_open(lnx_editor *e, const lnx_onnx_graph *graph);
void lnx_editor_close(lnx_editor *e);

/* Zeroed memory that lives as long as the editor, or NULL. */
void *lnx_edit_alloc(lnx_editor *e, size_t count, size_t size);

/* The node after this one, with a node's subgraphs before its successor. NULL after the last. */
lnx_edit_node *lnx_edit_next(const lnx_edit_node *node);
/* NOLINTBEGIN(*-macro-parentheses) */
#define LNX_EDIT_EACH(node, editor) \
    for (lnx_edit_node *node = (editor)->graph.first; node; node = lnx_edit_next(node))
/* NOLINTEND(*-macro-parentheses) */

/* Whether the node, which may be NULL, is a standard operator among the space-separated words. */
bool lnx_edit_is(const lnx_edit_node *node, const char *ops);

static inline lnx_edit_value *lnx_edit_input(const lnx_edit_node *node, size_t index)
{
    return index < node->onnx.input_count ? node->in[index].value : NULL;
}

/* The node that reads the value, if it has no other use. Else NULL. */
static inline lnx_edit_node *lnx_edit_only_reader(const lnx_edit_value *value)
{
    return value->uses && !value->uses->next ? value->uses->node : NULL;
}

/* The attribute of that name, or NULL. The others give absent if there is none. */
const lnx_onnx_attribute *lnx_edit_attribute(const lnx_edit_node *node, const char *name);
int64_t lnx_edit_int(const lnx_edit_node *node, const char *name, int64_t absent);
float lnx_edit_float(const lnx_edit_node *node, const char *name, float absent);
bool lnx_edit_says(const lnx_edit_node *node, const char *name, const char *text, bool absent);

/* ---- Changes ---- */

/* Each begins an edit, whose nodes go in front of that node or right after that value is made. */
void lnx_edit_before(lnx_editor *e, lnx_edit_node *node);
void lnx_edit_after(lnx_editor *e, const lnx_edit_value *value);

/* Adds an initializer to the main graph. Its name is "STEM_SUFFIX", made unique. The data is not
 * copied. If it is NULL, zeroed data is allocated, which stays NULL after a failure. */
lnx_edit_value *lnx_edit_constant(lnx_editor *e, const char *stem, const char *suffix,
                                  const lnx_tensor *tensor);

/* Adds a node, and gives its first output. The others are in its producer. op is "Mul" or
 * "com.microsoft:MatMulNBits", and with the stem it names the node and its outputs. attributes is
 * NULL or ends with one that has no name, and its numbers are copied. An input may be NULL. */
lnx_edit_value *lnx_edit_add(lnx_editor *e, const char *stem, const char *op,
                             const lnx_onnx_attribute *attributes, lnx_edit_value *const *inputs,
                             size_t input_count, size_t output_count);
#define LNX_EDIT_ADD(e, stem, op, attributes, ...)                           \
    lnx_edit_add(e, stem, op, attributes, (lnx_edit_value *[]){__VA_ARGS__}, \
                 sizeof((lnx_edit_value *[]){__VA_ARGS__}) / sizeof(lnx_edit_value *), 1)

/* Sets an input, which may be the one after those that the node began with. */
void lnx_edit_set_input(lnx_editor *e, lnx_edit_node *node, size_t index, lnx_edit_value *value);

/* Sets an attribute of a node that has no subgraphs. Its numbers are copied. */
void lnx_edit_set_attribute(lnx_editor *e, lnx_edit_node *node, lnx_onnx_attribute attribute);

/* Gives old's uses to a node's output, except those by the nodes of the current edit. If a node
 * makes old too, the two swap their names, so that the graph's outputs and users' names stay. A
 * replacement with no type gets old's. */
void lnx_edit_replace(lnx_editor *e, lnx_edit_value *old, lnx_edit_value *replacement);

/* Appends "_SUFFIX" to the name of a value that is no port of the model. */
void lnx_edit_rename(lnx_editor *e, lnx_edit_value *value, const char *suffix);

/* Removes the nodes whose outputs nothing reads. */
void lnx_edit_sweep(lnx_editor *e);

/* Sweeps, and gives the graph as it is now, in the editor's memory. Editing may go on. */
lnx_status lnx_edit_finish(lnx_editor *e, lnx_onnx_graph *out, lnx_error *error);
