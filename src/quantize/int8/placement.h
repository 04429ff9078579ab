/* Decides which values of a draft become bytes.
 *
 * A layer reads bytes. So does an operator such as Add, MaxPool or Concat, if it lies between
 * layers and all that reads its result takes bytes too. Every other reader keeps the float value.
 */
#pragma once

#include "quantize/int8/filters.h"

/* A sample is one index of a tensor's first axis, and its peak is its largest size in a channel. */
typedef struct lnx_channel_statistics {
    float low, high, peak;
    double sum, squares;        /* Over all elements. */
    double peaks, peak_squares; /* Over the samples. */
} lnx_channel_statistics;

/* What calibration has seen at a point. It outlives the draft. */
typedef struct lnx_statistics {
    lnx_channel_statistics *channels; /* NULL if the point was not observed. */
    float *picks; /* LNX_PICKS elements of each channel of a large image, or NULL. NaN is none. */
    double count, samples; /* Of each channel. */
    double columns;        /* The length of the last axis. */
    bool is_unusable;      /* It was never seen, or not always finite. */
} lnx_statistics;

enum { LNX_NO_CHANNELS = -1, LNX_PICKS = 512 };

/* A value that may become bytes, for the readers that agree on its channels' axis. An element of
 * channel c is (byte - zero) * step * factors[c] + offsets[c]. */
typedef struct lnx_point {
    lnx_edit_value *value;
    int trailing; /* How many axes follow the channels, or LNX_NO_CHANNELS. */
    size_t channels;
    size_t index;                   /* The same in each placement for one model. */
    struct lnx_point *next;         /* Among all, in the order of their indices. */
    struct lnx_point *other;        /* The value's next point. */
    struct lnx_site *maker;         /* The quantized site whose result it is, or NULL. */
    struct lnx_site *clipped_maker; /* The one whose result only a Clip reads to make it. */
    size_t takers;                  /* The uses that could read bytes. */
    bool is_pure;                   /* No other use reads its data. */
    bool is_used, is_rounded;       /* A used point is rounded unless only a Relu reads it. */
    bool is_early;                  /* It can be quantized as a layer's result is stored. */
    const lnx_statistics *statistics;

    float *factors, *offsets; /* NULL if all are 1, or 0. */
    float step;
    int zero;
    lnx_edit_value *bytes, *parameters[2]; /* The operands of its DequantizeLinear. */
} lnx_point;

typedef enum lnx_role {
    LNX_ROLE_NONE,
    LNX_ROLE_LAYER,   /* It has filters. */
    LNX_ROLE_PRODUCT, /* It multiplies two matrices that the run computes. */
    LNX_ROLE_TABLE,
    /* The factors of channels pass through these. */
    LNX_ROLE_RELU,
    LNX_ROLE_SUM, /* It adds or averages within each channel. */
    LNX_ROLE_MOVE /* It only chooses elements, so the step and the zero point pass too. */
} lnx_role;

/* A node that may be quantized. */
typedef struct lnx_site {
    lnx_edit_node *node;
    lnx_role role;
    bool is_quantized;
    bool joins_channels;   /* It is a Concat or a Split on the channels' axis. */
    lnx_point **in, **out; /* NULL where there is none. Only a site that passes factors has out. */
    lnx_filters filters;
    double noise; /* As lnx_quantized_layer has it. */
} lnx_site;

typedef struct lnx_placement {
    lnx_site *sites; /* In the graph's order. */
    size_t site_count;
    lnx_site **layers; /* The site of each of the draft's layers. */
    lnx_point *points;
    size_t point_count;
} lnx_placement;

/* Gives each layer its site, and lists all other nodes too. Set the layers' is_quantized next. */
void lnx_list_sites(lnx_draft *draft, lnx_placement *out);

/* Places the points, and decides on the other sites. statistics is NULL or has an entry for each
 * point. A layer whose input has unusable ones stays in float. */
void lnx_place_points(lnx_editor *e, lnx_placement *p, const lnx_statistics *statistics);

/* The operand of a Mul that is one pixel while the other is an image, or NULL. */
const lnx_edit_use *lnx_find_gate(const lnx_edit_node *node);

static inline bool lnx_passes_factors(const lnx_site *site)
{
    return site && site->role >= LNX_ROLE_RELU;
}
