/* The array of the core operators, and the hazards that several of them share. */
#include "ops/ops.h"

#include "ir/graph.h"

#define ADDRESS(name) &lnx_op_##name,
const lnx_op *const lnx_core_ops[LNX_CORE_OP_COUNT] = {LNX_CORE_OPS(ADDRESS)};

lnx_hazards lnx_discontinuous(const lnx_node *node, size_t operand)
{
    (void)node, (void)operand;
    return LNX_DISCONTINUITIES;
}

lnx_hazards lnx_discontinuous_in_coordinates(const lnx_node *node, size_t operand)
{
    (void)node;
    return operand > 0 ? LNX_DISCONTINUITIES : 0;
}
