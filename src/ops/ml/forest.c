/* Evaluates an ensemble of decision trees. */
#include "ops/ml/forest.h"

#include <math.h>

#include "ops/infer.h"

/* LANES descents run side by side, and a tile of rows goes through each tree while that tree is in
 * the cache. The sizes are round figures, which keep a tile within an L2 cache. */
enum { LANES = 8, TILE_ROWS = 256, TILE_BYTES = 128 << 10 };

typedef struct forest {
    const lnx_tree_node *nodes;
    const lnx_vote *votes;
    const double *sets;
    size_t trees, columns, targets, width, tile_rows;
    int kind;
    bool is_double;
} forest;

/* A row in a tile has its columns, and then a total for each target and one to spare. */
static forest forest_of(const lnx_call *call)
{
    forest f = {.nodes = call->in[LNX_FOREST_NODES]->data,
                .votes = call->in[LNX_FOREST_VOTES]->data,
                .sets = call->in[LNX_FOREST_SETS] ? call->in[LNX_FOREST_SETS]->data : NULL,
                .trees = (size_t)call->attrs->forest.trees,
                .columns = 1 + lnx_tensor_bytes(call->in[LNX_FOREST_COLUMNS]) / sizeof(lnx_column),
                .targets = (size_t)call->attrs->forest.targets,
                .kind = call->attrs->forest.aggregate,
                .is_double = call->out[0]->dtype == LNX_FLOAT64};
    f.width = f.columns + f.targets + 1;
    f.tile_rows = lnx_clamp((int64_t)(TILE_BYTES / sizeof(double) / f.width), LANES, TILE_ROWS);
    return f;
}

static lnx_status infer_forest(const lnx_call *call)
{
    const lnx_tensor *x = call->in[LNX_FOREST_X];
    LNX_TRY(lnx_check_family(call, x, LNX_SCALARS));
    if (x->dims[1] >= 0 && x->dims[1] < call->attrs->forest.features)
        return lnx_refuse(call, "the trees read %d features, but the input is %s",
                          call->attrs->forest.features, LNX_TYPE(x));
    lnx_set_type(call->out[0], x->dtype == LNX_FLOAT64 ? LNX_FLOAT64 : LNX_FLOAT32, x);
    call->out[0]->dims[1] = call->attrs->forest.targets;
    return LNX_OK;
}

static void start_row(const lnx_call *call, const forest *f, size_t index, double *row)
{
    const lnx_tensor *x = call->in[LNX_FOREST_X];
    const lnx_column *columns = call->in[LNX_FOREST_COLUMNS]->data;
    size_t first = index * (size_t)x->dims[1];
    row[0] = -INFINITY;
    for (size_t c = 1; c < f->columns; c++) {
        size_t at = first + columns[c - 1].feature;
        double value = x->dtype == LNX_FLOAT32 ? lnx_get_float32(x, at) : lnx_get_real(x, at);
        row[c] = isnan(value) && columns[c - 1].nan_is_least ? -INFINITY : value;
    }
    for (size_t t = f->columns; t < f->width; t++)
        row[t] = f->kind == LNX_REDUCE_SUM ? 0 : NAN;
}

static bool is_member(const double *set, double value)
{
    if (isnan(value))
        return set[0] != 0;
    while (!isnan(*++set))
        if (*set == value)
            return true;
    return false;
}

static size_t descend_with_sets(const forest *f, size_t at, const double *row)
{
    for (size_t before = SIZE_MAX; at != before;) {
        const lnx_tree_node *node = &f->nodes[before = at];
        at = node->left + !(node->column < 0
                                ? is_member(f->sets + (size_t)node->threshold, row[~node->column])
                                : row[node->column] <= node->threshold);
    }
    return at;
}

/* Takes each lane from its node to a leaf. */
static inline void descend(const lnx_tree_node *nodes, size_t at[LANES], double *const rows[LANES])
{
    for (int32_t any_column = 1; any_column;) {
        any_column = 0;
#pragma GCC unroll 8
        for (size_t lane = 0; lane < LANES; lane++) {
            const lnx_tree_node *node = &nodes[at[lane]];
            any_column |= node->column;
            at[lane] = node->left + !(rows[lane][node->column] <= node->threshold);
        }
    }
}

/* Sums are rounded as float32 would round them, so that classes tie where they do elsewhere. */
static inline void cast_votes(const forest *f, size_t leaf, double *totals)
{
    const lnx_vote *vote = &f->votes[(int64_t)f->nodes[leaf].threshold];
    do {
        double *total = &totals[vote->target], sum = *total + vote->weight;
        if (f->kind == LNX_REDUCE_SUM)
            *total = f->is_double ? sum : (float)sum;
        else
            *total = (f->kind == LNX_REDUCE_MIN ? fmin : fmax)(*total, vote->weight);
    } while (!vote++->is_last);
}

/* The lanes take pairs of a tree and a row in turn, so they are full even for a single row. */
static void run_tile(const forest *f, double *tile, size_t count)
{
    double *row = tile, *end = tile + count * f->width;
    for (size_t tree = 0, left = f->trees * count, used; left; left -= used) {
        size_t at[LANES];
        double *rows[LANES];
        used = lnx_min(left, LANES);
#pragma GCC unroll 8
        for (size_t lane = 0; lane < LANES; lane++) {
            at[lane] = lnx_min(tree, f->trees - 1);
            rows[lane] = row;
            row += f->width;
            tree += row == end;
            row = row == end ? tile : row;
        }
        if (!f->sets)
            descend(f->nodes, at, rows);
        for (size_t lane = 0; lane < used; lane++)
            cast_votes(f, f->sets ? descend_with_sets(f, at[lane], rows[lane]) : at[lane],
                       rows[lane] + f->columns);
    }
}

size_t lnx_forest_scratch_bytes(const lnx_call *call)
{
    forest f = forest_of(call);
    return f.tile_rows * f.width * sizeof(double);
}

void lnx_forest_rows(const lnx_call *call, size_t first, size_t end, void *scratch)
{
    const forest f = forest_of(call);
    double *tile = scratch;
    for (; first < end; first += f.tile_rows) {
        size_t count = lnx_min(f.tile_rows, end - first);
        for (size_t r = 0; r < count; r++)
            start_row(call, &f, first + r, tile + r * f.width);
        run_tile(&f, tile, count);
        for (size_t r = 0; r < count; r++) {
            for (size_t t = 0; t < f.targets; t++) {
                double total = tile[r * f.width + f.columns + t];
                lnx_set_real(call->out[0], (first + r) * f.targets + t,
                             f.kind != LNX_REDUCE_SUM && isnan(total) ? 0 : total);
            }
        }
    }
}

static lnx_status evaluate_forest(const lnx_call *call)
{
    LNX_TRY(lnx_buffer_reserve(call->scratch, lnx_forest_scratch_bytes(call), call->error));
    size_t rows = (size_t)call->out[0]->dims[0];
    size_t max_steps = lnx_tensor_bytes(call->in[LNX_FOREST_NODES]) / sizeof(lnx_tree_node);
    for (size_t first = 0; first < rows; first += LANES) {
        size_t count = lnx_min(LANES, rows - first);
        LNX_TRY(lnx_count_work(call, count * max_steps));
        lnx_forest_rows(call, first, first + count, call->scratch->data);
    }
    return LNX_OK;
}

/* (rows, the constants of ops/ml/forest.h...): each row's sum, minimum or maximum of the trees'
 * votes for each target. */
const lnx_op lnx_op_forest =
    LNX_OP(forest, LNX_HALF_AS_IS, LNX_LAYOUT_FIXED, lnx_discontinuous, LNX_FUSIBLE, LNX_UNSTORABLE,
           .required = 4, .optional = 1, .results = 1,
           LNX_ATTRS(LNX_CHOICE_ATTR(forest, aggregate, LNX_REDUCE_KINDS(LNX_KIND_NAME)),
                     LNX_INT_ATTR(forest, features, 0, INT32_MAX),
                     LNX_INT_ATTR(forest, trees, 0, INT32_MAX),
                     LNX_INT_ATTR(forest, targets, 0, INT32_MAX)),
           .infer = infer_forest, .evaluate = evaluate_forest);
