#include "cpu/gemm/depthwise_weights.h"

#include <stdlib.h>
#include <string.h>

#include "cpu/gemm/operands.h"

enum { MAX_PIECES = 3 }; /* A weight less its zero point is at most 255, which is 127 + 127 + 1. */

static const lnx_depthwise_config *config_for(const lnx_kernels *kernels, lnx_dtype dtype)
{
    return dtype == LNX_FLOAT32 ? kernels->depthwise_floats : kernels->depthwise_bytes;
}

lnx_depthwise_layout lnx_lay_out_depthwise(const lnx_kernels *kernels, const lnx_tensor *w,
                                           size_t format)
{
    const size_t channels = (size_t)w->dims[0];
    lnx_depthwise_layout l = {config_for(kernels, w->dtype), .pieces = format + 1};
    l.row_groups = lnx_divide_up((size_t)lnx_dims_product(w, 2, w->rank - 1), l.config->lane_rows);
    l.taps = l.pieces * l.row_groups * (size_t)w->dims[w->rank - 1];
    lnx_buffer_part(&l.bytes, lnx_round_up(channels, kernels->lanes) * l.taps * sizeof(int32_t));
    l.sums_at = lnx_buffer_part(&l.bytes, w->dtype == LNX_FLOAT32 ? 0 : channels * sizeof(int32_t));
    return l;
}

static int centred_weight(const lnx_matrices *m, size_t channel, size_t tap)
{
    lnx_weights w = lnx_matrix_weights(m, channel);
    return lnx_centred_weight(&w, 0, tap);
}

bool lnx_depthwise_scan(const lnx_node *node, const lnx_kernels *kernels, size_t *format)
{
    const lnx_matrices m = lnx_constant_matrices(node);
    const bool has_bytes = config_for(kernels, m.first.dtype)->lane_rows > 1;
    size_t pieces = 1;
    for (size_t i = 0; has_bytes && i < m.count * m.taps; i++) {
        int weight = centred_weight(&m, i / m.taps, i % m.taps);
        pieces =
            lnx_max(pieces, lnx_divide_up((size_t)abs(weight), weight < 0 ? -INT8_MIN : INT8_MAX));
    }
    *format = pieces - 1;
    return true;
}

size_t lnx_depthwise_packed_size(const lnx_node *node, const lnx_kernels *kernels, size_t format)
{
    const lnx_tensor *w = &node->in[LNX_LAYER_W]->type;
    size_t formats = config_for(kernels, w->dtype)->lane_rows > 1 ? MAX_PIECES : 1;
    return format < formats ? lnx_lay_out_depthwise(kernels, w, format).bytes : 0;
}

/* Writes a weight as int8 pieces that add up to it, stride bytes apart. */
static void put_pieces(char *to, size_t stride, int weight)
{
    for (; weight; to += stride) {
        int piece = (int)lnx_clamp(weight, INT8_MIN, INT8_MAX);
        *to = (char)piece;
        weight -= piece;
    }
}

void lnx_depthwise_pack(const lnx_node *node, const lnx_kernels *kernels, lnx_threads *threads,
                        lnx_packed *packed)
{
    (void)threads;
    const lnx_tensor *w = &node->in[LNX_LAYER_W]->type;
    const lnx_matrices m = lnx_constant_matrices(node);
    const lnx_depthwise_layout l = lnx_lay_out_depthwise(kernels, w, packed->format);
    const size_t width = (size_t)w->dims[w->rank - 1], lanes = kernels->lanes;
    const size_t tap_bytes = lanes * sizeof(int32_t);
    for (size_t channel = 0; channel < m.count; channel++) {
        char *lane =
            packed->data + channel / lanes * l.taps * tap_bytes + channel % lanes * sizeof(int32_t);
        for (size_t tap = 0; tap < m.taps; tap++) {
            size_t row = tap / width, group = row / l.config->lane_rows;
            char *to = lane + (group * width + tap % width) * tap_bytes;
            if (w->dtype == LNX_FLOAT32) {
                memcpy(to, m.first.data + (channel * m.taps + tap) * sizeof(float), sizeof(float));
                continue;
            }
            int weight = centred_weight(&m, channel, tap);
            ((uint32_t *)(packed->data + l.sums_at))[channel] += (uint32_t)weight;
            if (l.config->lane_rows == 1)
                *(float *)to = (float)weight;
            else
                put_pieces(to + lnx_last_of_group(&l, group, m.taps / width) - row,
                           l.row_groups * width * tap_bytes, weight);
        }
    }
}
