/* Determinants, computed in double. */
#include <math.h>

#include "ops/infer.h"

static lnx_status infer_det(const lnx_call *call)
{
    const lnx_tensor *x = call->in[0];
    LNX_TRY(lnx_check_family(call, x, LNX_FLOATS));
    lnx_set_type(call->out[0], x->dtype, x);
    if (x->rank < 0)
        return LNX_OK;
    if (x->rank < 2 || lnx_dims_conflict(x->dims[x->rank - 2], x->dims[x->rank - 1]))
        return lnx_refuse(call, "the input must hold square matrices, but is %s", LNX_TYPE(x));
    call->out[0]->rank -= 2;
    return LNX_OK;
}

/* Gaussian elimination with partial pivoting, in place. */
static lnx_status find_determinant(const lnx_call *call, double *m, size_t size, double *product)
{
    *product = 1;
    for (size_t k = 0; k < size && lnx_poll(call, 1); k++) {
        LNX_TRY(lnx_count_work(call, (size - k) * (size - k)));
        double *top = m + k * size, *pivot = top;
        for (double *row = top; row < m + size * size; row += size)
            if (fabs(row[k]) > fabs(pivot[k]) || isnan(row[k]))
                pivot = row;
        if (pivot[k] == 0) {
            *product = 0;
            break;
        }
        *product *= pivot == top ? pivot[k] : -pivot[k];
        for (size_t j = k; j < size; j++) {
            double held = top[j];
            top[j] = pivot[j];
            pivot[j] = held;
        }
        for (double *row = top + size; row < m + size * size && lnx_poll(call, size); row += size) {
            double factor = row[k] / top[k];
            for (size_t j = k + 1; j < size; j++)
                row[j] -= factor * top[j];
        }
    }
    return LNX_OK;
}

static lnx_status evaluate_det(const lnx_call *call)
{
    const lnx_tensor *x = call->in[0];
    size_t size = (size_t)x->dims[x->rank - 1], area = size * size;
    LNX_TRY(lnx_buffer_reserve(call->scratch, area * sizeof(double), call->error));
    double *matrix = (double *)call->scratch->data;
    for (size_t i = 0, count = lnx_tensor_count(call->out[0]); i < count && lnx_poll(call, 1);
         i++) {
        for (size_t j = 0; j < area && lnx_poll(call, 1); j++)
            matrix[j] = lnx_get_real(x, i * area + j);
        double determinant;
        LNX_TRY(find_determinant(call, matrix, size, &determinant));
        lnx_set_real(call->out[0], i, determinant);
    }
    return LNX_OK;
}

/* (x): the determinants of the matrices in the last two axes. */
const lnx_op lnx_op_det =
    LNX_OP(det, LNX_HALF_AS_IS, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_FUSIBLE, LNX_STORABLE,
           .required = 1, .results = 1, .infer = infer_det, .evaluate = evaluate_det);
