/* softmax, norm, reduce and pool. */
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
         one_in(3) ? (lnx_tensor){0} : RANDOM(LNX_FLOAT32, -1, 1, length),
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
    }
    return 0;
}
