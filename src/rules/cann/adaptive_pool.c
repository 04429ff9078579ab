/* PyTorch's adaptive pools. Of o cells along n pixels, cell i covers floor(i * n / o) up to
 * ceil((i + 1) * n / o). */
#include "base/element.h"
#include "rules/detection/operands.h"

enum { ROWS = -2, COLUMNS = -1 };

static bool takes_max(const lnx_node_context *n)
{
    return n->rule->variant == LNX_POOL_MAX;
}

static lnx_term *read_cells(lnx_node_context *n)
{
    int64_t pair[2] = {1, 1};
    lnx_term *given = n->input_count > 1 ? n->arguments[1] : NULL;
    if (!given && !lnx_attr_pair(n, "output_size", pair))
        lnx_invalid(n->b, "the required attribute output_size is missing");
    if (!given)
        return lnx_term_ints(n, pair, 2);
    given = APPLY("Expand", lnx_apply_cast(n, given, LNX_INT64), INTS(2));
    return lnx_term_with_shape(n, LNX_AN_INPUT, given, INTS(2));
}

/* Returns a standard pool if the windows are known to tile the image, and else NULL. */
static lnx_term *pool_evenly(lnx_node_context *n, lnx_term *x, const lnx_value *cells)
{
    const lnx_tensor *type = lnx_term_type(x);
    if (n->b->status || type->rank != 4 || !lnx_is_constant(cells))
        return NULL;
    const int64_t counts[] = {lnx_get_int(&cells->type, 0), lnx_get_int(&cells->type, 1)};
    if (counts[0] == 1 && counts[1] == 1)
        return APPLY(takes_max(n) ? "GlobalMaxPool" : "GlobalAveragePool", x);
    int64_t kernel[2];
    for (int axis = 0; axis < 2; axis++) {
        if (type->dims[2 + axis] < 1 || counts[axis] < 1 || type->dims[2 + axis] % counts[axis])
            return NULL;
        kernel[axis] = type->dims[2 + axis] / counts[axis];
    }
    return LNX_APPLY(
        n, takes_max(n) ? "MaxPool" : "AveragePool",
        LNX_WITH(LNX_INT_LIST("kernel_shape", kernel, 2), LNX_INT_LIST("strides", kernel, 2)), x);
}

/* Pools along one axis. Each window is gathered at the length of the longest, and repeats its last
 * pixel for that. If sources is not NULL, it is set to where on the axis each maximum first is. */
static lnx_term *pool_along(lnx_node_context *n, lnx_term *x, lnx_term *cells, int64_t axis,
                            lnx_term **sources)
{
    lnx_term *count = APPLY("Gather", cells, lnx_term_scalar(n, LNX_INT64, (double)axis));
    count = lnx_term_in_range(n, LNX_A_SIZE, count, 1, NULL);
    lnx_term *size = lnx_term_size(n, x, axis), *one = lnx_term_scalar(n, LNX_INT64, 1);
    lnx_term *scaled = APPLY("Mul", APPLY("Unsqueeze", lnx_term_iota(n, count), INTS(1)), size);
    lnx_term *first = APPLY("Div", scaled, count);
    lnx_term *last = APPLY("Div", APPLY("Add", scaled, APPLY("Sub", size, one)), count);
    lnx_term *lengths = APPLY("Add", APPLY("Sub", last, first), one);
    const lnx_onnx_attribute dropped = LNX_INT("keepdims", 0);
    lnx_term *steps = lnx_term_iota(n, LNX_APPLY(n, "ReduceMax", LNX_WITH(dropped), lengths));
    x = APPLY_ALONG("Gather", axis, x, APPLY("Min", APPLY("Add", first, steps), last));

    /* This shape spreads a number for each cell over the result. */
    lnx_term *by_cell = axis == ROWS ? INTS(-1, 1) : INTS(-1);
    if (sources) {
        lnx_term *best = LNX_APPLY(n, "ArgMax", LNX_WITH(LNX_INT("axis", axis), dropped), x);
        *sources = APPLY("Add", best, APPLY("Reshape", first, by_cell));
    }
    if (takes_max(n))
        return LNX_APPLY(n, "ReduceMax", LNX_WITH(LNX_INT_LIST("axes", &axis, 1), dropped), x);
    lnx_term *is_inside = APPLY("Less", steps, lengths);
    is_inside = axis == ROWS ? APPLY("Unsqueeze", is_inside, INTS(2)) : is_inside;
    x = LNX_APPLY(n, "ReduceSum", LNX_WITH(dropped), APPLY("Where", is_inside, x, FLOAT(0)),
                  INTS(axis));
    return APPLY("Div", x, FLOAT32(APPLY("Reshape", lengths, by_cell)));
}

/* Rows go first, since they are gathered whole. For indices the columns do, so that the earliest of
 * equal pixels wins. */
static void expand_adaptive_pool(lnx_node_context *n)
{
    lnx_term *x = lnx_float32_input(n, 0), *cells = read_cells(n), *y;
    if (lnx_wants(n, 1)) {
        lnx_term *rows, *columns;
        y = pool_along(n, pool_along(n, x, cells, COLUMNS, &columns), cells, ROWS, &rows);
        columns = APPLY_ALONG("GatherElements", ROWS, columns, rows);
        n->results[1] = APPLY("Add", columns, APPLY("Mul", rows, lnx_term_size(n, x, COLUMNS)));
    } else {
        y = pool_evenly(n, x, cells->value);
        y = y ? y : pool_along(n, pool_along(n, x, cells, ROWS, NULL), cells, COLUMNS, NULL);
    }
    lnx_set_float_result(n, 0, y);
}

const lnx_rule lnx_adaptive_pool_rules[] = {
    LNX_VENDOR_RULE("AdaptiveAvgPool2d", {1, 2}, {1, 1}, "", .variant = LNX_POOL_AVERAGE,
                    .expand = expand_adaptive_pool),
    LNX_VENDOR_RULE("AdaptiveMaxPool2d", {1, 1}, {1, 2}, "", .variant = LNX_POOL_MAX,
                    .expand = expand_adaptive_pool),
    {0},
};
