/* The executors of lowbit_matmul and lowbit_gather, which pack their weights alike. */
#include "base/element.h"
#include "cpu/gemm/lowbit_matrix.h"
#include "cpu/gemm/operands.h"
#include "cpu/parallel.h"

#define PACKED_OPERANDS LNX_BITS(LNX_LAYER_W, LNX_LAYER_W_SCALE, LNX_LAYER_W_ZERO)

/* A step's matrices: W, and then FACTOR_W if there is one. Their formats and their packed bytes
 * follow one another. */
typedef struct matrices {
    size_t count;
    lnx_lowbit_weights weights[2];
    lnx_lowbit_matrix packed[2];
} matrices;

static const lnx_tensor *type_of(const lnx_value *value)
{
    return value ? &value->type : NULL;
}

static size_t find_weights(const lnx_node *node, lnx_lowbit_weights weights[2])
{
    lnx_value *const *in = node->in;
    weights[0] =
        lnx_find_lowbit_weights(&node->attrs, type_of(in[LNX_LAYER_W]),
                                type_of(in[LNX_LAYER_W_SCALE]), type_of(in[LNX_LAYER_W_ZERO]));
    if (node->op != &lnx_op_lowbit_matmul || !in[LNX_FACTOR_W])
        return 1;
    weights[1] =
        lnx_find_lowbit_weights(&node->attrs, type_of(in[LNX_FACTOR_W]),
                                type_of(in[LNX_FACTOR_SCALE]), type_of(in[LNX_FACTOR_ZERO]));
    return 2;
}

/* Returns the size of the packed bytes, or 0 if the format is invalid. data may be NULL. */
static size_t lay_out(matrices *all, const lnx_node *node, const lnx_kernels *kernels,
                      size_t format, const char *data)
{
    size_t bytes = 0;
    all->count = find_weights(node, all->weights);
    for (size_t i = 0; i < all->count; i++, format >>= LNX_LOWBIT_FORMAT_BITS) {
        lnx_lowbit_matrix *m = &all->packed[i];
        *m = lnx_lay_out_lowbit(kernels, &all->weights[i], all->weights[i].columns,
                                format % (1U << LNX_LOWBIT_FORMAT_BITS));
        m->first.data = data ? data + bytes : NULL;
        bytes += m->bytes;
    }
    return format ? 0 : bytes;
}

static bool has_weights(const lnx_node *node, const lnx_kernels *kernels)
{
    (void)kernels;
    lnx_lowbit_weights weights[2];
    find_weights(node, weights);
    return weights[0].depth && weights[0].columns;
}

static bool scan(const lnx_node *node, const lnx_kernels *kernels, size_t *format)
{
    (void)kernels;
    lnx_lowbit_weights weights[2];
    *format = 0;
    for (size_t i = find_weights(node, weights); i--;)
        *format = *format << LNX_LOWBIT_FORMAT_BITS | lnx_scan_lowbit(&weights[i]);
    return true;
}

static size_t packed_size(const lnx_node *node, const lnx_kernels *kernels, size_t format)
{
    return lay_out(&(matrices){0}, node, kernels, format, NULL);
}

static void pack(const lnx_node *node, const lnx_kernels *kernels, lnx_threads *threads,
                 lnx_packed *packed)
{
    matrices all;
    lay_out(&all, node, kernels, packed->format, NULL);
    for (size_t i = 0, at = 0; i < all.count; at += all.packed[i++].bytes)
        lnx_pack_lowbit(&all.packed[i], &all.weights[i], 0, threads, packed->data + at);
}

static lnx_status run_product(const lnx_job *job)
{
    const lnx_tensor *x = job->call.in[LNX_LAYER_X];
    matrices all;
    lay_out(&all, job->call.node, job->kernels, job->packed->format, job->packed->data);
    const lnx_lowbit_matrix *m = &all.packed[0];
    lnx_lowbit_product p = {x->data, lnx_tensor_count(x) / m->depth, m,
                            all.count > 1 ? m + 1 : NULL, lnx_call_epilogue(&job->call)};
    p.epilogue.stride = m->columns;
    size_t worker_bytes = lnx_lowbit_scratch(m, p.rows);
    char *workers;
    LNX_TRY(lnx_reserve_scratch(job, 0, &worker_bytes, &workers));
    lnx_multiply_lowbit(job, &p, workers, worker_bytes);
    return LNX_OK;
}

const lnx_executor lnx_lowbit_executor = {
    .name = "packed",
    .op = &lnx_op_lowbit_matmul,
    .matches = has_weights,
    .run = run_product,
    .overwrites = 1U << LNX_LAYER_RESIDUAL,
    .packs = PACKED_OPERANDS | LNX_BITS(LNX_FACTOR_W, LNX_FACTOR_SCALE, LNX_FACTOR_ZERO),
    .scan = scan,
    .packed_size = packed_size,
    .pack = pack,
    .shares_packed = true};

static lnx_status run_gather(const lnx_job *job)
{
    const lnx_call *call = &job->call;
    const lnx_tensor *y = call->out[0];
    matrices all;
    lay_out(&all, call->node, job->kernels, job->packed->format, job->packed->data);
    const lnx_lowbit_weights *w = &all.weights[0];
    const size_t length = (size_t)y->dims[y->rank - 1], count = lnx_tensor_count(y) / length;
    for (size_t i = 0, column; i < count && lnx_poll(call, length); i++) {
        LNX_TRY(lnx_gathered_column(call, i, &column));
        if (lnx_dtype_in(y->dtype, LNX_INTEGERS))
            lnx_read_lowbit_codes(all.packed, w, column,
                                  (char *)y->data + lnx_dtype_bytes(y->dtype, i * length));
        else
            for (size_t block = 0; block < length; block++)
                lnx_set_real(y, i * length + block,
                             lnx_read_lowbit_scale(all.packed, column, block * w->block));
    }
    return LNX_OK;
}

const lnx_executor lnx_lowbit_gather_executor = {.name = "packed",
                                                 .op = &lnx_op_lowbit_gather,
                                                 .matches = has_weights,
                                                 .run = run_gather,
                                                 .packs = PACKED_OPERANDS,
                                                 .scan = scan,
                                                 .packed_size = packed_size,
                                                 .pack = pack,
                                                 .shares_packed = true};
