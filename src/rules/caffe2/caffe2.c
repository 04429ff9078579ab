#include "rules/caffe2/caffe2.h"

#include <ctype.h>
#include <math.h>

/* These notes take over no standard node. The table's address identifies them as Caffe2's. */
static const lnx_rule no_claims[] = {{0}};

const lnx_caffe2_note *lnx_caffe2_note_of(const lnx_term *term)
{
    bool is_ours = term && term->note && term->note->claims == no_claims;
    return is_ours ? (const lnx_caffe2_note *)term->note : NULL;
}

lnx_caffe2_note lnx_caffe2_input(lnx_node_context *n, size_t input)
{
    const lnx_caffe2_note *q = lnx_caffe2_note_of(n->arguments[input]);
    if (!q)
        lnx_invalid(n->b, "input %zu has no scale and zero point, since no Int8 operator makes it",
                    input);
    return (lnx_caffe2_note){.scale = q ? q->scale : 1, .zero = q ? q->zero : 0};
}

lnx_caffe2_note lnx_caffe2_stated(lnx_node_context *n)
{
    lnx_caffe2_note q = {.scale = lnx_attr_float(n, "Y_scale"),
                         .zero = lnx_attr_int(n, "Y_zero_point")};
    if (!(q.scale > 0 && isfinite(q.scale)))
        lnx_invalid(n->b, "Y_scale is %g, but must be positive", q.scale);
    if (q.zero < 0 || q.zero > UINT8_MAX)
        lnx_invalid(n->b, "Y_zero_point is %" PRId64 ", but must be from 0 to 255", q.zero);
    return q;
}

lnx_caffe2_note lnx_caffe2_fixed(lnx_node_context *n, lnx_caffe2_note required)
{
    float scale = lnx_attr_float(n, "Y_scale");
    int64_t zero = lnx_attr_int(n, "Y_zero_point");
    if (lnx_attr(n, "Y_scale") && scale != required.scale)
        lnx_invalid(n->b, "Y_scale is %.9g, but must be %.9g: the operator cannot rescale", scale,
                    required.scale);
    if (lnx_attr(n, "Y_zero_point") && zero != required.zero)
        lnx_invalid(n->b,
                    "Y_zero_point is %" PRId64 ", but must be %" PRId64
                    ": the operator cannot rescale",
                    zero, required.zero);
    return required;
}

lnx_caffe2_note lnx_caffe2_kept(lnx_node_context *n)
{
    return lnx_caffe2_fixed(n, lnx_caffe2_input(n, 0));
}

void lnx_caffe2_set_result(lnx_node_context *n, lnx_term *bytes, lnx_caffe2_note q)
{
    q.note.claims = no_claims;
    lnx_set_noted_result(n, bytes, &q.note, sizeof q);
}

lnx_term *lnx_caffe2_transpose(lnx_node_context *n, lnx_term *x, const int64_t *perm, int rank)
{
    const lnx_caffe2_note *q = lnx_caffe2_note_of(x);
    bool undoes = q && q->untransposed && lnx_term_type(x)->rank == rank;
    for (int axis = 0; undoes && axis < rank; axis++)
        undoes = perm[axis] >= 0 && perm[axis] < rank && q->perm[perm[axis]] == axis;
    return undoes ? q->untransposed : lnx_apply_transpose(n, x, perm, rank);
}

void lnx_caffe2_set_transposed(lnx_node_context *n, lnx_term *bytes, const int64_t *perm, int rank,
                               lnx_caffe2_note q)
{
    lnx_term *y = lnx_caffe2_transpose(n, bytes, perm, rank);
    if (n->b->status == LNX_OK && rank) {
        q.untransposed = bytes;
        memcpy(q.perm, perm, (size_t)rank * sizeof *perm);
    }
    lnx_caffe2_set_result(n, y, q);
}

const char *lnx_caffe2_explain(const char *attribute)
{
    bool is_parameter = strstr(attribute, "scale") || strstr(attribute, "zero_point");
    if (!is_parameter || !isdigit((unsigned char)attribute[strlen(attribute) - 1]))
        return NULL;
    return "numbered parameters mark a file that was rewritten for CANN, with another meaning";
}
