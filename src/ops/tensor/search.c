/* nonzero and unique, whose shapes follow from their operand's elements. */
#include "ops/infer.h"
#include "ops/tensor/order.h"
#include "ops/tensor/sort.h"

/* The most elements that are looked at while compiling: round figures that keep it quick. */
enum { MAX_COUNTED = 1 << 18, MAX_SORTED = 1 << 12 };
enum { SORTING_WORK = 64 }; /* A round figure for what lnx_count_work is told of a slice. */

enum { MAX_KEYS = 8 }; /* Longer slices are sorted sooner by comparing them: a round figure. */

enum { BATCH = 512 }; /* The elements that nonzero tests at once: a round figure, for the stack. */

static bool is_set(const lnx_tensor *x, size_t index)
{
    if (x->dtype == LNX_STRING)
        return ((const lnx_string *)x->data)[index].size;
    return lnx_get_real(x, index) != 0;
}

/* The function is inlined for each size, where memcpy becomes one move. */
static inline __attribute__((always_inline)) size_t
list_by_bits(const lnx_tensor *x, size_t first, size_t end, size_t *list, size_t size)
{
    const uint64_t sign = (uint64_t)lnx_dtype_in(x->dtype, LNX_FLOATS) << (8 * size - 1);
    const char *bytes = x->data;
    size_t found = 0;
    for (size_t i = first; i < end; i++) {
        uint64_t bits = 0;
        memcpy(&bits, bytes + i * size, size);
        list[found] = i;
        found += (bits & ~sign) != 0;
    }
    return found;
}

/* Lists the elements that are not 0 in the batch from first on, and gives their count. */
static size_t list_set(const lnx_tensor *x, size_t first, size_t list[BATCH])
{
    const size_t end = lnx_min(first + BATCH, lnx_tensor_count(x));
    const size_t bits = x->dtype == LNX_STRING ? 0 : lnx_dtype_bits(x->dtype);
    if (bits == 64)
        return list_by_bits(x, first, end, list, 8);
    if (bits == 32)
        return list_by_bits(x, first, end, list, 4);
    if (bits == 16)
        return list_by_bits(x, first, end, list, 2);
    if (bits == 8 && !lnx_dtype_in(x->dtype, LNX_FLOATS))
        return list_by_bits(x, first, end, list, 1);
    size_t found = 0;
    for (size_t i = first; i < end; i++)
        if (is_set(x, i))
            list[found++] = i;
    return found;
}

static lnx_status check_searchable(const lnx_call *call)
{
    return call->in[0]->dtype == LNX_STRING ? LNX_OK
                                            : lnx_check_family(call, call->in[0], LNX_SCALARS);
}

static lnx_status infer_nonzero(const lnx_call *call)
{
    const lnx_tensor *x = call->in[0];
    lnx_tensor *y = call->out[0];
    LNX_TRY(check_searchable(call));
    y->dtype = LNX_INT64;
    lnx_set_unknown_shape(y, 2);
    if (x->rank >= 0)
        y->dims[0] = x->rank;
    if (!lnx_contents_known(call, x, MAX_COUNTED))
        return LNX_OK;
    size_t found = 0, list[BATCH];
    for (size_t i = 0, count = lnx_tensor_count(x); i < count && lnx_poll(call, BATCH); i += BATCH)
        found += list_set(x, i, list);
    y->dims[1] = (int64_t)found;
    return LNX_OK;
}

/* The coordinates advance from one element to the next, so few need a division. */
static lnx_status evaluate_nonzero(const lnx_call *call)
{
    const lnx_tensor *x = call->in[0], *y = call->out[0];
    const int last = x->rank - 1;
    if (last < 0)
        return LNX_OK;
    const size_t all = (size_t)y->dims[1], width = lnx_max((size_t)x->dims[last], 1);
    int64_t at[LNX_MAX_RANK] = {0}, *coordinates = y->data;
    size_t list[BATCH] = {0}, row_start = 0;
    for (size_t first = 0, found = 0; found < all && lnx_poll(call, BATCH); first += BATCH) {
        for (size_t i = 0, count = list_set(x, first, list); i < count; i++, found++) {
            if (last > 0 && list[i] - row_start >= width) {
                size_t rows = (list[i] - row_start) / width;
                row_start += rows * width;
                at[last - 1] += (int64_t)rows;
                for (int axis = last - 1; axis > 0 && at[axis] >= x->dims[axis]; axis--) {
                    at[axis - 1] += at[axis] / x->dims[axis];
                    at[axis] %= x->dims[axis];
                }
            }
            for (int axis = 0; axis < last; axis++)
                coordinates[(size_t)axis * all + found] = at[axis];
            coordinates[(size_t)last * all + found] = (int64_t)(list[i] - row_start);
        }
    }
    return LNX_OK;
}

/* (x): the coordinates of the elements that are not 0, as [rank, count]. */
const lnx_op lnx_op_nonzero =
    LNX_OP(nonzero, LNX_HALF_AS_IS, LNX_LAYOUT_FIXED, lnx_discontinuous, LNX_FUSIBLE, LNX_STORABLE,
           .required = 1, .results = 1, .shape_operands = LNX_BITS(0), .infer = infer_nonzero,
           .evaluate = evaluate_nonzero);

/* A tensor's slices along the axis, and room for two numbers about each. */
typedef struct slices {
    const lnx_call *call;
    const lnx_tensor *x;
    lnx_key_reader keys;
    lnx_span span;
    size_t *order;       /* The slices' indices, sorted stably. */
    size_t *first_equal; /* For each slice, the first one that equals it. */
} slices;

static inline int compare_elements(const slices *s, size_t i, size_t j)
{
    const lnx_tensor *x = s->x;
    if (x->dtype != LNX_STRING) {
        uint64_t a = lnx_key_at(&s->keys, i), b = lnx_key_at(&s->keys, j);
        return (a > b) - (a < b);
    }
    lnx_string a = ((const lnx_string *)x->data)[i], b = ((const lnx_string *)x->data)[j];
    int order = a.size && b.size ? memcmp(a.data, b.data, lnx_min(a.size, b.size)) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

/* Orders two slices as memcmp does. They count as unequal if the run is stopped. */
static int compare_slices(const slices *s, size_t a, size_t b)
{
    const size_t inner = s->span.inner;
    for (size_t outer = 0; inner && outer < s->span.outer; outer++) {
        size_t left = (outer * s->span.length + a) * inner,
               right = (outer * s->span.length + b) * inner;
        for (const size_t end = left + inner; left < end; left++, right++) {
            if (!lnx_poll(s->call, lnx_element_work(s->x, left)))
                return 1;
            const int order = compare_elements(s, left, right);
            if (order)
                return order;
        }
    }
    return 0;
}

static bool slice_precedes(const void *left, const void *right, const void *s)
{
    return compare_slices(s, *(const size_t *)left, *(const size_t *)right) < 0;
}

/* Sorts slices of a few numbers by each of those in turn, from the last. There is room for twice as
 * many items as slices. */
static const lnx_keyed *sort_numbers(const slices *s, lnx_keyed *room)
{
    const size_t count = s->span.length, inner = s->span.inner;
    lnx_keyed *items = room;
    for (size_t i = 0; i < count && lnx_poll(s->call, 1); i++)
        items[i].index = i;
    for (size_t element = s->span.outer * inner; element-- && lnx_poll(s->call, 1);) {
        const size_t at = element / inner * count * inner + element % inner;
        for (size_t i = 0; i < count && lnx_poll(s->call, 1); i++)
            items[i].key = lnx_key_at(&s->keys, at + items[i].index * inner);
        if (lnx_poll(s->call, 1))
            items = lnx_sort_keys(s->call, items, items == room ? room + count : room, count);
        if (lnx_is_cancelled(s->call->cancel))
            return NULL;
    }
    return lnx_poll(s->call, 1) ? items : NULL;
}

static void group_numbers(const slices *s, lnx_keyed *room)
{
    const lnx_keyed *items = sort_numbers(s, room);
    const bool is_single = s->span.outer * s->span.inner == 1;
    for (size_t i = 0, first = 0; items && i < s->span.length && lnx_poll(s->call, 1); i++) {
        if (items[i].key != items[first].key ||
            (!is_single && compare_slices(s, items[i].index, items[first].index)))
            first = i;
        s->order[i] = items[i].index;
        s->first_equal[items[i].index] = items[first].index;
    }
}

static lnx_status group_slices(const lnx_call *call, lnx_buffer *memory, slices *s)
{
    int axis = lnx_call_axis(call);
    *s = (slices){.call = call,
                  .x = call->in[0],
                  .keys = lnx_keys_of(call->in[0]),
                  .span = lnx_span_of(call->in[0], axis, axis + 1)};
    size_t count = s->span.length;
    LNX_TRY(lnx_count_work(call, count * SORTING_WORK));
    const size_t elements = s->span.outer * s->span.inner;
    const bool has_keys = s->x->dtype != LNX_STRING && elements && elements <= MAX_KEYS;
    const size_t slice_bytes = sizeof(size_t) + (has_keys ? sizeof(lnx_keyed) : 0);
    LNX_TRY(lnx_buffer_reserve(memory, 2 * count * slice_bytes, call->error));
    s->order = (size_t *)memory->data;
    s->first_equal = s->order + count;
    if (has_keys) {
        group_numbers(s, (lnx_keyed *)(s->first_equal + count));
        return LNX_OK;
    }
    for (size_t i = 0; i < count && lnx_poll(call, 1); i++)
        s->order[i] = i;
    lnx_sort(&(lnx_sorting){call, sizeof(size_t), slice_precedes, s, s->first_equal}, s->order,
             count);
    for (size_t i = 0; i < count && lnx_poll(call, 1); i++) {
        bool repeats = i && compare_slices(s, s->order[i - 1], s->order[i]) == 0;
        s->first_equal[s->order[i]] = repeats ? s->first_equal[s->order[i - 1]] : s->order[i];
    }
    return LNX_OK;
}

static lnx_status count_distinct(const lnx_call *call, int64_t *count)
{
    lnx_buffer own = {0};
    slices s;
    LNX_TRY(group_slices(call, call->scratch ? call->scratch : &own, &s));
    *count = 0;
    for (size_t i = 0; i < s.span.length && lnx_poll(call, 1); i++)
        *count += s.first_equal[i] == i;
    lnx_buffer_free(&own);
    return LNX_OK;
}

enum { DISTINCT, FIRSTS, INVERSE, COUNTS };

static lnx_status infer_unique(const lnx_call *call)
{
    const lnx_tensor *x = call->in[0];
    LNX_TRY(check_searchable(call));
    lnx_set_type(call->out[DISTINCT], x->dtype, x);
    int64_t all = LNX_UNKNOWN, distinct = LNX_UNKNOWN;
    if (x->rank >= 0) {
        int axis;
        LNX_TRY(lnx_check_axis(call, call->attrs->axis, x->rank, &axis));
        all = x->dims[axis];
        if (lnx_shape_known(x) && !lnx_tensor_count(x))
            distinct = all > 0;
        else if (lnx_contents_known(call, x, MAX_SORTED))
            LNX_TRY(count_distinct(call, &distinct));
        call->out[DISTINCT]->dims[axis] = distinct;
    }
    for (int i = FIRSTS; i <= COUNTS; i++)
        lnx_set_type(call->out[i], LNX_INT64,
                     &(lnx_tensor){.rank = 1, .dims = {i == INVERSE ? all : distinct}});
    return LNX_OK;
}

static lnx_status evaluate_unique(const lnx_call *call)
{
    slices s;
    LNX_TRY(group_slices(call, call->scratch, &s));
    int64_t *firsts = call->out[FIRSTS]->data, *inverse = call->out[INVERSE]->data;
    int64_t *counts = call->out[COUNTS]->data;
    size_t distinct = 0, inner = s.span.inner;
    for (size_t i = 0; i < s.span.length && lnx_poll(call, 1); i++) {
        size_t slice = call->attrs->unique.sorted ? s.order[i] : i;
        if (s.first_equal[slice] == slice) {
            firsts[distinct] = (int64_t)slice;
            counts[distinct] = 0;
            inverse[slice] = (int64_t)distinct++;
        }
        inverse[slice] = inverse[s.first_equal[slice]];
        counts[inverse[slice]]++;
    }
    for (size_t outer = 0; inner && outer < s.span.outer && lnx_poll(call, 1); outer++)
        for (size_t i = 0; i < distinct && lnx_poll(call, inner); i++)
            lnx_copy_run(call, call->out[DISTINCT], (outer * distinct + i) * inner, s.x,
                         (outer * s.span.length + (size_t)firsts[i]) * inner, inner);
    return LNX_OK;
}

/* (x): the distinct slices, where each first stands, which one each slice of x is, and how often
 * each occurs. They are in order of appearance, unless sorted. */
const lnx_op lnx_op_unique =
    LNX_OP(unique, LNX_HALF_AS_IS, LNX_LAYOUT_FIXED, lnx_discontinuous, LNX_FUSIBLE, LNX_STORABLE,
           .required = 1, .results = 4, LNX_ATTRS(LNX_AXIS_ATTR, LNX_ATTR(FLAG, unique, sorted)),
           .shape_operands = LNX_BITS(0), .infer = infer_unique, .evaluate = evaluate_unique);
