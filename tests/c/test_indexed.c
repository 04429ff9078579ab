/* gather, take, scatter, topk, concat and split. */
#include "trial.h"

static lnx_tensor indices_into(int64_t size, int rank, const int64_t *dims)
{
    return random_tensor(one_in(3) ? LNX_INT32 : LNX_INT64, rank, dims,
                         one_in(2) ? 0 : (double)-size, (double)size - 1);
}

static void try_indices(lnx_dtype dtype, const int64_t *dims, int axis)
{
    run_trial(&(trial){&lnx_op_gather,
                       {.axis = axis},
                       {random_tensor(dtype, 3, dims, 0, 99),
                        indices_into(dims[axis], 2, (int64_t[]){2, awkward_size(40)})},
                       .executor = "indexed"});

    int64_t fewer[] = {random_int(1, dims[0]), random_int(1, dims[1]), dims[2]};
    fewer[axis] += random_int(0, 3);
    int64_t length = random_int(1, 3), least = dims[0];
    for (int i = 1; i < 3; i++)
        least = i < length && dims[i] < least ? dims[i] : least;
    for (int round = 0; round < 4; round++) {
        bool by_tuple = round % 2, scatters = round / 2;
        trial t = {
            &lnx_op_take,
            {.kind = by_tuple, .axis = by_tuple ? 0 : axis},
            {random_tensor(dtype, 3, dims, 0, 99),
             by_tuple
                 ? indices_into(least, 2, (int64_t[]){awkward_size(length == 1 ? 9 : 600), length})
                 : indices_into(dims[axis], 3, fewer)},
            .executor = "indexed",
            .absolute = scatters ? 0.01 : 0};
        lnx_tensor taken;
        CHECK(infer_trial(&t, &taken), "the indices are refused");
        if (scatters) {
            t.op = &lnx_op_scatter;
            t.attrs.index.reduces = dtype != LNX_FLOAT16 && one_in(2);
            t.attrs.index.reduction = (int32_t)ONE_OF(LNX_ADD, LNX_MUL, LNX_MIN, LNX_MAX);
            t.in[2] = random_tensor(dtype, taken.rank, taken.dims, 0, 99);
        }
        run_trial(&t);
    }
}

static void try_axis(lnx_dtype dtype, const int64_t *dims, int axis)
{
    int64_t k = random_int(1, dims[axis]), other[] = {dims[0], dims[1], dims[2]};
    run_trial(&(trial){&lnx_op_topk,
                       {.axis = axis, .topk = {one_in(2), one_in(2)}},
                       {random_tensor(dtype, 3, dims, 0, 9), int_list(1, &k)},
                       2,
                       "heap"});
    run_trial(&(trial){
        &lnx_op_split,
        {.axis = axis},
        {random_tensor(dtype, 3, dims, 0, 99), int_list(2, (int64_t[]){k, dims[axis] - k})},
        2,
        "copy"});
    other[axis] = ONE_OF(0, 1, 7);
    run_trial(&(trial){&lnx_op_concat,
                       {.axis = axis - 3},
                       {random_tensor(dtype, 3, other, 0, 99), random_tensor(dtype, 3, dims, 0, 99),
                        random_tensor(dtype, 3, other, 0, 99)},
                       .executor = "copy"});
}

int main(void)
{
    for (int i = 0; i < 100; i++) {
        lnx_dtype dtype =
            (lnx_dtype)ONE_OF(LNX_UINT8, LNX_FLOAT16, LNX_FLOAT32, LNX_FLOAT32, LNX_INT64);
        int64_t dims[] = {random_int(1, 5), awkward_size(i < 90 ? 20 : 200),
                          awkward_size(i < 90 ? 20 : 200)};
        try_indices(dtype, dims, i % 3);
        try_axis(dtype, dims, i % 3);
    }
    return 0;
}
