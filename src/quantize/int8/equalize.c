#include "quantize/int8/equalize.h"

#include <math.h>

#include "base/elementary.h"
#include "quantize/int8/calibrate.h"
#include "quantize/int8/ranges.h"

/* A factor is size^strength / weight^(1 - strength). Each region tries these, and no factors. */
static const float strengths[] = {1, 0.875F, 0.75F, 0.625F, 0.5F, 0.25F};
enum { NO_FACTORS = LNX_COUNT_OF(strengths) };

/* These are round figures. */
#define MIN_GAIN 1.1     /* How much factors must lower the noise by, since they may cost time. */
#define MIN_EFFECT 0.25  /* A channel gets room for this share of the mean channel's effect. */
#define MIN_POWER 0.01   /* Of the mean filter's. A filter's noise counts against at least this. */
#define MEAN_HARM 32     /* How much more a mean error harms than noise of the same power. */
#define MIN_FACTOR 1e-5F /* Relative to that of the widest channel. */
enum { MAX_SAMPLED_FILTERS = 256, MAX_SKEW = 16, ALIGNMENTS = 16 };

/* The channels that share a factor form a class, and one of them has this for all. */
typedef struct channel {
    float size;    /* The largest of their high ends, and of their low ends times the skew. */
    double weight; /* How much the readers' relative noise grows with the square of an error. */
} channel;

/* What is kept for a point. */
typedef struct extra {
    size_t first;    /* The index of its first channel. */
    bool needs_zero; /* Padding or an operator that passes factors rules out offsets. */
    /* For the points that share a step, in one of them: the range of their bytes. */
    float low, high;
    bool is_symmetric; /* A product's second operand is, which spares it the sums of rows. */
    /* For a region, in one of its points. */
    double noise, least_noise, widest, effect, classes;
    size_t choice, rounded;
    float skew, unit; /* unit multiplies the factors in the end. It is 0 if none are needed. */
} extra;

typedef struct equalizer {
    lnx_editor *e;
    const lnx_placement *p;
    extra *extras;
    channel *channels;
    lnx_range *bounds;
    size_t *classes, *regions, *steps; /* Disjoint sets of channels, and two kinds of points. */
    float *filter;                     /* Room for the largest. */
    double **importances;              /* For each layer's site, that of each sampled filter. */
} equalizer;

/* NOLINTBEGIN(*-macro-parentheses) */
#define EACH_POINT(point, q)                                            \
    for (lnx_point *point = (q)->p->points; point; point = point->next) \
        if (point->is_used)
#define EACH_SITE(site, q)                                                                  \
    for (lnx_site *site = (q)->p->sites; site < (q)->p->sites + (q)->p->site_count; site++) \
        if (site->is_quantized)
/* NOLINTEND(*-macro-parentheses) */

/* ---- Classes and regions ---- */

/* An entry is 0 in a root, and else its parent's index plus 1. */
static size_t find(size_t *sets, size_t i)
{
    for (; sets[i]; i = sets[i] - 1)
        if (sets[sets[i] - 1])
            sets[i] = sets[sets[i] - 1];
    return i;
}

static void unite(size_t *sets, size_t a, size_t b)
{
    a = find(sets, a);
    b = find(sets, b);
    if (a != b)
        sets[lnx_max(a, b)] = lnx_min(a, b) + 1;
}

static channel *class_of(const equalizer *q, const lnx_point *point, size_t c)
{
    return &q->channels[find(q->classes, q->extras[point->index].first + c)];
}

static extra *region_of(const equalizer *q, const lnx_point *point)
{
    return &q->extras[find(q->regions, point->index)];
}

/* Makes part's channels share the factors of those of whole, from that one on. */
static void share_factors(const equalizer *q, const lnx_point *part, const lnx_point *whole,
                          size_t offset)
{
    unite(q->regions, part->index, whole->index);
    for (size_t c = 0; c < part->channels; c++)
        unite(q->classes, q->extras[part->index].first + c,
              q->extras[whole->index].first + offset + c);
}

static bool has_padding(const lnx_filters *f)
{
    const lnx_onnx_attribute *pads = lnx_edit_attribute(f->layer->node, "pads");
    bool has = f->layer->kind == LNX_KIND_CONV_TRANSPOSE ||
               (f->taps > 1 && !lnx_edit_says(f->layer->node, "auto_pad", "NOTSET", true));
    for (size_t i = 0; pads && i < pads->count; i++)
        has |= pads->ints[i] != 0;
    return has;
}

static void pass_factors(const equalizer *q, const lnx_site *site)
{
    const lnx_onnx_node *node = &site->node->onnx;
    const bool splits = node->output_count > 1;
    lnx_point *const *parts = splits ? site->out : site->in;
    const lnx_point *whole = splits ? site->in[0] : site->out[0];
    const size_t count = splits ? node->output_count : node->input_count;
    for (size_t i = 0, offset = 0; i < count && parts[i]; i++) {
        share_factors(q, parts[i], whole, offset);
        q->extras[parts[i]->index].needs_zero = q->extras[whole->index].needs_zero = true;
        offset += site->joins_channels ? parts[i]->channels : 0;
        if (site->role == LNX_ROLE_MOVE)
            unite(q->steps, parts[i]->index, whole->index);
    }
}

/* Layers with one weight tensor read equal factors, so that they share their integers too. */
static void form_regions(const equalizer *q)
{
    lnx_map readers = {.arena = &q->e->arena};
    EACH_SITE (site, q) {
        if (lnx_passes_factors(site))
            pass_factors(q, site);
        if (site->role == LNX_ROLE_PRODUCT)
            q->extras[site->in[1]->index].is_symmetric = true;
        if (site->role != LNX_ROLE_LAYER)
            continue;
        q->extras[site->in[0]->index].needs_zero |= has_padding(&site->filters);
        void *const *key = &site->filters.layer->w->type.data;
        const lnx_point *other = lnx_map_get(&readers, key, sizeof *key);
        if (other && other->channels == site->in[0]->channels)
            share_factors(q, site->in[0], other, 0);
        else
            q->e->has_failed |= !lnx_map_put(&readers, key, sizeof *key, site->in[0]);
    }
}

/* ---- Ranges ---- */

static lnx_range *ranges_of(const equalizer *q, const lnx_point *point)
{
    return &q->bounds[q->extras[point->index].first];
}

/* Offsets centre each channel. They are free in a layer's bias, and in a quantizer that is a step
 * of its own anyway. */
static void centre(const equalizer *q, lnx_point *point)
{
    const bool is_free =
        point->maker || !(point->is_early || lnx_find_gate(point->value->producer));
    if (!is_free || q->extras[point->index].needs_zero || point->channels == 1 ||
        isfinite(lnx_ceiling_of(point->value)))
        return;
    lnx_range *ranges = ranges_of(q, point);
    point->offsets = lnx_edit_alloc(q->e, point->channels, sizeof *point->offsets);
    for (size_t c = 0; point->offsets && c < point->channels; c++) {
        const float middle = point->offsets[c] = (ranges[c].low + ranges[c].high) / 2;
        ranges[c] = (lnx_range){ranges[c].low - middle, ranges[c].high - middle};
    }
}

/* Sets the classes' sizes for that skew, or for their regions' own if it is 0. It also sums the
 * noise that a region would have with those sizes as its factors. */
static void set_sizes(const equalizer *q, float skew)
{
    EACH_POINT (point, q) {
        region_of(q, point)->widest = region_of(q, point)->noise = 0;
        for (size_t c = 0; c < point->channels; c++)
            class_of(q, point, c)->size = 0;
    }
    EACH_POINT (point, q) {
        extra *region = region_of(q, point);
        const lnx_range *ranges = ranges_of(q, point);
        const float own = skew > 0 ? skew : region->skew;
        for (size_t c = 0; c < point->channels; c++) {
            channel *root = class_of(q, point, c);
            const float size = fmaxf(ranges[c].high, -ranges[c].low * own);
            const double span = size + size / own;
            root->size = fmaxf(root->size, size);
            region->widest = fmax(region->widest, size);
            region->noise += root->weight * span * span;
        }
    }
}

/* All channels have one zero point. The skew is the ratio of the steps above it to those below. */
static void choose_skews(const equalizer *q)
{
    for (int skew = 1; skew <= MAX_SKEW; skew *= 2) {
        set_sizes(q, (float)skew);
        EACH_POINT (point, q) {
            extra *region = region_of(q, point);
            if (skew == 1 || region->noise < region->least_noise) {
                region->least_noise = region->noise;
                region->skew = (float)skew;
            }
        }
    }
    set_sizes(q, 0);
}

/* Sets each point's step and zero to cover its channels, and those that it shares them with. */
static void set_steps(const equalizer *q)
{
    EACH_POINT (point, q)
        q->extras[point->index].low = q->extras[point->index].high = 0;
    EACH_POINT (point, q) {
        extra *shared = &q->extras[find(q->steps, point->index)];
        const lnx_range *own = ranges_of(q, point);
        for (size_t c = 0; c < point->channels; c++) {
            shared->low = fminf(shared->low, own[c].low / point->factors[c]);
            shared->high = fmaxf(shared->high, own[c].high / point->factors[c]);
        }
    }
    EACH_POINT (point, q) {
        const extra *shared = &q->extras[find(q->steps, point->index)];
        const float step = shared->is_symmetric ? fmaxf(shared->high, -shared->low) / INT8_MAX
                                                : (shared->high - shared->low) / UINT8_MAX;
        point->step = fmaxf(step, 0x1p-40F);
        point->zero =
            shared->is_symmetric ? -INT8_MIN : (int)nearbyintf(-shared->low / point->step);
    }
}

/* ---- Noise ---- */

static size_t sampling_stride(const lnx_filters *f)
{
    return f->groups > 1 ? 1 : lnx_divide_up(f->count, MAX_SAMPLED_FILTERS);
}

/* A filter's importance is one over the power of its result, as if its inputs were independent.
 * The importances of a layer add up to that of one filter. */
static void weigh_filters(const equalizer *q, const lnx_site *site)
{
    const lnx_filters *f = &site->filters;
    const lnx_point *x = site->in[0];
    const size_t stride = sampling_stride(f), count = lnx_divide_up(f->count, stride);
    double *importances = lnx_edit_alloc(q->e, count, sizeof *importances), mean = 0;
    if (!(q->importances[site - q->p->sites] = importances))
        return;
    for (size_t j = 0; j < f->count; j += stride) {
        lnx_read_filter(f, j, q->filter);
        double power = 0;
        for (size_t i = 0, first = lnx_first_channel(f, j); i < lnx_filter_size(f); i++)
            power += (double)q->filter[i] * q->filter[i] *
                     lnx_channel_variance(x->statistics, first + i % f->channels);
        importances[j / stride] = power * f->gain[j] * f->gain[j];
        mean += importances[j / stride] / (double)count;
    }
    for (size_t j = 0; j < f->count; j += stride) {
        double *importance = &importances[j / stride];
        const double power = *importance + MIN_POWER * mean;
        *importance = power > 0 ? (double)f->gain[j] * f->gain[j] / power / (double)count : 0;
        lnx_read_filter(f, j, q->filter);
        for (size_t i = 0, first = lnx_first_channel(f, j); i < lnx_filter_size(f); i++)
            class_of(q, x, first + i % f->channels)->weight +=
                *importance * q->filter[i] * q->filter[i];
    }
}

/* Rounding to a step adds a twelfth of its square. A weight's error meets only its input's
 * variance, since the bias makes up for the mean. The limit on pairs of weights doubles its square.
 */
static double layer_noise(const equalizer *q, const lnx_site *site)
{
    const lnx_filters *f = &site->filters;
    const lnx_point *x = site->in[0];
    const size_t stride = sampling_stride(f);
    double noise = 0, variance = 0;
    for (size_t j = 0; j < f->count; j += stride) {
        const size_t first = lnx_first_channel(f, j);
        const float *factors = x->factors + first;
        if (j == 0 || f->groups > 1) {
            variance = 0;
            for (size_t c = 0; c < f->channels; c++)
                variance +=
                    lnx_channel_variance(x->statistics, first + c) / factors[c] / factors[c];
        }
        lnx_read_filter(f, j, q->filter);
        double squares = 0, largest = 0;
        for (const float *w = q->filter; w < q->filter + lnx_filter_size(f); w += f->channels) {
            for (size_t c = 0; c < f->channels; c++) {
                const double square = (double)w[c] * factors[c] * w[c] * factors[c];
                squares += square;
                largest = square > largest ? square : largest;
            }
        }
        noise += q->importances[site - q->p->sites][j / stride] *
                 (squares * x->step * x->step +
                  2 * largest / (INT8_MAX * INT8_MAX) * variance * (double)f->taps);
    }
    return noise / 12;
}

static double operand_noise(const lnx_point *x)
{
    const double power = x->statistics->channels->squares / x->statistics->count;
    return power > 0 ? (double)x->step * x->step / 12 / power : 0;
}

static void estimate_noise(const equalizer *q)
{
    EACH_POINT (point, q)
        region_of(q, point)->noise = 0;
    EACH_SITE (site, q) {
        if (site->role == LNX_ROLE_LAYER)
            region_of(q, site->in[0])->noise += site->noise = layer_noise(q, site);
        else if (site->role == LNX_ROLE_PRODUCT)
            site->noise = operand_noise(site->in[0]) + operand_noise(site->in[1]);
    }
}

/* ---- Factors ---- */

/* A channel's effect is its size times that of its weights. */
static void sum_effects(const equalizer *q)
{
    EACH_POINT (point, q) {
        extra *region = region_of(q, point);
        for (size_t c = 0; c < point->channels; c++) {
            const channel *root = class_of(q, point, c);
            region->effect += root->size * sqrt(root->weight);
            region->classes += root->weight > 0;
        }
    }
}

/* A channel that was quiet in calibration may not stay so, and gets the room that costs little. */
static float factor_for(const channel *root, const extra *region, size_t choice)
{
    if (choice == NO_FACTORS || region->widest == 0)
        return 1;
    const double effect = region->classes > 0 ? region->effect / region->classes : 0;
    const double even = root->weight > 0 && effect > 0 ? effect / sqrt(root->weight) : root->size;
    const double size = fmin(fmax(root->size, MIN_EFFECT * even), region->widest);
    const double factor =
        size > 0 ? size * lnx_pow(even / size, 1 - strengths[choice]) / region->widest : 1;
    return (float)fmin(fmax(factor, MIN_FACTOR), 1 / MIN_FACTOR);
}

/* With a NULL choice, each region gets its own. */
static void set_factors(const equalizer *q, const size_t *choice)
{
    EACH_POINT (point, q) {
        const extra *region = region_of(q, point);
        for (size_t c = 0; c < point->channels; c++)
            point->factors[c] =
                factor_for(class_of(q, point, c), region, choice ? *choice : region->choice);
    }
}

static void choose_strengths(const equalizer *q)
{
    for (size_t choice = 0; choice <= NO_FACTORS; choice++) {
        set_factors(q, &choice);
        set_steps(q);
        estimate_noise(q);
        EACH_POINT (point, q) {
            extra *region = region_of(q, point);
            const double noise = region->noise / (choice == NO_FACTORS ? MIN_GAIN : 1);
            if (choice == 0 || noise < region->least_noise || (point->channels == 1 && !noise)) {
                region->least_noise = noise;
                region->choice = choice;
            }
        }
    }
    set_factors(q, NULL);
    set_steps(q);
}

float lnx_mean_error(const lnx_point *point, size_t c, float step)
{
    const float *picks = point->statistics->picks;
    double sum = 0, count = 0;
    for (size_t i = 0; picks && i < LNX_PICKS; i++) {
        const float steps = (picks[c * LNX_PICKS + i] - lnx_offset_of(point, c)) / step;
        sum += isnan(steps) ? 0 : nearbyintf(steps) - steps;
        count += !isnan(steps);
    }
    return count > 0 ? (float)(sum / count) : 0;
}

/* An error that all of a flat region shares does not average out. So a channel may take a step up
 * to twice as large, if that has a level at its usual value. */
static float align_factor(const lnx_point *point, size_t c)
{
    float best = point->factors[c];
    double least = INFINITY;
    for (int i = 0; i <= ALIGNMENTS; i++) {
        const float factor = point->factors[c] * (1 + (float)i / ALIGNMENTS);
        const double mean = lnx_mean_error(point, c, point->step * factor);
        const double harm = (1.0 / 12 + MEAN_HARM * mean * mean) * factor * factor;
        best = harm < least ? factor : best;
        least = fmin(harm, least);
    }
    return best;
}

/* Aligns the factors of each region that is rounded once. No channel needs room above a Clip's
 * bound, and without any the quantizer can do the clipping. A class's size holds its factor here.
 */
static void refine_factors(const equalizer *q)
{
    EACH_POINT (point, q) {
        region_of(q, point)->rounded += point->is_rounded;
        for (size_t c = 0; c < point->channels; c++)
            class_of(q, point, c)->size = point->factors[c];
    }
    EACH_POINT (point, q) {
        if (!point->is_rounded || region_of(q, point)->rounded > 1)
            continue;
        const float largest = lnx_ceiling_of(point->value) / (point->step * UINT8_MAX);
        for (size_t c = 0; c < point->channels; c++)
            class_of(q, point, c)->size = fminf(align_factor(point, c), largest);
    }
    EACH_POINT (point, q)
        for (size_t c = 0; region_of(q, point)->choice != NO_FACTORS && c < point->channels; c++)
            point->factors[c] = class_of(q, point, c)->size;
}

/* A quantizer that no layer absorbs is one step with the Mul before it if it divides by 1. So the
 * step of one point of each region, and rather of such a one, moves into the factors. */
static void finish_factors(const equalizer *q)
{
    EACH_POINT (point, q) {
        extra *region = region_of(q, point);
        const bool needs = region->choice != NO_FACTORS || point->offsets ||
                           (point->is_pure && lnx_find_gate(point->value->producer));
        if (needs && point->is_rounded && (region->unit == 0 || !point->is_early))
            region->unit = point->step;
    }
    EACH_POINT (point, q) {
        const float unit = region_of(q, point)->unit;
        for (size_t c = 0; c < point->channels; c++)
            point->factors[c] *= unit;
        point->step /= unit > 0 ? unit : 1;
        point->factors = unit > 0 ? point->factors : NULL;
    }
}

static bool allocate(equalizer *q)
{
    const size_t points = q->p->point_count;
    size_t channels = 0, largest = 0;
    if (!(q->extras = lnx_edit_alloc(q->e, points, sizeof *q->extras)))
        return false;
    EACH_POINT (point, q) {
        q->extras[point->index].first = channels;
        channels += point->channels;
        point->factors = lnx_edit_alloc(q->e, point->channels, sizeof *point->factors);
    }
    EACH_SITE (site, q)
        largest = lnx_max(largest, lnx_filter_size(&site->filters));
    q->channels = lnx_edit_alloc(q->e, channels, sizeof *q->channels);
    q->bounds = lnx_edit_alloc(q->e, channels, sizeof *q->bounds);
    q->classes = lnx_edit_alloc(q->e, channels, sizeof(size_t));
    q->regions = lnx_edit_alloc(q->e, points, sizeof(size_t));
    q->steps = lnx_edit_alloc(q->e, points, sizeof(size_t));
    q->filter = lnx_edit_alloc(q->e, largest, sizeof *q->filter);
    q->importances = lnx_edit_alloc(q->e, q->p->site_count, sizeof(double *));
    return !q->e->has_failed;
}

void lnx_equalize(lnx_editor *e, const lnx_placement *placement)
{
    equalizer q = {e, .p = placement};
    if (!allocate(&q))
        return;
    form_regions(&q);
    EACH_POINT (point, &q)
        if (point->is_rounded)
            lnx_estimate_ranges(point, ranges_of(&q, point));
    EACH_POINT (point, &q)
        centre(&q, point);
    EACH_SITE (site, &q)
        if (site->role == LNX_ROLE_LAYER)
            weigh_filters(&q, site);
    if (e->has_failed)
        return;
    choose_skews(&q);
    sum_effects(&q);
    choose_strengths(&q);
    refine_factors(&q);
    estimate_noise(&q);
    finish_factors(&q);
}
