#include "cpu/rnn_weights.h"

lnx_gate_strips lnx_lay_out_gates(const lnx_kernels *kernels, int kind, const lnx_tensor *r)
{
    lnx_gate_strips s = {.kernels = kernels,
                         .is_float = r->dtype == LNX_FLOAT32,
                         .units = (size_t)r->dims[1],
                         .gates = lnx_gate_count(kind)};
    const size_t kr = s.is_float ? 1 : kernels->recurrent->byte_kr;
    s.bands = lnx_divide_up(s.units, LNX_BAND_UNITS);
    s.columns = s.gates * lnx_round_up(s.units, kernels->lanes);
    s.iterations = lnx_divide_up(s.units, kr);
    size_t column_bytes = s.is_float ? s.units * sizeof(float)
                                     : LNX_STRIP_HEADER * sizeof(int32_t) + s.iterations * kr;
    /* With an odd number of cache lines, the strips of a tile fall into different sets. */
    s.strip_bytes =
        (lnx_divide_up(column_bytes * kernels->lanes, LNX_CACHE_LINE) | 1) * LNX_CACHE_LINE;
    s.bytes = s.columns / kernels->lanes * s.strip_bytes;
    return s;
}

static void pack_byte_column(const lnx_gate_strips *s, const lnx_tensor *r, size_t row, float scale,
                             uint8_t zero, size_t lane, char *strip)
{
    const size_t lanes = s->kernels->lanes, kr = s->kernels->recurrent->byte_kr;
    const uint8_t *weights = (const uint8_t *)r->data + row * s->units;
    int8_t *to = (int8_t *)strip + LNX_STRIP_HEADER * lanes * sizeof(int32_t) + lane * kr;
    int32_t *header = (int32_t *)strip + lane, sum = 0;
    for (size_t k = 0; k < s->units; to += lanes * kr)
        for (size_t i = 0; i < kr && k < s->units; i++, k++)
            sum += to[i] = lnx_signed_weight(r->dtype, weights[k]);
    header[LNX_STRIP_SUMS * lanes] = sum;
    header[LNX_STRIP_ZEROS * lanes] = (int32_t)lnx_signed_weight(r->dtype, zero);
    memcpy(header + LNX_STRIP_SCALES * lanes, &scale, sizeof scale);
}

void lnx_pack_gates(const lnx_gate_strips *s, const lnx_tensor *r, const lnx_tensor *scale,
                    const lnx_tensor *zero, char *to)
{
    const size_t lanes = s->kernels->lanes, row_bytes = s->units * sizeof(float);
    for (size_t i = 0; i < s->bands * s->gates; i++) {
        const lnx_unit_band band = lnx_find_unit_band(s, i / s->gates);
        for (size_t at = 0; at < band.count; at += lanes, to += s->strip_bytes) {
            const size_t row = i % s->gates * s->units + band.unit + at;
            const size_t count = lnx_min(band.count - at, lanes);
            if (s->is_float)
                s->kernels->transpose(to, lanes * sizeof(float),
                                      (const char *)r->data + row * row_bytes, row_bytes, count,
                                      s->units);
            for (size_t lane = 0; !s->is_float && lane < count; lane++)
                pack_byte_column(s, r, row + lane, (float)lnx_get_real(scale, row + lane),
                                 ((const uint8_t *)zero->data)[row + lane], lane, to);
        }
    }
}
