/* While this runs, the note of a half is the same value in float32. */
#include "quantize/int8/widen.h"

#include "base/element.h"
#include "base/elementary.h"
#include "import/expand.h"

static bool is_half(const lnx_edit_value *value)
{
    return value && (value->type.dtype == LNX_FLOAT16 || value->type.dtype == LNX_BFLOAT16);
}

/* Whether the node's halves all become float32 if those among its inputs do. */
static bool can_widen(const lnx_edit_node *node)
{
    if (*node->onnx.domain || node->subgraphs || !node->out[0] || node->out[0]->type.data ||
        lnx_edit_is(node, "BitCast") || lnx_edit_attribute(node, "dtype") ||
        lnx_edit_int(node, "output_dtype", 0) || lnx_is_container(node->out[0]->type.dtype))
        return false;
    bool reads_half = false;
    for (size_t i = 0; i < node->onnx.input_count; i++)
        reads_half |= is_half(node->in[i].value);
    /* A norm's statistics may be outputs whose type an attribute decides. */
    return lnx_edit_is(node, "Cast") ||
           (reads_half && lnx_edit_int(node, "stash_type", LNX_FLOAT32) == LNX_FLOAT32);
}

static lnx_edit_value *add_cast(lnx_editor *e, lnx_edit_value *x, lnx_dtype dtype)
{
    lnx_edit_after(e, x);
    lnx_edit_value *y = LNX_EDIT_ADD(e, x->name, "Cast", LNX_WITH(LNX_INT("to", dtype)), x);
    y->type = x->type;
    return y;
}

/* GELU's root of 2 gets its digits back, without which it is not recognized in float32. */
static lnx_edit_value *widen_value(lnx_editor *e, lnx_edit_value *x)
{
    static const float roots[] = {(float)LNX_SQRT2, (float)(1 / LNX_SQRT2)};
    for (size_t i = 0; x->type.data && x->type.rank == 0 && i < LNX_COUNT_OF(roots); i++)
        if (lnx_get_real(&x->type, 0) == lnx_round_to(x->type.dtype, roots[i]))
            return lnx_edit_constant(e, x->name, "exact",
                                     &(lnx_tensor){LNX_FLOAT32, .data = (void *)&roots[i]});
    lnx_edit_value *wide = add_cast(e, x, LNX_FLOAT32);
    wide->type.dtype = x->type.data ? x->type.dtype : LNX_FLOAT32;
    return wide;
}

static void widen_node(lnx_editor *e, lnx_edit_node *node)
{
    for (size_t i = 0; i < node->onnx.input_count; i++) {
        lnx_edit_value *x = node->in[i].value;
        if (!is_half(x))
            continue;
        x->note = x->note ? x->note : widen_value(e, x);
        lnx_edit_set_input(e, node, i, x->note);
    }
    if (lnx_edit_is(node, "Cast") && is_half(node->out[0]))
        lnx_edit_set_attribute(e, node, (lnx_onnx_attribute)LNX_INT("to", LNX_FLOAT32));
    /* Each result is cast back, and the readers that are widened too go around that cast. */
    for (size_t i = 0; i < node->onnx.output_count; i++) {
        lnx_edit_value *y = node->out[i];
        if (!is_half(y))
            continue;
        lnx_edit_value *narrow = add_cast(e, y, y->type.dtype);
        lnx_edit_replace(e, y, narrow);
        narrow->note = y;
        y->type.dtype = LNX_FLOAT32;
    }
}

void lnx_widen_graph(lnx_editor *e)
{
    const size_t first_edit = e->edits + 1;
    LNX_EDIT_EACH (node, e)
        if (node->edit < first_edit && can_widen(node))
            widen_node(e, node);
    lnx_edit_sweep(e);
    LNX_EDIT_EACH (node, e)
        for (size_t i = 0; i < node->onnx.input_count + node->onnx.output_count; i++) {
            const size_t inputs = node->onnx.input_count;
            lnx_edit_value *value = i < inputs ? node->in[i].value : node->out[i - inputs];
            if (value)
                value->note = NULL;
        }
}
