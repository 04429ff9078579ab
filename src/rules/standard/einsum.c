/* Einsum, as transposes and matrix products of the inputs from left to right. */
#include "rules/lowering.h"

/* A label names an axis. The axes under an ellipsis have the first labels, aligned at their end.
 * Letters follow in ASCII order, which is the order of an output that is not spelled out. */
enum { FIRST_LETTER = LNX_MAX_RANK, LETTERS = 26, LABELS = FIRST_LETTER + 2 * LETTERS };
_Static_assert(LABELS <= 64, "a set of labels is one word");

typedef uint64_t label_set;

typedef struct labelled {
    lnx_value *value;
    int rank, labels[LNX_MAX_RANK];
} labelled;

static label_set label_bit(int label)
{
    return (label_set)1 << label;
}

static label_set labels_of(const labelled *x)
{
    label_set set = 0;
    for (int axis = 0; axis < x->rank; axis++)
        set |= label_bit(x->labels[axis]);
    return set;
}

/* Returns the first axis with that label, or the rank if there is none. */
static int axis_of(const labelled *x, int label)
{
    int axis = 0;
    while (axis < x->rank && x->labels[axis] != label)
        axis++;
    return axis;
}

static void add_label(lnx_builder *b, labelled *x, int label)
{
    if (x->rank < LNX_MAX_RANK)
        x->labels[x->rank++] = label;
    else
        lnx_unsupported(b, "the equation needs a rank above the limit of %d", LNX_MAX_RANK);
}

/* Adds those of the source's labels that are in the set, in the source's order. */
static void add_labels(lnx_builder *b, labelled *x, const labelled *source, label_set set)
{
    for (int axis = 0; axis < source->rank; axis++)
        if (set & label_bit(source->labels[axis]))
            add_label(b, x, source->labels[axis]);
}

/* ---- The equation ---- */

/* Reads letters and at most one ellipsis, which covers that many axes. Returns where they end. */
static const char *read_term(lnx_builder *b, const char *text, int covered, labelled *x)
{
    x->rank = 0;
    for (bool had_ellipsis = false;; text++) {
        if (*text >= 'A' && *text <= 'Z') {
            add_label(b, x, FIRST_LETTER + *text - 'A');
        } else if (*text >= 'a' && *text <= 'z') {
            add_label(b, x, FIRST_LETTER + LETTERS + *text - 'a');
        } else if (!had_ellipsis && strncmp(text, "...", 3) == 0) {
            for (int back = covered; back > 0; back--)
                add_label(b, x, FIRST_LETTER - back);
            had_ellipsis = true;
            text += 2;
        } else {
            return text;
        }
    }
}

/* Returns how many axes an ellipsis covers if its input's rank is unknown: all that the letters
 * leave, less one that without_axes needs. */
static int spare_axes(const char *equation)
{
    bool seen[UCHAR_MAX + 1] = {0};
    int letters = 0, longest = 0;
    for (int length = 0; *equation; equation++) {
        if (*equation == ',' || *equation == '-' || *equation == '>') {
            length = 0;
        } else if (*equation != '.') {
            letters += !seen[(unsigned char)*equation];
            seen[(unsigned char)*equation] = true;
            longest = ++length > longest ? length : longest;
        }
    }
    return (int)lnx_clamp(LNX_MAX_RANK - 1 - (letters > longest ? letters : longest), 0,
                          LNX_MAX_RANK);
}

/* Returns the list first, first + 1, ... of count axes. */
static lnx_value *axes_at(lnx_builder *b, int first, lnx_value *count)
{
    return lnx_add_scalar(b, lnx_iota(b, count), first);
}

static int ellipsis_axis(const labelled *x)
{
    int axis = 0;
    while (axis < x->rank && x->labels[axis] >= FIRST_LETTER)
        axis++;
    return axis;
}

/* Reads one input's term, and returns where it ends. An input of unknown rank gets axes of size 1
 * at the start of its ellipsis, until that covers the spare axes. *added keeps the least number of
 * spare axes that any input so far has lacked. */
static const char *read_input(lnx_builder *b, const char *text, int spare, labelled *x,
                              lnx_value **added)
{
    const char *end = read_term(b, text, 0, x);
    if (memchr(text, '.', (size_t)(end - text))) {
        bool is_open = x->value->type.rank < 0;
        int covered = is_open ? spare : x->value->type.rank - x->rank;
        read_term(b, text, covered, x);
        lnx_value *lacking = LNX_INTS(b, lnx_clamp(spare - covered, 0, spare));
        if (is_open) {
            lacking = lnx_sub(b, LNX_INTS(b, x->rank), lnx_shape(b, lnx_shape(b, x->value)));
            lnx_value *axes =
                axes_at(b, ellipsis_axis(x), lnx_binary(b, LNX_MIN, lacking, LNX_INTS(b, spare)));
            x->value = lnx_reshape(b, LNX_UNSQUEEZE, x->value, axes);
        }
        *added = lnx_binary(b, LNX_MIN, *added, lacking);
    }
    if (lnx_dims_conflict(x->value->type.rank, x->rank))
        lnx_invalid(b, "the equation gives %d axes to an input that is %s", x->rank,
                    LNX_TYPE(&x->value->type));
    x->value = lnx_require_shape(b, LNX_AN_INPUT, x->value, lnx_any_sizes(b, x->rank));
    return end;
}

/* Labels the inputs and the output. Returns the output's axes that exist only because inputs of
 * unknown rank were padded, or NULL if there are none. */
static lnx_value *read_equation(lnx_builder *b, const char *text, labelled *inputs, size_t count,
                                labelled *output)
{
    int spare = spare_axes(text);
    lnx_value *added = LNX_INTS(b, spare);
    label_set seen = 0, repeated = 0, in_ellipsis = label_bit(FIRST_LETTER) - 1;
    for (size_t i = 0; i < count; i++) {
        if (i && *text != ',') {
            lnx_invalid(b, "the equation does not have a term for each input");
            return NULL;
        }
        text = read_input(b, text + (i > 0), spare, &inputs[i], &added);
        for (int axis = 0; axis < inputs[i].rank; axis++) {
            repeated |= seen & label_bit(inputs[i].labels[axis]);
            seen |= label_bit(inputs[i].labels[axis]);
        }
    }
    if (strncmp(text, "->", 2) == 0)
        text = read_term(b, text + 2, __builtin_popcountll(seen & in_ellipsis), output);
    else
        for (int label = 0; label < LABELS; label++)
            if (seen & (in_ellipsis | ~repeated) & label_bit(label))
                add_label(b, output, label);
    if (*text)
        lnx_invalid(b, "the equation makes no sense from \"%.20s\" on", text);
    else if (labels_of(output) & ~seen || __builtin_popcountll(labels_of(output)) != output->rank)
        lnx_invalid(b, "the equation's output repeats a letter, or has one that no input has");
    if (lnx_is_constant(added) || !(labels_of(output) & in_ellipsis))
        return NULL;
    return axes_at(b, ellipsis_axis(output), added);
}

/* ---- The products ---- */

/* Requires an axis of x to be as long as the first axis with its label in other. */
static void match_size(lnx_builder *b, labelled *x, int axis, const labelled *other)
{
    lnx_value *size = lnx_axis_size(b, other->value, axis_of(other, x->labels[axis]));
    lnx_value *shape =
        LNX_JOIN(b, lnx_any_sizes(b, axis), size, lnx_any_sizes(b, x->rank - axis - 1));
    x->value = lnx_require_shape(b, LNX_AN_INPUT, x->value, shape);
}

/* Takes the diagonal where a label repeats, and sums over the labels that are not needed. */
static void simplify(lnx_builder *b, labelled *x, label_set needed)
{
    for (int axis = x->rank - 1; axis >= 0; axis--) {
        int first = axis_of(x, x->labels[axis]);
        if (first < axis) {
            match_size(b, x, axis, x);
            lnx_value *on_diagonal = lnx_equal(b, lnx_coordinates(b, x->value, first),
                                               lnx_coordinates(b, x->value, axis));
            x->value = lnx_select(b, on_diagonal, x->value, lnx_zero_like(b, x->value));
        }
        if (first < axis || !(needed & label_bit(x->labels[axis]))) {
            x->value = lnx_reduce(b, LNX_REDUCE_SUM, x->value, LNX_INTS(b, axis), 0);
            x->rank--;
            memmove(&x->labels[axis], &x->labels[axis + 1], (size_t)(x->rank - axis) * sizeof(int));
        }
    }
}

/* Returns the labels that have size 1 in x, and so broadcast to their size in other. */
static label_set broadcast_labels(const labelled *x, const labelled *other)
{
    label_set set = 0;
    for (int axis = 0; axis < x->rank && axis < x->value->type.rank; axis++) {
        int match = axis_of(other, x->labels[axis]);
        if (x->value->type.dims[axis] == 1 && match < other->value->type.rank &&
            other->value->type.dims[match] != 1)
            set |= label_bit(x->labels[axis]);
    }
    return set;
}

/* Broadcasts the set's labels whose size in x is unknown, and so may be 1, to other's sizes. */
static void broadcast_in_run(lnx_builder *b, labelled *x, const labelled *other, label_set set)
{
    lnx_value *target[LNX_MAX_RANK];
    bool may_broadcast = false;
    for (int axis = 0; axis < x->rank; axis++) {
        int match = axis_of(other, x->labels[axis]);
        int64_t size = lnx_dim(&x->value->type, axis);
        bool is_free = set & label_bit(x->labels[axis]) && size < 0 &&
                       size != lnx_dim(&other->value->type, match);
        target[axis] = is_free ? lnx_axis_size(b, other->value, match) : LNX_INTS(b, 1);
        may_broadcast |= is_free;
    }
    if (may_broadcast)
        x->value = lnx_broadcast_to(b, x->value,
                                    lnx_emit(b, &lnx_op_concat, NULL, target, (size_t)x->rank));
}

/* Transposes x so that its labels stand as in order, which has the same labels. */
static lnx_value *permute_like(lnx_builder *b, const labelled *x, const labelled *order)
{
    int32_t perm[LNX_MAX_RANK];
    for (int axis = 0; axis < order->rank; axis++)
        perm[axis] = axis_of(x, order->labels[axis]);
    return b->status ? x->value : lnx_transpose(b, x->value, perm, order->rank);
}

static lnx_value *merged_size(lnx_builder *b, lnx_value *x, int first, int end)
{
    lnx_value *each = lnx_sizes(b, x, first, end);
    return end - first == 1 ? each : lnx_reduce(b, LNX_REDUCE_PRODUCT, each, NULL, LNX_KEEP_DIMS);
}

/* Merges the axes after the batch into rows, and those from split on into columns. */
static lnx_value *as_matrices(lnx_builder *b, lnx_value *x, int batch, int split, int rank)
{
    if (split == batch + 1 && rank == batch + 2)
        return x;
    return lnx_reshape_to(b, x,
                          LNX_JOIN(b, lnx_sizes(b, x, 0, batch), merged_size(b, x, batch, split),
                                   merged_size(b, x, split, rank)));
}

/* Multiplies [batch, rows, inner] by [batch, inner, columns], where each name stands for any number
 * of axes. The result keeps only the needed labels. */
static labelled contract(lnx_builder *b, labelled x, labelled y, label_set needed)
{
    simplify(b, &x, needed | labels_of(&y));
    simplify(b, &y, needed | labels_of(&x));
    label_set apart = (broadcast_labels(&x, &y) | broadcast_labels(&y, &x)) & ~needed;
    simplify(b, &x, ~apart);
    simplify(b, &y, ~apart);
    label_set shared = labels_of(&x) & labels_of(&y), inner = shared & ~needed;
    broadcast_in_run(b, &x, &y, inner);
    broadcast_in_run(b, &y, &x, inner);
    /* Several inner axes are merged into one, after which the product cannot check their sizes. */
    for (int axis = 0; inner & (inner - 1) && axis < y.rank; axis++)
        if (inner & label_bit(y.labels[axis]))
            match_size(b, &y, axis, &x);
    labelled left = {0};
    add_labels(b, &left, &x, shared & needed);
    labelled right = left;
    int batch = left.rank;
    add_labels(b, &left, &x, ~shared);
    labelled result = left;
    int rows_end = left.rank, inner_end = batch + __builtin_popcountll(inner);
    add_labels(b, &left, &x, inner);
    add_labels(b, &right, &x, inner);
    add_labels(b, &right, &y, ~shared);
    add_labels(b, &result, &y, ~shared);
    left.value = permute_like(b, &x, &left);
    right.value = permute_like(b, &y, &right);
    lnx_value *rows = as_matrices(b, left.value, batch, rows_end, left.rank);
    lnx_value *columns = as_matrices(b, right.value, batch, inner_end, right.rank);
    lnx_value *product = inner ? lnx_matmul(b, rows, columns) : lnx_mul(b, rows, columns);
    result.value = rows_end == batch + 1 && result.rank == batch + 2
                       ? product
                       : lnx_reshape_to(b, product,
                                        LNX_JOIN(b, lnx_sizes(b, product, 0, batch),
                                                 lnx_sizes(b, left.value, batch, rows_end),
                                                 lnx_sizes(b, right.value, inner_end, right.rank)));
    return result;
}

/* Removes axes of size 1. Unlike a squeeze, it removes none if the list is empty. */
static lnx_value *without_axes(lnx_builder *b, lnx_value *x, lnx_value *axes)
{
    lnx_value *last = LNX_INTS(b, -1);
    return lnx_reshape(b, LNX_SQUEEZE, lnx_reshape(b, LNX_UNSQUEEZE, x, last),
                       LNX_JOIN(b, axes, last));
}

static void lower_einsum(lnx_builder *b, lnx_node_context *n)
{
    size_t count = n->input_count;
    lnx_dtype dtype = n->in[0]->type.dtype;
    lnx_string given = lnx_attr_string(n, "equation");
    char *equation = lnx_builder_alloc(b, given.size + 1, 1);
    labelled *inputs = lnx_builder_alloc(b, count, sizeof *inputs), output = {0};
    label_set *needed_after = lnx_builder_alloc(b, count, sizeof *needed_after);
    if (!equation || !inputs || !needed_after)
        return;
    for (size_t i = 0, length = 0; i < given.size; i++)
        if (given.data[i] != ' ')
            equation[length++] = given.data[i];
    for (size_t i = 0; i < count; i++)
        inputs[i].value = n->in[i] ? lnx_at_least_float32(b, n->in[i])
                                   : lnx_invalid(b, "a required input is left out");
    lnx_value *added_axes = read_equation(b, equation, inputs, count, &output);
    needed_after[count - 1] = labels_of(&output);
    for (size_t i = count - 1; i > 0; i--)
        needed_after[i - 1] = needed_after[i] | labels_of(&inputs[i]);
    labelled x = inputs[0];
    for (size_t i = 1; i < count && !b->status; i++)
        x = contract(b, x, inputs[i], needed_after[i]);
    simplify(b, &x, labels_of(&output));
    lnx_value *y = lnx_cast(b, permute_like(b, &x, &output), dtype);
    n->out[0] = added_axes ? without_axes(b, y, added_axes) : y;
}

const lnx_rule lnx_einsum_rules[] = {
    LNX_RULE("Einsum", 12, LNX_LATEST, {1, LNX_UNBOUNDED}, {1, 1}, "equation:s!", lower_einsum),
    {0},
};
