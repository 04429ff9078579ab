/* transpose, slice and broadcast. */
#include "trial.h"

static void try_copies(lnx_dtype dtype, int64_t longest)
{
    int64_t dims[] = {random_int(1, 3), awkward_size(longest), awkward_size(20),
                      awkward_size(longest)};
    trial t = {&lnx_op_transpose,
               {.transpose = {4, {0, 1, 2, 3}}},
               {random_tensor(dtype, 4, dims, 0, 255)},
               .executor = "copy"};
    for (int axis = 1; axis < 4; axis++) {
        int64_t other = random_int(0, axis);
        t.attrs.transpose.perm[axis] = t.attrs.transpose.perm[other];
        t.attrs.transpose.perm[other] = axis;
    }
    run_trial(&t);

    bool reverses = one_in(3);
    int64_t start = reverses ? -1 : random_int(0, 2), end = reverses ? INT64_MIN : INT64_MAX;
    int64_t axis = random_int(0, 3), step = random_int(1, 5) * (reverses ? -1 : 1);
    run_trial(&(trial){&lnx_op_slice,
                       .in = {random_tensor(dtype, 4, dims, 0, 255), int_list(1, &start),
                              int_list(1, &end), int_list(1, &axis), int_list(1, &step)},
                       0x1E, "copy"});
    lnx_tensor shape = int_list(4, dims);
    dims[random_int(0, 3)] = dims[random_int(0, 3)] = 1;
    run_trial(&(trial){&lnx_op_broadcast, .in = {random_tensor(dtype, 4, dims, 0, 255), shape}, 2,
                       "copy"});
}

int main(void)
{
    for (int i = 0; i < 200; i++)
        try_copies((lnx_dtype)ONE_OF(LNX_UINT8, LNX_UINT8, LNX_FLOAT16, LNX_FLOAT32, LNX_FLOAT32,
                                     LNX_INT64),
                   i < 180 ? 20 : 100);
    return 0;
}
