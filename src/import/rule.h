/* What a rule is, and what it may ask about its node.
 *
 * The importer checks a node's arity and attributes against the rule's row before it calls the
 * rule. The builder keeps the first error, so a rule reads straight down and returns nothing. */
#pragma once

#include <inttypes.h>
#include <limits.h>

#include "ir/value_type.h"
#include "onnx/model.h"
#include "ops/emit.h"

enum {
    LNX_LATEST = 29,         /* The newest opset that the rules have been checked against. */
    LNX_UNBOUNDED = INT_MAX, /* No limit on the last opset, or on the inputs or outputs. */
};

typedef struct lnx_node_context lnx_node_context;
typedef struct lnx_term lnx_term;

typedef struct lnx_arity {
    int min, max;
} lnx_arity;

/* One operator over a range of opsets. A row has a refusal, or lower, expand or both. With both,
 * an export expands, and otherwise lower comes first: it leaves a node to expand by not setting
 * output 0. A table of rules ends with an empty row. */
typedef struct lnx_rule {
    const char *op;
    int first, last;
    lnx_arity inputs, outputs;
    /* The attributes, as in "axis:i=1 to:i! perm:I". The types are f, i and s for a float, an
     * integer and a string, F, I and S for lists of them, t for a tensor, g for a graph and y for a
     * type. A required one ends in "!", a default follows "=", and a final "*" admits any other. */
    const char *attributes;

    /* Emits core operators that read n->in, and sets n->out. */
    void (*lower)(lnx_builder *b, lnx_node_context *n);
    int variant; /* Tells apart the rows that share one function. */
    /* Applies standard operators to n->arguments, and sets n->results. See expand.h. */
    void (*expand)(lnx_node_context *n);
    /* Why an operator that is known by name cannot be run. */
    const char *refusal;

    uint32_t omissible;    /* A bit for each input below inputs.min that may be left out. */
    bool takes_containers; /* Whether inputs may be containers. The rule checks which. */
    bool is_vendor;        /* See LNX_VENDOR_RULE. */
    const char *const *other_names; /* More names for the row, which end at NULL. Or NULL. */
    /* May say why an attribute that the row does not declare is refused, or give NULL. */
    const char *(*explain)(const char *attribute);
    const lnx_op *core; /* The core operator that lnx_lower_directly emits. */
} lnx_rule;

#define LNX_RULE(name, ...)       \
    {                             \
        .op = (name), __VA_ARGS__ \
    }

/* Makes the row of an operator that is known by name, but is refused for that reason. */
#define LNX_REFUSED(name, first, reason)                                              \
    LNX_RULE(name, first, LNX_UNBOUNDED, {0, LNX_UNBOUNDED}, {0, LNX_UNBOUNDED}, "*", \
             .refusal = (reason))

/* Makes the row of a vendor's operator. Vendors' tools keep to no domain or version, so the row
 * holds at any opset, in each domain of its table and in the default one. It yields to any other
 * rule and to a function of the model, and it ignores the attributes that it does not declare. */
#define LNX_VENDOR_RULE(name, ...)                                     \
    {                                                                  \
        .is_vendor = true, .op = (name), 1, LNX_UNBOUNDED, __VA_ARGS__ \
    }

/* Gives a row more names. */
#define LNX_ALSO(...) .other_names = LNX_NAMES(__VA_ARGS__, NULL)

/* Makes one row that refuses vendors' operators of all these names. The reason also says how to
 * export a model without them. */
#define LNX_VENDOR_REFUSED(reason, ...) LNX_REFUSED_NAMES(reason, __VA_ARGS__, NULL)
#define LNX_REFUSED_NAMES(reason, name, ...)                                                \
    LNX_VENDOR_RULE(name, {0, LNX_UNBOUNDED}, {0, LNX_UNBOUNDED}, "*", .refusal = (reason), \
                    .other_names = LNX_NAMES(__VA_ARGS__))

/* Names one input in a row's omissible. */
#define LNX_INPUT_BIT(index) (1U << (index))

/* What a dialect knows about a value beyond its type, as the first member of its own struct. */
typedef struct lnx_note {
    const lnx_rule *claims; /* Rules that take over the standard nodes which read the value. */
} lnx_note;

/* An lnx_term is an ONNX value, a named edge of the model's graph, as opposed to the IR's
 * lnx_value. The name is plugin.h's. Several ONNX values may stand for one IR value. */
struct lnx_term {
    lnx_value *value;
    const lnx_note *note;
    const char *name;    /* Its name in an export. NULL until the expansion ends. */
    lnx_term *original;  /* Set in a copy that only adds a note. */
    const char *refusal; /* Why it cannot be read, if its rule gave only a stand-in. Or NULL. */
    bool is_recorded;    /* Whether a node of the export produces it. */
};

/* One node, as its rule sees it. An input that is left out is NULL. Each array has as many slots as
 * the row allows, so a rule may read an input and set an output that the node does not list. */
struct lnx_node_context {
    lnx_builder *b;
    const lnx_rule *rule;
    const lnx_onnx_node *node;
    int opset;
    size_t input_count, output_count;
    lnx_value **in, **out;           /* The inputs and outputs as IR values, for lower. */
    lnx_term **arguments, **results; /* The inputs and outputs as ONNX values, for expand. */
    int applied_opset;               /* See lnx_apply_all. */
    struct lnx_importer *importer;
};

#define lnx_invalid(b, ...) lnx_reject(b, LNX_INVALID_MODEL, __VA_ARGS__)
#define lnx_unsupported(b, ...) lnx_reject(b, LNX_UNSUPPORTED, __VA_ARGS__)

/* Whether the node names that output. */
static inline bool lnx_wants(const lnx_node_context *n, size_t output)
{
    return output < n->output_count && *n->node->outputs[output];
}

/* The rank of x, for a rule that cannot do without it. If it is unknown, records an error and gives
 * 0. The importer then runs the rule again for each rank. */
static inline int lnx_rank(lnx_builder *b, const lnx_value *x)
{
    if (x->type.rank < 0)
        lnx_unsupported(b, "the rank of its input must be known before the model runs");
    return x->type.rank < 0 ? 0 : x->type.rank;
}

/* The type that a port declares. Refuses one that is missing or cannot be held. */
lnx_value_type lnx_port_type(lnx_builder *b, const lnx_port *port);

/* ---- Attributes ---- */

/* The attribute of that name, or NULL if the node does not have it. */
const lnx_onnx_attribute *lnx_attr(const lnx_node_context *n, const char *name);

/* These give the node's value, else the row's default, else 0 or "". */
int64_t lnx_attr_int(const lnx_node_context *n, const char *name);
float lnx_attr_float(const lnx_node_context *n, const char *name);
lnx_string lnx_attr_string(const lnx_node_context *n, const char *name);

/* These refuse a value out of range. A type may be 0, which is LNX_UNDEFINED. */
int32_t lnx_attr_int32(const lnx_node_context *n, const char *name);
lnx_dtype lnx_attr_dtype(const lnx_node_context *n, const char *name);

/* Refuses a value that is not a positive int32, and then gives 1. */
int32_t lnx_attr_count(const lnx_node_context *n, const char *name);

/* Refuses a value other than 0 and 1, since runtimes disagree on what it means. */
static inline bool lnx_attr_flag(const lnx_node_context *n, const char *name)
{
    int64_t number = lnx_attr_int(n, name);
    if (number != 0 && number != 1)
        lnx_invalid(n->b, "%s is %" PRId64 ", but must be 0 or 1", name, number);
    return number == 1;
}

/* The position of a string among the words of choices. Refuses any other, and then gives 0. */
int lnx_attr_choice(const lnx_node_context *n, const char *name, const char *choices);

/* An attribute of any type but a graph as a constant, or NULL if the node does not have it. */
lnx_value *lnx_attr_value(const lnx_node_context *n, const char *name);

/* That input if the node has it, and else the attribute, as older opsets have it. */
lnx_value *lnx_attr_or_input(const lnx_node_context *n, const char *name, size_t input);

/* Sets count numbers from a list attribute, or each to absent if the node has no such list. Refuses
 * a list of another length, and a number below min. */
void lnx_attr_sizes(const lnx_node_context *n, const char *name, int count, int min, int absent,
                    int32_t *out);

/* ---- Subgraphs, named by their attribute. They read outer names as the node's graph does. ---- */

/* Emits the subgraph in place, and sets output_count outputs. */
void lnx_inline_subgraph(lnx_node_context *n, const char *name, lnx_value *const *inputs,
                         size_t input_count, lnx_value **outputs, size_t output_count);
