/* For expansion rules, which state an operator's meaning in standard ONNX operators. Each of those
 * is lowered at once, so its result's type is known, and it is what an export writes. */
#pragma once

#include "import/rule.h"

enum { LNX_EXPANSION_OPSET = 13 };

/* What a dialect knows about a tensor beyond its type, as the first member of its own struct. */
typedef struct lnx_note {
    const lnx_rule *claims; /* Rules that take over the standard nodes which read the tensor. */
} lnx_note;

/* A tensor of the ONNX graph. Several may have the same value. */
struct lnx_term {
    lnx_value *value;
    const lnx_note *note;
    const char *name;   /* As an export names it. NULL until the expansion ends. */
    lnx_term *original; /* If this is a copy that only adds a note. */
    bool is_recorded;   /* A node of the export makes it. */
};

static inline const lnx_tensor *lnx_term_type(const lnx_term *term)
{
    return &term->value->type;
}

/* Zeroed memory that lasts for the import. NULL, with the error recorded, on failure. */
void *lnx_rule_alloc(const lnx_node_context *n, size_t count, size_t size);

/* Like the builder, these return a placeholder after an error, and never NULL. */
lnx_term *lnx_term_constant(lnx_node_context *n, const lnx_tensor *tensor);
/* For data that lives as long as the ONNX model. */
lnx_term *lnx_term_borrowed(lnx_node_context *n, const lnx_tensor *tensor);
/* The bytes of a constant as a tensor of another type and shape, which must take as many. */
lnx_term *lnx_term_view(lnx_node_context *n, const lnx_tensor *type, const lnx_term *constant);
lnx_term *lnx_term_scalar(lnx_node_context *n, lnx_dtype dtype, double number);
lnx_term *lnx_term_ints(lnx_node_context *n, const int64_t *items, size_t count);
#define LNX_TERM_INTS(n, ...) \
    lnx_term_ints(n, (int64_t[]){__VA_ARGS__}, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

/* Applies a standard operator as it is in n->applied_opset, or as it began if that was later. That
 * opset starts as LNX_EXPANSION_OPSET, and a rule may change it. attributes may be NULL, and so may
 * optional inputs. */
void lnx_apply_all(lnx_node_context *n, const char *op, const lnx_onnx_attribute *attributes,
                   lnx_term *const *inputs, size_t input_count, lnx_term **outputs,
                   size_t output_count);

/* The same for an operator with one result. */
lnx_term *lnx_apply(lnx_node_context *n, const char *op, const lnx_onnx_attribute *attributes,
                    lnx_term *const *inputs, size_t input_count);

/* LNX_APPLY(n, "Softmax", LNX_WITH(LNX_INT("axis", 1)), x) */
#define LNX_APPLY(n, op, attributes, ...)                     \
    lnx_apply(n, op, attributes, (lnx_term *[]){__VA_ARGS__}, \
              sizeof((lnx_term *[]){__VA_ARGS__}) / sizeof(lnx_term *))

/* A list of attributes ends at one with no name. */
#define LNX_WITH(...) ((const lnx_onnx_attribute[]){__VA_ARGS__, {0}})
#define LNX_INT(key, number)                          \
    {                                                 \
        key, LNX_ATTRIBUTE_INT, 1, .ints = &(int64_t) \
        {                                             \
            number                                    \
        }                                             \
    }
#define LNX_FLOAT(key, number)                          \
    {                                                   \
        key, LNX_ATTRIBUTE_FLOAT, 1, .floats = &(float) \
        {                                               \
            number                                      \
        }                                               \
    }
#define LNX_INT_LIST(key, items, length)                           \
    {                                                              \
        key, LNX_ATTRIBUTE_INTS, (size_t)(length), .ints = (items) \
    }
#define LNX_TEXT(key, text)                                    \
    {                                                          \
        key, LNX_ATTRIBUTE_STRING, 1, .strings = &(lnx_string) \
        {                                                      \
            text, strlen(text)                                 \
        }                                                      \
    }

/* A list of the node's own attributes, but for those among the words of except. */
lnx_onnx_attribute *lnx_own_attributes(const lnx_node_context *n, const char *except);

/* Cast, unless x has that type. */
lnx_term *lnx_apply_cast(lnx_node_context *n, lnx_term *x, lnx_dtype dtype);

/* Makes the term result 0, with a copy of the struct of that size which starts with the note. */
void lnx_set_noted_result(lnx_node_context *n, lnx_term *term, const lnx_note *note, size_t size);

/* Tells whoever exports the model, once for each operator, where the expansion is not exact. */
void lnx_warn(const lnx_node_context *n, const char *text);
