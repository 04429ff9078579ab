/* GELU's approximation x * (1 + tanh(u)) / 2, or x * sigmoid(2 * u), becomes one activate.
 * Exporters order the terms of the cubic u in many ways, so the pass multiplies them out. */
#include "passes/pass.h"

enum { TERMS = 4 };

/* A polynomial, by the power of x. */
typedef struct cubic {
    double terms[TERMS];
} cubic;

static bool combine(int kind, const cubic *left, const cubic *right, cubic *out)
{
    *out = (cubic){0};
    for (int i = 0; i < TERMS; i++) {
        if (kind == LNX_ADD)
            out->terms[i] = left->terms[i] + right->terms[i];
        for (int j = 0; kind == LNX_MUL && j < TERMS; j++) {
            double product = left->terms[i] * right->terms[j];
            if (i + j < TERMS)
                out->terms[i + j] += product;
            else if (product != 0)
                return false;
        }
    }
    return kind == LNX_ADD || kind == LNX_MUL;
}

/* Whether the value is a cubic in x, from sums and products that nothing else uses. Its numbers
 * must be positive and moderate, so that no order of the terms cancels or overflows much sooner. */
static bool read_cubic(lnx_value *value, lnx_value *x, int depth, cubic *out)
{
    enum { MAX_DEPTH = 6 }; /* A round figure, which keeps the pass linear. */
    if (value == x) {
        *out = (cubic){{0, 1}};
        return true;
    }
    double number = lnx_number_beside(value, x);
    if (!isnan(number)) {
        *out = (cubic){{number}};
        return number >= 0.01 && number <= 2;
    }
    const lnx_node *node = lnx_made_by(lnx_if_unshared(value), &lnx_op_binary);
    cubic left, right;
    return node && depth < MAX_DEPTH && read_cubic(node->in[0], x, depth + 1, &left) &&
           read_cubic(node->in[1], x, depth + 1, &right) &&
           combine(node->attrs.kind, &left, &right, out);
}

/* If coefficient * gate is sigmoid(*scale * u), returns u. */
static lnx_value *gate_argument(lnx_value *gate, double coefficient, double *scale)
{
    const lnx_node *sigmoid = lnx_made_by_kind(lnx_if_unshared(gate), &lnx_op_unary, LNX_SIGMOID);
    *scale = sigmoid ? 1 : 2;
    if (sigmoid)
        return coefficient == 1 ? sigmoid->in[0] : NULL;
    double one;
    lnx_value *term =
        lnx_beside_number(lnx_made_by_kind(lnx_if_unshared(gate), &lnx_op_binary, LNX_ADD), &one);
    const lnx_node *tangent = lnx_made_by_kind(lnx_if_unshared(term), &lnx_op_unary, LNX_TANH);
    return tangent && one == 1 && coefficient == 0.5 ? tangent->in[0] : NULL;
}

static lnx_value *fuse(lnx_builder *b, lnx_node *node)
{
    if (node->op != &lnx_op_binary || node->out[0]->type.dtype != LNX_FLOAT32 ||
        lnx_is_sensitive(node))
        return NULL;
    lnx_factors f = lnx_factorize(node->out[0]);
    for (int side = 0; f.count == 2 && side < 2; side++) {
        double scale;
        lnx_value *x = f.values[side], *u = gate_argument(f.values[!side], f.coefficient, &scale);
        cubic c;
        if (!u || !read_cubic(u, x, 0, &c) || c.terms[0] != 0 || c.terms[1] == 0 ||
            c.terms[2] != 0 || c.terms[3] == 0)
            continue;
        lnx_fused_activation gelu = {.kind = LNX_FUSED_TANH_GELU,
                                     .alpha = (float)(scale * c.terms[1]),
                                     .beta = (float)(scale * c.terms[3])};
        return LNX_EMIT(b, &lnx_op_activate, &(lnx_attrs){.activate = gelu}, x);
    }
    return NULL;
}

const lnx_pass lnx_fuse_tanh_gelu = {.rewrite = fuse, .hazards = LNX_ALL_HAZARDS};
