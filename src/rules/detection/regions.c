#include "rules/detection/regions.h"

#include <math.h>

#include "rules/detection/operands.h"

enum { HALF_PIXEL_OPSET = 16 }; /* Where RoiAlign gained coordinate_transformation_mode. */

/* A bin costs the square of the samples, and models use up to 4. They have up to 5 levels. */
enum { MAX_SAMPLES = 256, MAX_LEVELS = 32 };

typedef struct regions {
    lnx_term *images, *boxes;
} regions;

static regions read_regions(lnx_node_context *n, size_t input, const lnx_roi_pooling *pooling)
{
    if (pooling->samples > MAX_SAMPLES)
        lnx_unsupported(n->b, "the samples of a bin's side are above the limit of %d", MAX_SAMPLES);
    const int64_t width = pooling->rotated ? 5 : 4;
    n->applied_opset = HALF_PIXEL_OPSET;
    lnx_term *parts[2];
    lnx_term *rois =
        lnx_term_with_shape(n, LNX_AN_INPUT, lnx_float32_input(n, input), INTS(-1, 1 + width));
    lnx_apply_split(n, rois, 1, INTS(1, width), parts, 2);
    lnx_term *images = lnx_apply_cast(n, APPLY("Squeeze", parts[0], INTS(1)), LNX_INT64);
    if (pooling->clockwise)
        parts[1] = APPLY("Mul", parts[1], FLOAT32(INTS(1, 1, 1, 1, -1)));
    return (regions){images, parts[1]};
}

static lnx_term *apply_standard(lnx_node_context *n, lnx_term *x, regions r, float scale,
                                const lnx_roi_pooling *pooling)
{
    const char *mode = pooling->aligned ? "half_pixel" : "output_half_pixel";
    return LNX_APPLY(n, "RoiAlign",
                     LNX_WITH(LNX_TEXT("coordinate_transformation_mode", mode),
                              LNX_INT("output_height", pooling->bins[0]),
                              LNX_INT("output_width", pooling->bins[1]),
                              LNX_INT("sampling_ratio", lnx_clamp(pooling->samples, 0, INT32_MAX)),
                              LNX_FLOAT("spatial_scale", scale)),
                     x, r.boxes, r.images);
}

/* ---- An export of what RoiAlign cannot say. Its tensors broadcast to [R, bins..., samples..., C],
 * where every box has as many samples as the one with the most. ---- */

enum { BIN_AXIS = 1, SAMPLE_AXIS = 3, RANK = 6 };

static lnx_term *along(lnx_node_context *n, lnx_term *vector, int axis)
{
    int64_t shape[RANK] = {1, 1, 1, 1, 1, 1};
    shape[axis] = -1;
    return APPLY("Reshape", vector, lnx_term_ints(n, shape, RANK));
}

static lnx_term *column(lnx_node_context *n, lnx_term *boxes, int index)
{
    return along(n, lnx_apply_slice(n, boxes, 1, index, index + 1), 0);
}

typedef struct side {
    lnx_term *centre, *positions, *samples, *is_sample;
} side;

/* Axis 0 is the rows. This is the arithmetic of the core operator roi_pool. */
static side lay_samples(lnx_node_context *n, lnx_term *boxes, int axis,
                        const lnx_roi_pooling *pooling)
{
    lnx_term *shift = FLOAT(pooling->aligned ? 0.5 : 0), *length = column(n, boxes, 2 + !axis);
    lnx_term *first = APPLY("Sub", column(n, boxes, !axis), shift);
    if (!pooling->rotated)
        length = APPLY("Sub", APPLY("Sub", length, shift), first);
    if (!pooling->aligned)
        length = APPLY("Max", length, FLOAT(1));
    lnx_term *bin = APPLY("Div", length, FLOAT(pooling->bins[axis]));
    lnx_term *samples =
        pooling->samples > 0 ? along(n, FLOAT(pooling->samples), 0) : APPLY("Ceil", bin);
    lnx_term *most = APPLY_ALONG("Concat", 0, samples, along(n, FLOAT(1), 0));
    most = LNX_APPLY(n, "ReduceMax", LNX_WITH(LNX_INT("keepdims", 0)), most);
    lnx_term *steps = along(n, APPLY("Range", FLOAT(0), most, FLOAT(1)), SAMPLE_AXIS + axis);
    lnx_term *bins = APPLY("Range", FLOAT(0), FLOAT(pooling->bins[axis]), FLOAT(1));
    lnx_term *start = pooling->rotated ? APPLY("Mul", length, FLOAT(-0.5)) : first;
    start = APPLY("Add", start, APPLY("Mul", along(n, bins, BIN_AXIS + axis), bin));
    lnx_term *is_sample = APPLY("Less", steps, samples);
    samples = APPLY("Max", samples, FLOAT(1));
    steps = APPLY("Div", APPLY("Mul", APPLY("Add", steps, FLOAT(0.5)), bin), samples);
    return (side){first, APPLY("Add", start, steps), samples, is_sample};
}

/* Reads the image at each point by RoiAlign's rule for the border, as a box of one pixel. */
static lnx_term *read_points(lnx_node_context *n, lnx_term *image, lnx_term *images, lnx_term *x,
                             lnx_term *y)
{
    lnx_term *shape = APPLY("Shape", APPLY("Add", x, y));
    x = APPLY("Expand", x, shape);
    y = APPLY("Expand", y, shape);
    regions pixels = {.images =
                          APPLY("Reshape", APPLY("Expand", along(n, images, 0), shape), INTS(-1))};
    pixels.boxes = APPLY("Sub", APPLY_ALONG("Concat", -1, x, y, x, y), FLOAT(0.5));
    pixels.boxes = APPLY("Reshape", pixels.boxes, INTS(-1, 4));
    lnx_term *values =
        apply_standard(n, image, pixels, 1, &(lnx_roi_pooling){{1, 1}, .samples = 1});
    return RESHAPE(values, lnx_apply_slice(n, shape, 0, 0, -1), lnx_term_sizes(n, image, 1, 2));
}

static lnx_term *expand_samples(lnx_node_context *n, lnx_term *image, regions r, float scale,
                                const lnx_roi_pooling *pooling)
{
    lnx_term *boxes = APPLY("Mul", r.boxes, FLOAT(scale));
    const side rows = lay_samples(n, boxes, 0, pooling),
               columns = lay_samples(n, boxes, 1, pooling);
    lnx_term *v = rows.positions, *u = columns.positions, *y = v, *x = u;
    if (pooling->rotated) {
        lnx_term *angle = column(n, r.boxes, 4);
        lnx_term *cosine = APPLY("Cos", angle), *sine = APPLY("Sin", angle);
        y = APPLY("Add", APPLY("Sub", APPLY("Mul", v, cosine), APPLY("Mul", u, sine)), rows.centre);
        x = APPLY("Add", APPLY("Add", APPLY("Mul", v, sine), APPLY("Mul", u, cosine)),
                  columns.centre);
    }
    lnx_term *is_sample = APPLY("And", rows.is_sample, columns.is_sample);
    lnx_term *values = APPLY("Where", is_sample, read_points(n, image, r.images, x, y),
                             FLOAT(pooling->takes_max ? -INFINITY : 0));
    const int64_t axes[] = {SAMPLE_AXIS, SAMPLE_AXIS + 1};
    if (pooling->takes_max) {
        const lnx_onnx_attribute *over = LNX_WITH(LNX_INT_LIST("axes", axes, 2));
        lnx_term *has_samples =
            APPLY("Slice", is_sample, INTS(0, 0), INTS(1, 1), lnx_term_ints(n, axes, 2));
        values = APPLY("Where", has_samples, LNX_APPLY(n, "ReduceMax", over, values), FLOAT(0));
    } else {
        values = APPLY("Div", APPLY("ReduceSum", values, lnx_term_ints(n, axes, 2)),
                       APPLY("Mul", rows.samples, columns.samples));
    }
    return lnx_move_axis(n, APPLY("Squeeze", values, lnx_term_ints(n, axes, 2)), 3, 1);
}

/* ---- Pooling ---- */

static lnx_term *pool(lnx_node_context *n, size_t input, regions r, float scale,
                      const lnx_roi_pooling *pooling)
{
    lnx_term *x = lnx_float32_input(n, input);
    if (!pooling->takes_max && !pooling->rotated)
        return apply_standard(n, x, r, scale, pooling);
    if (lnx_is_export(n))
        return expand_samples(n, x, r, scale, pooling);
    const lnx_attrs attrs = {.kind = pooling->takes_max ? LNX_ROI_MAX_SAMPLE : LNX_ROI_AVERAGE,
                             .roi_pool = {scale,
                                          {pooling->bins[0], pooling->bins[1]},
                                          pooling->samples > 0 ? pooling->samples : 0,
                                          pooling->aligned,
                                          pooling->rotated}};
    lnx_value *y = LNX_EMIT(n->b, &lnx_op_roi_pool, &attrs, lnx_to_channels_last(n->b, x->value, 4),
                            r.boxes->value, r.images->value);
    return lnx_term_of(n, lnx_to_channels_first(n->b, y, 4));
}

void lnx_pool_regions(lnx_node_context *n, const lnx_roi_pooling *pooling)
{
    const float scale = lnx_attr_float(n, "spatial_scale");
    lnx_set_float_result(n, 0, pool(n, 0, read_regions(n, 1, pooling), scale, pooling));
}

/* A box's level is floor(log2(sqrt(w * h) / finest_scale + 1e-6)), clamped, which is the number of
 * powers of two that the logarithm's argument reaches. */
static lnx_term *choose_levels(lnx_node_context *n, lnx_term *sides, size_t count)
{
    float powers[MAX_LEVELS] = {NAN}; /* Nothing reaches the first. */
    for (size_t level = 1; level < count; level++)
        powers[level] = ldexpf(1, (int)level);
    lnx_term *size = APPLY("Sqrt", APPLY("Mul", lnx_apply_slice(n, sides, 1, 0, 1),
                                         lnx_apply_slice(n, sides, 1, 1, 2)));
    size = APPLY("Div", size, FLOAT(lnx_attr_number(n, "finest_scale", 56)));
    lnx_term *reaches =
        APPLY("GreaterOrEqual", APPLY("Add", size, FLOAT(1e-6)),
              lnx_term_constant(n, &(lnx_tensor){LNX_FLOAT32, 1, {(int64_t)count}, powers}));
    return LNX_APPLY(n, "ReduceSum", LNX_WITH(LNX_INT("keepdims", 0)),
                     lnx_apply_cast(n, reaches, LNX_INT32), INTS(1));
}

/* Makes each side (side + 1) * factor - 1 about its centre. */
static lnx_term *resize_boxes(lnx_node_context *n, lnx_term *const corners[2], lnx_term *sides,
                              float factor)
{
    lnx_term *centre = APPLY("Mul", APPLY("Add", corners[0], corners[1]), FLOAT(0.5));
    lnx_term *half = APPLY("Mul", APPLY("Add", sides, FLOAT(1)), FLOAT(factor / 2));
    half = APPLY("Sub", half, FLOAT(0.5));
    return APPLY_ALONG("Concat", 1, APPLY("Sub", centre, half), APPLY("Add", centre, half));
}

/* Each level pools only its own boxes, and the results are then put back in order. */
void lnx_pool_pyramid(lnx_node_context *n, size_t rois, const float *scales, size_t scale_count,
                      const lnx_roi_pooling *pooling)
{
    const size_t count = n->input_count - 1, first = !rois;
    if (count > scale_count || count > MAX_LEVELS) {
        lnx_invalid(n->b,
                    "it has %zu maps and %zu scales, but needs a scale for each, and up to %d",
                    count, scale_count, MAX_LEVELS);
        return;
    }
    for (size_t i = 0; i < n->input_count; i++) {
        if (!n->arguments[i]) {
            lnx_invalid(n->b, "input %zu is left out, but is required", i);
            return;
        }
    }
    regions all = read_regions(n, rois, pooling);
    lnx_term *corners[2], *members[MAX_LEVELS], *pooled[MAX_LEVELS];
    lnx_apply_split(n, all.boxes, 1, NULL, corners, 2);
    lnx_term *sides = APPLY("Sub", corners[1], corners[0]),
             *levels = choose_levels(n, sides, count);
    const float factor = lnx_attr_number(n, "roi_scale_factor", 0);
    if (factor > 0)
        all.boxes = resize_boxes(n, corners, sides, factor);
    for (size_t i = 0; i < count; i++) {
        members[i] = APPLY("NonZero", lnx_apply_scalar(n, "Equal", levels, (double)i));
        members[i] = APPLY("Squeeze", members[i], INTS(0));
        regions own = {.images = APPLY("Gather", all.images, members[i])};
        own.boxes = APPLY("Gather", all.boxes, members[i]);
        pooled[i] = pool(n, first + i, own, scales[i], pooling);
    }
    const lnx_onnx_attribute *by_rows = LNX_WITH(LNX_INT("axis", 0));
    lnx_term *rows = lnx_term_iota(n, lnx_term_size(n, all.boxes, 0));
    rows = APPLY("ScatterElements", rows, lnx_apply(n, "Concat", by_rows, members, count), rows);
    lnx_term *y = APPLY("Gather", lnx_apply(n, "Concat", by_rows, pooled, count), rows);
    n->results[0] = lnx_apply_precision(n, y, n->in[first]->type.dtype);
}
