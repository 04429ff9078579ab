/* Arm64 with smmla, which multiplies 2 x 8 inputs by 8 x 2 weights. Only the matrix tiles for bytes
 * are its own. The rest is dotprod's, whose epilogue expects inputs that are lowered by 128. */
#include "cpu/kernels/neon/vector.h"

#define MR 6
#define KR 8
#define INPUT_OFFSET 128

extern const lnx_kernels lnx_neon_kernels;

/* A vector of products holds two columns of one row, and then the same columns of the next. */
typedef ints tile_products[MR / 2][2 * TILE_VECTORS];

INLINE void multiply_pairs(tile_products products, const lnx_tile *tile, size_t rows, size_t pairs,
                           size_t vectors)
{
    const char *from[MR], *weights = tile->weights, *prefetch = tile->prefetch;
    UNROLL
    for (size_t r = 0; r < 2 * pairs; r++)
        from[r] = tile->rows[lnx_min(r, rows - 1)]; /* An odd row is paired with itself. */
    for (size_t k = 0; k < tile->kernel_rows; k++) {
        size_t at = tile->offsets[k] + tile->shift;
        for (size_t end = at + KR * tile->k_iterations; at != end; at += KR) {
            int8x16_t x[MR / 2];
            UNROLL
            for (size_t p = 0; p < pairs; p++)
                x[p] = (int8x16_t)(vcombine_u8(vld1_u8((const uint8_t *)from[2 * p] + at),
                                               vld1_u8((const uint8_t *)from[2 * p + 1] + at)) ^
                                   INPUT_OFFSET);
            UNROLL
            for (size_t c = 0; c < 2 * vectors; c++, weights += sizeof(ints)) {
                int8x16_t w = vld1q_s8((const int8_t *)weights);
                UNROLL
                for (size_t p = 0; p < pairs; p++)
                    products[p][c] = vmmlaq_s32(products[p][c], x[p], w);
                __asm__ volatile(""); /* Stops gcc from hoisting the loads, which would spill. */
            }
            __builtin_prefetch(prefetch, 0, 2);
            prefetch += tile->prefetch_step;
        }
    }
}

INLINE void pair_tile(const lnx_tile *tile, size_t rows, size_t pairs, size_t vectors)
{
    tile_products products = {{{0}}};
    multiply_pairs(products, tile, rows, pairs, vectors);
    uints *sums = tile->sums;
    const uints *start = tile->start ? tile->start : sums;
    const size_t start_stride = tile->start ? 0 : vectors;
    UNROLL
    for (size_t r = 0; r < 2 * pairs; r++) {
        UNROLL
        for (size_t v = 0; v < vectors; v++) {
            int64x2_t left = (int64x2_t)products[r / 2][2 * v],
                      right = (int64x2_t)products[r / 2][2 * v + 1];
            if (r + 1 < 2 * pairs || r < rows)
                sums[r * vectors + v] =
                    start[r * start_stride + v] +
                    (uints)(r % 2 ? vzip2q_s64(left, right) : vzip1q_s64(left, right));
        }
    }
    if (tile->params)
        lnx_neon_kernels.finish(tile, rows, vectors);
}

/* Two heights of tile share their code. */
/* clang-format off */
#define DEFINE_TILE(pairs, vectors) \
    NOINLINE void pairs_##pairs##x##vectors(const lnx_tile *tile, size_t rows) \
        { pair_tile(tile, rows, pairs, vectors); } \
    static void odd_##pairs##x##vectors(const lnx_tile *tile) \
        { pairs_##pairs##x##vectors(tile, 2 * (pairs) - 1); } \
    static void even_##pairs##x##vectors(const lnx_tile *tile) \
        { pairs_##pairs##x##vectors(tile, 2 * (pairs)); }
#define DEFINE_TILES(pairs) \
    DEFINE_TILE(pairs, 1) DEFINE_TILE(pairs, 2) DEFINE_TILE(pairs, 3) DEFINE_TILE(pairs, 4)
#define LIST_TILES(name) {name##x1, name##x2, name##x3, name##x4}
DEFINE_TILES(1) DEFINE_TILES(2) DEFINE_TILES(3)

LNX_GEMM_CONFIG(pair_gemm, MR, TILE_VECTORS, KR, 1, 1, lnx_pack_bytes,
                LIST_TILES(odd_1), LIST_TILES(even_1), LIST_TILES(odd_2), LIST_TILES(even_2),
                LIST_TILES(odd_3), LIST_TILES(even_3));
/* clang-format on */

const lnx_kernels lnx_i8mm_kernels = {.name = "i8mm", .bytes = &pair_gemm};
