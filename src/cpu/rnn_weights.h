/* The recurrent weights of an rnn, packed as the strips of kernels/recurrent.h. The units are cut
 * into bands, and a band has the strips of each gate in turn. */
#pragma once

#include "cpu/kernels/kernels.h"
#include "ops/nn/rnn.h"

enum { LNX_BAND_UNITS = 64 }; /* A round figure, which every vector's length divides. */

typedef struct lnx_gate_strips {
    const lnx_kernels *kernels;
    bool is_float;
    size_t units, gates, bands;
    size_t columns; /* Those of all gates, each rounded up to whole vectors. */
    size_t iterations, strip_bytes, bytes;
} lnx_gate_strips;

lnx_gate_strips lnx_lay_out_gates(const lnx_kernels *kernels, int kind, const lnx_tensor *r);

/* The units of one band. The columns of its gates start at first and lie width apart. */
typedef struct lnx_unit_band {
    size_t unit, count, first, width;
} lnx_unit_band;

static inline lnx_unit_band lnx_find_unit_band(const lnx_gate_strips *s, size_t band)
{
    const size_t unit = band * LNX_BAND_UNITS, count = lnx_min(s->units - unit, LNX_BAND_UNITS);
    return (lnx_unit_band){unit, count, unit * s->gates,
                           ((count - 1) | (s->kernels->lanes - 1)) + 1};
}

/* Fills memory that is zeroed. scale and zero are NULL for floats. */
void lnx_pack_gates(const lnx_gate_strips *s, const lnx_tensor *r, const lnx_tensor *scale,
                    const lnx_tensor *zero, char *to);
