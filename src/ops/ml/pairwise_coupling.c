/* Pairwise coupling of an SVM's votes, by the second method of Wu, Lin and Weng (2004), which
 * minimizes p'Qp over distributions p. It stops where libsvm does, since models were calibrated
 * so. */
#include <math.h>

#include "ops/infer.h"

static lnx_status infer_coupling(const lnx_call *call)
{
    lnx_set_type(call->out[0], LNX_FLOAT32, call->in[0]);
    call->out[0]->dims[1] = call->attrs->pairwise_coupling.classes;
    return LNX_OK;
}

static void fill_matrix(const lnx_tensor *wins, size_t pair, size_t classes, double *q)
{
    memset(q, 0, classes * classes * sizeof *q);
    for (size_t i = 0; i < classes; i++) {
        for (size_t j = i + 1; j < classes; j++) {
            double win = lnx_get_real(wins, pair++), loss = 1 - win;
            q[i * classes + i] += loss * loss;
            q[j * classes + j] += win * win;
            q[i * classes + j] = q[j * classes + i] = -win * loss;
        }
    }
}

/* Sets the gradient Qp and the objective p'Qp. Gives how far the gradient is from being level. */
static double measure(const double *q, const double *p, size_t classes, double *gradient,
                      double *objective)
{
    *objective = 0;
    for (size_t i = 0; i < classes; i++) {
        double sum = 0;
        for (size_t j = 0; j < classes; j++)
            sum += q[i * classes + j] * p[j];
        gradient[i] = sum;
        *objective += p[i] * sum;
    }
    double spread = 0;
    for (size_t i = 0; i < classes; i++)
        if (fabs(gradient[i] - *objective) > spread)
            spread = fabs(gradient[i] - *objective);
    return spread;
}

static lnx_status minimize(const lnx_call *call, const double *q, size_t classes, double *p,
                           double *gradient)
{
    for (size_t i = 0; i < classes; i++)
        p[i] = 1 / (double)classes;
    for (size_t round = 0; round < lnx_max(100, classes); round++) {
        LNX_TRY(lnx_count_work(call, 3 * classes * classes));
        double objective;
        if (measure(q, p, classes, gradient, &objective) < 0.005 / (double)classes)
            break;
        for (size_t i = 0; i < classes && lnx_poll(call, classes); i++) {
            const double *row = q + i * classes;
            double step = (objective - gradient[i]) / row[i], shrink = 1 / (1 + step);
            objective = (objective + step * (step * row[i] + 2 * gradient[i])) * shrink * shrink;
            p[i] += step;
            for (size_t j = 0; j < classes; j++) {
                gradient[j] = (gradient[j] + step * row[j]) * shrink;
                p[j] *= shrink;
            }
        }
    }
    return LNX_OK;
}

static lnx_status evaluate_coupling(const lnx_call *call)
{
    const lnx_tensor *wins = call->in[0];
    size_t classes = (size_t)call->attrs->pairwise_coupling.classes;
    LNX_TRY(
        lnx_buffer_reserve(call->scratch, (classes + 2) * classes * sizeof(double), call->error));
    double *p = (double *)call->scratch->data, *gradient = p + classes, *q = gradient + classes;
    for (size_t row = 0; row < (size_t)wins->dims[0]; row++) {
        fill_matrix(wins, row * (size_t)wins->dims[1], classes, q);
        LNX_TRY(minimize(call, q, classes, p, gradient));
        for (size_t i = 0; i < classes; i++)
            ((float *)call->out[0]->data)[row * classes + i] = (float)p[i];
    }
    return LNX_OK;
}

/* (wins): each row's class probabilities, from those that i beats j for i < j. */
const lnx_op lnx_op_pairwise_coupling =
    LNX_OP(pairwise_coupling, LNX_HALF_AS_IS, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_FUSIBLE,
           LNX_UNSTORABLE, .required = 1, .results = 1,
           LNX_ATTRS(LNX_INT_ATTR(pairwise_coupling, classes, 0, INT32_MAX)),
           .infer = infer_coupling, .evaluate = evaluate_coupling);
