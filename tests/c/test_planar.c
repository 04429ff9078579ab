/* The executors whose vectors run along the width, in every layout, and small matrix products. */
#include <math.h>

#include "base/element.h"
#include "trial.h"

/* A random window, the sizes of an image that it fits, and the number of its taps. */
typedef struct sliding {
    lnx_window window;
    int64_t sizes[LNX_MAX_SPATIAL], taps;
} sliding;

static sliding random_window(int rank, int64_t longest)
{
    sliding s = {.window.rank = rank, .taps = 1};
    lnx_window *w = &s.window;
    bool is_tall = rank > 1 && one_in(4);
    for (int axis = 0; axis < rank; axis++) {
        s.taps *= w->kernel[axis] = (int32_t)(rank == 3 ? random_int(1, 3) : ONE_OF(1, 2, 3, 3, 5));
        w->stride[axis] = (int32_t)ONE_OF(1, 1, 1, 2, 2, 3, 5);
        w->dilation[axis] = (int32_t)ONE_OF(1, 1, 1, 2, rank == 3 ? 3 : 9);
        w->pad_before[axis] = (int32_t)ONE_OF(0, 0, 1, 4);
        w->pad_after[axis] = (int32_t)ONE_OF(0, 0, 1, 4);
        int64_t least = (w->kernel[axis] - 1) * w->dilation[axis] + 1 - w->pad_before[axis] -
                        w->pad_after[axis];
        s.sizes[axis] = (least < 1 ? 1 : least) +
                        random_int(0, axis == rank - 1 - is_tall ? longest : 8 / rank);
    }
    w->planar_input = one_in(2);
    w->planar_result = one_in(2);
    return s;
}

static lnx_tensor random_image(const sliding *s, int64_t channels)
{
    const int rank = s->window.rank, is_planar = s->window.planar_input;
    int64_t dims[LNX_MAX_SPATIAL + 2] = {ONE_OF(1, 1, 2)};
    for (int axis = 0; axis < rank; axis++)
        dims[axis + 1 + is_planar] = s->sizes[axis];
    dims[is_planar ? 1 : rank + 1] = channels;
    return random_tensor(LNX_FLOAT32, rank + 2, dims, -1, 1);
}

static void sprinkle(lnx_tensor *x, int64_t count)
{
    static const double special[] = {NAN, INFINITY, -INFINITY, -INFINITY, 0.0, -0.0};
    while (count--)
        lnx_set_real(x, (size_t)random_int(0, (int64_t)lnx_tensor_count(x) - 1),
                     special[random_int(0, LNX_COUNT_OF(special) - 1)]);
}

static void try_pool(sliding s, int64_t channels)
{
    s.window.planar_result = s.window.planar_input;
    s.window.ceil_mode = one_in(2);
    trial t = {&lnx_op_pool,
               {.kind = (int32_t)ONE_OF(LNX_POOL_MAX, LNX_POOL_AVERAGE, LNX_POOL_ARGMAX),
                .window = s.window,
                .pool = {one_in(2), one_in(2), one_in(2)}},
               .executor = "planar"};
    t.absolute = t.attrs.kind == LNX_POOL_AVERAGE ? 1e-6 : 0;
    bool takes_any = s.window.planar_input || t.attrs.kind == LNX_POOL_ARGMAX;
    t.in[0] = random_image(&s, takes_any ? channels : 1 + (channels - 1) % 4);
    sprinkle(&t.in[0], ONE_OF(0, 0, 3, 2 * (int64_t)lnx_tensor_count(&t.in[0])));
    run_trial(&t);
}

static lnx_tensor per_channel(int64_t channels)
{
    return one_in(4) ? (lnx_tensor){0} : RANDOM(LNX_FLOAT32, -1, 1, one_in(3) ? 1 : channels);
}

static void try_conv(sliding s, int64_t groups, int64_t depth, int64_t filters)
{
    bool is_narrow = filters * depth == 1 ? groups <= 4 : filters <= 8 && groups * s.taps > 1;
    s.window.planar_input |= !is_narrow && !s.window.planar_result;
    trial t = {&lnx_op_conv,
               {.dtype = LNX_FLOAT32,
                .window = s.window,
                .layer = {.group = (int32_t)groups, .clamp = {one_in(2), -0.5F, 1.5F}}},
               .constants = one_in(2) ? 1U << LNX_LAYER_W : 0,
               .executor = "planar",
               .relative = 1e-5,
               .absolute = 2e-7 * (double)(s.taps * depth + 8)};
    int64_t w[LNX_MAX_SPATIAL + 2] = {groups * filters, depth};
    for (int axis = 0; axis < s.window.rank; axis++)
        w[axis + 2] = s.window.kernel[axis];
    t.in[LNX_LAYER_X] = random_image(&s, groups * depth);
    t.in[LNX_LAYER_W] = random_tensor(LNX_FLOAT32, s.window.rank + 2, w, -1, 1);
    sprinkle(&t.in[one_in(2) ? LNX_LAYER_X : LNX_LAYER_W], one_in(4));
    t.in[LNX_LAYER_SCALE] = per_channel(w[0]);
    t.in[LNX_LAYER_BIAS] = per_channel(w[0]);
    if (one_in(3)) {
        t.attrs.layer.activation =
            (lnx_fused_activation){(int32_t)ONE_OF(LNX_FUSED_TANH, LNX_FUSED_PRELU), 0.5F};
        t.attrs.layer.residual_last = one_in(2);
        if (t.attrs.layer.activation.kind == LNX_FUSED_PRELU)
            t.in[LNX_LAYER_SLOPES] = per_channel(w[0]);
    }
    lnx_tensor y;
    CHECK(infer_trial(&t, &y), "the convolution is refused");
    if (one_in(3))
        t.in[LNX_LAYER_RESIDUAL] = random_tensor(LNX_FLOAT32, y.rank, y.dims, 0, 1);
    run_trial(&t);
}

/* The image may be smaller or larger than the blocks cover. */
static void try_col2im(sliding s, int64_t channels)
{
    const lnx_window *w = &s.window;
    int64_t image[LNX_MAX_SPATIAL], kernel[LNX_MAX_SPATIAL], offset[LNX_MAX_SPATIAL];
    for (int axis = 0; axis < w->rank; axis++) {
        s.sizes[axis] = (s.sizes[axis] + 1) / 2;
        image[axis] = random_int(1, w->stride[axis] * s.sizes[axis] + 5);
        kernel[axis] = w->kernel[axis];
        offset[axis] = w->pad_before[axis];
    }
    const int64_t bundle = channels;
    channels *= ONE_OF(1, 1, 2, 3);
    trial t = {&lnx_op_col2im,
               {.window = *w, .col2im.bundle = (int32_t)bundle},
               {random_image(&s, channels * s.taps), int_list(w->rank, image),
                int_list(w->rank, kernel), int_list(w->rank, offset),
                one_in(2) ? RANDOM(LNX_FLOAT32, -1, 1, channels) : (lnx_tensor){0}},
               LNX_BITS(1, 2, 3),
               "planar vector",
               .absolute = 3e-6};
    sprinkle(&t.in[0], one_in(4));
    run_trial(&t);
}

static void try_small_products(int64_t rows, int64_t depth, int64_t columns)
{
    bool is_transposed = one_in(3);
    run_trial(&(trial){&lnx_op_matmul,
                       {.dtype = LNX_FLOAT32, .layer.transposed_w = is_transposed},
                       {RANDOM(LNX_FLOAT32, -1, 1, ONE_OF(1, 2), ONE_OF(1, 3), rows, depth),
                        RANDOM(LNX_FLOAT32, -1, 1, ONE_OF(1, 2), 3, is_transposed ? columns : depth,
                               is_transposed ? depth : columns)},
                       0,
                       "batched planar",
                       1e-5,
                       2e-7 * (double)(depth + 8)});
}

static void try_few_columns(int64_t rows, int64_t depth, int64_t columns)
{
    const bool is_transposed = one_in(3), is_batched = depth >= 32 * columns && one_in(2);
    const int64_t w[] = {3, is_transposed ? columns : depth, is_transposed ? depth : columns};
    trial t = {&lnx_op_matmul,
               {.dtype = LNX_FLOAT32,
                .layer = {.transposed_w = is_transposed, .clamp = {one_in(2), -0.5F, 1.5F}}},
               {RANDOM(LNX_FLOAT32, -1, 1, ONE_OF(1, 3), rows, depth),
                random_tensor(LNX_FLOAT32, 2 + is_batched, w + !is_batched, -1, 1)},
               one_in(2) ? 1U << LNX_LAYER_W : 0,
               "planar",
               1e-5,
               2e-7 * (double)(depth + 8)};
    t.attrs.layer.activation.kind = one_in(3) ? LNX_FUSED_SIGMOID : LNX_FUSED_IDENTITY;
    t.in[LNX_LAYER_SCALE] = per_channel(columns);
    t.in[LNX_LAYER_BIAS] = per_channel(columns);
    run_trial(&t);
}

/* One filter in a group, over lines that adjoin. */
static void try_stacked_lines(int32_t height)
{
    sliding s = random_window(2, 40);
    s.window.kernel[0] = height;
    s.window.stride[0] = s.window.dilation[0] = 1;
    s.sizes[0] = height + ONE_OF(6, 7, 8, 20, 90);
    s.taps = (int64_t)height * s.window.kernel[1];
    try_conv(s, ONE_OF(1, 5), ONE_OF(1, 1, 3), 1);
}

/* Images of several blocks along each axis, with blocks that touch no padding. */
static void try_many_blocks(int64_t height, int64_t width)
{
    sliding s = {{.rank = 2,
                  .kernel = {2, 2},
                  .stride = {1, (int32_t)ONE_OF(1, 2)},
                  .dilation = {1, 1},
                  .pad_before = {1, 1},
                  .pad_after = {1, 1},
                  .planar_input = one_in(2),
                  .planar_result = one_in(2)},
                 {height, width},
                 4};
    try_pool(s, 1);
    try_conv(s, 1, 1, 2);
    s.sizes[1] *= 2;
    try_col2im(s, 1);
    try_col2im(s, 8);
}

int main(void)
{
    for (int i = 0; i < 120; i++) {
        int rank = (int)ONE_OF(1, 2, 2, 3);
        int64_t longest = rank == 1 ? 150 : 70 / rank;
        try_pool(random_window(rank, longest), ONE_OF(1, 2, 3, 4, awkward_size(20)));
        try_col2im(random_window(rank, longest), ONE_OF(1, 1, 2, 3, 7, 9));
        try_conv(random_window(rank, longest), 1, random_int(1, 5), awkward_size(i % 4 ? 7 : 20));
        try_conv(random_window(rank, longest / 3), awkward_size(18), ONE_OF(1, 1, 3),
                 ONE_OF(1, 2, 3));
        try_small_products(awkward_size(i % 30 ? 14 : 200), awkward_size(20), awkward_size(64));
        try_pool(random_window(rank, longest), 1);
        try_few_columns(15 + awkward_size(i % 8 ? 20 : 300),
                        one_in(2) ? random_int(1, 5) : awkward_size(200), random_int(1, 4));
    }
    for (int i = 0; i < 4; i++) {
        try_many_blocks(4, 4200);
        try_many_blocks(130, 50);
        try_conv(random_window(1, 600), 1, 300, 2); /* Most of these sums are taken in blocks. */
    }
    for (int32_t i = 0; i < 22; i++) {
        try_stacked_lines(3 + i / 2);
        try_small_products(ONE_OF(1, 5, 8, 9), awkward_size(140), awkward_size(600));
    }
    for (int i = 0; i < 12; i++) {
        sliding s = {{.rank = 2,
                      .kernel = {1, 1},
                      .stride = {1, 1},
                      .dilation = {1, 1},
                      .planar_input = i > 2,
                      .planar_result = true},
                     {random_int(1, 50), awkward_size(70)},
                     1};
        try_conv(s, ONE_OF(1, 3), random_int(1, 9), ONE_OF(1, 4, 6, 7));
    }
    /* Each of two blocks of a line has a pitch that equals the width of the result. */
    try_conv((sliding){{.rank = 2,
                        .kernel = {3, 3},
                        .stride = {1, 1},
                        .dilation = {1, 600},
                        .planar_input = true,
                        .planar_result = true},
                       {10, 3600},
                       9},
             1, 1, 2);
    return 0;
}
