/* Linear models and support vector machines, as matrix products. */
#include <math.h>

#include "rules/ml/estimator.h"

/* Reshapes the list to that many rows, and transposes it. */
static lnx_value *as_columns(lnx_builder *b, lnx_value *list, int64_t rows)
{
    if (!list || rows < 1)
        return lnx_invalid(b, "it lacks its coefficients");
    return lnx_transpose(b, lnx_reshape(b, LNX_RESHAPE, list, LNX_INTS(b, rows, -1)),
                         (int32_t[]){1, 0}, 2);
}

/* Returns x * weights + bias. bias may be NULL. */
static lnx_value *affine(lnx_builder *b, lnx_value *x, lnx_value *weights, lnx_value *bias)
{
    lnx_value *y = lnx_matmul(b, x, weights);
    return bias ? lnx_binary_onto(b, LNX_ADD, y, bias) : y;
}

static lnx_value *linear_scores(const lnx_node_context *n, int64_t count, const char *bias)
{
    return affine(n->b, lnx_feature_rows(n),
                  as_columns(n->b, LNX_FIRST_ATTR(n, "coefficients"), count),
                  LNX_FIRST_ATTR(n, bias));
}

static void lower_linear_regressor(lnx_builder *b, lnx_node_context *n)
{
    n->out[0] = lnx_transform_scores(b, linear_scores(n, lnx_attr_int(n, "targets"), "intercepts"),
                                     lnx_read_transform(n));
}

static void lower_linear_classifier(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *labels = lnx_class_labels(n);
    int64_t classes = labels->type.dims[0], count = (int64_t)lnx_attr_length(n, "intercepts");
    lnx_value *scores = linear_scores(n, count ? count : classes, "intercepts");
    if (count == 1 && classes == 2)
        scores = lnx_both_classes(b, scores, 0);
    else if (count && count != classes)
        lnx_invalid(b, "it has %" PRId64 " intercepts for %" PRId64 " classes", count, classes);
    n->out[0] = lnx_best_label(b, scores, labels);
    n->out[1] = lnx_transform_scores(b, scores, lnx_read_transform(n));
}

/* ---- Support vector machines ---- */

static lnx_value *squared_lengths(lnx_builder *b, lnx_value *x, int64_t axis)
{
    return lnx_reduce(b, LNX_REDUCE_SUM, lnx_mul(b, x, x), LNX_INTS(b, axis), LNX_KEEP_DIMS);
}

/* Sets the support vectors' mean, and returns the largest squared distance of one from it. */
static double find_center(const float *vectors, size_t count, size_t features, float *mean)
{
    for (size_t f = 0; f < features; f++) {
        double sum = 0;
        for (size_t v = 0; v < count; v++)
            sum += vectors[v * features + f];
        mean[f] = (float)(sum / (double)count);
    }
    double largest = 0;
    for (size_t v = 0; v < count; v++) {
        double square = 0;
        for (size_t f = 0; f < features; f++) {
            double distance = vectors[v * features + f] - mean[f];
            square += distance * distance;
        }
        largest = fmax(largest, square);
    }
    return largest;
}

/* Returns exp(-gamma |x - v|^2), with the square multiplied out. Its terms cancel, so x and v are
 * centered first. float64 is used if a term may still exceed 100, where float32 is off by 1e-5. */
static lnx_value *radial_basis(lnx_node_context *n, lnx_value *x, lnx_value *vectors, double gamma)
{
    enum { LARGEST_FLOAT32_TERM = 100 };
    lnx_builder *b = n->b;
    int64_t features = vectors->type.dims[0];
    float *mean = lnx_rule_alloc(n, (size_t)features, sizeof *mean);
    if (!mean)
        return x;
    double largest = find_center(lnx_attr(n, "support_vectors")->floats,
                                 (size_t)vectors->type.dims[1], (size_t)features, mean);
    lnx_dtype dtype = gamma * largest > LARGEST_FLOAT32_TERM ? LNX_FLOAT64 : LNX_FLOAT32;
    lnx_value *center =
        lnx_cast(b, lnx_constant(b, &(lnx_tensor){LNX_FLOAT32, 1, {features}, mean}), dtype);
    x = lnx_sub(b, lnx_cast(b, x, dtype), center);
    vectors = lnx_sub(b, lnx_cast(b, vectors, dtype), lnx_unsqueeze(b, center, 1));
    lnx_value *bias = lnx_mul_scalar(b, squared_lengths(b, vectors, 0), -gamma);
    lnx_value *power = affine(b, x, lnx_mul_scalar(b, vectors, 2 * gamma), lnx_ravel(b, bias));
    power = lnx_sub(b, power, lnx_mul_scalar(b, squared_lengths(b, x, 1), gamma));
    return lnx_unary(b, LNX_EXP, lnx_cast(b, power, LNX_FLOAT32));
}

static lnx_value *raised(lnx_builder *b, lnx_value *x, float degree)
{
    return degree == 3 ? lnx_mul(b, lnx_mul(b, x, x), x) : lnx_binary_scalar(b, LNX_POW, x, degree);
}

/* Returns the kernel of each row with each support vector, times the weights, plus rho. */
static lnx_value *decisions(lnx_node_context *n, int64_t vector_count, lnx_value *weights)
{
    lnx_builder *b = n->b;
    enum { LINEAR, POLY, RBF, SIGMOID };
    int kind = lnx_attr_choice(n, "kernel_type", "LINEAR POLY RBF SIGMOID");
    enum { GAMMA, OFFSET, DEGREE, PARAMETERS };
    float parameters[PARAMETERS] = {0};
    for (size_t i = 0; i < lnx_min(PARAMETERS, lnx_attr_length(n, "kernel_params")); i++)
        parameters[i] = lnx_attr(n, "kernel_params")->floats[i];
    lnx_value *x = lnx_feature_rows(n), *rho = LNX_FIRST_ATTR(n, "rho");
    lnx_value *vectors = as_columns(b, LNX_FIRST_ATTR(n, "support_vectors"), vector_count);
    if (kind == LINEAR) { /* The vectors fold into the weights, in float64 as terms cancel. */
        weights =
            affine(b, lnx_cast(b, vectors, LNX_FLOAT64), lnx_cast(b, weights, LNX_FLOAT64), NULL);
        return affine(b, x, lnx_cast(b, weights, LNX_FLOAT32), rho);
    }
    if (kind == RBF)
        return affine(b, radial_basis(n, x, vectors, parameters[GAMMA]), weights, rho);
    x = affine(b, x, lnx_mul_scalar(b, vectors, parameters[GAMMA]),
               lnx_scalar_like(b, x, parameters[OFFSET]));
    x = kind == POLY ? raised(b, x, parameters[DEGREE]) : lnx_unary(b, LNX_TANH, x);
    return affine(b, x, weights, rho);
}

static void lower_svm_regressor(lnx_builder *b, lnx_node_context *n)
{
    int64_t count = lnx_attr_int(n, "n_supports");
    lnx_value *y = count ? decisions(n, count, as_columns(b, LNX_FIRST_ATTR(n, "coefficients"), 1))
                         : linear_scores(n, 1, "rho");
    if (lnx_attr_int(n, "one_class"))
        y = lnx_select(b, lnx_less(b, lnx_scalar_like(b, y, 0), y), lnx_scalar_like(b, y, 1),
                       lnx_scalar_like(b, y, -1));
    n->out[0] = lnx_transform_scores(b, y, lnx_read_transform(n));
}

static lnx_value *matrix(lnx_builder *b, size_t rows, size_t columns, float *data)
{
    return lnx_constant(b, &(lnx_tensor){LNX_FLOAT32, 2, {(int64_t)rows, (int64_t)columns}, data});
}

/* Returns the index of the pair of classes i < j among all pairs. */
static size_t pair_of(size_t i, size_t j, size_t classes)
{
    return i * classes - i * (i + 1) / 2 + j - i - 1;
}

/* A support vector has a coefficient against each other class. Returns [vectors, pairs]. */
static lnx_value *pair_weights(lnx_node_context *n, size_t classes)
{
    const lnx_onnx_attribute *sizes = lnx_attr(n, "vectors_per_class");
    size_t total = 0, pairs = classes * (classes - 1) / 2;
    for (size_t i = 0; i < sizes->count; i++)
        total += (size_t)lnx_clamp(sizes->ints[i], 0, INT32_MAX);
    if (classes < 2 || sizes->count != classes || !total || lnx_attr_length(n, "rho") != pairs ||
        lnx_attr_length(n, "coefficients") != lnx_times(total, classes - 1))
        return lnx_invalid(n->b, "its coefficients and rho do not suit %zu classes", classes);
    const float *coefficients = lnx_attr(n, "coefficients")->floats;
    float *weights = lnx_rule_alloc(n, lnx_times(total, pairs), sizeof *weights);
    for (size_t own = 0, v = 0; weights && own < classes; own++) {
        for (int64_t left = sizes->ints[own]; left > 0; left--, v++)
            for (size_t other = 0; other < classes; other++)
                if (other != own)
                    weights[v * pairs +
                            pair_of(lnx_min(own, other), lnx_max(own, other), classes)] =
                        coefficients[(other - (other > own)) * total + v];
    }
    return matrix(n->b, total, pairs, weights);
}

/* Class j begins with j votes, and a positive decision moves the pair's vote to its first class. */
static lnx_value *count_votes(lnx_node_context *n, lnx_value *scores, size_t classes)
{
    lnx_builder *b = n->b;
    size_t pairs = classes * (classes - 1) / 2;
    float *moves = lnx_rule_alloc(n, lnx_times(pairs, classes), sizeof *moves);
    for (size_t i = 0; moves && i < classes; i++) {
        for (size_t j = i + 1; j < classes; j++) {
            moves[pair_of(i, j, classes) * classes + i] = 1;
            moves[pair_of(i, j, classes) * classes + j] = -1;
        }
    }
    lnx_value *wins = lnx_less(b, lnx_scalar_like(b, scores, 0), scores);
    return affine(b, lnx_cast(b, wins, LNX_FLOAT32), matrix(b, pairs, classes, moves),
                  lnx_iota(b, lnx_scalar(b, LNX_FLOAT32, (double)classes)));
}

static lnx_value *probabilities(lnx_node_context *n, lnx_value *scores, size_t classes)
{
    lnx_builder *b = n->b;
    size_t pairs = classes * (classes - 1) / 2;
    if (lnx_attr_length(n, "prob_a") != pairs || lnx_attr_length(n, "prob_b") != pairs)
        return lnx_invalid(b, "prob_a and prob_b need %zu entries", pairs);
    lnx_value *odds = lnx_mul(b, scores, lnx_unary(b, LNX_NEG, lnx_attr_value(n, "prob_a")));
    odds = lnx_sub(b, odds, lnx_attr_value(n, "prob_b"));
    lnx_value *wins =
        lnx_clamp_to(b, lnx_unary(b, LNX_SIGMOID, odds), lnx_scalar_like(b, odds, 1e-7),
                     lnx_scalar_like(b, odds, 1 - 1e-7));
    return LNX_EMIT(b, &lnx_op_pairwise_coupling,
                    &(lnx_attrs){.pairwise_coupling.classes = (int32_t)classes}, wins);
}

static void lower_svm_classifier(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *labels = lnx_class_labels(n), *scores, *votes;
    size_t classes = (size_t)labels->type.dims[0];
    if (lnx_attr_length(n, "vectors_per_class")) {
        lnx_value *weights = pair_weights(n, classes);
        scores = decisions(n, weights->type.dims[0], weights);
        votes = count_votes(n, scores, classes);
        if (lnx_attr_length(n, "prob_a"))
            scores = probabilities(n, scores, classes);
        else if (classes == 2)
            scores = lnx_both_classes(b, scores, 0);
    } else {
        votes = scores = linear_scores(n, (int64_t)classes, "rho");
    }
    n->out[0] = lnx_best_label(b, votes, labels);
    n->out[1] = lnx_transform_scores(b, scores, lnx_read_transform(n));
}

#define LABELS "classlabels_ints:I classlabels_strings:S "
#define SVM                                                                            \
    "coefficients:F kernel_params:F kernel_type:s=LINEAR post_transform:s=NONE rho:F " \
    "support_vectors:F "

const lnx_rule lnx_linear_rules[] = {
    LNX_RULE("LinearClassifier", 1, LNX_LATEST_ML, {1, 1}, {2, 2},
             LABELS "coefficients:F! intercepts:F multi_class:i=0 post_transform:s=NONE",
             lower_linear_classifier),
    LNX_RULE("LinearRegressor", 1, LNX_LATEST_ML, {1, 1}, {1, 1},
             "coefficients:F intercepts:F post_transform:s=NONE targets:i=1",
             lower_linear_regressor),
    LNX_RULE("SVMClassifier", 1, LNX_LATEST_ML, {1, 1}, {2, 2},
             SVM LABELS "prob_a:F prob_b:F vectors_per_class:I", lower_svm_classifier),
    LNX_RULE("SVMRegressor", 1, LNX_LATEST_ML, {1, 1}, {1, 1}, SVM "n_supports:i=0 one_class:i=0",
             lower_svm_regressor),
    {0},
};
