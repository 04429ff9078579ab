/* Every core operator notices a stop, in its reference evaluation and in its executors.
 *
 * Operands, results and scratch memory are huge mappings that nothing has touched. The run is
 * cancelled just after its first look at the watch, and the pages that are then resident tell how
 * much work it went on to do. So nothing here depends on a clock. */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/element.h"
#include "compile/compile.h"
#include "cpu/kernels/kernels.h"
#include "ir/builder.h"
#include "ops/ml/forest.h"
#include "ops/quant/gguf.h"
#include "trial.h"

/* A whole operand has 512 MB or more. An executor's slice of it may touch a part of that. */
#define N ((int64_t)1 << 27)
#define SCRATCH_BYTES ((size_t)1 << 35)
#define MAX_BY_REFERENCE ((size_t)48 << 20)
#define MAX_BY_EXECUTOR ((size_t)256 << 20)
enum { ROOT = 1 << 14, MAX_RESULTS = 4 };

/* ---- The watch. The linker sends the library's looks at it here. ---- */

static size_t looks, last_look;

/* NOLINTBEGIN(*-reserved-identifier, cert-dcl*, readability-identifier-naming) */
bool __real_lnx_is_cancelled(lnx_cancel_token *cancel),
    __wrap_lnx_is_cancelled(lnx_cancel_token *cancel);
lnx_status __real_lnx_check_cancelled(lnx_cancel_token *cancel, lnx_error *error),
    __wrap_lnx_check_cancelled(lnx_cancel_token *cancel, lnx_error *error);

static lnx_cancel_token *count_look(lnx_cancel_token *cancel)
{
    if (cancel && ++looks > last_look)
        cancel->is_cancelled = true;
    return cancel;
}

bool __wrap_lnx_is_cancelled(lnx_cancel_token *cancel)
{
    return __real_lnx_is_cancelled(count_look(cancel));
}

lnx_status __wrap_lnx_check_cancelled(lnx_cancel_token *cancel, lnx_error *error)
{
    return __real_lnx_check_cancelled(count_look(cancel), error);
}
/* NOLINTEND(*-reserved-identifier, cert-dcl*, readability-identifier-naming) */

/* ---- Memory ---- */

static lnx_buffer mappings[TRIAL_OPERANDS + MAX_RESULTS + 1];
static size_t mapping_count;

static char *untouched(size_t bytes)
{
    bytes += LNX_CACHE_LINE;
    char *data = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(data != MAP_FAILED, "cannot map %zu bytes", bytes);
    madvise(data, bytes, MADV_NOHUGEPAGE);
    mappings[mapping_count++] = (lnx_buffer){data, bytes};
    return data;
}

/* Gives the bytes that were read or written. */
static size_t unmap_all(void)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE), pages = 0;
    for (; mapping_count; mapping_count--) {
        lnx_buffer m = mappings[mapping_count - 1];
        size_t words = m.capacity / page / sizeof(uint64_t) + 1;
        uint64_t *resident = calloc(words, sizeof *resident); /* A byte for each page. */
        CHECK(resident && mincore(m.data, m.capacity, (unsigned char *)resident) == 0, "mincore");
        for (size_t i = 0; i < words; i++)
            pages +=
                resident[i] ? (size_t)__builtin_popcountll(resident[i] & 0x0101010101010101) : 0;
        free(resident);
        munmap(m.data, m.capacity);
    }
    return pages * page;
}

/* An operand without data is all zeros. One with data is a constant. */
#define COUNT(type, ...) (int)(sizeof((type[]){__VA_ARGS__}) / sizeof(type))
#define ZEROS(dtype, ...) \
    ((lnx_tensor){LNX_##dtype, COUNT(int64_t, __VA_ARGS__), {__VA_ARGS__}, NULL})
#define FLOATS(...) ZEROS(FLOAT32, __VA_ARGS__)
#define LIST(dtype, type, ...) \
    ((lnx_tensor){LNX_##dtype, 1, {COUNT(type, __VA_ARGS__)}, (type[]){__VA_ARGS__}})
#define INTS(...) LIST(INT64, int64_t, __VA_ARGS__)
#define REALS(...) LIST(FLOAT32, float, __VA_ARGS__)
#define NONE ((lnx_tensor){0})

static lnx_tensor filled(lnx_tensor shape)
{
    static uint64_t zeros[1 << 12];
    CHECK(lnx_tensor_bytes(&shape) <= sizeof zeros, "too large a constant");
    shape.data = zeros;
    return shape;
}

/* ---- Running one call ---- */

static size_t operand_count(const trial *t)
{
    size_t given = TRIAL_OPERANDS;
    while (given && !t->in[given - 1].dtype)
        given--;
    return t->op->traits & LNX_VARIADIC ? given
                                        : lnx_max(given, (size_t)t->op->required + t->op->optional);
}

typedef struct compiled {
    lnx_module module;
    lnx_plan plan;
    lnx_value *inputs[TRIAL_OPERANDS], *outputs[MAX_RESULTS];
} compiled;

/* The step that a model would have for the call. */
static const lnx_step *compile(compiled *c, const trial *t, const lnx_kernels *kernels)
{
    lnx_error error;
    lnx_builder b;
    lnx_builder_init(&b, &c->module, &error);
    lnx_graph *graph = &c->module.graph;
    *graph =
        (lnx_graph){.inputs = c->inputs, .outputs = c->outputs, .output_count = result_count(t)};
    lnx_value *operands[TRIAL_OPERANDS] = {0};
    b.keeps_nodes = true;
    for (size_t i = 0; i < TRIAL_OPERANDS; i++) {
        if (t->in[i].data)
            operands[i] = lnx_constant(&b, &t->in[i]);
        else if (t->in[i].dtype)
            operands[i] = c->inputs[graph->input_count++] = lnx_new_value(&b, &t->in[i]);
    }
    lnx_emit_all(&b, t->op, &t->attrs, operands, operand_count(t), c->outputs, result_count(t));
    for (size_t i = 0; i < result_count(t); i++)
        c->outputs[i]->uses++;
    CHECK(b.status == LNX_OK &&
              lnx_compile_as_is(&c->module, kernels, NULL, &c->plan, &error) == LNX_OK,
          "%s: %s", t->op->name, error.message);
    return &c->plan.steps[0];
}

/* Cancels the call after that many looks, and gives the bytes that it touched. */
static size_t run(const trial *t, const lnx_step *step, size_t allowed_looks, bool *has_stopped)
{
    lnx_tensor tensors[TRIAL_OPERANDS + MAX_RESULTS] = {0}, *pointers[LNX_COUNT_OF(tensors)];
    for (size_t i = 0; i < LNX_COUNT_OF(tensors); i++) {
        tensors[i] = i < TRIAL_OPERANDS ? t->in[i] : NONE;
        if (tensors[i].dtype && !tensors[i].data)
            tensors[i].data = untouched(lnx_tensor_bytes(&tensors[i]));
        pointers[i] = tensors[i].dtype || i >= TRIAL_OPERANDS ? &tensors[i] : NULL;
    }
    lnx_error error;
    lnx_cancel_token cancel = {0};
    lnx_arena heap = {0};
    lnx_buffer scratch = {untouched(SCRATCH_BYTES), SCRATCH_BYTES};
    lnx_job job = {.call = {.op = t->op,
                            .attrs = &t->attrs,
                            .in = (const lnx_tensor *const *)pointers,
                            .out = pointers + TRIAL_OPERANDS,
                            .input_count = operand_count(t),
                            .output_count = result_count(t),
                            .scratch = &scratch,
                            .heap = &heap,
                            .cancel = &cancel,
                            .error = &error,
                            .node = step ? step->node : NULL},
                   .kernels = lnx_usable_kernels(0),
                   .packed = step ? step->packed : NULL,
                   .took_reference = &(bool){false}};
    looks = 0;
    last_look = allowed_looks;
    lnx_status status = t->op->infer ? lnx_infer(&job.call) : LNX_OK;
    for (size_t i = 0; status == LNX_OK && t->op->infer && i < result_count(t); i++)
        job.call.out[i]->data = untouched(lnx_tensor_bytes(job.call.out[i]));
    if (status == LNX_OK && !(t->op->infer && lnx_results_empty(&job.call)))
        status = step ? step->executor->run(&job) : t->op->evaluate(&job.call);
    CHECK(status == LNX_OK || status == LNX_CANCELLED, "%s: %s", t->op->name, error.message);
    *has_stopped = cancel.has_stopped;
    lnx_arena_free(&heap);
    return unmap_all();
}

static const lnx_op *tried[1024];
static size_t tried_count;

static void check_bound(const trial *t, const lnx_step *step, size_t most)
{
    bool has_stopped;
    size_t touched = run(t, step, 1, &has_stopped);
    CHECK(has_stopped && touched <= most, "%s of kind %d on %s, by %s: %s, and touched %zu MB",
          t->op->name, t->attrs.kind, LNX_TYPE(&t->in[0]), step ? step->kernel : "reference",
          has_stopped ? "stopped" : "did not stop", touched >> 20);
}

static void check_stops(const trial *t)
{
    CHECK(tried_count < LNX_COUNT_OF(tried), "too many calls");
    tried[tried_count++] = t->op;
    check_bound(t, NULL, MAX_BY_REFERENCE);
    if (lnx_allocates_results(t->op) || t->op->traits & LNX_VIEW)
        return;
    compiled c = {0};
    const lnx_step *step = compile(&c, t, lnx_usable_kernels(0));
    if (step->executor != &lnx_reference_executor)
        check_bound(t, step, MAX_BY_EXECUTOR);
    lnx_plan_free(&c.plan);
    lnx_module_free(&c.module);
}

#define ATTRS(...) ((lnx_attrs){__VA_ARGS__})
#define STOPS(name, attrs, ...) check_stops(&(trial){&lnx_op_##name, attrs, {__VA_ARGS__}})
#define PLAIN ATTRS(0)

/* ---- The calls ---- */

static void stop_elementwise(void)
{
    STOPS(range, PLAIN, REALS(0), REALS(N), REALS(1));
    STOPS(random, ATTRS(LNX_UNIFORM, .dtype = LNX_FLOAT32), INTS(N));
    STOPS(random, ATTRS(LNX_NORMAL, .dtype = LNX_FLOAT32), INTS(N));
    STOPS(unary, ATTRS(LNX_EXP), FLOATS(N));
    STOPS(unary, ATTRS(LNX_NEG), ZEROS(INT64, N));
    STOPS(binary, ATTRS(LNX_ADD), FLOATS(N), FLOATS(1));
    STOPS(binary, ATTRS(LNX_MUL), ZEROS(INT64, ROOT, 1), ZEROS(INT64, ROOT));
    STOPS(compare, ATTRS(LNX_LESS), FLOATS(N), FLOATS(1));
    STOPS(select, PLAIN, ZEROS(BOOL, 1), FLOATS(1), FLOATS(N));
    STOPS(clamp, PLAIN, FLOATS(N), REALS(1));
    STOPS(cast, ATTRS(.dtype = LNX_INT32), FLOATS(N));
    STOPS(bitcast, ATTRS(.dtype = LNX_INT32), FLOATS(N));
    STOPS(quantize, ATTRS(.dtype = LNX_UINT8, .quant.precision = LNX_FLOAT32), FLOATS(N), REALS(1));
    STOPS(dequantize, ATTRS(.dtype = LNX_FLOAT32, .axis = 1), ZEROS(UINT8, N / 2, 2), REALS(1, 1));
    STOPS(dequantize, ATTRS(.dtype = LNX_FLOAT32, .axis = 1, .quant.block = 32), ZEROS(INT4, 1, N),
          FLOATS(1, N / 32));
    STOPS(pack, ATTRS(.dtype = LNX_UINT8, .pack = {256, 1}), ZEROS(UINT8, N));
    STOPS(unpack, ATTRS(.pack = {256, 1}), ZEROS(UINT8, N), INTS(N));
    STOPS(unpack_gguf, ATTRS(.kind = 0 /* q4_0 */), ZEROS(UINT8, 18 * (N / 16)));
    STOPS(choose_qparams, PLAIN, FLOATS(N));
    STOPS(qadd, PLAIN, ZEROS(UINT8, 4 * N), ZEROS(UINT8, 1));
    STOPS(qmul, ATTRS(.qmul = {1, 1, 1}), ZEROS(UINT8, 4 * N), ZEROS(UINT8, 1));
    STOPS(qmul, ATTRS(.qmul = {1, 1, 1}), ZEROS(UINT8, N, 4), ZEROS(UINT8, 4));
    STOPS(qmean, PLAIN, ZEROS(UINT8, 1, 4 * N, 1));
    STOPS(qmean, PLAIN, ZEROS(UINT8, 1, 1, N));
    STOPS(affine, PLAIN, FLOATS(N), FLOATS(1), FLOATS(1));
    STOPS(activate, ATTRS(.activate.kind = LNX_FUSED_SWISH), FLOATS(N));
    STOPS(lut, PLAIN, ZEROS(UINT8, 4 * N), filled(ZEROS(UINT8, 256)));
    STOPS(require_shape, PLAIN, FLOATS(N), INTS(-1));
    STOPS(require_range, PLAIN, FLOATS(N));
    STOPS(reshape, ATTRS(LNX_FLATTEN), FLOATS(N));
}

/* For [rows, columns], of which either may be the long one. */
static void stop_along_rows(int64_t rows, int64_t columns)
{
    const lnx_tensor x = FLOATS(rows, columns);
    STOPS(transpose, PLAIN, x);
    STOPS(broadcast, PLAIN, FLOATS(rows, 1), INTS(rows, columns));
    STOPS(slice, PLAIN, x, INTS(1), INTS(N), INTS(1));
    STOPS(split, ATTRS(.axis = 1), x);
    STOPS(concat, ATTRS(.axis = 1), x, FLOATS(rows, 1));
    STOPS(gather, PLAIN, x, ZEROS(INT32, rows));
    STOPS(take, ATTRS(LNX_BY_ELEMENT), x, ZEROS(INT32, rows, columns));
    STOPS(scatter, ATTRS(LNX_BY_TUPLE, .index.reduces = true, .index.reduction = LNX_ADD),
          FLOATS(1, columns), ZEROS(INT32, rows, 1), x);
    STOPS(pad, ATTRS(LNX_FILL_CONSTANT), FLOATS(1, 1), INTS(rows, columns, 0, 0));
    STOPS(pad, ATTRS(LNX_FILL_REFLECT), x, INTS(0, 1, 0, 1));
    for (int kind = LNX_RESIZE_NEAREST; kind <= LNX_RESIZE_CUBIC; kind++) {
        STOPS(resize, ATTRS(kind), FLOATS(1, 1), NONE, NONE, INTS(rows, columns));
        STOPS(resize, ATTRS(kind), x, NONE, NONE, INTS(rows + 1, columns));
    }
    STOPS(topk, ATTRS(.axis = 1), x, INTS(1));
    STOPS(topk, ATTRS(.axis = 1), x, INTS(columns));
    STOPS(nonzero, PLAIN, x);
    STOPS(unique, PLAIN, x);
    STOPS(dft, PLAIN, FLOATS(rows, columns, 1), INTS(1));
    STOPS(cumulate, ATTRS(LNX_REDUCE_SUM), x, INTS(1));
    for (int axis = 0; axis < 2; axis++) {
        STOPS(reduce, ATTRS(LNX_REDUCE_MAX), x, INTS(axis));
        STOPS(softmax, ATTRS(LNX_SOFTMAX, .axis = axis), x);
    }
    STOPS(softmax, ATTRS(LNX_LOG_SOFTMAX, .axis = 1), x);
    STOPS(norm, ATTRS(.axis = 1), x);
    STOPS(cache_update, ATTRS(.axis = 1), x, FLOATS(rows, 1));
}

static void stop_layers(void)
{
    const lnx_window three = {2, .kernel = {3, 3}, .stride = {1, 1}, .dilation = {1, 1}};
    const lnx_window whole = {1, .kernel = {N}, .stride = {1}, .dilation = {1}};
    const lnx_attrs conv = {.layer.group = 1, .dtype = LNX_FLOAT32, .window = three};
    const lnx_tensor image = FLOATS(1, ROOT / 8, ROOT / 8, 32),
                     bytes = ZEROS(UINT8, 1, ROOT / 4, ROOT / 4, 32);
    for (int kind = LNX_POOL_MAX; kind <= LNX_POOL_ARGMAX; kind++) {
        STOPS(pool, ATTRS(kind, .window = three), image);
        STOPS(pool, ATTRS(kind, .window = whole), FLOATS(1, N, 1));
    }
    STOPS(conv, conv, image, filled(FLOATS(2, 32, 3, 3)));
    STOPS(conv, conv, image, filled(FLOATS(24, 32, 3, 3)));
    STOPS(conv, ATTRS(.layer.group = 32, .dtype = LNX_FLOAT32, .window = three), image,
          filled(FLOATS(32, 1, 3, 3)));
    STOPS(qconv, ATTRS(.layer.group = 1, .dtype = LNX_INT32, .window = three), bytes,
          filled(ZEROS(INT8, 32, 32, 3, 3)));
    STOPS(col2im, ATTRS(.window = three, .col2im.bundle = 1), FLOATS(1, ROOT / 4, ROOT / 4, 9),
          INTS(ROOT / 4 + 2, ROOT / 4 + 2), INTS(3, 3), INTS(0, 0));
    STOPS(col2im, ATTRS(.window = three, .col2im.bundle = 1), FLOATS(1, 1, 1, 9), INTS(ROOT, ROOT),
          INTS(3, 3), INTS(0, 0));
    STOPS(matmul, ATTRS(.dtype = LNX_FLOAT32), FLOATS(N / 8, 8), filled(FLOATS(8, 8)));
    STOPS(matmul, ATTRS(.dtype = LNX_FLOAT32), FLOATS(1, 64), FLOATS(64, N / 64));
    STOPS(matmul, ATTRS(.dtype = LNX_FLOAT32), FLOATS(64, 64), FLOATS(64, N / 64));
    STOPS(matmul, ATTRS(.dtype = LNX_FLOAT32), FLOATS(ROOT, 0), FLOATS(0, ROOT));
    STOPS(qmatmul, ATTRS(.dtype = LNX_INT32), ZEROS(UINT8, N / 8, 8), filled(ZEROS(INT8, 8, 8)));
    STOPS(lowbit_matmul, ATTRS(.dtype = LNX_FLOAT32), FLOATS(N / 8, 8),
          filled(ZEROS(INT8, 8, 8)), [LNX_LAYER_W_SCALE] = REALS(1));
    STOPS(lowbit_matmul, ATTRS(.kind = LNX_LOWBIT_INT8, .dtype = LNX_FLOAT32), FLOATS(N / 8, 8),
          filled(ZEROS(INT8, 8, 8)), [LNX_LAYER_W_SCALE] = REALS(1));
    STOPS(grouped_matmul, ATTRS(.layer.group = 2), FLOATS(N / 8, 8), filled(FLOATS(16, 8)),
          ZEROS(INT64, N / 8, 1));
    STOPS(lowbit_gather, ATTRS(.dtype = LNX_INT8, .layer.transposed_w = true), ZEROS(INT64, N / 4),
          filled(ZEROS(INT8, 2, 16)), [LNX_LAYER_W_SCALE] = REALS(1, 1));
    STOPS(det, PLAIN, FLOATS(ROOT, ROOT));
    STOPS(det, PLAIN, FLOATS(N, 1, 1));
    STOPS(inverse, PLAIN, FLOATS(ROOT, ROOT));
    STOPS(inverse, PLAIN, FLOATS(N, 1, 1));
}

static void stop_sequences(void)
{
    const lnx_tensor many = FLOATS(1, N / 8, 1, 8), few = FLOATS(1, 8, 1, 8);
    STOPS(attention, ATTRS(.attention.scale = 1), many, few, few);
    STOPS(attention, ATTRS(.attention.scale = 1), FLOATS(1, 1, 1, 8), many, many);
    STOPS(attention, ATTRS(.attention.scale = 1), few, many, many);
    STOPS(rope, ATTRS(.rope.token_axis = 1), many, FLOATS(1, 1, 4), FLOATS(1, 1, 4));
    STOPS(linear_attention, PLAIN, many, many, many);
    for (int kind = LNX_RNN_PLAIN; kind <= LNX_LSTM; kind++) {
        int64_t rows = kind == LNX_LSTM ? 32 : kind == LNX_RNN_PLAIN ? 8 : 24;
        STOPS(rnn, ATTRS(kind, .rnn.clip = 1), FLOATS(N / 8, 1, rows), filled(FLOATS(rows, 8)),
              filled(FLOATS(3, 3)));
    }
}

static void stop_vision(void)
{
    STOPS(sample, ATTRS(LNX_RESIZE_LINEAR), FLOATS(1, 2, 2, 1), FLOATS(1, N, 2));
    for (int kind = LNX_ROI_AVERAGE; kind <= LNX_ROI_MAX_PIXEL; kind++)
        STOPS(roi_pool, ATTRS(kind, .roi_pool = {1, {ROOT, ROOT}, .pixels_centered = true}),
              FLOATS(1, 2, 2, 1), FLOATS(1, 4), ZEROS(INT32, 1));
    STOPS(nms, PLAIN, FLOATS(1, N, 4), FLOATS(1, 1, N), INTS(1));
    STOPS(nms, PLAIN, FLOATS(1, 1, 4), FLOATS(1, N, 1), INTS(1));
    STOPS(nms, ATTRS(.nms.rotated = true), FLOATS(1, N, 5), FLOATS(1, 1, N), INTS(1));
    STOPS(joint_nms, ATTRS(.joint_nms = {0, 0, 1, 1, 1, 1, -1}), FLOATS(1, N, 1, 4),
          FLOATS(1, N, 1));
    STOPS(joint_nms, ATTRS(.joint_nms = {0, 0, N, 1, 1, 1, -1}), FLOATS(1, 1, 1, 4),
          FLOATS(1, 1, 1));
}

static void stop_containers_and_text(void)
{
    const lnx_tensor strings = ZEROS(STRING, N / 4), empty = filled(ZEROS(STRING, 1));
    STOPS(container, ATTRS(LNX_MAKE, .dtype = LNX_SEQUENCE), FLOATS(N));
    STOPS(container, ATTRS(LNX_TAKE_APART, .axis = 1), FLOATS(N / 2, 2));
    STOPS(container, ATTRS(LNX_TAKE_APART), FLOATS(N / 64, 64));
    STOPS(text, ATTRS(LNX_APPEND_TEXT), strings, empty);
    STOPS(text, ATTRS(LNX_SPLIT_TEXT), strings, empty);
    STOPS(text, ATTRS(LNX_LOWER_CASE, .dtype = LNX_STRING), strings);
    STOPS(text, ATTRS(LNX_KEEP_TEXT), strings, LIST(BOOL, bool, true));
    STOPS(text, ATTRS(LNX_MATCH_TEXT), strings, empty);
    STOPS(text, ATTRS(LNX_FIND_TOKENS, .text.shortest = 1), strings, empty, empty);
    STOPS(text, ATTRS(LNX_CUT_TOKENS, .text.shortest = 1), strings, empty, empty);
    STOPS(text, ATTRS(LNX_HASH_TEXT, .dtype = LNX_INT32), strings);
    STOPS(text, ATTRS(LNX_CAST_TEXT, .dtype = LNX_STRING), FLOATS(N / 4));
}

static void stop_classical_models(void)
{
    const lnx_tensor table = filled(ZEROS(INT32, 2));
    for (int kind = LNX_FIND; kind <= LNX_FIND_NGRAMS; kind++)
        STOPS(lookup, ATTRS(kind, .lookup.columns = 1), ZEROS(INT64, N), INTS(1), table, INTS(0));
    STOPS(pairwise_coupling, ATTRS(.pairwise_coupling.classes = 2), FLOATS(N, 1));
    lnx_tensor leaf = filled(ZEROS(UINT8, sizeof(lnx_tree_node))),
               column = filled(ZEROS(UINT8, sizeof(lnx_column)));
    lnx_tensor vote = {LNX_UINT8, 1, {sizeof(lnx_vote)}, &(lnx_vote){.is_last = 1}};
    STOPS(forest, ATTRS(.forest = {LNX_REDUCE_SUM, 1, 1, 1}), FLOATS(N, 1), leaf, vote, column);
}

/* Sorts and transforms go over the same pages many times, so their looks are counted instead. They
 * are then stopped at several stages, where they must not read what they left unset. */
static void check_looks_throughout(const trial *t, size_t passes)
{
    bool has_stopped;
    run(t, NULL, SIZE_MAX, &has_stopped);
    size_t all = looks, least = passes * lnx_tensor_count(&t->in[0]) / LNX_POLL_INTERVAL;
    CHECK(all >= least, "%s looked %zu times, not %zu", t->op->name, all, least);
    for (size_t fifth = 1; fifth < 5; fifth++) {
        run(t, NULL, all * fifth / 5, &has_stopped);
        CHECK(has_stopped, "%s did not stop", t->op->name);
    }
}

static void stop_within_one_row(void)
{
    enum { LENGTH = 1 << 17 };
    lnx_tensor x = RANDOM(LNX_FLOAT32, -1, 1, LENGTH, 1);
    check_looks_throughout(&(trial){&lnx_op_topk, PLAIN, {x, INTS(LENGTH)}}, 2);
    check_looks_throughout(&(trial){&lnx_op_unique, PLAIN, {x}}, 17);
    check_looks_throughout(&(trial){&lnx_op_dft, PLAIN, {x, INTS(0)}}, 8);
    check_looks_throughout(&(trial){&lnx_op_dft, PLAIN, {x, INTS(0), INTS(LENGTH - 1)}}, 48);
    lnx_tensor scores = {LNX_FLOAT32, 3, {1, 1, LENGTH}, x.data};
    check_looks_throughout(&(trial){&lnx_op_nms, PLAIN, {FLOATS(1, LENGTH, 4), scores, INTS(1)}},
                           4);
}

static void check_tried(const lnx_op *op)
{
    /* The runtime looks before each run of a region, and the other two do no work. */
    bool is_covered = op->traits & LNX_HAS_REGIONS || op == &lnx_op_shape || op == &lnx_op_fail;
    for (size_t i = 0; i < tried_count; i++)
        is_covered |= tried[i] == op;
    CHECK(is_covered, "no call of %s is stopped", op->name);
}

int main(void)
{
    stop_elementwise();
    stop_along_rows(2, N);
    stop_along_rows(N / 8, 8);
    stop_layers();
    stop_sequences();
    stop_vision();
    stop_containers_and_text();
    stop_classical_models();
    stop_within_one_row();
    for (size_t i = 0; i < LNX_CORE_OP_COUNT; i++)
        check_tried(lnx_core_ops[i]);
    return 0;
}
