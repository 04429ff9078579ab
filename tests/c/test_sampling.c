/* sample and roi_pool, whose executors give the reference evaluator's numbers exactly. */
#include <math.h>

#include "base/element.h"
#include "trial.h"

static lnx_tensor with_special_value(lnx_tensor x)
{
    if (one_in(3))
        lnx_set_real(&x, (size_t)random_int(0, (int64_t)lnx_tensor_count(&x) - 1),
                     (double[]){NAN, INFINITY, -INFINITY, 1e30}[random_int(0, 3)]);
    return x;
}

static void try_sample(int kind, int rank)
{
    int64_t dims[6] = {random_int(1, 3)};
    for (int axis = 1; axis <= rank; axis++)
        dims[axis] = random_int(1, 6);
    dims[rank + 1] = awkward_size(40);
    run_trial(&(trial){&lnx_op_sample,
                       {kind, .sample = {.padding = (int32_t)random_int(0, 2),
                                         .corners_aligned = one_in(2),
                                         .in_pixels = one_in(4)}},
                       {with_special_value(random_tensor(LNX_FLOAT32, rank + 2, dims, -9, 9)),
                        with_special_value(RANDOM(LNX_FLOAT32, -1.5, 2.5, dims[0],
                                                  awkward_size(rank < 3 ? 200 : 20), rank))},
                       .executor = "vector"});
}

static void try_weighted_sample(int kind)
{
    int64_t images = random_int(1, 3), pixels = awkward_size(30), summed = random_int(1, 20);
    run_trial(
        &(trial){&lnx_op_sample,
                 {.kind = kind},
                 {with_special_value(RANDOM(LNX_FLOAT32, -9, 9, images, 5, 4, awkward_size(40))),
                  RANDOM(LNX_FLOAT32, -1.5, 1.5, images, pixels, summed, 2),
                  RANDOM(LNX_FLOAT32, -1, 1, images, pixels, summed)},
                 .executor = "vector"});
}

static void try_roi_pool(void)
{
    const bool is_rotated = one_in(3);
    int64_t images = random_int(1, 3), boxes = random_int(1, 9);
    run_trial(&(trial){&lnx_op_roi_pool,
                       {(int32_t)random_int(LNX_ROI_AVERAGE, LNX_ROI_MAX_SAMPLE),
                        .roi_pool = {.scale = one_in(8) ? 2 : 0.5F,
                                     .bins = {(int32_t)random_int(1, 4), (int32_t)random_int(1, 4)},
                                     .samples = (int32_t)random_int(0, 3),
                                     .pixels_centered = one_in(2),
                                     .rotated = is_rotated}},
                       {with_special_value(RANDOM(LNX_FLOAT32, -9, 9, images, random_int(1, 12),
                                                  random_int(1, 12), awkward_size(40))),
                        with_special_value(RANDOM(LNX_FLOAT32, -4, 24, boxes, 4 + is_rotated)),
                        RANDOM(LNX_INT64, 0, (double)images - 1, boxes)},
                       .executor = "vector"});
}

int main(void)
{
    for (int i = 0; i < 150; i++) {
        try_sample(i % 3, (int)ONE_OF(1, 2, 2, 2, 3, 3, 4));
        try_weighted_sample(i % 3);
        try_roi_pool();
    }
    return 0;
}
