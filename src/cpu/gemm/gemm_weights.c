#include "cpu/gemm/gemm_weights.h"

#include "cpu/parallel.h"

enum {
    MIN_THREADED_PACK = 64 << 10, /* Fewer bytes of weights are packed by one thread. */
    SCANNED_AT_ONCE = 256         /* A loop of a known length is vectorized. */
};

/* The bits of a packed format, which only integer weights have. */
enum { HAS_ZEROS = 1, IS_SMALL = 2 };

static lnx_panels lay_out(const lnx_kernels *kernels, const lnx_matrices *m, size_t format)
{
    const lnx_gemm_config *config =
        m->first.dtype == LNX_FLOAT32 ? kernels->floats : kernels->bytes;
    lnx_panels panels =
        lnx_lay_out_panels(kernels, config, format & HAS_ZEROS, m->columns,
                           m->taps / m->taps_per_row, m->taps_per_row * m->first.channels);
    panels.has_small_weights = format & IS_SMALL;
    return panels;
}

static uint8_t larger(uint8_t a, uint8_t b)
{
    return a > b ? a : b;
}

static bool are_small(const lnx_matrices *m)
{
    const size_t count = m->count * m->stride;
    const uint8_t *w = (const uint8_t *)m->first.data;
    const uint8_t to_zero = (uint8_t)(lnx_signed_weight(m->first.dtype, 0) + LNX_SMALL_WEIGHT);
    uint8_t largest = 0;
    size_t i = 0;
    for (; i + SCANNED_AT_ONCE <= count && largest <= 2 * LNX_SMALL_WEIGHT; i += SCANNED_AT_ONCE)
        for (size_t j = 0; j < SCANNED_AT_ONCE; j++)
            largest = larger(largest, (uint8_t)(w[i + j] + to_zero));
    for (; i < count && largest <= 2 * LNX_SMALL_WEIGHT; i++)
        largest = larger(largest, (uint8_t)(w[i] + to_zero));
    return largest <= 2 * LNX_SMALL_WEIGHT;
}

static size_t find_format(const lnx_kernels *kernels, const lnx_matrices *m)
{
    if (m->first.dtype == LNX_FLOAT32)
        return 0;
    bool has_zeros = false;
    for (size_t column = 0; column < (m->zero_stride ? m->count : 1) * m->columns; column++)
        has_zeros |= lnx_weight_zero(&m->first, column) != 0;
    return (has_zeros ? HAS_ZEROS : 0) | (kernels->bytes->split && are_small(m) ? IS_SMALL : 0);
}

lnx_panels lnx_lay_out_gemm(const lnx_kernels *kernels, const lnx_matrices *m,
                            const lnx_packed *packed)
{
    return lay_out(kernels, m, packed ? packed->format : find_format(kernels, m));
}

typedef struct packing {
    const lnx_matrices *matrices;
    const lnx_panels *panels;
    char *to;
} packing;

static void pack_panels(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const packing *p = work;
    for (size_t i = first; i < end; i++) {
        size_t matrix = i / p->panels->count;
        lnx_weights weights = lnx_matrix_weights(p->matrices, matrix);
        lnx_pack_panel(p->panels, &weights, i % p->panels->count,
                       p->to + matrix * p->panels->bytes);
    }
}

static void pack_task(const void *work, size_t task, size_t worker)
{
    pack_panels(work, task, task + 1, worker);
}

void lnx_pack_in_run(const lnx_job *job, const lnx_matrices *m, const lnx_panels *panels, char *to)
{
    lnx_for_ranges(job, m->count * panels->count, panels->bytes / panels->count / 2, pack_panels,
                   &(packing){m, panels, to});
}

bool lnx_gemm_scan(const lnx_node *node, const lnx_kernels *kernels, size_t *format)
{
    lnx_matrices m = lnx_constant_matrices(node);
    *format = find_format(kernels, &m);
    return true;
}

size_t lnx_gemm_packed_size(const lnx_node *node, const lnx_kernels *kernels, size_t format)
{
    lnx_matrices m = lnx_constant_matrices(node);
    size_t allowed = m.first.dtype == LNX_FLOAT32 ? 0 : HAS_ZEROS | IS_SMALL;
    return format & ~allowed ? 0 : m.count * lay_out(kernels, &m, format).bytes;
}

void lnx_gemm_pack(const lnx_node *node, const lnx_kernels *kernels, lnx_threads *threads,
                   lnx_packed *packed)
{
    lnx_matrices m = lnx_constant_matrices(node);
    lnx_panels panels = lay_out(kernels, &m, packed->format);
    lnx_threads_run(m.count * panels.bytes >= MIN_THREADED_PACK ? threads : NULL, pack_task,
                    &(packing){&m, &panels, packed->data}, m.count * panels.count);
}
