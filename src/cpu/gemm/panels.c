/* Lays a matrix out in panels, and has its config's packer fill them. */
#include "cpu/gemm/panels.h"

#include <string.h>

#include "base/buffer.h"

lnx_panels lnx_lay_out_panels(const lnx_kernels *kernels, const lnx_gemm_config *config,
                              bool has_zeros, size_t columns, size_t kernel_rows, size_t kc)
{
    lnx_panels p = {.kernels = kernels,
                    .config = config,
                    .is_float = config->weight_size == sizeof(float),
                    .columns = columns,
                    .vectors = lnx_divide_up(columns, kernels->lanes),
                    .kernel_rows = kernel_rows,
                    .kc = kc,
                    .k_iterations = lnx_divide_up(kc, config->kr),
                    .x_step = config->kr * config->input_size,
                    .w_step = config->kr * config->weight_size * kernels->lanes};
    p.count = lnx_divide_up(p.vectors, config->vectors);
    p.iterations =
        config->split ? lnx_divide_up(kernel_rows * kc, config->kr) : kernel_rows * p.k_iterations;
    p.vector_bytes = p.iterations * p.w_step;
    lnx_buffer_part(&p.bytes, p.vectors * p.vector_bytes);
    if (!p.is_float)
        p.sums_at = lnx_buffer_part(&p.bytes, columns * sizeof(int32_t));
    if (has_zeros) {
        p.zeros_at = lnx_buffer_part(&p.bytes, columns * sizeof(int32_t));
        p.ones_at = lnx_buffer_part(&p.bytes, p.vector_bytes);
    }
    return p;
}

static void pack(const lnx_panels *p, lnx_weights w, size_t columns, char *to, uint32_t *sums)
{
    const size_t joined = p->config->split ? p->kernel_rows : 1;
    p->config->pack(
        &(lnx_pack_args){p->kernels, w, columns, lnx_round_up(columns, p->kernels->lanes),
                         p->kernel_rows / joined, p->kc * joined, p->config->kr, to, sums});
}

void lnx_pack_panel(const lnx_panels *p, const lnx_weights *w, size_t panel, char *matrix)
{
    size_t vector = lnx_panel_start(p, panel), first = vector * p->kernels->lanes;
    size_t columns = lnx_min(lnx_panel_start(p, panel + 1) * p->kernels->lanes, p->columns) - first;
    lnx_weights from_first = *w;
    from_first.data += first * w->column_stride * (p->is_float ? sizeof(float) : 1);
    uint32_t sums[LNX_MAX_NR] = {0};
    pack(p, from_first, columns, matrix + vector * p->vector_bytes, sums);
    if (p->is_float)
        return;
    for (size_t column = 0; p->zeros_at && column < columns; column++) {
        int8_t zero = lnx_weight_zero(w, first + column);
        ((int32_t *)(matrix + p->zeros_at))[first + column] = (int32_t)zero;
        sums[column] -= (uint32_t)zero * (uint32_t)(p->kernel_rows * p->kc);
    }
    memcpy(matrix + p->sums_at + first * sizeof(int32_t), sums, columns * sizeof(int32_t));
    if (p->ones_at && panel == 0) /* With strides of 0, every weight is this one. */
        pack(p, (lnx_weights){.data = "\1", .dtype = LNX_INT8, .channels = 1}, 1,
             matrix + p->ones_at, sums);
}
