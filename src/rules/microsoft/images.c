/* CropAndResize and ConvTransposeWithDynamicPads. */
#include "rules/expansion.h"

enum { IMAGES, BOXES, BATCH_INDICES, CROP_SIZE };

/* The samples of each box along one axis of the image. They broadcast to [boxes, height, width]. */
typedef struct samples {
    lnx_term *is_inside;
    lnx_term *pixels[2], *fraction; /* The pixels on either side, and the weight of the second. */
} samples;

/* The samples run from one edge of the box to the other, and a lone one lies in the middle. Whether
 * one is inside turns on its rounding, so the arithmetic is onnxruntime's, step by step. */
static lnx_term *place_samples(lnx_node_context *n, int64_t axis, lnx_term *last_pixel)
{
    lnx_term **in = n->arguments, *boxes = FLOAT32(in[BOXES]);
    lnx_term *start = lnx_apply_slice(n, boxes, 1, axis, axis + 1);
    lnx_term *end = lnx_apply_slice(n, boxes, 1, axis + 2, axis + 3);
    lnx_term *count = APPLY("Gather", in[CROP_SIZE], lnx_term_scalar(n, LNX_INT64, (double)axis));
    lnx_term *steps = FLOAT32(lnx_term_iota(n, lnx_apply_cast(n, count, LNX_INT64)));
    lnx_term *last = lnx_apply_scalar(n, "Sub", FLOAT32(count), 1);
    lnx_term *stride = APPLY("Div", APPLY("Mul", APPLY("Sub", end, start), last_pixel), last);
    lnx_term *offsets = APPLY("Mul", steps, stride);
    lnx_term *places = APPLY("Add", APPLY("Mul", start, last_pixel), offsets);
    lnx_term *middle = lnx_apply_scalar(n, "Mul", APPLY("Add", start, end), 0.5);
    end = APPLY("Where", lnx_apply_scalar(n, "Less", last, 1), middle, end);
    lnx_term *is_last = APPLY("Equal", steps, last);
    places = APPLY("Where", is_last, APPLY("Mul", end, last_pixel), places);
    return APPLY("Unsqueeze", places, INTS(2 - axis));
}

static samples find_samples(lnx_node_context *n, int64_t axis, bool takes_nearest)
{
    lnx_term *size = FLOAT32(lnx_term_size(n, n->arguments[IMAGES], axis + 2));
    lnx_term *last_pixel = lnx_apply_scalar(n, "Sub", size, 1);
    lnx_term *places = place_samples(n, axis, last_pixel);
    samples s = {.is_inside = APPLY("LessOrEqual", places, last_pixel)};
    s.is_inside = APPLY("And", s.is_inside, lnx_apply_scalar(n, "GreaterOrEqual", places, 0));
    places = APPLY("Where", s.is_inside, places, FLOAT(0));
    lnx_term *below = APPLY("Floor", places), *above = APPLY("Ceil", places);
    s.fraction = APPLY("Sub", places, below);
    if (takes_nearest)
        below = APPLY("Where", lnx_apply_scalar(n, "Less", s.fraction, 0.5), below, above);
    s.pixels[0] = lnx_apply_cast(n, below, LNX_INT64);
    s.pixels[1] = lnx_apply_cast(n, above, LNX_INT64);
    s.fraction = APPLY("Unsqueeze", s.fraction, INTS(3));
    return s;
}

static lnx_term *interpolate(lnx_node_context *n, lnx_term *const pair[2], lnx_term *fraction)
{
    return APPLY("Add", pair[0], APPLY("Mul", APPLY("Sub", pair[1], pair[0]), fraction));
}

static void expand_crop_and_resize(lnx_node_context *n)
{
    const bool takes_nearest = lnx_attr_choice(n, "mode", "bilinear nearest");
    lnx_term *x = lnx_apply_transpose(n, FLOAT32(n->arguments[IMAGES]), (int64_t[]){0, 2, 3, 1}, 4);
    lnx_term *table = APPLY_ALONG("Flatten", 3, x), *width = lnx_term_size(n, x, 2);
    lnx_term *images = lnx_apply_cast(n, n->arguments[BATCH_INDICES], LNX_INT64);
    images = lnx_term_in_range(n, LNX_AN_INPUT, images, 0, lnx_term_size(n, x, 0));
    images = APPLY("Unsqueeze", images, INTS(1, 2));
    lnx_term *first_rows = APPLY("Mul", images, lnx_term_size(n, x, 1)), *rows[2], *corners[2];
    const samples down = find_samples(n, 0, takes_nearest),
                  across = find_samples(n, 1, takes_nearest);
    for (int i = 0; i < 2; i++) {
        lnx_term *starts = APPLY("Mul", APPLY("Add", first_rows, down.pixels[i]), width);
        for (int j = 0; j < 2; j++)
            corners[j] = APPLY("Gather", table, APPLY("Add", starts, across.pixels[j]));
        rows[i] = takes_nearest ? corners[0] : interpolate(n, corners, across.fraction);
    }
    lnx_term *y = takes_nearest ? rows[0] : interpolate(n, rows, down.fraction);
    lnx_term *is_inside =
        APPLY("Unsqueeze", APPLY("And", down.is_inside, across.is_inside), INTS(3));
    y = APPLY("Where", is_inside, y, FLOAT(lnx_attr_float(n, "extrapolation_value")));
    lnx_set_float_result(n, 0, lnx_apply_transpose(n, y, (int64_t[]){0, 3, 1, 2}, 4));
}

/* Padding only cuts the edges off the result. */
static void expand_conv_transpose(lnx_node_context *n)
{
    lnx_term **in = n->arguments, *pads[2];
    lnx_term *y = LNX_APPLY(n, "ConvTranspose", lnx_own_attributes(n, ""), in[0], in[1], in[3]);
    n->results[0] = y;
    if (!in[2] || lnx_attr_choice(n, "auto_pad", "NOTSET VALID SAME_UPPER SAME_LOWER"))
        return;
    lnx_apply_split(n, in[2], 0, NULL, pads, 2);
    lnx_term *ends = APPLY("Sub", lnx_term_sizes(n, y, 2, INT64_MAX), pads[1]);
    lnx_term *axes = lnx_term_iota(n, lnx_term_size(n, ends, 0));
    n->results[0] = APPLY("Slice", y, pads[0], ends, lnx_apply_scalar(n, "Add", axes, 2));
}

const lnx_rule lnx_microsoft_image_rules[] = {
    LNX_RULE("ConvTransposeWithDynamicPads", 1, 1, {2, 4}, {1, 1},
             "auto_pad:s=NOTSET dilations:I group:i=1 kernel_shape:I output_padding:I strides:I",
             .expand = expand_conv_transpose),
    LNX_RULE("CropAndResize", 1, 1, {4, 4}, {1, 1}, "extrapolation_value:f=0 mode:s=bilinear",
             .expand = expand_crop_and_resize),
    {0},
};
