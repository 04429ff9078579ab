#include "rules/detection/deformable.h"

#include "rules/detection/operands.h"

void lnx_deform_convolve(lnx_node_context *n, const lnx_deformation *settings, lnx_term *w,
                         lnx_term *offset, lnx_term *bias, lnx_term *mask)
{
    lnx_term *y = LNX_APPLY(n, "DeformConv",
                            LNX_WITH(LNX_INT_LIST("dilations", settings->dilations, 2),
                                     LNX_INT("group", settings->group),
                                     LNX_INT("offset_group", settings->offset_group),
                                     LNX_INT_LIST("pads", settings->pads, 4),
                                     LNX_INT_LIST("strides", settings->strides, 2)),
                            lnx_float32_input(n, 0), w, offset, bias, mask);
    lnx_set_float_result(n, 0, y);
}

enum { VALUE, SHAPES, STARTS, LOCATIONS, WEIGHTS };
enum { LEVEL_AXIS = 3, MAX_LEVELS = 64 /* Models have up to 5. */ };

static int64_t count_levels(lnx_node_context *n)
{
    int64_t count = -1;
    for (int i = SHAPES; i <= WEIGHTS && count < 0; i++)
        count = lnx_dim(&n->in[i]->type, i < LOCATIONS ? 0 : LEVEL_AXIS);
    if (count >= 1 && count <= MAX_LEVELS)
        return count;
    lnx_unsupported(n->b, "it needs a fixed number of levels, from 1 to %d", MAX_LEVELS);
    return 1;
}

/* Turns [N, rows, M, rest...] into [N * M, rows, rest...]. */
static lnx_term *heads_as_images(lnx_node_context *n, lnx_term *x)
{
    x = lnx_move_axis(n, x, 2, 1);
    return RESHAPE(x, APPLY("Mul", lnx_term_sizes(n, x, 0, 1), lnx_term_sizes(n, x, 1, 2)),
                   lnx_term_sizes(n, x, 2, INT64_MAX));
}

/* Gives [N * M, Q, D] from a map [N * M, h, w, D]. A run sums the points as it reads them. */
static lnx_term *sum_points(lnx_node_context *n, lnx_term *map, lnx_term *grid, lnx_term *weights)
{
    if (!lnx_is_export(n))
        return lnx_term_of(n,
                           LNX_EMIT(n->b, &lnx_op_sample, &(lnx_attrs){.kind = LNX_RESIZE_LINEAR},
                                    map->value, grid->value, weights->value));
    lnx_term *points = APPLY("GridSample", lnx_move_axis(n, map, 3, 1), grid);
    points = APPLY("Mul", points, APPLY("Unsqueeze", weights, INTS(1)));
    return lnx_move_axis(
        n, LNX_APPLY(n, "ReduceSum", LNX_WITH(LNX_INT("keepdims", 0)), points, INTS(3)), 1, 2);
}

lnx_term *lnx_deformable_attention(lnx_node_context *n)
{
    const int64_t levels = count_levels(n);
    lnx_term *in[WEIGHTS + 1];
    lnx_term *const shapes[] = {INTS(-1, -1, -1, -1), INTS(levels, 2), INTS(levels),
                                INTS(-1, -1, -1, levels, -1, 2), INTS(-1, -1, -1, levels, -1)};
    for (size_t i = 0; i <= WEIGHTS; i++) {
        in[i] = i == SHAPES || i == STARTS ? lnx_apply_cast(n, n->arguments[i], LNX_INT64)
                                           : lnx_float32_input(n, i);
        in[i] = lnx_term_with_shape(n, LNX_AN_INPUT, in[i], shapes[i]);
    }
    lnx_term *value = heads_as_images(n, in[VALUE]), *sum = NULL;
    lnx_term *grids = APPLY("Sub", APPLY("Mul", in[LOCATIONS], FLOAT(2)), FLOAT(1));
    for (int64_t i = 0; i < levels; i++) {
        lnx_term *level = lnx_term_scalar(n, LNX_INT64, (double)i);
        lnx_term *shape = APPLY("Gather", in[SHAPES], level);
        lnx_term *start = lnx_apply_slice(n, in[STARTS], 0, i, i + 1);
        lnx_term *area =
            APPLY("Mul", lnx_apply_slice(n, shape, 0, 0, 1), lnx_apply_slice(n, shape, 0, 1, 2));
        lnx_term *map = APPLY("Slice", value, start, APPLY("Add", start, area), INTS(1));
        map = RESHAPE(map, lnx_term_sizes(n, value, 0, 1), shape, lnx_term_sizes(n, value, 2, 3));
        lnx_term *grid = heads_as_images(n, APPLY_ALONG("Gather", LEVEL_AXIS, grids, level));
        lnx_term *weights =
            heads_as_images(n, APPLY_ALONG("Gather", LEVEL_AXIS, in[WEIGHTS], level));
        sum = lnx_apply_sum(n, sum, sum_points(n, map, grid, weights));
    }
    sum = RESHAPE(sum, lnx_term_sizes(n, in[VALUE], 0, 1), lnx_term_sizes(n, in[VALUE], 2, 3),
                  lnx_term_sizes(n, sum, 1, 3));
    return lnx_move_axis(n, sum, 1, 2);
}
