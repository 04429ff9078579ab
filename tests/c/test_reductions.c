/* softmax, norm, reduce, cumulate, the best of a line, and pool. */
#include <math.h>

#include "base/element.h"
#include "trial.h"

static void try_rows(int64_t length)
{
    int64_t rows = random_int(1, 9), inner = awkward_size(20);
    run_trial(&(trial){&lnx_op_softmax,
                       {.axis = (int32_t)ONE_OF(1, -1)},
                       {RANDOM(LNX_FLOAT32, -20, 20, rows, length, inner)},
                       0,
                       "vector",
                       2e-5,
                       1e-30});
    run_trial(&(trial){&lnx_op_softmax,
                       {.axis = 1},
                       {RANDOM(LNX_FLOAT32, -3e4, -2.99e4, rows, length)},
                       0,
                       "vector",
                       2e-5,
                       1e-30});
    run_trial(&(trial){
        &lnx_op_norm,
        {.axis = (int32_t)ONE_OF(1, 2), .norm.epsilon = 1e-2F, .norm.uncentered = one_in(2)},
        {RANDOM(LNX_FLOAT32, 8, 12, rows, ONE_OF(1, 3), length),
         one_in(3)
             ? (lnx_tensor){0}
             : RANDOM(LNX_FLOAT32, -1, 1, ONE_OF(1, 1, rows), 1, ONE_OF(1, length, length, length)),
         one_in(3) ? (lnx_tensor){0} : RANDOM(LNX_FLOAT32, -1, 1, length)},
        0,
        "vector",
        1e-5,
        2e-5});
}

static void try_reduce(int64_t length)
{
    int64_t axes[] = {random_int(0, 2), random_int(0, 2)},
            dims[] = {random_int(1, 4), awkward_size(20), awkward_size(20)};
    dims[random_int(1, 2)] = length;
    for (int kind = LNX_REDUCE_SUM; kind <= LNX_REDUCE_PRODUCT; kind++) {
        double spread = kind == LNX_REDUCE_PRODUCT ? 1e-2 : 0.9;
        run_trial(&(trial){&lnx_op_reduce,
                           {.kind = kind, .reduce.keep_dims = one_in(2)},
                           {random_tensor(LNX_FLOAT32, 3, dims, 1 - spread, 1 + spread),
                            int_list((int)random_int(0, 2), axes)},
                           2,
                           "vector",
                           kind == LNX_REDUCE_PRODUCT ? 1e-4 : 1e-5,
                           0});
    }
}

static void try_short_lines(void)
{
    int64_t length = random_int(1, ONE_OF(5, 20, 130, 700));
    int64_t lines = awkward_size(length > 130 ? 20 : 300);
    lnx_tensor x = one_in(2) ? RANDOM(LNX_FLOAT32, -20, 20, lines, length)
                             : RANDOM(LNX_FLOAT32, -20, 20, 2, length, lines);
    for (int i = 0; i < 4; i++)
        lnx_set_real(&x, (size_t)random_int(0, lines * length - 1),
                     i == 0   ? NAN
                     : i == 1 ? INFINITY
                              : -INFINITY);
    run_trial(&(trial){&lnx_op_softmax,
                       {.kind = one_in(2) ? LNX_SOFTMAX : LNX_LOG_SOFTMAX, .axis = 1},
                       {x},
                       0,
                       "vector",
                       2e-5,
                       1e-30});
}

/* It has many equal elements, and perhaps a NaN. */
static lnx_tensor with_ties(lnx_dtype dtype, const int64_t *dims)
{
    lnx_tensor x = random_tensor(dtype, 5, dims, -50, 50);
    const size_t count = lnx_tensor_count(&x);
    for (size_t i = 0; lnx_dtype_in(dtype, LNX_FLOATS) && i < count; i++)
        lnx_set_real(&x, i, trunc(lnx_get_real(&x, i)));
    if (one_in(3))
        lnx_set_real(&x, (size_t)random_int(0, (int64_t)count - 1), NAN);
    return x;
}

static void try_every_type(void)
{
    const lnx_dtype dtype = (lnx_dtype)ONE_OF(LNX_UINT8, LNX_INT8, LNX_UINT16, LNX_INT16,
                                              LNX_UINT32, LNX_INT32, LNX_UINT64, LNX_INT64,
                                              LNX_FLOAT32, LNX_FLOAT32, LNX_FLOAT64, LNX_FLOAT64);
    int64_t dims[5], axes[3];
    for (size_t i = 0; i < LNX_COUNT_OF(dims); i++)
        dims[i] = random_int(1, 3);
    dims[random_int(0, 4)] = awkward_size(one_in(20) ? 5000 : one_in(4) ? 600 : 70);
    for (size_t i = 0; i < LNX_COUNT_OF(axes); i++)
        axes[i] = random_int(0, 4);
    const int kind = (int)random_int(LNX_REDUCE_SUM, LNX_REDUCE_PRODUCT);
    const bool selects = kind == LNX_REDUCE_MAX || kind == LNX_REDUCE_MIN;
    run_trial(&(trial){&lnx_op_reduce,
                       {.kind = kind, .reduce = {one_in(2), one_in(2)}},
                       {kind == LNX_REDUCE_PRODUCT && lnx_dtype_in(dtype, LNX_FLOATS)
                            ? random_tensor(dtype, 5, dims, 0.99, 1.01)
                        : selects && one_in(5) ? random_tensor(LNX_BOOL, 5, dims, 0, 1)
                                               : with_ties(dtype, dims),
                        int_list((int)random_int(0, 3), axes)},
                       2,
                       dtype == LNX_UINT64 ? "vector reference" : "vector",
                       dtype == LNX_FLOAT32 ? 1e-4 : 1e-12});
    run_trial(&(trial){&lnx_op_cumulate,
                       {.kind = one_in(3) ? LNX_REDUCE_PRODUCT : LNX_REDUCE_SUM,
                        .cumulate = {one_in(2), one_in(2)}},
                       {random_tensor(dtype, 5, dims, -99, 99), int_list(1, axes)},
                       2,
                       "typed"});
    run_trial(&(trial){&lnx_op_topk,
                       {.axis = (int32_t)axes[0], .topk = {one_in(2), one_in(2)}},
                       {with_ties(dtype, dims), int_list(1, &(int64_t){1})},
                       2,
                       "heap"});
}

static void try_pool(void)
{
    int rank = (int)random_int(1, 3);
    trial t = {&lnx_op_pool,
               {.kind = one_in(3) ? LNX_POOL_AVERAGE : LNX_POOL_MAX,
                .pool.count_padding = one_in(2),
                .window = {.rank = rank, .ceil_mode = one_in(2)}},
               .executor = "vector",
               .absolute = 1e-6};
    lnx_window *window = &t.attrs.window;
    int64_t dims[5] = {random_int(1, 2)};
    for (int axis = 0; axis < rank; axis++) {
        window->kernel[axis] = (int32_t)random_int(1, 3);
        window->stride[axis] = (int32_t)random_int(1, 3);
        window->dilation[axis] = (int32_t)ONE_OF(1, 1, 3);
        window->pad_before[axis] = (int32_t)random_int(0, 2);
        window->pad_after[axis] = (int32_t)random_int(0, 2);
        dims[axis + 1] =
            (window->kernel[axis] - 1) * window->dilation[axis] + random_int(1, 18 / rank);
    }
    dims[rank + 1] = awkward_size(140);
    bool is_bytes = t.attrs.kind == LNX_POOL_MAX && one_in(2);
    if (!is_bytes && dims[rank + 1] <= 4)
        t.executor = "planar";
    t.in[0] = is_bytes ? random_tensor(LNX_UINT8, rank + 2, dims, 0, 255)
                       : random_tensor(LNX_FLOAT32, rank + 2, dims, -1, 1);
    run_trial(&t);
}

/* Equal terms round the same way each time, which a long running sum would pile up. */
static void try_long_sums(void)
{
    const int64_t length = 300007;
    const double tolerance = 1e-5;
    for (int64_t inner = 1; inner <= 2; inner++)
        run_trial(
            &(trial){&lnx_op_reduce,
                     {.kind = LNX_REDUCE_MEAN},
                     {RANDOM(LNX_FLOAT32, 0.1, 0.1, length, inner), int_list(1, &(int64_t){0})},
                     2,
                     "vector",
                     tolerance});
    run_trial(&(trial){&lnx_op_norm,
                       {.axis = 0, .norm.uncentered = true},
                       {RANDOM(LNX_FLOAT32, 0.3, 0.3, 3 * length)},
                       0,
                       "vector",
                       tolerance});
    lnx_tensor scores = RANDOM(LNX_FLOAT32, 0, 0, length);
    *(float *)scores.data = 2.3F;
    run_trial(&(trial){&lnx_op_softmax, {.axis = 0}, {scores}, 0, "vector", tolerance});
    run_trial(&(trial){
        &lnx_op_pool,
        {.kind = LNX_POOL_AVERAGE,
         .window = {.rank = 1, .kernel = {(int32_t)length}, .stride = {1}, .dilation = {1}}},
        {RANDOM(LNX_FLOAT32, 0.1, 0.1, 1, length, 1)},
        0,
        "vector",
        2 * tolerance});
}

/* Rows of more than a million elements are taken in pieces. */
static void try_pieces(void)
{
    const int64_t length = (1 << 20) + 77;
    run_trial(&(trial){
        &lnx_op_softmax, {.axis = 0}, {RANDOM(LNX_FLOAT32, 80, 100, length)}, 0, "vector", 1e-5});
    run_trial(&(trial){&lnx_op_norm,
                       {.axis = 0, .norm.epsilon = 1e-2F},
                       {RANDOM(LNX_FLOAT32, 8, 12, length), RANDOM(LNX_FLOAT32, -1, 1, length),
                        RANDOM(LNX_FLOAT32, -1, 1, length)},
                       0,
                       "vector",
                       1e-5,
                       2e-5});
}

int main(void)
{
    try_pieces();
    try_long_sums();
    for (int i = 0; i < 100; i++) {
        int64_t length = awkward_size(i < 96 ? 300 : 10000);
        try_rows(length);
        try_reduce(length);
        try_pool();
        try_short_lines();
        for (int round = 0; round < 3; round++)
            try_every_type();
    }
    return 0;
}
