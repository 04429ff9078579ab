#include "rules/cann/operands.h"

#include "import/attributes.h"

lnx_term *lnx_cann_optional(lnx_node_context *n, size_t input)
{
    const lnx_value *value = n->in[input];
    bool is_empty = lnx_is_constant(value) && !lnx_tensor_count(&value->type);
    return is_empty ? NULL : n->arguments[input];
}

lnx_term *lnx_cann_floats(lnx_node_context *n, size_t input)
{
    return lnx_cann_optional(n, input) ? lnx_term_parameter(n, input) : NULL;
}

lnx_dtype lnx_cann_type(lnx_node_context *n, const char *attribute, const char *allowed)
{
    static const uint8_t types[] = {LNX_FLOAT32, LNX_FLOAT16,         LNX_INT8,       LNX_INT32,
                                    LNX_UINT8,   [27] = LNX_BFLOAT16, [29] = LNX_INT4};
    int64_t number = lnx_attr_int(n, attribute);
    lnx_dtype dtype = (uint64_t)number < sizeof types ? types[number] : LNX_UNDEFINED;
    const char *name = dtype ? lnx_dtype_name(dtype) : "another type";
    if (lnx_find_word(allowed, (lnx_string){name, strlen(name)}) >= 0)
        return dtype;
    lnx_unsupported(n->b, "%s is %" PRId64 ", which is %s%s in CANN, but must be one of: %s",
                    attribute, number, dtype == LNX_INT4 ? "the 4-bit " : "", name, allowed);
    return LNX_INT8;
}

void lnx_cann_require_int8(lnx_node_context *n, size_t input)
{
    if (n->in[input]->type.dtype != LNX_INT8)
        lnx_unsupported(n->b, "input %zu is %s, but must be int8: 4-bit forms are not supported",
                        input, LNX_TYPE(&n->in[input]->type));
}
