/* resize and pad, whose executors give the reference evaluator's numbers exactly. */
#include <math.h>

#include "base/element.h"
#include "trial.h"

/* A shape of up to about that many elements, in which any axis may be the long one. */
static int random_shape(int64_t *dims, int64_t elements)
{
    int rank = (int)random_int(1, 5), first = (int)random_int(0, rank - 1);
    for (int i = 0; i < rank; i++) {
        int64_t size = i || one_in(2) ? random_int(1, 9) : awkward_size(elements);
        dims[(first + i) % rank] = size = size < elements ? size : elements;
        elements /= size;
    }
    return rank;
}

static lnx_tensor random_image(lnx_dtype dtype, int64_t elements)
{
    int64_t dims[5];
    int rank = random_shape(dims, elements);
    double low = dtype == LNX_UINT8 ? 0 : -128;
    lnx_tensor x = random_tensor(dtype, rank, dims, low, low + 255);
    for (int i = 0; dtype == LNX_FLOAT32 && i < 3 && one_in(2); i++)
        lnx_set_real(&x, (size_t)random_int(0, (int64_t)lnx_tensor_count(&x) - 1),
                     (double[]){NAN, INFINITY, -0.0}[random_int(0, 2)]);
    return x;
}

static void try_resize(int kind, lnx_dtype dtype, int64_t elements)
{
    trial t = {&lnx_op_resize,
               {kind, .resize = {(int32_t)random_int(0, LNX_CROP), (int32_t)random_int(0, 4),
                                 LNX_STRETCH, one_in(2), one_in(3), -0.75F, 7}},
               {random_image(dtype, elements)},
               0xE,
               kind == LNX_RESIZE_NEAREST ? "copy" : "separable"};
    int rank = t.in[0].rank;
    int64_t sizes[5], growth = 1, factor = one_in(4) ? random_int(2, 3) : 0;
    for (int axis = 0; axis < rank; axis++) {
        int64_t size = t.in[0].dims[axis], most = growth > 4 ? 1 : 4;
        sizes[axis] = ONE_OF(size, size, size * random_int(1, most), random_int(1, size),
                             random_int(1, size * most), size / 99 + 1);
        if (factor) /* The usual upsampling of the last two axes. */
            sizes[axis] = axis + 2 < rank ? size : size * factor;
        growth *= (sizes[axis] + size - 1) / size;
    }
    t.in[3] = int_list(rank, sizes);
    if (t.attrs.resize.coordinates == LNX_CROP)
        t.in[1] = RANDOM(LNX_FLOAT32, one_in(4) ? -0.2 : 0, 1, 2 * (int64_t)rank);
    run_trial(&t);
}

static void try_pad(int kind, lnx_dtype dtype, int64_t elements)
{
    trial t = {&lnx_op_pad, {.kind = kind}, {random_image(dtype, elements)}, 2, "copy"};
    int rank = t.in[0].rank;
    int64_t pads[10] = {0};
    for (int i = 0; i < 3; i++)
        pads[random_int(0, 2 * rank - 1)] = random_int(-3, i ? 3 : 12);
    t.in[1] = int_list(2 * rank, pads);
    if (one_in(2))
        t.in[2] = RANDOM(dtype, 1, 99, 1);
    lnx_tensor result;
    if (infer_trial(&t, &result))
        run_trial(&t);
}

int main(void)
{
    for (int i = 0; i < 400; i++) {
        int64_t elements = i % 13 ? 300 : 9000;
        lnx_dtype moved = (lnx_dtype)ONE_OF(LNX_UINT8, LNX_INT16, LNX_FLOAT32, LNX_INT64);
        try_pad(i % 4, moved, elements);
        try_resize(LNX_RESIZE_NEAREST, moved, elements);
        try_resize(i % 2 ? LNX_RESIZE_LINEAR : LNX_RESIZE_CUBIC,
                   (lnx_dtype)ONE_OF(LNX_FLOAT32, LNX_FLOAT32, LNX_FLOAT64, LNX_UINT8, LNX_INT8),
                   elements);
    }
    return 0;
}
