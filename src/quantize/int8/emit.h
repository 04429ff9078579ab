/* Writes the nodes of a quantized model into its draft. */
#pragma once

#include "quantize/int8/rounding.h"

/* Quantizes each used point, and lets its sites read it. It comes before the sites, into whose
 * gains it folds the factors that it can. */
void lnx_emit_point(lnx_editor *e, lnx_point *point);

/* Makes a quantized site read its points. weights is NULL unless the site has filters. */
void lnx_emit_site(lnx_editor *e, const lnx_site *site, const lnx_rounded *weights);

/* Replaces a layer by one that quantizes its input in each run. It uses the input's note. */
void lnx_emit_dynamic_layer(lnx_editor *e, const lnx_filters *f, const lnx_rounded *weights);

/* Replaces a Gather by one of int8 rows, with a scale for each. */
void lnx_emit_table(lnx_editor *e, const lnx_filters *f, const lnx_rounded *rows);
