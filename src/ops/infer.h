/* What shape functions share. */
#pragma once

#include <inttypes.h>

#include "base/element.h"
#include "base/iterator.h"
#include "ir/graph.h"
#include "ops/ops.h"

/* The contents of a short integer operand. Unknown items satisfy lnx_is_unknown. */
typedef struct lnx_list {
    int count;  /* -1 if that is unknown. */
    bool known; /* The count and every item are numbers. */
    int64_t items[LNX_MAX_RANK];
} lnx_list;

/* An integer that is a size or a position. A uint64 above the int64s does not turn negative. */
static inline int64_t lnx_get_index(const lnx_tensor *tensor, size_t position)
{
    int64_t index = lnx_get_int(tensor, position);
    return index < 0 && tensor->dtype == LNX_UINT64 ? INT64_MAX : index;
}

/* One item of an integer operand, for a shape function. A model's own number that looks like a
 * symbol gives the nearest one that does not, which is as far out of every range. */
int64_t lnx_read_item(const lnx_call *call, size_t operand, size_t position);

/* An operand that is left out gives an empty list. what names it in errors. */
lnx_status lnx_read_list(const lnx_call *call, size_t operand, const char *what, lnx_list *out);

/* The same for one integer, which is LNX_UNKNOWN if it is not known yet. */
lnx_status lnx_read_number(const lnx_call *call, size_t operand, const char *what, int64_t *out);

/* Whether every element of an operand can be read. In a run, that is always so. While compiling,
 * where nothing counts a shape function's work, it must have no more than that many. */
bool lnx_contents_known(const lnx_call *call, const lnx_tensor *operand, size_t most);

/* Makes a negative axis count from the end, and refuses one out of range. */
lnx_status lnx_check_axis(const lnx_call *call, int64_t axis, int rank, int *out);

/* The same for a known list, giving a bit for each axis. Refuses a repeated axis. */
lnx_status lnx_check_axes(const lnx_call *call, lnx_list *axes, int rank, uint32_t *bits);

/* attrs.axis for a call that the shape function accepted. */
static inline int lnx_call_axis(const lnx_call *call)
{
    return call->attrs->axis < 0 ? call->attrs->axis + call->in[0]->rank : call->attrs->axis;
}

/* These pass an operand that is left out. */
lnx_status lnx_check_family(const lnx_call *call, const lnx_tensor *operand, unsigned families);
lnx_status lnx_check_dtype(const lnx_call *call, const lnx_tensor *operand, lnx_dtype dtype);
lnx_status lnx_check_single(const lnx_call *call, const lnx_tensor *operand, const char *what);
/* Whether the operand broadcasts to the target without changing the target's shape. */
lnx_status lnx_check_fits(const lnx_call *call, const lnx_tensor *operand, const lnx_tensor *target,
                          const char *what);

/* Whether the operand has that shape. A negative size admits any. */
lnx_status lnx_check_dims(const lnx_call *call, const lnx_tensor *operand, const char *what,
                          const int64_t *dims, int rank);
#define LNX_CHECK_DIMS(call, operand, what, ...)                  \
    lnx_check_dims(call, operand, what, (int64_t[]){__VA_ARGS__}, \
                   sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

/* Gives the result the source's shape and the given type. */
void lnx_set_type(lnx_tensor *result, lnx_dtype dtype, const lnx_tensor *source);

/* Stretches the shape of *result and the operand to each other. */
lnx_status lnx_broadcast_into(const lnx_call *call, lnx_tensor *result, const lnx_tensor *operand);

/* Gives result 0 that type and the shape of all operands broadcast together. */
lnx_status lnx_infer_broadcast(const lnx_call *call, lnx_dtype dtype);

/* A started walk over result 0, with each operand following as walk operand 1, 2 and 3. */
void lnx_start_broadcast(lnx_iterator *iter, const lnx_call *call);

/* The position of element i of the current row, in one of a walk's operands. */
static inline size_t lnx_iter_at(const lnx_iterator *iter, int operand, int64_t i)
{
    return (size_t)(iter->at[operand] + i * iter->step[operand]);
}

/* The work of reading an element: a string's bytes, and 1. */
static inline size_t lnx_element_work(const lnx_tensor *tensor, size_t index)
{
    return 1 + (tensor->dtype == LNX_STRING ? ((const lnx_string *)tensor->data)[index].size : 0);
}

/* A tensor seen as [outer, length, inner], where length covers the axes from first up to end. */
typedef struct lnx_span {
    size_t outer, length, inner;
} lnx_span;

lnx_span lnx_span_of(const lnx_tensor *tensor, int first, int end);

/* lnx_copy_elements, which ends early if it is long and the run is stopped. For any thread. */
static inline void lnx_copy_run(const lnx_call *call, const lnx_tensor *to, size_t to_index,
                                const lnx_tensor *from, size_t from_index, size_t count)
{
    for (; count > LNX_COPIED_AT_ONCE; count -= LNX_COPIED_AT_ONCE) {
        lnx_copy_elements(to, to_index, from, from_index, LNX_COPIED_AT_ONCE);
        if (lnx_is_cancelled(call->cancel))
            return;
        to_index += LNX_COPIED_AT_ONCE;
        from_index += LNX_COPIED_AT_ONCE;
    }
    lnx_copy_elements(to, to_index, from, from_index, count);
}

/* The same for setting bytes to 0. */
void lnx_clear_bytes(const lnx_call *call, void *bytes, size_t count);

/* The implementation of an operator whose result has the bytes of operand 0. */
lnx_status lnx_copy_operand(const lnx_call *call);

/* Sets the spatial dimensions of result 0 for a window over operand 0. */
lnx_status lnx_infer_window(const lnx_call *call);

/* The hazards of an operator that is discontinuous in every operand, or in all but its image. */
lnx_hazards_fn lnx_discontinuous, lnx_discontinuous_in_coordinates;
