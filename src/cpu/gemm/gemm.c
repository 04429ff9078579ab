#include "cpu/gemm/gemm.h"

#include "cpu/gemm/gemm_weights.h"
#include "cpu/parallel.h"

/* These are round figures, and any within a factor of two does. */
enum {
    MAX_PREFETCHED = 400 << 10, /* Two blocks of this size fit in a second-level cache of 1 MB. */
    MIN_SPLIT_ROWS = 24,        /* A block of fewer rows would wait for its weights. */
    EPILOGUE_COST = 8           /* The cost of a vector's epilogue, in K iterations. */
};

/* What a worker keeps at the start of its scratch, before the sums and the input buffer. */
typedef struct worker_state {
    _Alignas(LNX_CACHE_LINE) size_t listed; /* The number of the block that rows lists, plus 1. */
    const char *rows[LNX_MAX_BLOCK_ROWS];
} worker_state;

/* Lists where each output pixel of a block finds its inputs, after buffering them if need be. */
static void list_rows(const lnx_gemm *m, worker_state *state, const char *image,
                      const size_t *first, const size_t *size)
{
    const char *base = image + first[2] * m->buffer.stride * m->buffer.element_bytes;
    size_t x_step = m->buffer.stride * m->buffer.element_bytes, y_step = 0;
    if (m->is_buffered) {
        char *buffered = (char *)(state + 1) + lnx_block_scratch(&m->panels, lnx_volume(m->block));
        lnx_fill_input_buffer(&m->buffer, image, first, buffered);
        base = buffered;
        x_step = m->buffer.axes[2].out_step * m->buffer.pixel_bytes;
        y_step = m->buffer.axes[1].out_step * m->buffer.axes[2].extent * m->buffer.pixel_bytes;
    }
    const char **rows = state->rows;
    for (size_t y = 0; y < size[1]; y++)
        for (size_t x = 0; x < size[2]; x++)
            *rows++ = base + y * y_step + x * x_step;
}

static void skip_channels(lnx_epilogue *e, size_t channels)
{
    lnx_per_channel *vectors[] = {&e->sum_bias, &e->scale, &e->bias, &e->slopes, &e->gain};
    for (size_t i = 0; i < LNX_COUNT_OF(vectors); i++)
        if (vectors[i]->varies)
            vectors[i]->data = (const int32_t *)vectors[i]->data + channels;
    size_t bytes = channels * (e->finish == LNX_INT_TO_BYTE ? 1 : 4);
    e->result = (char *)e->result + bytes;
    if (e->residual)
        e->residual = (const char *)e->residual + bytes;
}

/* Only a pointwise layer's inputs are prefetched. The others are copied to the input buffer in
 * order, which the hardware's prefetcher foresees. */
static lnx_prefetcher prefetch_next_block(const lnx_gemm *m, const lnx_gemm_args *block)
{
    const lnx_tensor *x = m->job->call.in[LNX_LAYER_X], *y = m->job->call.out[0];
    size_t rows = block->row_count, next = m->first_pixel + block->first_row - m->first_row + rows;
    size_t tiles = m->panels.count * lnx_divide_up(rows, m->panels.config->mr);
    size_t x_bytes = lnx_is_pointwise(&m->g) && !m->link.reads_ring
                         ? m->g.channels * m->buffer.element_bytes
                         : 0;
    size_t y_bytes = m->link.writes_ring ? 0 : lnx_dtype_bytes(y->dtype, m->panels.columns);
    return (lnx_prefetcher){
        lnx_plan_prefetch(x, m->buffer.stride, next * x_bytes, rows * x_bytes, tiles),
        lnx_plan_prefetch(y, m->epilogue.stride, next * y_bytes, rows * y_bytes, tiles)};
}

static void run_block(const void *job, size_t task, size_t worker)
{
    const lnx_gemm *m = job;
    if (lnx_is_cancelled(m->job->call.cancel))
        return;
    const lnx_geometry *g = &m->g;
    size_t part = task % m->parts, index = task / m->parts, group = index % m->groups;
    size_t image = index / m->groups / lnx_volume(m->blocks), source = image, matrix = group;
    if (m->is_batched) {
        source = lnx_batch_source(&m->product.batch, &m->product.x_batch, image);
        matrix = lnx_batch_source(&m->product.batch, &m->product.w_batch, image);
    }
    size_t first[LNX_MAX_SPATIAL], size[LNX_MAX_SPATIAL], first_row = image;
    lnx_unravel(index / m->groups, m->blocks, first);
    for (int axis = 0; axis < LNX_MAX_SPATIAL; axis++) {
        size[axis] = lnx_share(g->out[axis], m->blocks[axis], first[axis] + 1);
        first[axis] = lnx_share(g->out[axis], m->blocks[axis], first[axis]);
        size[axis] -= first[axis];
        first_row = first_row * g->out[axis] + first[axis];
    }
    worker_state *state = (worker_state *)(m->workers + worker * m->worker_bytes);
    if (state->listed != index + 1) {
        size_t element = source * lnx_volume(g->in) * m->buffer.stride + group * m->buffer.channels;
        list_rows(m, state, m->x + element * m->buffer.element_bytes, first, size);
        state->listed = index + 1;
    }
    lnx_epilogue epilogue = m->epilogue;
    if (group)
        skip_channels(&epilogue, group * m->panels.columns);
    lnx_gemm_args block = {.matrix = m->matrices + matrix * m->panels.bytes,
                           .rows = state->rows,
                           .offsets = m->offsets,
                           .row_count = size[1] * size[2],
                           .first_panel = lnx_share(m->panels.count, m->parts, part),
                           .end_panel = lnx_share(m->panels.count, m->parts, part + 1),
                           .first_row = m->first_row + first_row,
                           .scratch = state + 1,
                           .panel_params = m->panel_params};
    lnx_prefetcher prefetcher;
    if (m->prefetches) {
        prefetcher = prefetch_next_block(m, &block);
        block.prefetcher = &prefetcher;
    }
    lnx_multiply_block(&m->panels, &block, &epilogue);
}

static lnx_geometry row_of_pixels(size_t images, size_t pixels, size_t channels)
{
    return (lnx_geometry){.batch = images,
                          .channels = channels,
                          .in = {1, 1, pixels},
                          .out = {1, 1, pixels},
                          .kernel = {1, 1, 1},
                          .stride = {1, 1, 1},
                          .dilation = {1, 1, 1}};
}

/* Sets the geometry. All but convolutions with a real window see each image as one row of
 * pixels. */
static void describe_layer(lnx_gemm *m, const lnx_job *job, const lnx_matrices *matrices)
{
    *m = (lnx_gemm){job, .epilogue = lnx_call_epilogue(&job->call), .width = 1,
                    .panels = lnx_lay_out_gemm(job->kernels, matrices, job->packed)};
    const lnx_tensor *x = job->call.in[LNX_LAYER_X];
    const lnx_kernels *k = job->kernels;
    size_t channels = (size_t)x->dims[x->rank - 1];
    m->x = x->data;
    m->groups = 1;
    m->lines = lnx_tensor_count(x) / channels;
    m->g = row_of_pixels(1, m->lines, channels);
    if (lnx_is_convolution(m->job->call.op)) {
        lnx_geometry g = lnx_call_geometry(&m->job->call);
        m->groups = matrices->count;
        m->lines = g.out[1];
        m->width = g.out[2];
        m->is_buffered = !lnx_is_pointwise(&g);
        if (m->is_buffered)
            m->g = g;
    } else if (matrices->count > 1) {
        m->is_batched = true;
        m->product = lnx_call_product(&m->job->call);
        m->g = row_of_pixels(lnx_tensor_count(&m->product.batch), m->product.rows, channels);
    }
    m->buffer =
        (lnx_input_buffer){.g = &m->g,
                           .kernels = k,
                           .stride = lnx_operand_stride(job, LNX_LAYER_X),
                           .channels = matrices->first.channels,
                           .element_bytes = m->panels.is_float ? sizeof(float) : 1,
                           .pixel_bytes = matrices->first.channels * m->panels.config->input_size,
                           .overread = m->panels.x_step,
                           .widen = m->panels.config->input_size == 2 ? k->widen : NULL,
                           .padding = (uint8_t)m->epilogue.x_zero};
    m->is_buffered |= m->buffer.widen || m->buffer.pixel_bytes % m->panels.x_step;
    lnx_set_strides(&m->epilogue, job, m->groups * matrices->columns);
}

/* Returns the number of blocks along an axis of that length. The output has so many lines along the
 * axis, and so many rows in all. Threads take different pixels where there are enough, since the
 * next layer then finds its inputs in the same core's cache. */
static size_t count_cuts(const lnx_gemm *m, size_t length, size_t longest_block, size_t lines,
                         size_t rows, size_t threads)
{
    size_t cuts = lnx_divide_up(length, longest_block), line_rows = rows / lines;
    size_t balanced = lnx_divide_up(lnx_round_up(cuts * lines, threads), lines);
    if (cuts * lines > 1 && balanced <= length && line_rows / balanced >= MIN_SPLIT_ROWS)
        cuts = balanced;
    /* If there are too few panels to give each thread one, blocks shrink down to a tile's height.
     */
    size_t wanted = lnx_divide_up(threads, lines * m->panels.count);
    return lnx_max(cuts, lnx_min(wanted, lnx_min(length, line_rows / m->panels.config->mr)));
}

/* Cuts the outputs into blocks, and each block's panels into parts. A block is a piece of one row
 * of an image, or some whole rows. Returns whether the work is worth sharing between threads. */
static bool divide_work(lnx_gemm *m, const lnx_job *job)
{
    const size_t *out = m->g.out, planes = m->g.batch * out[0] * m->groups;
    size_t rows = planes * out[1] * out[2], steps = m->panels.kernel_rows * m->panels.k_iterations;
    size_t tasks =
        lnx_task_count(job, lnx_times(rows, m->panels.vectors * (steps + EPILOGUE_COST)));
    size_t threads = lnx_min(tasks, lnx_threads_count(job->threads));
    m->blocks[0] = out[0];
    if (out[1] == 1 || out[2] > LNX_MAX_BLOCK_ROWS) {
        m->blocks[1] = out[1];
        m->blocks[2] = count_cuts(m, out[2], LNX_MAX_BLOCK_ROWS, planes * out[1], rows, threads);
    } else {
        m->blocks[1] = count_cuts(m, out[1], LNX_MAX_BLOCK_ROWS / out[2], planes, rows, threads);
        m->blocks[2] = 1;
    }
    for (int i = 0; i < LNX_MAX_SPATIAL; i++)
        m->block[i] = lnx_divide_up(out[i], m->blocks[i]);
    size_t blocks = planes * m->blocks[1] * m->blocks[2];
    m->parts = lnx_count_parts(&m->panels, lnx_volume(m->block), lnx_divide_up(tasks, blocks));
    return tasks > 1;
}

/* Prefetching pays if a tensor is too large for the cache, and the next block is not. */
static bool should_prefetch(const lnx_gemm *m)
{
    const lnx_call *call = &m->job->call;
    size_t largest = lnx_max(m->link.reads_ring ? 0 : lnx_tensor_bytes(call->in[LNX_LAYER_X]),
                             m->link.writes_ring ? 0 : lnx_tensor_bytes(call->out[0]));
    size_t block_bytes = LNX_MAX_BLOCK_ROWS * sizeof(float) * (m->g.channels + m->panels.columns);
    return largest >= LNX_MIN_PREFETCHED_BYTES && m->parts == 1 && block_bytes <= MAX_PREFETCHED;
}

/* Lays out the input buffer, and returns the bytes of scratch that a worker needs for a block. */
static size_t lay_out_worker(lnx_gemm *m)
{
    size_t buffer_bytes = lnx_lay_out_input_buffer(&m->buffer, m->block);
    return sizeof(worker_state) + lnx_block_scratch(&m->panels, lnx_volume(m->block)) +
           (m->is_buffered ? buffer_bytes : 0);
}

/* Lays out the scratch memory, and fills what the workers share: the offsets within a window, the
 * weights if the job has none packed, and the epilogue's parameters if many blocks use them. */
static lnx_status prepare_scratch(lnx_gemm *m, const lnx_job *job, const lnx_matrices *matrices)
{
    const size_t threads = lnx_threads_count(job->threads), panels = m->panels.count;
    const bool shares_params =
        matrices->count == 1 && m->g.batch * lnx_volume(m->blocks) > 2 * threads;
    size_t shared = 0;
    lnx_buffer_part(&shared, m->panels.kernel_rows * sizeof(size_t));
    size_t matrices_at =
        lnx_buffer_part(&shared, job->packed ? 0 : lnx_times(matrices->count, m->panels.bytes));
    size_t params_at =
        lnx_buffer_part(&shared, shares_params ? panels * sizeof(lnx_epilogue_params) : 0);
    m->worker_bytes = lay_out_worker(m);
    LNX_TRY(lnx_reserve_scratch(job, shared, &m->worker_bytes, &m->workers));

    char *scratch = job->call.scratch->data;
    m->offsets = (size_t *)scratch;
    lnx_list_kernel_rows(&m->buffer, (size_t *)scratch);
    for (size_t worker = 0; worker < threads; worker++)
        ((worker_state *)(m->workers + worker * m->worker_bytes))->listed = 0;
    m->matrices = job->packed ? job->packed->data : scratch + matrices_at;
    if (!job->packed)
        lnx_pack_in_run(job, matrices, &m->panels, scratch + matrices_at);
    m->panel_params = shares_params ? (lnx_epilogue_params *)(scratch + params_at) : NULL;
    for (size_t panel = 0; shares_params && panel < panels; panel++)
        lnx_prepare_panel(&m->panels, m->matrices, panel, &m->epilogue, &m->panel_params[panel]);
    return LNX_OK;
}

lnx_status lnx_run_gemm(const lnx_job *job)
{
    const lnx_call *call = &job->call;
    const lnx_tensor *w = call->in[LNX_LAYER_W];
    lnx_matrices matrices;
    if (!lnx_find_matrices(call->op, call->attrs, w, call->in[LNX_LAYER_W_ZERO], &matrices))
        return lnx_run_reference(job);
    lnx_gemm m;
    describe_layer(&m, job, &matrices);
    bool is_shared = divide_work(&m, job);
    m.prefetches = matrices.count == 1 && should_prefetch(&m);
    LNX_TRY(prepare_scratch(&m, job, &matrices));
    lnx_threads_run(is_shared ? job->threads : NULL, run_block, &m,
                    m.g.batch * lnx_volume(m.blocks) * m.groups * m.parts);
    return LNX_OK;
}

/* In a chain, a worker's scratch has the epilogue's parameters, the offsets within a window, and
 * then what a block needs. */

static size_t offsets_at(const lnx_gemm *m)
{
    return m->panels.count * sizeof(lnx_epilogue_params);
}

static size_t state_at(const lnx_gemm *m)
{
    return offsets_at(m) + lnx_round_up(m->panels.kernel_rows * sizeof(size_t), LNX_CACHE_LINE);
}

size_t lnx_describe_gemm(lnx_gemm *m, const lnx_job *job, lnx_link link)
{
    const lnx_call *call = &job->call;
    lnx_matrices matrices;
    lnx_find_matrices(call->op, call->attrs, call->in[LNX_LAYER_W], call->in[LNX_LAYER_W_ZERO],
                      &matrices);
    describe_layer(m, job, &matrices);
    m->link = link;
    m->matrices = job->packed->data;
    m->parts = m->blocks[0] = m->block[0] = 1;
    m->block[2] = lnx_min(m->g.out[2], LNX_MAX_BLOCK_ROWS);
    m->block[1] = lnx_min(m->g.out[1], LNX_MAX_BLOCK_ROWS / m->block[2]);
    m->prefetches = should_prefetch(m);
    return state_at(m) + lay_out_worker(m);
}

void lnx_start_gemm(const lnx_gemm *m, char *scratch, void *result)
{
    lnx_epilogue epilogue = m->epilogue;
    epilogue.result = result;
    for (size_t panel = 0; panel < m->panels.count; panel++)
        lnx_prepare_panel(&m->panels, m->matrices, panel, &epilogue,
                          (lnx_epilogue_params *)scratch + panel);
}

/* A band is a layer of its own, whose blocks are no larger than those that the scratch is for. */
void lnx_gemm_band(const lnx_gemm *whole, char *scratch, const lnx_band *band)
{
    lnx_gemm m = *whole;
    lnx_geometry *g = &m.g;
    const size_t pixel_bytes = m.buffer.stride * m.buffer.element_bytes;
    m.buffer.g = g;
    m.first_row = band->row;
    m.first_pixel = (band->image * m.lines + band->first) * m.width;
    if (lnx_is_pointwise(g)) {
        *g = row_of_pixels(1, (band->end - band->first) * m.width, g->channels);
        m.x = band->buffer ? band->buffer + (band->first - band->origin) * m.width * pixel_bytes
                           : m.x + m.first_pixel * pixel_bytes;
    } else {
        m.x += band->image * lnx_volume(g->in) * pixel_bytes;
        g->out[1] = band->end - band->first;
        g->pad_before[1] -=
            band->first * g->stride[1]; /* It wraps, as a position in padding does. */
    }
    for (int axis = 1; axis < LNX_MAX_SPATIAL; axis++) {
        m.blocks[axis] = lnx_divide_up(g->out[axis], whole->block[axis]);
        m.block[axis] = lnx_divide_up(g->out[axis], m.blocks[axis]);
    }
    lnx_lay_out_input_buffer(&m.buffer, m.block);
    lnx_list_kernel_rows(&m.buffer, (size_t *)(scratch + offsets_at(&m)));
    m.offsets = (size_t *)(scratch + offsets_at(&m));
    m.panel_params = (lnx_epilogue_params *)scratch;
    m.workers = scratch + state_at(&m);
    ((worker_state *)m.workers)->listed = 0;
    for (size_t block = 0; block < lnx_volume(m.blocks); block++)
        run_block(&m, block, 0);
}
