/* What an expansion rule uses to state an operator's meaning in standard ONNX operators. Each
 * applied operator is lowered at once, so its result's type is known, and an export writes it. */
#pragma once

#include "import/rule.h"

enum { LNX_EXPANSION_OPSET = 13 }; /* The opset that expansions are written in by default. */

static inline const lnx_tensor *lnx_term_type(const lnx_term *term)
{
    return &term->value->type;
}

/* Zeroed memory that lasts for the import. NULL, with the error recorded, on failure. */
void *lnx_rule_alloc(const lnx_node_context *n, size_t count, size_t size);

/* The functions that give a value return a placeholder after an error, and never NULL. */
lnx_term *lnx_term_constant(lnx_node_context *n, const lnx_tensor *tensor);
/* A constant that is not copied. Its data must live as long as the ONNX model. */
lnx_term *lnx_term_borrowed(lnx_node_context *n, const lnx_tensor *tensor);
/* The bytes of a constant as a tensor of another type and shape, but of the same size in bytes. */
lnx_term *lnx_term_view(lnx_node_context *n, const lnx_tensor *type, const lnx_term *constant);
lnx_term *lnx_term_scalar(lnx_node_context *n, lnx_dtype dtype, double number);
lnx_term *lnx_term_ints(lnx_node_context *n, const int64_t *items, size_t count);
#define LNX_TERM_INTS(n, ...) \
    lnx_term_ints(n, (int64_t[]){__VA_ARGS__}, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

/* Applies a standard operator as n->applied_opset defines it, or as its first opset does if that is
 * later. n->applied_opset starts as LNX_EXPANSION_OPSET, and a rule may change it. attributes may
 * be NULL, and so may optional inputs. */
void lnx_apply_all(lnx_node_context *n, const char *op, const lnx_onnx_attribute *attributes,
                   lnx_term *const *inputs, size_t input_count, lnx_term **outputs,
                   size_t output_count);

/* lnx_apply_all for an operator with one result. */
lnx_term *lnx_apply(lnx_node_context *n, const char *op, const lnx_onnx_attribute *attributes,
                    lnx_term *const *inputs, size_t input_count);

/* LNX_APPLY(n, "Softmax", LNX_WITH(LNX_INT("axis", 1)), x) */
#define LNX_APPLY(n, op, attributes, ...)                     \
    lnx_apply(n, op, attributes, (lnx_term *[]){__VA_ARGS__}, \
              sizeof((lnx_term *[]){__VA_ARGS__}) / sizeof(lnx_term *))

/* A list of attributes ends at one with no name. */
#define LNX_WITH(...) ((const lnx_onnx_attribute[]){__VA_ARGS__, {0}})
/* clang-format off */
#define LNX_INT(key, number) {key, LNX_ATTRIBUTE_INT, 1, .ints = &(int64_t){number}}
#define LNX_FLOAT(key, number) {key, LNX_ATTRIBUTE_FLOAT, 1, .floats = &(float){number}}
#define LNX_INT_LIST(key, items, count) {key, LNX_ATTRIBUTE_INTS, (size_t)(count), .ints = (items)}
#define LNX_TEXT(key, s) {key, LNX_ATTRIBUTE_STRING, 1, .strings = &(lnx_string){s, strlen(s)}}
/* clang-format on */

/* A list of the node's own attributes, without those that except names, separated by spaces. */
lnx_onnx_attribute *lnx_own_attributes(const lnx_node_context *n, const char *except);

/* Applies Cast, unless x has that type already. */
lnx_term *lnx_apply_cast(lnx_node_context *n, lnx_term *x, lnx_dtype dtype);

/* Sets result 0 to the value with a note attached. size is that of the dialect's struct, which
 * starts with the note and is copied. */
void lnx_set_noted_result(lnx_node_context *n, lnx_term *term, const lnx_note *note, size_t size);

/* Tells whoever exports the model, once for each operator, where the expansion is not exact. */
void lnx_warn(const lnx_node_context *n, const char *text);
