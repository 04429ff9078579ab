/* Determinants and inverses, computed in double. */
#include <math.h>

#include "ops/infer.h"

static lnx_status infer_inverse(const lnx_call *call)
{
    const lnx_tensor *x = call->in[0];
    LNX_TRY(lnx_check_family(call, x, LNX_FLOATS));
    lnx_set_type(call->out[0], x->dtype, x);
    if (x->rank >= 0 &&
        (x->rank < 2 || lnx_dims_conflict(x->dims[x->rank - 2], x->dims[x->rank - 1])))
        return lnx_refuse(call, "the input must hold square matrices, but is %s", LNX_TYPE(x));
    return LNX_OK;
}

static lnx_status infer_det(const lnx_call *call)
{
    LNX_TRY(infer_inverse(call));
    call->out[0]->rank -= call->out[0]->rank < 0 ? 0 : 2;
    return LNX_OK;
}

/* Gaussian elimination with partial pivoting, in place, of a square matrix that more columns may
 * follow. It gives the determinant, and stops if that is 0. */
static lnx_status eliminate(const lnx_call *call, double *m, size_t size, size_t width,
                            double *product)
{
    *product = 1;
    for (size_t k = 0; k < size && lnx_poll(call, 1); k++) {
        LNX_TRY(lnx_count_work(call, (size - k) * (width - k)));
        double *top = m + k * width, *pivot = top;
        for (double *row = top; row < m + size * width; row += width)
            if (fabs(row[k]) > fabs(pivot[k]) || isnan(row[k]))
                pivot = row;
        if (pivot[k] == 0) {
            *product = 0;
            break;
        }
        *product *= pivot == top ? pivot[k] : -pivot[k];
        for (size_t j = k; j < width; j++) {
            double held = top[j];
            top[j] = pivot[j];
            pivot[j] = held;
        }
        for (double *row = top + width; row < m + size * width && lnx_poll(call, width);
             row += width) {
            double factor = row[k] / top[k];
            for (size_t j = k + 1; j < width; j++)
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
        LNX_TRY(eliminate(call, matrix, size, size, &determinant));
        lnx_set_real(call->out[0], i, determinant);
    }
    return LNX_OK;
}

/* (x): the determinants of the matrices in the last two axes. */
const lnx_op lnx_op_det =
    LNX_OP(det, LNX_HALF_AS_IS, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_FUSIBLE, LNX_STORABLE,
           .required = 1, .results = 1, .infer = infer_det, .evaluate = evaluate_det);

/* Solves for the right half of a matrix whose left half has been made triangular. */
static void substitute_back(const lnx_call *call, double *m, size_t size)
{
    for (size_t k = size; k-- && lnx_poll(call, size);) {
        double *row = m + 2 * k * size;
        for (size_t i = k + 1; i < size && lnx_poll(call, size); i++)
            for (size_t j = size; j < 2 * size; j++)
                row[j] -= row[i] * m[2 * i * size + j];
        for (size_t j = size; j < 2 * size; j++)
            row[j] /= row[k];
    }
}

static lnx_status evaluate_inverse(const lnx_call *call)
{
    const lnx_tensor *x = call->in[0];
    const size_t size = (size_t)x->dims[x->rank - 1], area = size * size;
    LNX_TRY(lnx_buffer_reserve(call->scratch, 2 * area * sizeof(double), call->error));
    double *m = (double *)call->scratch->data, determinant;
    for (size_t at = 0, count = lnx_tensor_count(x); at < count && lnx_poll(call, 1); at += area) {
        for (size_t j = 0; j < area && lnx_poll(call, 1); j++) {
            m[j + j / size * size] = lnx_get_real(x, at + j);
            m[j + j / size * size + size] = j / size == j % size;
        }
        LNX_TRY(eliminate(call, m, size, 2 * size, &determinant));
        substitute_back(call, m, size);
        for (size_t j = 0; j < area && lnx_poll(call, 1); j++)
            lnx_set_real(call->out[0], at + j, m[j + j / size * size + size]);
    }
    return LNX_OK;
}

/* (x): the inverses of those matrices. That of a singular one has infinities or NaN. */
const lnx_op lnx_op_inverse =
    LNX_OP(inverse, LNX_HALF_AS_IS, LNX_LAYOUT_FIXED, lnx_discontinuous, LNX_FUSIBLE, LNX_STORABLE,
           .required = 1, .results = 1, .infer = infer_inverse, .evaluate = evaluate_inverse);
