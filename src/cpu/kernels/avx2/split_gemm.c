/* Exact products of bytes with vpmaddubsw, whose sums of 16 bits saturate.
 *
 * No weight is above 128 in size, so a sum fits in 16 bits if its inputs add up to at most 256.
 * Most activations lie so near their zero point that this holds for a group of several K
 * iterations, which are then widened only once. The few inputs that break the bound are split off
 * and multiplied on their own. Where there would be many, all inputs are widened for vpmaddwd. */
#include "cpu/kernels/avx2/vector.h"

#include "cpu/kernels/templates/lanes.h"

enum {
    MR = 6,
    KR = 4,
    GROUP_SIZES = 4,    /* A group has 1, 2, 4 or 8 iterations. */
    SAMPLE_PERIOD = 16, /* About one vector of inputs in so many decides the group's size. */
    MIN_SAMPLES = 8,
    MAX_SAMPLES = 96
};
_Static_assert(1 << (GROUP_SIZES - 1) == LNX_MAX_GROUP && LNX_MAX_GROUP == LANES,
               "a vector of inputs holds whole groups");

/* Relative costs for one row and one K iteration. All but the last are for a vector of columns. */
enum { SHORT_COST = 16, GROUP_COST = 12, EXCESS_COST = 80, LISTING_COST = 400 };

/* AMD's cores add beside their multiplications, so widening costs them little more than groups of
 * one iteration do. On Intel's, the additions compete for the same three ports. */
static size_t widened_cost(void)
{
    return __builtin_cpu_is("amd") ? 30 : 41;
}

typedef int16_t signed_shorts __attribute__((vector_size(4 * LANES)));

/* The inputs of one iteration of one row, less the base, in the order that vpmaddwd takes them. */
typedef struct excess {
    int16_t even[2], odd[2];
    uint64_t place; /* iteration * LNX_MAX_SPLIT_ROWS + row */
} excess;

/* ---- Splitting the inputs ---- */

static size_t copy_bytes(const lnx_split *s)
{
    return s->row_count * s->stride;
}

/* The most that the inputs of a sum of 16 bits may add up to. */
static int16_t input_bound(const lnx_split *s)
{
    return s->has_small_weights ? INT16_MAX / LNX_SMALL_WEIGHT : -INT16_MIN / -INT8_MIN;
}

INLINE void copy_piece(char *to, const char *from, size_t size)
{
    if (size == sizeof(ints)) /* gcc would copy a vector in halves. */
        store_ints(to, load_ints(from, LANES), LANES);
    else
        memcpy(to, from, size);
}

/* Joins the kernel rows of each row, and pads it with the zero point. Pieces have a known size, so
 * the last overlaps the one before, or runs on into what is written next. */
INLINE void gather_pieces(lnx_split s, size_t size)
{
    const size_t last = lnx_max(s.kc, size) - size;
    const ints padding = (ints)((bytes){0} + s.zero);
    for (size_t r = 0; r < s.row_count; r++) {
        char *to = s.data + r * s.stride;
        for (size_t k = 0; k < s.kernel_rows; k++, to += s.kc) {
            const char *from = s.rows[r] + s.offsets[k];
            for (size_t at = 0; at < last; at += size)
                copy_piece(to + at, from + at, size);
            copy_piece(to + last, from + last, size);
        }
        store_ints(to, padding, LANES);
    }
}

static void gather(const lnx_split *s)
{
    if (s->kc >= sizeof(ints))
        gather_pieces(*s, sizeof(ints));
    else if (s->kc >= 16)
        gather_pieces(*s, 16);
    else if (s->kc >= 8)
        gather_pieces(*s, 8);
    else
        gather_pieces(*s, KR);
}

INLINE bytes less_or_zero(bytes a, bytes b)
{
    return (bytes)_mm256_subs_epu8((__m256i)a, (__m256i)b);
}

/* Gives all ones for each iteration that can stay: none of its inputs is below the base, and the
 * running sums of its group are within the bound. The halves of a lane are summed apart. */
INLINE ints find_fitting(bytes x, bytes base, int16_t bound, size_t group)
{
    const ints none = {0}, is_above = (ints)less_or_zero(base, x) == 0;
    ints sums = is_above & (ints)_mm256_maddubs_epi16((__m256i)(x - base), _mm256_set1_epi8(1));
    if (group >= 2)
        sums += (ints)_mm256_slli_epi64((__m256i)sums, 32);
    if (group >= 4)
        sums +=
            SHUFFLE(ints, sums, none, 0, 1, 1, 1, 4, 5, 5, 5) & (ints){0, 0, -1, -1, 0, 0, -1, -1};
    if (group >= 8)
        sums +=
            SHUFFLE(ints, sums, none, 3, 3, 3, 3, 3, 3, 3, 3) & (ints){0, 0, 0, 0, -1, -1, -1, -1};
    return is_above & ((ints)((signed_shorts)sums > bound) == 0);
}

/* Sets the group and the base that cost least on a sample. The base lies below the zero point if
 * inputs do, by so much that inputs at the zero point use up half of the bound. */
static void choose_group(lnx_split *s)
{
    const size_t total = copy_bytes(s) / sizeof(bytes);
    const size_t count =
        lnx_min(lnx_min(lnx_max(total / SAMPLE_PERIOD, MIN_SAMPLES), MAX_SAMPLES), total);
    const size_t step = (total / count - 1) | 1; /* An odd step seldom returns to a channel. */
    const bytes *x = (const bytes *)s->data;
    __m256i below = {0};
    for (size_t i = 0; i < count; i++)
        below = _mm256_max_epu8(below, (__m256i)less_or_zero((bytes){0} + s->zero, x[i * step]));
    uint8_t depth = 0;
    for (size_t i = 0; i < sizeof(bytes); i++)
        depth = ((bytes)below)[i] > depth ? ((bytes)below)[i] : depth;

    size_t least = count * LANES * s->vectors * widened_cost();
    s->group = s->base = 0;
    UNROLL
    for (size_t size = 0; size < GROUP_SIZES; size++) {
        const size_t group = (size_t)1 << size;
        const uint8_t base =
            (uint8_t)(s->zero - lnx_min(depth, (size_t)input_bound(s) / KR / group));
        ints misfits = splat_int((int32_t)count);
        for (size_t i = 0; i < count; i++)
            misfits += find_fitting(x[i * step], (bytes){0} + base, input_bound(s), group);
        size_t cost =
            count * LANES * s->vectors * (SHORT_COST * group + GROUP_COST) / group +
            (size_t)sum_lanes(to_floats(misfits)) * (s->vectors * EXCESS_COST + LISTING_COST);
        if (cost < least) {
            least = cost;
            s->group = group;
            s->base = base;
        }
    }
}

/* Lowers some vectors by the base. Returns a bit for each of their iterations that does not fit. */
INLINE uint64_t lower(bytes *x, size_t count, bytes base, int16_t bound, size_t group)
{
    uint64_t misfits = 0;
    while (count--) {
        ints fits = find_fitting(x[count], base, bound, group);
        misfits = misfits << LANES | (255U ^ (unsigned)_mm256_movemask_ps((__m256)fits));
        x[count] -= base;
    }
    return misfits;
}

/* Lowers the copy by the base, and moves its excess to a list. Returns false if that fills up. */
static bool list_excess(lnx_split *shared)
{
    const lnx_split s = *shared;
    const size_t total = copy_bytes(&s) / sizeof(bytes), row_length = s.stride / KR;
    const size_t iterations = lnx_divide_up(s.kernel_rows * s.kc, KR);
    const double rows_per_iteration = 1 / (double)row_length;
    const bytes base = (bytes){0} + s.base;
    const __m128i even_then_odd = _mm_setr_epi8(0, -1, 2, -1, 1, -1, 3, -1, 0, 0, 0, 0, 0, 0, 0, 0);
    excess *const list = (excess *)(s.data + copy_bytes(&s));
    excess *const end = list + copy_bytes(&s) / sizeof *list, *next = list;
    for (size_t first = 0; first < total; first += 64 / LANES) {
        uint64_t misfits = 0;
        UNROLL
        for (size_t size = 0; size < GROUP_SIZES; size++)
            if (s.group == (size_t)1 << size)
                misfits = lower((bytes *)s.data + first, lnx_min(total - first, 64 / LANES), base,
                                input_bound(&s), (size_t)1 << size);
        for (; misfits; misfits &= misfits - 1) {
            const int64_t at = (int64_t)first * LANES + __builtin_ctzll(misfits);
            const size_t row = (size_t)(int64_t)(((double)at + 0.5) * rows_per_iteration);
            const size_t iteration = (size_t)at - row * row_length;
            if (next == end)
                return false;
            __m128i inputs = _mm_add_epi8(_mm_loadu_si32(s.data + KR * at),
                                          _mm256_castsi256_si128((__m256i)base));
            memset(s.data + KR * at, 0, KR);
            _mm_storel_epi64((void *)next, _mm_sub_epi16(_mm_shuffle_epi8(inputs, even_then_odd),
                                                         _mm_set1_epi16(s.base)));
            next->place = iteration * LNX_MAX_SPLIT_ROWS + row;
            next += iteration < iterations; /* The padding has no weights. */
        }
    }
    shared->excess_count = (size_t)(next - list);
    return true;
}

/* Leaves the even inputs in the copy, and puts the odd ones where the list would be. */
static void widen_all(lnx_split *s)
{
    const size_t count = copy_bytes(s) / sizeof(shorts);
    shorts *x = (shorts *)s->data;
    for (size_t i = 0; i < count; i++) {
        x[count + i] = x[i] >> 8;
        x[i] &= 255;
    }
    s->excess_count = s->group = s->base = 0;
}

static void split(lnx_split *s)
{
    gather(s);
    choose_group(s);
    if (s->group && list_excess(s))
        return;
    if (s->group)
        gather(s);
    widen_all(s);
}

/* ---- Multiplying them ---- */

#define EACH_SUM(r, v)                                                  \
    UNROLL                                                              \
    for (size_t r = 0; r < rows; r++) /* NOLINT(*-macro-parentheses) */ \
        UNROLL                                                          \
    for (size_t v = 0; v < vectors; v++) /* NOLINT(*-macro-parentheses) */

/* Stops gcc from hoisting the products, which would spill. */
#define PIN(sum) __asm__("" : "+x"(sum))

INLINE uints multiply_pairs(ints inputs, signed_shorts weights)
{
    return (uints)_mm256_madd_epi16((__m256i)inputs, (__m256i)weights);
}

INLINE signed_shorts odd_weights(const char *at)
{
    return (signed_shorts)load_ints(at, LANES) >> 8;
}

INLINE signed_shorts even_weights(const char *at)
{
    return (signed_shorts)((shorts)load_ints(at, LANES) << 8) >> 8;
}

static void add_excess(const lnx_split *s, const char *weights, size_t vectors, int32_t *sums)
{
    const excess *e = (const excess *)(s->data + copy_bytes(s)), *end = e + s->excess_count;
    for (; e != end; e++) {
        const char *w = weights + e->place / LNX_MAX_SPLIT_ROWS * vectors * sizeof(ints);
        uints *row = (uints *)sums + e->place % LNX_MAX_SPLIT_ROWS * vectors;
        const ints even = load_splat(e->even), odd = load_splat(e->odd);
        UNROLL
        for (size_t v = 0; v < TILE_VECTORS; v++)
            if (v < vectors)
                row[v] += multiply_pairs(even, even_weights(w + v * sizeof(ints))) +
                          multiply_pairs(odd, odd_weights(w + v * sizeof(ints)));
    }
}

/* Where a tile is in its one kernel row. */
typedef struct position {
    const char *rows[MR], *weights, *prefetch;
    size_t at, end, prefetch_step;
} position;

INLINE void advance(position *p, size_t vectors)
{
    __builtin_prefetch(p->prefetch, 0, 2);
    p->prefetch += p->prefetch_step;
    p->weights += vectors * sizeof(ints);
    p->at += KR;
}

INLINE void load_weight_row(ints *w, const position *p, size_t vectors)
{
    UNROLL
    for (size_t v = 0; v < vectors; v++) {
        w[v] = load_ints(p->weights + v * sizeof(ints), LANES);
        PIN(w[v]);
    }
}

INLINE shorts multiply_bytes(const position *p, size_t row, ints weights)
{
    return (shorts)_mm256_maddubs_epi16((__m256i)load_splat(p->rows[row] + p->at),
                                        (__m256i)weights);
}

INLINE void add_short(shorts sums[MR][TILE_VECTORS], position *p, size_t rows, size_t vectors,
                      bool is_first)
{
    ints w[TILE_VECTORS];
    load_weight_row(w, p, vectors);
    EACH_SUM (r, v) {
        shorts products = multiply_bytes(p, r, w[v]);
        sums[r][v] = is_first ? products : sums[r][v] + products;
        PIN(sums[r][v]);
    }
    advance(p, vectors);
}

/* The sums of 16 bits take the registers, and each group adds them to those in memory. */
INLINE void multiply_groups(uints *sums, position p, size_t group, size_t rows, size_t vectors)
{
    do {
        const size_t end = lnx_min(p.at + KR * group, p.end);
        shorts parts[MR][TILE_VECTORS];
        add_short(parts, &p, rows, vectors, true);
        while (p.at != end)
            add_short(parts, &p, rows, vectors, false);
        EACH_SUM (r, v)
            sums[r * vectors + v] += multiply_pairs((ints)parts[r][v], (signed_shorts){0} + 1);
    } while (p.at != p.end);
}

/* For groups of one iteration. With the ones in memory, the sums of 32 bits fit in the registers.
 */
INLINE void multiply_singly(uints sums[MR][TILE_VECTORS], position p, size_t rows, size_t vectors)
{
    static const uints ones = {0x10001, 0x10001, 0x10001, 0x10001,
                               0x10001, 0x10001, 0x10001, 0x10001};
    do {
        ints w[TILE_VECTORS];
        load_weight_row(w, &p, vectors);
        EACH_SUM (r, v) {
            uints products = (uints)multiply_bytes(&p, r, w[v]);
            __asm__("vpmaddwd %2, %1, %1\n\tvpaddd %1, %0, %0"
                    : "+x"(sums[r][v]), "+x"(products)
                    : "m"(ones));
        }
        advance(&p, vectors);
    } while (p.at != p.end);
}

INLINE void multiply_widened(uints sums[MR][TILE_VECTORS], position p, size_t odd_at, size_t rows,
                             size_t vectors)
{
    do {
        UNROLL
        for (size_t odd = 0; odd < 2; odd++) {
            signed_shorts w[TILE_VECTORS];
            size_t at = p.at + odd * odd_at;
            __asm__ volatile("" : "+r"(at) : : "memory"); /* Keeping the bytes would spill. */
            UNROLL
            for (size_t v = 0; v < vectors; v++) {
                const char *from = p.weights + v * sizeof(ints);
                w[v] = odd ? odd_weights(from) : even_weights(from);
            }
            EACH_SUM (r, v) {
                uints products = multiply_pairs(load_splat(p.rows[r] + at), w[v]);
                /* gcc would move the sums from register to register, and spill one. */
                __asm__("vpaddd %1, %0, %0" : "+x"(sums[r][v]) : "x"(products));
            }
        }
        advance(&p, vectors);
    } while (p.at != p.end);
}

INLINE void split_tile(const lnx_tile *tile, size_t rows, size_t vectors)
{
    position p = {.weights = tile->weights,
                  .prefetch = tile->prefetch,
                  .at = tile->shift,
                  .end = tile->shift + KR * tile->k_iterations,
                  .prefetch_step = tile->prefetch_step};
    UNROLL
    for (size_t r = 0; r < rows; r++)
        p.rows[r] = tile->rows[r];
    uints sums[MR][TILE_VECTORS], *const stored = tile->sums;
    const size_t group = tile->split->group;
    if (tile->start) {
        EACH_SUM (r, v)
            sums[r][v] = ((const uints *)tile->start)[v];
    } else {
        EACH_SUM (r, v)
            sums[r][v] = stored[r * vectors + v];
    }
    if (group == 0)
        multiply_widened(sums, p, copy_bytes(tile->split), rows, vectors);
    else if (group == 1)
        multiply_singly(sums, p, rows, vectors);
    EACH_SUM (r, v)
        stored[r * vectors + v] = sums[r][v];
    if (group > 1)
        multiply_groups(stored, p, group, rows, vectors);
}

/* clang-format off */
#define DEFINE_TILES(rows) \
    static void tile_##rows##x1(const lnx_tile *tile) { split_tile(tile, rows, 1); } \
    static void tile_##rows##x2(const lnx_tile *tile) { split_tile(tile, rows, 2); }
#define LIST_TILES(rows) {tile_##rows##x1, tile_##rows##x2},
#define EACH_HEIGHT(X) X(1) X(2) X(3) X(4) X(5) X(6)
EACH_HEIGHT(DEFINE_TILES)

const lnx_gemm_config lnx_avx2_split_gemm = {
    .mr = MR, .vectors = TILE_VECTORS, .kr = KR, .input_size = 1, .weight_size = 1,
    .pack = lnx_pack_bytes, .tiles = {EACH_HEIGHT(LIST_TILES)},
    .split = split, .add_excess = add_excess};
/* clang-format on */
