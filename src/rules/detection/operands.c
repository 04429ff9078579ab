#include "rules/detection/operands.h"

lnx_term *lnx_float32_input(lnx_node_context *n, size_t input)
{
    lnx_term *x = n->arguments[input];
    if (x && !lnx_dtype_in(lnx_term_dtype(x), LNX_FLOATS))
        lnx_invalid(n->b, "input %zu is %s, but must be a float", input,
                    LNX_TYPE(lnx_term_type(x)));
    return x ? lnx_apply_precision(n, x, LNX_FLOAT32) : NULL;
}

float lnx_attr_number(const lnx_node_context *n, const char *name, float absent)
{
    const lnx_onnx_attribute *given = lnx_attr(n, name);
    if (given && given->type == LNX_ATTRIBUTE_INT)
        return (float)given->ints[0];
    if (given && given->type == LNX_ATTRIBUTE_FLOAT)
        return given->floats[0];
    if (given)
        lnx_invalid(n->b, "attribute %s must be a number", name);
    return absent;
}

const lnx_onnx_attribute *lnx_attr_integers(const lnx_node_context *n, const char *name)
{
    const lnx_onnx_attribute *given = lnx_attr(n, name);
    if (!given || given->type == LNX_ATTRIBUTE_INT || given->type == LNX_ATTRIBUTE_INTS)
        return given;
    lnx_invalid(n->b, "attribute %s must be an integer or a list of integers", name);
    return NULL;
}

bool lnx_attr_pair(const lnx_node_context *n, const char *name, int64_t pair[2])
{
    const lnx_onnx_attribute *given = lnx_attr_integers(n, name);
    if (!given)
        return false;
    if (given->count == 1 || given->count == 2) {
        pair[0] = given->ints[0];
        pair[1] = given->ints[given->count - 1];
    } else {
        lnx_invalid(n->b, "%s has %zu entries, but needs 1 or 2", name, given->count);
    }
    return true;
}
