/* Convolutions and matrix products, with every kind of weights and epilogue. */
#include <math.h>
#include <string.h>

#include "base/element.h"
#include "cpu/kernels/kernels.h"
#include "plain_configs.h"
#include "trial.h"

static const lnx_window plain_window = {.rank = 2, .stride = {1, 1}, .dilation = {1, 1}};

static lnx_tensor per_channel(lnx_dtype dtype, int64_t channels, double low, double high)
{
    if (one_in(4))
        return (lnx_tensor){0};
    return RANDOM(dtype, low, high, one_in(3) ? 1 : channels);
}

/* Like real activations, most inputs lie near their zero point, on one side or on both. */
static void gather_near_zero(lnx_tensor *x, const uint8_t *zero_point)
{
    const int64_t zero = zero_point ? *zero_point : 0, above = ONE_OF(0, 12, 24, 48, 130);
    const int64_t below = one_in(2) ? 0 : above / 2, outliers = ONE_OF(30, 300, 3000);
    for (size_t i = 0; i < lnx_tensor_count(x); i++) {
        int64_t near = zero + random_int(-below, above - below);
        if (!one_in((int)outliers))
            ((uint8_t *)x->data)[i] = (uint8_t)(near < 0 ? 0 : near > 255 ? 255 : near);
    }
}

static void add_operands(trial *t, int x_rank, const int64_t *x_dims, int w_rank,
                         const int64_t *w_dims, int64_t channels)
{
    bool is_integer = lnx_is_integer_layer(t->op), is_signed = one_in(2), is_extreme = one_in(8);
    lnx_dtype weights = !is_integer ? LNX_FLOAT32 : is_signed ? LNX_INT8 : LNX_UINT8;
    double low = !is_integer ? -1 : is_signed ? -128 : 0, high = is_integer ? low + 255 : 1;
    t->in[LNX_LAYER_X] = is_integer
                             ? random_tensor(LNX_UINT8, x_rank, x_dims, is_extreme ? 254 : 0, 255)
                             : random_tensor(LNX_FLOAT32, x_rank, x_dims, -1, 1);
    t->in[LNX_LAYER_W] =
        random_tensor(weights, w_rank, w_dims, is_integer && is_extreme ? high - 1 : low, high);
    if (is_integer && one_in(3)) { /* Small weights, or just too large to be. */
        double middle = low + 128, most = middle + LNX_SMALL_WEIGHT + one_in(2);
        t->in[LNX_LAYER_W] = random_tensor(weights, w_rank, w_dims,
                                           is_extreme ? most - 1 : middle - LNX_SMALL_WEIGHT, most);
    }
    if (is_integer && !one_in(4))
        t->in[LNX_LAYER_X_ZERO] = random_tensor(LNX_UINT8, 0, NULL, 0, 255);
    if (is_integer && one_in(2))
        gather_near_zero(&t->in[LNX_LAYER_X], t->in[LNX_LAYER_X_ZERO].data);
    if (is_integer && one_in(2))
        t->in[LNX_LAYER_W_ZERO] = per_channel(weights, channels, low, high);
    t->attrs.dtype =
        is_integer ? (lnx_dtype)ONE_OF(LNX_INT32, LNX_FLOAT32, LNX_UINT8) : LNX_FLOAT32;
}

static void add_epilogue(trial *t, const lnx_tensor *y, int64_t channels, double depth)
{
    bool is_integer = lnx_is_integer_layer(t->op);
    double scale = !is_integer ? 1 : (y->dtype == LNX_UINT8 ? 1e-2 : 2e-4) / sqrt(depth);
    t->relative = is_integer ? 0 : 1e-5;
    t->absolute = is_integer ? 0 : 2e-7 * (depth + 8);
    if (is_integer)
        t->in[LNX_LAYER_SUM_BIAS] = per_channel(LNX_INT32, channels, -9999, 9999);
    if (y->dtype == LNX_INT32)
        return;
    t->in[LNX_LAYER_SCALE] = per_channel(LNX_FLOAT32, channels, -scale, scale);
    t->in[LNX_LAYER_BIAS] = per_channel(LNX_FLOAT32, channels, -2, 2);
    if (one_in(3))
        t->in[LNX_LAYER_RESIDUAL] =
            random_tensor(y->dtype, y->rank, y->dims, 0, y->dtype == LNX_UINT8 ? 255 : 1);
    t->attrs.layer.residual_last = one_in(2);
    if (y->dtype == LNX_UINT8) {
        t->attrs.layer.zero = (int32_t)random_int(0, 255);
        t->attrs.layer.clamp.low = one_in(2) ? 0 : (float)-t->attrs.layer.zero;
        t->attrs.layer.clamp.high = (float)(255 - t->attrs.layer.zero);
        t->attrs.layer.add = (lnx_qadd){0.5F, random_real(0.1F, 2), -100, 155, 31, 140, 100};
        if (one_in(3)) {
            /* These kinds have the reference evaluator's bits, so no byte may differ. */
            t->attrs.layer.activation = (lnx_fused_activation){
                (int32_t)ONE_OF(LNX_FUSED_HARD_SWISH, LNX_FUSED_PRELU, LNX_FUSED_CLAMP), 0.02F,
                0.5F, 90, 0.5F};
            t->in[LNX_LAYER_SLOPES] = per_channel(LNX_FLOAT32, channels, -1, 1);
            t->in[LNX_LAYER_GAIN] = per_channel(LNX_FLOAT32, channels, -3, 3);
        } else if (one_in(2)) {
            t->in[LNX_LAYER_TABLE] = RANDOM(LNX_UINT8, 0, 255, 256);
        }
        return;
    }
    if (one_in(2))
        t->attrs.layer.activation = (lnx_fused_activation){
            (int32_t)random_int(1, LNX_FUSED_COUNT - 1), 0.75F, 0.5F, 2, 0.5F};
    t->in[LNX_LAYER_SLOPES] = per_channel(LNX_FLOAT32, channels, -1, 1);
    t->attrs.layer.clamp.applies = one_in(2);
    t->attrs.layer.clamp.low = -0.5F;
    t->attrs.layer.clamp.high = one_in(2) ? INFINITY : 1.5F;
    if (t->attrs.layer.activation.kind) {
        t->absolute += 3e-7;
        t->relative += 4e-7;
    }
}

static void finish(trial *t, int64_t channels, double depth, const char *executor)
{
    lnx_tensor y;
    CHECK(infer_trial(t, &y), "the layer is refused");
    add_epilogue(t, &y, channels, depth);
    bool is_packed = t->op == &lnx_op_lowbit_matmul || !one_in(4);
    t->constants |= is_packed ? LNX_BITS(LNX_LAYER_W, LNX_LAYER_W_ZERO, LNX_LAYER_W_SCALE) : 0;
    t->executor = is_packed || !strcmp(executor, "planar") ? executor : "batched";
    if (t->op == &lnx_op_matmul && channels <= 4)
        t->executor = is_packed ? "planar or gemm" : "planar or batched";
    else if (t->op == &lnx_op_matmul && is_packed && depth <= 8)
        t->executor = "shallow or gemm";
    run_trial(t);
}

static void try_shallow_product(int64_t rows, int64_t depth, int64_t columns)
{
    run_trial(&(trial){
        &lnx_op_matmul,
        {.dtype = LNX_FLOAT32},
        {RANDOM(LNX_FLOAT32, -1, 1, rows, depth), RANDOM(LNX_FLOAT32, -1, 1, depth, columns)},
        1U << LNX_LAYER_W,
        "shallow",
        .absolute = 2e-6});
}

/* Weights at their limit fill the packer's 16-bit sums. */
static void try_packing_in_run(int64_t depth, int64_t columns)
{
    run_trial(&(trial){&lnx_op_qmatmul,
                       {.dtype = LNX_INT32},
                       {RANDOM(LNX_UINT8, 0, 255, 2, depth),
                        RANDOM(LNX_UINT8, 254, 255, depth, columns), RANDOM(LNX_UINT8, 1, 255, 1)},
                       .executor = "batched"});
}

static void try_convolution(int64_t groups, int64_t depth, int64_t filters, int64_t longest)
{
    int rank = (int)ONE_OF(1, 2, 2, 2, 3);
    trial t = {.op = one_in(3) ? &lnx_op_conv : &lnx_op_qconv,
               .attrs = {.layer.group = (int32_t)groups, .window.rank = rank}};
    lnx_window *window = &t.attrs.window;
    int64_t x[5] = {ONE_OF(1, 1, 2)}, w[5] = {groups * filters, depth}, taps = 1;
    bool is_pointwise = one_in(5);
    for (int axis = 0; axis < rank; axis++) {
        taps *= w[axis + 2] = is_pointwise ? 1
                              : rank == 3  ? random_int(1, 3)
                                           : ONE_OF(1, 2, 3, 3, 3, 5, 7);
        window->stride[axis] = (int32_t)ONE_OF(1, 1, 1, 2, 3);
        window->dilation[axis] = (int32_t)ONE_OF(1, 1, 1, 2, 9);
        window->pad_before[axis] = is_pointwise ? 0 : (int32_t)ONE_OF(0, 1, 1, 4);
        window->pad_after[axis] = is_pointwise ? 0 : (int32_t)ONE_OF(0, 1, 1, 4);
        int64_t least = (w[axis + 2] - 1) * window->dilation[axis] + 1 - window->pad_before[axis] -
                        window->pad_after[axis];
        x[axis + 1] =
            (least < 1 ? 1 : least) + random_int(0, axis == rank - 1 ? longest : 12 / rank);
    }
    x[rank + 1] = groups * depth;
    add_operands(&t, rank + 2, x, rank + 2, w, w[0]);
    bool is_depthwise = groups > 1 && depth == 1 && filters == 1;
    bool is_narrow = depth * filters == 1 ? groups <= 4 : filters <= 8 && groups * taps > 1;
    finish(&t, w[0], (double)(taps * depth),
           is_narrow && t.op == &lnx_op_conv ? "planar"
           : is_depthwise                    ? "depthwise"
                                             : "gemm or dilated");
}

static void try_dilated(int rank, int64_t depth, int64_t filters)
{
    trial t = {.op = &lnx_op_conv, .attrs = {.layer.group = 1, .window.rank = rank}};
    lnx_window *window = &t.attrs.window;
    int64_t x[5] = {ONE_OF(1, 2)}, w[5] = {filters, depth}, taps = 1;
    for (int axis = 0; axis < rank; axis++) {
        taps *= w[axis + 2] = rank == 3 ? 2 : 3;
        window->stride[axis] = (int32_t)ONE_OF(1, 1, 1, 2);
        window->pad_before[axis] = window->dilation[axis] = (int32_t)random_int(4, 9);
        window->pad_after[axis] = window->dilation[axis] + (int32_t)ONE_OF(0, 0, 9);
        x[axis + 1] = random_int(1, rank == 3 ? 3 : 14);
    }
    x[rank + 1] = depth;
    add_operands(&t, rank + 2, x, rank + 2, w, filters);
    finish(&t, filters, (double)(taps * depth), "dilated");
}

static void try_product(int64_t rows, int64_t depth, int64_t columns)
{
    trial t = {.op = one_in(3) ? &lnx_op_matmul : &lnx_op_qmatmul};
    int x_rank = (int)ONE_OF(1, 2, 2, 3, 4), w_rank = (int)ONE_OF(1, 2, 2, 2, 3, 4);
    int64_t x[4] = {ONE_OF(1, 2), ONE_OF(1, 3), rows, depth},
            w[4] = {ONE_OF(1, 2), ONE_OF(1, 3), depth, columns};
    if (w_rank == 1)
        columns = 1;
    add_operands(&t, x_rank, x + 4 - x_rank, w_rank, w_rank == 1 ? &depth : w + 4 - w_rank,
                 columns);
    finish(&t, columns, (double)depth, "gemm");
}

/* Where an instruction set has no integer form of the method, it takes the usual way. */
static void try_winograd(bool is_float, int64_t longest)
{
    trial t = {.op = is_float ? &lnx_op_conv : &lnx_op_qconv,
               .attrs = {.layer.group = 1, .window = plain_window}};
    bool is_large = is_float && one_in(2); /* Whether floats may use F(4x4). */
    int64_t least = is_float && !is_large ? 13 : 23,
            channels = is_float ? 15 + awkward_size(25) : ONE_OF(16, 21, 64, 75);
    int64_t x[] = {ONE_OF(1, 1, 2), least + random_int(0, 3), least + random_int(0, longest),
                   channels};
    int64_t w[] = {is_float ? 15 + awkward_size(70) : 63 + awkward_size(20), channels, 3, 3};
    for (int axis = 0; axis < 2; axis++) {
        t.attrs.window.pad_before[axis] = (int32_t)ONE_OF(0, 1, 1, is_large ? 1 : 5);
        t.attrs.window.pad_after[axis] = (int32_t)ONE_OF(0, 1, 1, is_large ? 1 : 5);
    }
    add_operands(&t, 4, x, 4, w, w[0]);
    finish(&t, w[0], 9 * (double)channels, is_float ? "winograd" : "winograd or gemm");
}

/* Every weight is at its limit, and the inputs of every sum of 16 bits on AVX2 add up to just what
 * fits, or to a little more. */
static void try_short_sums(int8_t weight, int group)
{
    const int64_t rows = 5 + awkward_size(130), depth = 32 * random_int(1, 40);
    const int level = (abs(weight) <= LNX_SMALL_WEIGHT ? 510 : 256) / (2 * group);
    trial t = {&lnx_op_qmatmul, {.dtype = LNX_INT32}, .constants = 1U << LNX_LAYER_W, "gemm"};
    t.in[0] = RANDOM(LNX_UINT8, level, level, rows, depth);
    t.in[1] = RANDOM(LNX_INT8, weight, weight, depth, 40);
    uint8_t *x = t.in[0].data;
    for (int64_t i = 0; i < rows * depth; i++)
        if (level < 255 && one_in(300))
            x[i] += (uint8_t)random_int(1, 2 * group + 1);
    run_trial(&t);
}

/* AVX2 chooses its method from the first rows, which are small. The others overfill its list. */
static void try_misleading_sample(void)
{
    trial t = {&lnx_op_qmatmul, {.dtype = LNX_INT32}, .constants = 1U << LNX_LAYER_W, "gemm"};
    t.in[0] = RANDOM(LNX_UINT8, 0, 255, 23, 32);
    t.in[1] = RANDOM(LNX_INT8, -128, 127, 32, 40);
    memset(t.in[0].data, 1, (size_t)8 * 32);
    run_trial(&t);
}

/* Inputs and weights at their limits, where the sums just fit the integer method, or just do not.
 */
static void try_winograd_limit(int8_t weight)
{
    trial t = {&lnx_op_qconv,
               {.layer.group = 1, .dtype = LNX_INT32, .window = plain_window},
               {RANDOM(LNX_UINT8, 255, 255, 1, 23, 23, 128),
                RANDOM(LNX_INT8, weight, weight, 64, 128, 3, 3)},
               1U << LNX_LAYER_W,
               abs(weight) <= 114 ? "winograd or gemm" : "gemm"};
    char *pixels = t.in[0].data;
    for (size_t i = 0; pixels && i < lnx_tensor_count(&t.in[0]) / 2; i += 128)
        memset(pixels + i, one_in(2) ? 0 : 255, 128);
    run_trial(&t);
}

static void add_lowbit_matrix(trial *t, lnx_dtype dtype, int64_t rows, int64_t columns,
                              bool is_factor)
{
    const lnx_layer_attrs *a = &t->attrs.layer;
    double low = (double)lnx_dtype_lowest(dtype), high = (double)lnx_dtype_highest(dtype);
    int64_t block = a->block ? a->block : rows;
    int64_t scales = one_in(5) ? 1 : (rows + block - 1) / block * columns;
    t->in[is_factor ? LNX_FACTOR_W : LNX_LAYER_W] =
        RANDOM(dtype, one_in(8) ? high : low, high, a->transposed_w ? columns : rows,
               a->transposed_w ? rows : columns);
    t->in[is_factor ? LNX_FACTOR_SCALE : LNX_LAYER_W_SCALE] =
        RANDOM((lnx_dtype)ONE_OF(LNX_FLOAT32, LNX_FLOAT16, LNX_BFLOAT16), -1 / (high - low),
               1 / (high - low), scales);
    if (one_in(2) && t->attrs.kind <= LNX_LOWBIT_INT8)
        t->in[is_factor ? LNX_FACTOR_ZERO : LNX_LAYER_W_ZERO] = RANDOM(
            !t->attrs.kind && one_in(2) ? LNX_FLOAT32 : dtype, low, high, one_in(4) ? 1 : scales);
}

static void try_blocked(int64_t rows, int64_t depth, int64_t columns)
{
    const int kind =
        (int)(one_in(2) ? LNX_LOWBIT_INT8 : ONE_OF(0, 0, 0, LNX_LOWBIT_FP4, LNX_LOWBIT_NF4));
    trial t = {
        &lnx_op_lowbit_matmul,
        {.kind = kind,
         .dtype = LNX_FLOAT32,
         .layer.transposed_w = one_in(2),
         .layer.block = (int32_t)(kind == LNX_LOWBIT_INT8 ? ONE_OF(0, 16, 32, 32, 48, 64, 256)
                                                          : ONE_OF(0, 8, 24, 32, 256)),
         .layer.padding_rows = (int32_t)ONE_OF(0, 0, 5)}};
    lnx_dtype dtype = kind > LNX_LOWBIT_INT8 ? LNX_UINT4
                                             : (lnx_dtype)ONE_OF(LNX_UINT4, LNX_INT4, LNX_UINT2,
                                                                 LNX_INT2, LNX_INT8, LNX_UINT8);
    /* Equal inputs all get the largest code, which shows whether a sum saturates. */
    t.in[LNX_LAYER_X] = RANDOM(LNX_FLOAT32, one_in(8) ? 1 : -1, 1, rows, depth);
    add_lowbit_matrix(&t, dtype, depth + t.attrs.layer.padding_rows, columns, false);
    if (kind == LNX_LOWBIT_INT8 && one_in(3)) {
        add_lowbit_matrix(&t, dtype, depth + t.attrs.layer.padding_rows, columns, true);
        t.constants = LNX_BITS(LNX_FACTOR_W, LNX_FACTOR_SCALE, LNX_FACTOR_ZERO);
    }
    /* Each of two factors multiplies the other's error by up to the depth. */
    finish(&t, columns, (double)(t.constants ? depth * depth : depth), "packed");
}

static lnx_tensor sprinkled(lnx_tensor x, double value, int count)
{
    while (count--)
        lnx_set_real(&x, (size_t)random_int(0, (int64_t)lnx_tensor_count(&x) - 1), value);
    return x;
}

/* The weights are small and positive, so no direct sum cancels or overflows. */
static void try_winograd_extreme(double value, bool in_weights, int64_t side)
{
    int64_t channels = 15 + awkward_size(25), filters = 15 + awkward_size(70);
    trial t = {&lnx_op_conv,
               {.layer.group = 1, .dtype = LNX_FLOAT32, .window = plain_window},
               {RANDOM(LNX_FLOAT32, 0.1, 0.9, side < 20 ? 2 : 1, side + 1, side, channels),
                RANDOM(LNX_FLOAT32, 1e-9, 2e-3, filters, channels, 3, 3)},
               1U << LNX_LAYER_W,
               in_weights ? "gemm" : "winograd",
               1e-5};
    t.attrs.window.pad_before[0] = t.attrs.window.pad_after[1] = 1;
    sprinkled(t.in[in_weights], value, in_weights ? 1 : 9);
    if (!in_weights) /* They must hide a huge input from its neighbours, and make NaN of infinity.
                      */
        sprinkled(t.in[LNX_LAYER_W], 0, (int)(filters * channels));
    run_trial(&t);
}

/* Direct sums of small integers are exact, so the method's must be, on an image of any size. */
static void try_winograd_integers(void)
{
    trial t = {
        &lnx_op_conv,
        {.layer.group = 1, .dtype = LNX_FLOAT32, .window = plain_window},
        {RANDOM(LNX_FLOAT32, -9, 9, 1, 26, 26, 16), RANDOM(LNX_FLOAT32, -9, 9, 16, 16, 3, 3)},
        1U << LNX_LAYER_W,
        "winograd"};
    for (size_t operand = 0; operand < 2; operand++)
        for (size_t i = 0; i < lnx_tensor_count(&t.in[operand]); i++)
            lnx_set_real(&t.in[operand], i, (double)random_int(-9, 9));
    run_trial(&t);
}

/* One row, with zero points. A sum of unscaled products would overflow, or be NaN. */
static void try_blocked_extreme(lnx_lowbit_kind kind, double input, double scale)
{
    trial t = {
        &lnx_op_lowbit_matmul,
        {.kind = kind, .dtype = LNX_FLOAT32, .layer.block = 32},
        {sprinkled(RANDOM(LNX_FLOAT32, 0.1, 1, 1, 64), input, 1), RANDOM(LNX_UINT4, 3, 15, 64, 21)},
        1U << LNX_LAYER_W | 1U << LNX_LAYER_W_ZERO | 1U << LNX_LAYER_W_SCALE,
        "packed",
        1e-5};
    t.in[LNX_LAYER_W_ZERO] = RANDOM(LNX_UINT4, 3, 3, 42);
    t.in[LNX_LAYER_W_SCALE] = RANDOM(LNX_FLOAT32, scale, scale, 42);
    run_trial(&t);
}

/* Equal terms round the same way each time. One running sum of these is off by 1e-4 or more. */
static void try_long_sums(void)
{
    const int64_t depth = 100003;
    const double term = 0.1, tolerance = 2e-5;
    const uint32_t known = 1U << LNX_LAYER_W | 1U << LNX_LAYER_W_SCALE;
    for (int64_t rows = 1; rows <= 4; rows += 3) {
        for (int64_t form = 0, columns = 5; form < 4; form++, columns = form < 3 ? 5 : 1)
            run_trial(&(trial){&lnx_op_matmul,
                               {.dtype = LNX_FLOAT32, .layer.transposed_w = form == 2},
                               {RANDOM(LNX_FLOAT32, term, term, rows, depth),
                                RANDOM(LNX_FLOAT32, 1, 1, form == 2 ? columns : depth,
                                       form == 2 ? depth : columns)},
                               form ? 0 : known,
                               form == 3 ? "planar"
                               : form    ? "batched"
                                         : "gemm",
                               tolerance});
        trial t = {&lnx_op_lowbit_matmul,
                   {.dtype = LNX_FLOAT32, .layer.block = 8},
                   {RANDOM(LNX_FLOAT32, term, term, rows, depth), RANDOM(LNX_INT4, 1, 1, depth, 1)},
                   known,
                   "packed",
                   tolerance};
        t.in[LNX_LAYER_W_SCALE] = RANDOM(LNX_FLOAT32, 1, 1, 1);
        run_trial(&t);
        t.attrs = (lnx_attrs){.kind = LNX_LOWBIT_INT8, .dtype = LNX_FLOAT32, .layer.block = 16};
        t.in[LNX_LAYER_X] = RANDOM(LNX_FLOAT32, term, term, rows, depth);
        t.in[LNX_LAYER_W] = RANDOM(LNX_INT4, 1, 1, depth, 1);
        t.in[LNX_LAYER_W_SCALE] = RANDOM(LNX_FLOAT32, 1, 1, 1);
        run_trial(&t);
    }
    static const struct {
        int32_t groups, filters;
        const char *executor;
    } forms[] = {{1, 2, "planar"}, {1, 9, "gemm"}, {5, 5, "depthwise"}};
    for (size_t i = 0; i < LNX_COUNT_OF(forms); i++)
        run_trial(
            &(trial){&lnx_op_conv,
                     {.layer.group = forms[i].groups, .dtype = LNX_FLOAT32, .window = plain_window},
                     {RANDOM(LNX_FLOAT32, term, term, 1, 1000, 52, forms[i].groups),
                      RANDOM(LNX_FLOAT32, 1, 1, forms[i].filters, 1, 1000, 51)},
                     known,
                     forms[i].executor,
                     tolerance});
}

/* A depthwise layer may take an image of one column as a line. */
static void try_column(void)
{
    trial t = {.op = one_in(2) ? &lnx_op_conv : &lnx_op_qconv,
               .attrs = {.layer.group = 21, .window = plain_window}};
    const int64_t taps = ONE_OF(1, 4, 15);
    t.attrs.window.stride[0] = (int32_t)ONE_OF(1, 2);
    t.attrs.window.dilation[0] = (int32_t)ONE_OF(1, 3);
    t.attrs.window.pad_before[0] = (int32_t)ONE_OF(0, 5);
    add_operands(&t, 4, (int64_t[]){2, 70, 1, 21}, 4, (int64_t[]){21, 1, taps, 1}, 21);
    finish(&t, 21, (double)taps, "depthwise");
}

/* Bytes that are summed as floats are exact only in blocks. */
static void try_long_integer_sums(void)
{
    trial t = {
        &lnx_op_qconv,
        {.layer.group = 5, .dtype = LNX_INT32, .window = plain_window},
        {RANDOM(LNX_UINT8, 253, 255, 1, 31, 30, 5), RANDOM(LNX_UINT8, 253, 255, 5, 1, 30, 21)},
        1U << LNX_LAYER_W,
        "depthwise"};
    run_trial(&t);
}

/* Integers take Winograd's method on some instruction sets only, and so another epilogue. */
static void try_negative_zero(void)
{
    trial t = {&lnx_op_qconv,
               {.layer.group = 1, .dtype = LNX_FLOAT32, .window = plain_window},
               {RANDOM(LNX_UINT8, 0, 0, 1, 23, 23, 80), RANDOM(LNX_INT8, -9, 9, 64, 80, 3, 3)},
               1U << LNX_LAYER_W | 1U << LNX_LAYER_W_ZERO,
               "winograd or gemm"};
    t.in[LNX_LAYER_W_ZERO] = RANDOM(LNX_INT8, 1, 1, 1);
    t.in[LNX_LAYER_SCALE] = RANDOM(LNX_FLOAT32, -1, -1, 1);
    run_trial(&t);
}

int main(void)
{
    static const double extremes[] = {-INFINITY, INFINITY, NAN, -3.4e38, 1e20};
    for (size_t i = 0; i < LNX_COUNT_OF(extremes); i++) {
        try_winograd_extreme(extremes[i], false, 14);
        try_winograd_extreme(extremes[i], false, 24);
        try_winograd_extreme(extremes[i], true, 14);
        try_blocked_extreme(LNX_LOWBIT_FLOAT, extremes[i], 0.01);
        try_blocked_extreme(LNX_LOWBIT_INT8, extremes[i], 0.01);
    }
    try_winograd_extreme(1e5, false, 24);
    try_winograd_integers();
    try_blocked_extreme(LNX_LOWBIT_FLOAT, 1, INFINITY);
    try_long_sums();
    try_long_integer_sums();
    try_negative_zero();
    for (int i = 0; i < 18; i++)
        try_winograd(i % 3, i < 16 ? 7 : 57);
    for (int i = 0; i < 16; i++)
        try_short_sums((int8_t[]){-128, 127, -64, 64}[i % 4], 1 << i / 4);
    try_misleading_sample();
    try_winograd_limit(114);
    try_winograd_limit(-114);
    try_winograd_limit(-115);
    for (int i = 0; i < 300; i++)
        try_blocked(i < 292 ? ONE_OF(1, 1, 2, 3, 4, 5, 9) : awkward_size(300),
                    awkward_size(i % 9 ? 100 : 700), awkward_size(150));
    for (int i = 0; i < 250; i++) {
        try_convolution(ONE_OF(1, 1, 2, 3), awkward_size(20), awkward_size(70), 10);
        try_convolution(awkward_size(70) + 1, 1, 1, 20);
        try_product(awkward_size(30), awkward_size(100), awkward_size(150));
    }
    for (int i = 0; i < 25; i++) { /* Several blocks of rows, chunks of weights and segments. */
        try_convolution(1, awkward_size(4), awkward_size(20), 300);
        try_convolution(1, awkward_size(400), awkward_size(20), 4);
        try_convolution(awkward_size(300) + 1, 1, 1, 40);
        try_column();
        try_product(awkward_size(400), awkward_size(20), awkward_size(80));
        try_product(awkward_size(30), awkward_size(2500), awkward_size(80));
    }
    check_plain_configs_ran();
    for (int i = 0; i < 12; i++)
        try_dilated((int)ONE_OF(1, 2, 2, 3), random_int(32, 40), 8 + awkward_size(70));
    for (int64_t depth = 1; depth <= 8; depth++) {
        try_shallow_product(awkward_size(300), depth, 64 + awkward_size(600));
        try_packing_in_run(101 * depth, 15 + awkward_size(70));
    }
    return 0;
}
