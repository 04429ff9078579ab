/* The types that a model declares. */
#include "import/rule.h"

static lnx_value_type sequence_item(lnx_builder *b, const lnx_port *port)
{
    /* Exporters declare one item's shape for all, or a scalar's for want of one. */
    lnx_value_type item = lnx_port_type(b, port);
    if (!item.item)
        lnx_set_unknown_shape(&item.tensor, item.tensor.rank ? item.tensor.rank : LNX_ANY_RANK);
    return item;
}

lnx_value_type lnx_port_type(lnx_builder *b, const lnx_port *port)
{
    const lnx_port *items = port->items;
    switch (port->type.dtype) {
    case LNX_SEQUENCE:
        return lnx_container_type(b, LNX_SEQUENCE, LNX_UNKNOWN, sequence_item(b, items));
    case LNX_OPTIONAL:
        return lnx_container_type(b, LNX_OPTIONAL, LNX_UNKNOWN, lnx_port_type(b, items));
    case LNX_MAP:
        if (!lnx_dtype_valid(items[1].type.dtype) ||
            !(items[0].type.dtype == LNX_STRING || lnx_dtype_in(items[0].type.dtype, LNX_INTEGERS)))
            lnx_unsupported(b, "\"%.200s\" must map strings or integers to scalars", port->name);
        return lnx_map_type(b, items[0].type.dtype, items[1].type.dtype);
    case LNX_UNDEFINED:
        lnx_unsupported(b, "\"%.200s\" is not declared with a known type", port->name);
        break;
    default:
        if (lnx_tensor_check_size(&port->type, NULL) != LNX_OK)
            lnx_invalid(b, "\"%.200s\" is too large: %s", port->name, LNX_TYPE(&port->type));
    }
    return (lnx_value_type){.tensor = port->type};
}
