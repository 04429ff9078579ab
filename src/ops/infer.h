/* What the core operators' shape functions and reference implementations share. */
#pragma once

#include <inttypes.h>
#include <string.h>

#include "base/element.h"
#include "base/iterator.h"
#include "ir/graph.h"
#include "ops/ops.h"

/* The contents of a short integer operand. Unknown items satisfy lnx_is_unknown. */
typedef struct lnx_list {
    int count;  /* -1 if the count is unknown. */
    bool known; /* The count and every item are numbers. */
    int64_t items[LNX_MAX_RANK];
} lnx_list;

/* Reads a size or a position. A uint64 above INT64_MAX saturates, rather than turning negative. */
static inline int64_t lnx_get_index(const lnx_tensor *tensor, size_t position)
{
    int64_t index = lnx_get_int(tensor, position);
    return index < 0 && tensor->dtype == LNX_UINT64 ? INT64_MAX : index;
}

/* Reads one item of an integer operand, for a shape function. A model's own number that looks like
 * a symbol gives the nearest one that does not, which is as far out of every range. */
int64_t lnx_read_item(const lnx_call *call, size_t operand, size_t position);

/* Reads a short integer operand, which what names in errors. One that is left out is empty. */
lnx_status lnx_read_list(const lnx_call *call, size_t operand, const char *what, lnx_list *out);

/* Reads an operand of one integer, which is LNX_UNKNOWN if it is not known yet. */
lnx_status lnx_read_number(const lnx_call *call, size_t operand, const char *what, int64_t *out);

/* Whether every element of an operand can be read. In a run, that is always so. While compiling,
 * nothing counts a shape function's work, so the operand must also have at most `most` elements. */
bool lnx_contents_known(const lnx_call *call, const lnx_tensor *operand, size_t most);

/* Makes a negative axis count from the end, and refuses one out of range. */
lnx_status lnx_check_axis(const lnx_call *call, int64_t axis, int rank, int *out);

/* Applies lnx_check_axis to a known list, and gives a bit for each axis. Refuses a repeated one. */
lnx_status lnx_check_axes(const lnx_call *call, lnx_list *axes, int rank, uint32_t *bits);

/* attrs.axis as a number from 0, for a call that the shape function accepted. */
static inline int lnx_call_axis(const lnx_call *call)
{
    return call->attrs->axis < 0 ? call->attrs->axis + call->in[0]->rank : call->attrs->axis;
}

/* Each of the checks below accepts an operand that is left out, and names it by what. */
lnx_status lnx_check_family(const lnx_call *call, const lnx_tensor *operand, unsigned families);
lnx_status lnx_check_dtype(const lnx_call *call, const lnx_tensor *operand, lnx_dtype dtype);
lnx_status lnx_check_single(const lnx_call *call, const lnx_tensor *operand, const char *what);
/* Checks that the operand broadcasts to the target without changing the target's shape. */
lnx_status lnx_check_fits(const lnx_call *call, const lnx_tensor *operand, const lnx_tensor *target,
                          const char *what);

/* Checks that the operand has that shape, where a negative size admits any. */
lnx_status lnx_check_dims(const lnx_call *call, const lnx_tensor *operand, const char *what,
                          const int64_t *dims, int rank);
#define LNX_CHECK_DIMS(call, operand, what, ...)                  \
    lnx_check_dims(call, operand, what, (int64_t[]){__VA_ARGS__}, \
                   sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

/* Gives the result the source's shape and the given type. */
void lnx_set_type(lnx_tensor *result, lnx_dtype dtype, const lnx_tensor *source);

/* Broadcasts the shape of *result and that of the operand to each other. */
lnx_status lnx_broadcast_into(const lnx_call *call, lnx_tensor *result, const lnx_tensor *operand);

/* Gives result 0 that type and the shape of all operands broadcast together. */
lnx_status lnx_infer_broadcast(const lnx_call *call, lnx_dtype dtype);

/* Starts an iterator over result 0, with the call's operands as its operands 1, 2 and 3. */
void lnx_start_broadcast(lnx_iterator *iter, const lnx_call *call);

/* The position of element i of the current row, in one of an iterator's operands. */
static inline size_t lnx_iter_at(const lnx_iterator *iter, int operand, int64_t i)
{
    return (size_t)(iter->at[operand] + i * iter->step[operand]);
}

/* Reads an element of a float32 tensor, whose data may be misaligned. */
static inline float lnx_get_float32(const lnx_tensor *tensor, size_t index)
{
    float value;
    memcpy(&value, (const char *)tensor->data + index * sizeof value, sizeof value);
    return value;
}

/* Reads an element as lnx_get_int does, and an int64 without a call. */
static inline int64_t lnx_get_int64(const lnx_tensor *tensor, size_t index)
{
    if (tensor->dtype != LNX_INT64)
        return lnx_get_int(tensor, index);
    int64_t value;
    memcpy(&value, (const char *)tensor->data + index * sizeof value, sizeof value);
    return value;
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

/* A form of lnx_copy_elements that ends early if the run is stopped. Any thread may call it. */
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

/* Sets bytes to 0, but ends early if the run is stopped. Any thread may call it. */
void lnx_clear_bytes(const lnx_call *call, void *bytes, size_t count);

/* The implementation of an operator whose result has the bytes of operand 0. */
lnx_status lnx_copy_operand(const lnx_call *call);

/* Sets the spatial dimensions of result 0 for a window over operand 0. */
lnx_status lnx_infer_window(const lnx_call *call);

/* The hazards of an operator that is discontinuous in every operand, or in all but its image. */
lnx_hazards_fn lnx_discontinuous, lnx_discontinuous_in_coordinates;
