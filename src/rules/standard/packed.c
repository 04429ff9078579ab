/* Pack, Unpack and DequantizePacked, whose codes and weights are packed into bytes. */
#include "ops/quant/gguf.h"
#include "rules/lowering.h"

static lnx_attrs read_packing(lnx_builder *b, const lnx_node_context *n)
{
    lnx_attrs attrs = {.axis = lnx_attr_int32(n, "axis"), .pack = {.radix = 2, .group = 1}};
    bool has_bits = lnx_attr(n, "bits");
    if (has_bits != !lnx_attr(n, "radix") || has_bits != !lnx_attr(n, "group_size")) {
        lnx_invalid(b, "it needs either bits, or both radix and group_size");
    } else if (!has_bits) {
        attrs.pack.radix = lnx_attr_count(n, "radix");
        attrs.pack.group = lnx_attr_count(n, "group_size");
    } else if (lnx_attr_count(n, "bits") > 8) {
        lnx_invalid(b, "bits is %" PRId64 ", but must be at most 8", lnx_attr_int(n, "bits"));
    } else {
        attrs.pack.radix = 1 << lnx_attr_count(n, "bits");
    }
    return attrs;
}

static void lower_pack(lnx_builder *b, lnx_node_context *n)
{
    lnx_attrs attrs = read_packing(b, n);
    attrs.dtype = lnx_attr_dtype(n, "output_type");
    n->out[0] = lnx_emit(b, &lnx_op_pack, &attrs, n->in, 1);
}

static void lower_unpack(lnx_builder *b, lnx_node_context *n)
{
    lnx_attrs attrs = read_packing(b, n);
    n->out[0] = lnx_emit(b, &lnx_op_unpack, &attrs, n->in, 2);
}

/* Returns the result's type and shape, whose rows must be whole blocks of the format. */
static lnx_tensor read_shape(lnx_builder *b, const lnx_node_context *n,
                             const lnx_gguf_format *format)
{
    const lnx_onnx_attribute *list = lnx_attr(n, "shape");
    lnx_tensor shape = {.dtype = lnx_attr_dtype(n, "output_dtype")};
    if (!lnx_dtype_in(shape.dtype, LNX_FLOATS) || lnx_dtype_bits(shape.dtype) < 16)
        lnx_invalid(b, "it cannot dequantize to %s", lnx_dtype_name(shape.dtype));
    if (b->status == LNX_OK &&
        lnx_builder_accept(b, lnx_tensor_set_shape(&shape, list->count, list->ints,
                                                   LNX_INVALID_MODEL, b->error)) &&
        (shape.rank == 0 || shape.dims[shape.rank - 1] % format->length))
        lnx_invalid(b, "the shape is %s, but its last size must be a multiple of %d",
                    LNX_TYPE(&shape), format->length);
    return shape;
}

#define FORMAT_WORD(name, ...) " gguf:" #name

/* Every format unpacks to groups of integers with a scale, which the low-bit kernels read. */
static void lower_dequantize_packed(lnx_builder *b, lnx_node_context *n)
{
    int kind = lnx_attr_choice(n, "format", &(LNX_GGUF_FORMATS(FORMAT_WORD))[1]);
    const lnx_gguf_format *format = &lnx_gguf_formats[kind];
    lnx_tensor y = read_shape(b, n, format);
    if (b->status != LNX_OK)
        return;
    int64_t bytes = (int64_t)lnx_tensor_count(&y) / format->length * format->bytes;
    lnx_value *x = lnx_require_shape(b, LNX_AN_INPUT, n->in[0], LNX_INTS(b, bytes)), *parts[3];
    lnx_emit_all(b, &lnx_op_unpack_gguf, &(lnx_attrs){.kind = kind}, &x, 1, parts, 3);
    parts[0] = lnx_reshape_to(b, parts[0], lnx_ints(b, y.dims, (size_t)y.rank));
    y.dims[y.rank - 1] /= format->group;
    lnx_value *groups = lnx_ints(b, y.dims, (size_t)y.rank);
    parts[1] = lnx_reshape_to(b, parts[1], groups);
    parts[2] = format->has_offsets ? lnx_reshape_to(b, parts[2], groups) : NULL;
    lnx_attrs attrs = {.dtype = y.dtype,
                       .axis = -1,
                       .quant.block = format->group,
                       .quant.adds_offset = format->has_offsets};
    n->out[0] = lnx_emit(b, &lnx_op_dequantize, &attrs, parts, 3);
}

#define PACKING_ATTRIBUTES "axis:i=-1 bits:i group_size:i radix:i"

const lnx_rule lnx_packed_rules[] = {
    LNX_RULE("DequantizePacked", 29, LNX_LATEST, {1, 1}, {1, 1},
             "format:s! output_dtype:i=1 shape:I!", lower_dequantize_packed),
    LNX_RULE("Pack", 29, LNX_LATEST, {1, 1}, {1, 1}, PACKING_ATTRIBUTES " output_type:i=2",
             lower_pack),
    LNX_RULE("Unpack", 29, LNX_LATEST, {2, 2}, {1, 1}, PACKING_ATTRIBUTES, lower_unpack),
    {0},
};
