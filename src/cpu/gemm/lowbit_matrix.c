/* Packs low-bit weights in strips, and reads them back. */
#include "cpu/gemm/lowbit_matrix.h"

#include <math.h>

#include "base/element.h"

enum { MAX_GROUP = 128 }; /* A round figure. A group is the rows that share one stored scale. */

/* The bits of a format. */
enum { BYTE_ZEROS = 1, FLOAT_ZEROS = 2, HUGE_SCALES = 4, HALF_SCALES = 8 };

/* A finite float16 times this is a float32 with the same exponent and fraction, but for the shift.
 */
#define HALF_UNIT 0x1p-112F
enum { HALF_SHIFT = 13 };

static uint32_t bits_of(float x)
{
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

static float scale_at(const lnx_lowbit_weights *w, size_t at)
{
    float scale;
    if (w->scales->dtype != LNX_FLOAT32)
        return (float)lnx_get_real(w->scales, at);
    memcpy(&scale, (const char *)w->scales->data + at * sizeof scale, sizeof scale);
    return scale;
}

/* What is subtracted to make the codes signed. */
static int centre_of(const lnx_lowbit_weights *w)
{
    lnx_dtype dtype = w->codes->dtype;
    return lnx_dtype_in(dtype, LNX_UNSIGNED) ? 1 << (lnx_dtype_bits(dtype) - 1) : 0;
}

static float centred_zero(const lnx_lowbit_weights *w, size_t at)
{
    return (float)((w->zeros ? lnx_get_real(w->zeros, at * w->zero_step) : 0) - centre_of(w));
}

static size_t scan_zeros(const lnx_lowbit_weights *w)
{
    size_t format = 0, count = w->zeros ? lnx_tensor_count(w->zeros) : 1;
    for (size_t i = 0; i < count && !w->codebook; i++) {
        float zero = centred_zero(w, i);
        if (!(zero >= INT8_MIN && zero <= INT8_MAX) || zero != (float)(int)zero)
            return FLOAT_ZEROS;
        format |= zero != 0 ? BYTE_ZEROS : 0;
    }
    return format;
}

/* Scales that came from float16 or bfloat16 weights mostly fit float16, whatever their type. */
static size_t scan_scales(const lnx_lowbit_weights *w)
{
    size_t format = HALF_SCALES;
    for (size_t i = 0, count = lnx_tensor_count(w->scales); i < count; i++) {
        const float size = fabsf(scale_at(w, i));
        if (!(size <= LNX_HUGE_FACTOR))
            return HUGE_SCALES;
        if (size >= 0x1p16F || bits_of(size) % (1U << HALF_SHIFT) ||
            (size < 0x1p-14F && size * 0x1p24F != (float)(int)(size * 0x1p24F)))
            format = 0;
    }
    return format;
}

size_t lnx_scan_lowbit(const lnx_lowbit_weights *w)
{
    return scan_zeros(w) | scan_scales(w);
}

/* A group lies within one block of weights, and has whole blocks of inputs. Where a column is a
 * single block, groups are halved until the last, partial one is at most an eighth of the depth. */
static size_t choose_group_size(const lnx_lowbit_weights *w)
{
    size_t size = MAX_GROUP;
    while (w->blocks > 1 ? w->block % size
                         : size > lnx_max(w->input_block, 8) && w->depth % size > w->depth / 8)
        size /= 2;
    return size;
}

lnx_lowbit_matrix lnx_lay_out_lowbit(const lnx_kernels *kernels, const lnx_lowbit_weights *w,
                                     size_t columns, size_t format)
{
    const size_t width = LNX_STRIP_VECTORS * kernels->lanes;
    lnx_strip s = {.group_size = choose_group_size(w),
                   .scale_size = format & HALF_SCALES ? sizeof(uint16_t) : sizeof(float),
                   .zero_size = format & FLOAT_ZEROS ? sizeof(float) : format & BYTE_ZEROS,
                   .codebook = w->codebook};
    s.bits = lnx_max(lnx_dtype_bits(w->codes->dtype), s.group_size < 16 ? 4 : 2);
    s.groups = lnx_divide_up(w->depth, s.group_size);
    s.words_at = width * (s.scale_size + s.zero_size);
    s.group_bytes = s.words_at + width * s.group_size * s.bits / 8;
    lnx_lowbit_matrix m = {.kernels = kernels,
                           .first = s,
                           .columns = columns,
                           .depth = w->depth,
                           .width = width,
                           .strips = lnx_divide_up(columns, width),
                           .strip_bytes = s.groups * s.group_bytes,
                           .input_block = w->input_block,
                           .has_huge_scales = format & HUGE_SCALES};
    m.bytes = lnx_round_up(m.strips * m.strip_bytes, LNX_CACHE_LINE);
    return m;
}

/* Exchanges the bits that the mask has with those that lie distance higher. */
static inline uint32_t swap_bits(uint32_t x, uint32_t mask, unsigned distance)
{
    uint32_t difference = (x ^ x >> distance) & mask;
    return x ^ difference ^ difference << distance;
}

/* Moves a word's codes from the order of their rows to a strip's order, or back. */
static inline uint32_t shuffle_codes(uint32_t word, size_t bits, bool goes_back)
{
    if (bits == 2)
        return swap_bits(swap_bits(word, 0x0000F0F0, 12), 0x00CC00CC, 6);
    if (bits == 4 && goes_back)
        return swap_bits(swap_bits(word, 0x00F000F0, 4), 0x0000FF00, 8);
    return bits == 4 ? swap_bits(swap_bits(word, 0x0000FF00, 8), 0x00F000F0, 4) : word;
}

/* The bits to flip in a word of the weights' codes, to make them unsigned. */
static uint32_t signs_of(const lnx_lowbit_weights *w, size_t bits)
{
    return centre_of(w) ? 0 : UINT32_MAX / ((1U << bits) - 1) << (bits - 1);
}

static void pack_parameters(const lnx_lowbit_matrix *m, const lnx_lowbit_weights *w, size_t at,
                            size_t column, char *group)
{
    const lnx_strip *s = &m->first;
    float scale = scale_at(w, at), zero = s->zero_size ? centred_zero(w, at) : 0;
    if (s->scale_size == sizeof(float)) {
        ((float *)group)[column] = scale;
    } else {
        uint32_t bits = bits_of(scale * HALF_UNIT);
        ((uint16_t *)group)[column] = (uint16_t)((bits >> 16 & 0x8000) | bits >> HALF_SHIFT);
    }
    char *zeros = group + m->width * s->scale_size;
    if (s->zero_size == sizeof(float))
        ((float *)zeros)[column] = zero;
    else if (s->zero_size)
        ((uint8_t *)zeros)[column] = (uint8_t)((int)zero + LNX_BYTE_ZERO_OFFSET);
}

/* Returns a word of a column's codes from row k on, for weights in any layout. */
static uint32_t collect_word(const lnx_lowbit_weights *w, size_t bits, size_t column, size_t k)
{
    const int offset = (1 << (bits - 1)) - centre_of(w);
    uint32_t word = 0;
    for (size_t i = 0; i < 32 / bits; i++) {
        size_t at = column * w->code_column + (k + i) * w->code_row;
        int64_t code = k + i < w->depth ? lnx_get_int(w->codes, at) + offset : 1 << (bits - 1);
        word |= (uint32_t)code << lnx_code_shift(bits, i);
    }
    return word;
}

/* Copies a group's words from a column whose codes follow each other. */
static inline void copy_words(uint32_t *to, size_t width, const char *from, size_t count,
                              uint32_t signs, size_t bits)
{
    for (uint32_t word; count--; from += sizeof word, to += width) {
        memcpy(&word, from, sizeof word);
        *to = shuffle_codes(word ^ signs, bits, false);
    }
}

static void pack_column(const lnx_lowbit_matrix *m, const lnx_lowbit_weights *w, size_t source,
                        size_t column, char *group)
{
    const lnx_strip s = m->first;
    const size_t first_bit = source * w->code_column * s.bits, words = s.group_size * s.bits / 32;
    const bool has_words =
        w->code_row == 1 && lnx_dtype_bits(w->codes->dtype) == s.bits && first_bit % 8 == 0;
    const uint32_t signs = signs_of(w, s.bits);
    for (size_t k = 0, block = 0; k < w->depth; k += s.group_size, group += s.group_bytes) {
        const char *from = (const char *)w->codes->data + (first_bit + k * s.bits) / 8;
        uint32_t *to = (uint32_t *)(group + s.words_at) + column;
        block += k == (block + 1) * w->block;
        pack_parameters(m, w, source * w->scale_column + block * w->scale_block, column, group);
        if (!has_words || k + s.group_size > w->depth)
            for (size_t i = 0; i < words; i++)
                to[i * m->width] = collect_word(w, s.bits, source, k + i * 32 / s.bits);
        else if (s.bits == 4) /* The usual width is inlined as a constant. */
            copy_words(to, m->width, from, words, signs, 4);
        else
            copy_words(to, m->width, from, words, signs, s.bits);
    }
}

typedef struct packing {
    const lnx_lowbit_matrix *m;
    const lnx_lowbit_weights *w;
    size_t first;
    char *to;
} packing;

static void pack_strip(const void *job, size_t strip, size_t worker)
{
    (void)worker;
    const packing *p = job;
    const size_t first = strip * p->m->width;
    for (size_t i = 0; i < lnx_min(p->m->width, p->m->columns - first); i++)
        pack_column(p->m, p->w, p->first + first + i, i, p->to + strip * p->m->strip_bytes);
}

void lnx_pack_lowbit(const lnx_lowbit_matrix *m, const lnx_lowbit_weights *w, size_t first,
                     lnx_threads *threads, char *to)
{
    lnx_threads_run(threads, pack_strip, &(packing){m, w, first, to}, m->strips);
}

static const char *group_of(const lnx_lowbit_matrix *m, size_t column, size_t group)
{
    return m->first.data + column / m->width * m->strip_bytes + group * m->first.group_bytes;
}

void lnx_read_lowbit_codes(const lnx_lowbit_matrix *m, const lnx_lowbit_weights *w, size_t column,
                           char *to)
{
    const size_t bits = m->first.bits, group_words = m->first.group_size * bits / 32;
    const uint32_t signs = signs_of(w, bits);
    for (size_t left = m->depth * bits / 32, group = 0; left; group++) {
        const uint32_t *from =
            (const uint32_t *)(group_of(m, column, group) + m->first.words_at) + column % m->width;
        for (size_t i = 0; i < group_words && left; i++, left--, to += sizeof *from) {
            uint32_t word = shuffle_codes(from[i * m->width], bits, true) ^ signs;
            memcpy(to, &word, sizeof word);
        }
    }
}

float lnx_read_lowbit_scale(const lnx_lowbit_matrix *m, size_t column, size_t row)
{
    const lnx_tensor scales = {m->first.scale_size == sizeof(float) ? LNX_FLOAT32 : LNX_FLOAT16,
                               .data = (void *)group_of(m, column, row / m->first.group_size)};
    return (float)lnx_get_real(&scales, column % m->width);
}
