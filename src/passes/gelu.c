/* x * (1 + erf(x / sqrt(2))) / 2 becomes gelu, with the factors in any order. */
#include "base/elementary.h"
#include "passes/pass.h"

/* Exporters write the square root with as few as six digits, and float16 holds only three. */
static bool is_near(double number, double wanted, lnx_dtype dtype)
{
    return fabs(number - wanted) <= (dtype == LNX_FLOAT16 ? 2e-4 : 4e-6) * wanted;
}

/* Returns c if gate is c + c * erf(x / sqrt(2)), or else NaN. */
static double gate_weight(lnx_value *gate, const lnx_value *x)
{
    double weight;
    lnx_value *term = lnx_beside_number(lnx_made_by_kind(gate, &lnx_op_binary, LNX_ADD), &weight);
    if (!term)
        return NAN;
    lnx_factors outer = lnx_factorize(term);
    const lnx_node *error_function = lnx_made_by_kind(outer.values[0], &lnx_op_unary, LNX_ERF);
    if (!error_function || outer.count != 1 || outer.coefficient != weight)
        return NAN;
    lnx_factors inner = lnx_factorize(error_function->in[0]);
    bool fits = inner.count == 1 && inner.values[0] == x &&
                is_near(inner.coefficient, LNX_SQRT2 / 2, x->type.dtype);
    return fits ? weight : NAN;
}

static lnx_value *fuse(lnx_builder *b, lnx_node *node)
{
    if (node->op != &lnx_op_binary || lnx_is_sensitive(node))
        return NULL;
    lnx_factors f = lnx_factorize(node->out[0]);
    for (int side = 0; f.count == 2 && side < 2; side++)
        if (f.coefficient * gate_weight(f.values[!side], f.values[side]) == 0.5)
            return lnx_unary(b, LNX_GELU, f.values[side]);
    return NULL;
}

const lnx_pass lnx_fuse_gelu = {.rewrite = fuse, .hazards = LNX_DISCONTINUITIES};
