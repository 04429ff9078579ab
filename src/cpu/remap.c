/* pad and nearest resize. Along each axis, an index of the result shows one index of the input, or
 * a constant. Axes that end the shape unchanged make up a pixel, which is copied whole. */
#include <math.h>

#include "cpu/strides.h"
#include "ops/nn/resize.h"
#include "ops/tensor/pad.h"

/* These are round figures. */
enum {
    MAX_PIXEL_BYTES = 4096, /* A longer pixel is taken as a row. */
    BLOCK_BYTES = 16384,    /* What is written at once, within the first-level cache. */
    MAX_TABLE = 1 << 22     /* The reference evaluator takes an axis that needs a longer table. */
};

/* The indices from start up to end show those from source on. table has the source of each of the
 * others, in order, and is NULL if they show the constant. */
typedef struct axis_map {
    size_t in, out;
    size_t start, end, source;
    size_t *table;
    size_t repeats; /* How often each index of the input is shown, if the map only repeats, or 0. */
} axis_map;

typedef struct remapping {
    const lnx_job *job;
    int rank; /* The axes that rows follow each other along. axes[rank] runs along a row. */
    axis_map axes[LNX_MAX_RANK + 1];
    size_t pixel_bytes;
    size_t strip, strips; /* The pixels of a part of a row, and the parts. */
    bool zips;            /* Whether the kernel zip can repeat the pixels. */
    char *constant;       /* The constant, repeated for BLOCK_BYTES or the whole result. */
} remapping;

/* Some rows of a strip. They are consecutive in the input, and stride bytes apart in the result. */
typedef struct block {
    char *to;
    const char *from;
    size_t rows, stride;
} block;

static size_t table_length(const axis_map *a)
{
    return a->out - (a->end - a->start);
}

static bool is_unchanged(const axis_map *a)
{
    return a->in == a->out && !table_length(a);
}

/* Gives SIZE_MAX for the constant. */
static size_t source_of(const axis_map *a, size_t index)
{
    if (index >= a->start && index < a->end)
        return a->source + index - a->start;
    return a->table ? a->table[index < a->start ? index : index - (a->end - a->start)] : SIZE_MAX;
}

/* Writes the pixels from first up to end, which all lie on one side of the map's run. */
static void copy_by_table(const remapping *r, block b, size_t first, size_t end)
{
    const lnx_kernels *kernels = r->job->kernels;
    const axis_map *a = &r->axes[r->rank];
    size_t size = r->pixel_bytes, count = end - first;
    char *to = b.to + first * size;
    if (!a->table) {
        kernels->copy_rows(to, b.stride, r->constant, 0, b.rows, count * size);
        return;
    }
    const size_t *table = a->table + (first < a->start ? first : first - (a->end - a->start));
    for (size_t i = 0; count < b.rows && i < count; i++)
        kernels->copy_rows(to + i * size, b.stride, b.from + table[i] * size, a->in * size, b.rows,
                           size);
    for (size_t row = 0; count >= b.rows && row < b.rows; row++) {
        const char *from = b.from + row * a->in * size;
        if (r->zips)
            kernels->zip(to + row * b.stride, from + *table * size, 0, a->repeats,
                         count / a->repeats, size);
        else
            kernels->pick(to + row * b.stride, from, table, count, size);
    }
}

static void copy_block(const remapping *r, block b, size_t first, size_t end)
{
    const axis_map *a = &r->axes[r->rank];
    size_t size = r->pixel_bytes, low = lnx_max(first, a->start), high = lnx_min(end, a->end);
    if (first < a->start)
        copy_by_table(r, b, first, lnx_min(end, a->start));
    if (low < high)
        r->job->kernels->copy_rows(b.to + low * size, b.stride, b.from + source_of(a, low) * size,
                                   a->in * size, b.rows, (high - low) * size);
    if (end > a->end)
        copy_by_table(r, b, lnx_max(first, a->end), end);
}

/* Writes each of the block's whole rows that many times. */
static void repeat_block(const remapping *r, block b, size_t copies)
{
    const lnx_kernels *kernels = r->job->kernels;
    const axis_map *a = &r->axes[r->rank];
    const size_t row_bytes = a->out * r->pixel_bytes;
    if (r->zips) { /* The rows are taken as one, since short ones would not fill the vectors. */
        _Alignas(LNX_CACHE_LINE) char zipped[BLOCK_BYTES];
        kernels->zip(zipped, b.from, 0, a->repeats, b.rows * a->in, r->pixel_bytes);
        kernels->pick(b.to, zipped, r->axes[r->rank - 1].table, b.rows * copies, row_bytes);
        return;
    }
    copy_block(r, b, 0, a->out);
    for (size_t i = 1; i < copies; i++)
        kernels->copy_rows(b.to + i * row_bytes, b.stride, b.to, b.stride, b.rows, row_bytes);
}

/* The row of the input at those indices of the result, or SIZE_MAX. */
static size_t source_row(const remapping *r, const size_t *index)
{
    size_t row = 0;
    for (int axis = 0; axis < r->rank; axis++) {
        size_t source = source_of(&r->axes[axis], index[axis]);
        if (source == SIZE_MAX)
            return SIZE_MAX;
        row = row * r->axes[axis].in + source;
    }
    return row;
}

/* An item is one strip of one row. */
static void remap_range(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const remapping *r = work;
    const axis_map *along = &r->axes[r->rank], *across = along - 1;
    size_t size = r->pixel_bytes, row_bytes = along->out * size, index[LNX_MAX_RANK] = {0};
    size_t row = first / r->strips, column = first % r->strips * r->strip, previous = SIZE_MAX;
    size_t most_rows = lnx_max(BLOCK_BYTES / row_bytes, 1);
    for (size_t axis = (size_t)r->rank, rest = row; axis--; rest /= r->axes[axis].out)
        index[axis] = rest % r->axes[axis].out;
    while (first < end) {
        size_t source = source_row(r, index), stop = lnx_min(column + r->strip, along->out);
        size_t at = index[r->rank - 1], bytes = (stop - column) * size;
        block b = {(char *)r->job->call.out[0]->data + row * row_bytes, NULL, 1, row_bytes};
        size_t copies = 1;
        if (source == SIZE_MAX) {
            memcpy(b.to + column * size, r->constant, bytes);
        } else if (source == previous && r->strips == 1) {
            memcpy(b.to, b.to - row_bytes, bytes);
        } else {
            if (r->strips == 1 && at >= across->start && at < across->end) {
                b.rows = lnx_min(lnx_min(across->end - at, end - first), most_rows);
            } else if (r->strips == 1 && across->repeats && at % across->repeats == 0 &&
                       end - first >= across->repeats) {
                copies = across->repeats;
                b.rows =
                    lnx_max(lnx_min(lnx_min(across->out - at, end - first), most_rows) / copies, 1);
                b.stride *= copies;
            }
            b.from = (const char *)r->job->call.in[0]->data + source * along->in * size;
            if (copies > 1)
                repeat_block(r, b, copies);
            else
                copy_block(r, b, column, stop);
        }
        previous = b.rows == 1 ? source : SIZE_MAX;
        size_t rows = b.rows * copies;
        first += rows;
        column = stop < along->out ? stop : 0;
        if (column)
            continue;
        row += rows;
        index[r->rank - 1] += rows - 1;
        for (int axis = r->rank; axis-- && ++index[axis] == r->axes[axis].out;)
            index[axis] = 0;
    }
}

static size_t find_repeats(const axis_map *a)
{
    size_t repeats = a->in ? a->out / a->in : 0;
    if (!a->table || a->start < a->end || repeats < 2 || a->out != a->in * repeats)
        return 0;
    for (size_t i = 0; i < a->in; i++)
        for (size_t k = 0; k < repeats; k++)
            if (a->table[i * repeats + k] != i)
                return 0;
    return repeats;
}

/* Runs the maps, of which there is one for each axis. */
static void remap(remapping *r, const axis_map *maps)
{
    const lnx_tensor *y = r->job->call.out[0];
    size_t size = lnx_dtype_bytes(y->dtype, 1), channels = 1, rows = 1;
    int count = y->rank;
    for (; count && is_unchanged(&maps[count - 1]); count--)
        channels *= maps[count - 1].in;
    bool has_pixels = count && channels * size <= MAX_PIXEL_BYTES;
    count -= has_pixels;
    r->axes[0] = (axis_map){1, 1, .end = 1};
    r->rank = 1;
    for (int axis = 0; axis < count; axis++) {
        axis_map *last = &r->axes[r->rank - 1];
        if (is_unchanged(last) && is_unchanged(&maps[axis]))
            last->in = last->out = last->end = last->in * maps[axis].in;
        else
            r->axes[last->out == 1 && is_unchanged(last) ? r->rank - 1 : r->rank++] = maps[axis];
        rows *= maps[axis].out;
    }
    axis_map *along = &r->axes[r->rank];
    *along = has_pixels ? maps[count] : (axis_map){channels, channels, .end = channels};
    r->pixel_bytes = has_pixels ? channels * size : size;
    along[-1].repeats = find_repeats(along - 1);
    along->repeats = find_repeats(along);
    r->zips = along->repeats && along->repeats <= LNX_MAX_ZIPPED &&
              (r->pixel_bytes == 1 || r->pixel_bytes == 4);
    r->strip = BLOCK_BYTES / r->pixel_bytes;
    r->strip -= r->zips ? r->strip % along->repeats : 0;
    r->strips = lnx_divide_up(along->out, r->strip);
    size_t cost = lnx_min(r->strip, along->out) * lnx_divide_up(r->pixel_bytes, sizeof(float));
    lnx_for_ranges(r->job, rows * r->strips, cost + 4, remap_range, r);
}

static bool has_long_table(const axis_map *maps, int rank)
{
    for (int axis = 0; axis < rank; axis++)
        if (table_length(&maps[axis]) > MAX_TABLE)
            return true;
    return false;
}

static lnx_status reserve_tables(const lnx_call *call, axis_map *maps)
{
    size_t total = 1;
    for (int axis = 0; axis < call->in[0]->rank; axis++)
        total += table_length(&maps[axis]);
    LNX_TRY(lnx_buffer_reserve(call->scratch, total * sizeof(size_t), call->error));
    size_t *next = (size_t *)call->scratch->data;
    for (int axis = 0; axis < call->in[0]->rank; next += table_length(&maps[axis++]))
        maps[axis].table = next;
    return LNX_OK;
}

static lnx_status repeat_constant(const lnx_call *call, char **constant)
{
    size_t size = lnx_dtype_bytes(call->out[0]->dtype, 1);
    size_t bytes = lnx_min(lnx_tensor_bytes(call->out[0]), BLOCK_BYTES);
    LNX_TRY(lnx_buffer_reserve(call->scratch, bytes, call->error));
    *constant = call->scratch->data;
    memcpy(*constant, call->in[2] ? call->in[2]->data : (uint64_t[2]){0}, size);
    for (; size < bytes; size *= 2)
        memcpy(*constant + size, *constant, lnx_min(size, bytes - size));
    return LNX_OK;
}

static lnx_status run_pad(const lnx_job *job)
{
    const lnx_call *call = &job->call;
    const lnx_tensor *x = call->in[0], *y = call->out[0];
    remapping r = {.job = job};
    axis_map maps[LNX_MAX_RANK] = {0};
    lnx_pad_amounts m;
    LNX_TRY(lnx_read_pad_amounts(call, &m));
    for (int axis = 0; axis < x->rank; axis++) {
        int64_t source = lnx_cropped(m.before[axis]), out = y->dims[axis];
        int64_t start = lnx_clamp(m.before[axis], 0, out);
        int64_t kept = lnx_clamp(x->dims[axis] - source - lnx_cropped(m.after[axis]), 0, out);
        maps[axis] = (axis_map){(size_t)x->dims[axis], (size_t)out, (size_t)start,
                                (size_t)(start + kept), .source = (size_t)source};
    }
    if (call->attrs->kind == LNX_FILL_CONSTANT) {
        LNX_TRY(repeat_constant(call, &r.constant));
    } else {
        if (has_long_table(maps, x->rank))
            return lnx_run_reference(job);
        LNX_TRY(reserve_tables(call, maps));
    }
    for (int axis = 0; axis < x->rank; axis++) {
        const axis_map *a = &maps[axis];
        for (size_t i = 0; a->table && i < table_length(a); i++) {
            size_t index = i < a->start ? i : i + a->end - a->start;
            a->table[i] = (size_t)lnx_pad_source(call, &m, axis, (int64_t)index);
        }
    }
    remap(&r, maps);
    return LNX_OK;
}

const lnx_executor lnx_pad_executor = {
    .name = "copy", .op = &lnx_op_pad, .matches = lnx_takes_whole_bytes, .run = run_pad};

/* Copies the pixels of tensors with strides one by one. The last of the axes is their channels. */
static void copy_strided(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const remapping *r = work;
    const lnx_job *job = r->job;
    const axis_map *along = &r->axes[r->rank], *channels = along + 1;
    const size_t size = lnx_dtype_bytes(job->call.in[0]->dtype, 1);
    const size_t x_stride = lnx_operand_stride(job, 0) * size,
                 y_stride = lnx_result_stride(job, 0) * size;
    for (size_t pixel = first, index[LNX_MAX_RANK], row = 0; pixel < end; pixel++) {
        size_t column = pixel % along->out;
        if (pixel == first || !column) {
            for (size_t axis = (size_t)r->rank, rest = pixel / along->out; axis--;
                 rest /= r->axes[axis].out)
                index[axis] = rest % r->axes[axis].out;
            row = source_row(r, index);
        }
        char *to = (char *)job->call.out[0]->data + pixel * y_stride;
        const char *from = (const char *)job->call.in[0]->data +
                           (row * along->in + source_of(along, column)) * x_stride;
        if (is_unchanged(channels))
            memcpy(to, from, channels->out * size);
        else
            job->kernels->pick(to, from, channels->table, channels->out, size);
    }
}

static void remap_strided(const lnx_job *job, const axis_map *maps, int rank)
{
    remapping r = {.job = job, .rank = rank - 2};
    memcpy(r.axes, maps, (size_t)rank * sizeof *maps);
    const size_t channels = maps[rank - 1].out;
    lnx_for_ranges(job, (size_t)lnx_dims_product(job->call.out[0], 0, rank - 1), channels + 4,
                   copy_strided, &r);
}

static lnx_status run_nearest(const lnx_job *job)
{
    const lnx_call *call = &job->call;
    const lnx_resize_attrs *how = &call->attrs->resize;
    int rank = call->in[0]->rank;
    lnx_resize_axis plan[LNX_MAX_RANK];
    axis_map maps[LNX_MAX_RANK] = {0};
    LNX_TRY(lnx_plan_resize(call, plan));
    for (int axis = 0; axis < rank; axis++) {
        size_t in = (size_t)plan[axis].in, out = (size_t)plan[axis].out;
        maps[axis] = (axis_map){in, out, .end = lnx_is_resized(&plan[axis]) ? 0 : out};
    }
    if (!job->strides && has_long_table(maps, rank))
        return lnx_run_reference(job);
    LNX_TRY(reserve_tables(call, maps));
    for (int axis = 0; axis < rank; axis++) {
        for (size_t i = 0; i < table_length(&maps[axis]); i++) {
            double at = lnx_source_coordinate(how, &plan[axis], (int64_t)i);
            if (!lnx_poll(call, 1))
                return LNX_OK;
            if (isnan(at) && how->coordinates == LNX_CROP)
                return lnx_run_reference(job);
            maps[axis].table[i] = lnx_nearest_index(how, &plan[axis], at);
        }
    }
    if (job->strides)
        remap_strided(job, maps, rank);
    else
        remap(&(remapping){.job = job}, maps);
    return LNX_OK;
}

static bool matches_nearest(const lnx_node *node, const lnx_kernels *kernels)
{
    return node->attrs.kind == LNX_RESIZE_NEAREST && lnx_takes_whole_bytes(node, kernels);
}

/* Only cropping finds a position outside the input, which the reference evaluator fills. */
static bool takes_stride(const lnx_node *node, size_t tensor)
{
    return node->attrs.resize.coordinates != LNX_CROP && lnx_takes_main_strides(node, tensor);
}

const lnx_executor lnx_nearest_executor = {.name = "copy",
                                           .op = &lnx_op_resize,
                                           .matches = matches_nearest,
                                           .run = run_nearest,
                                           .takes_stride = takes_stride};
