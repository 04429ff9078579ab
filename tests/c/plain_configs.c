#include "plain_configs.h"

#include <stdatomic.h>
#include <string.h>

#include "check.h"

static lnx_kernels kernels;
static lnx_gemm_config config; /* The one that is being tried. */
static size_t tried;
static atomic_bool has_run_full_tile[4];

/* Where a weight stands within one K iteration. pack_backward's layout is [kr][column], from
 * the end, and the default one is [column][kr]. */
static size_t place(size_t nr, size_t column, size_t k)
{
    bool is_default = config.pack == lnx_pack_bytes;
    return is_default ? column * config.kr + k : nr * config.kr - 1 - (k * nr + column);
}

static void pack_backward(const lnx_pack_args *p)
{
    const lnx_weights *w = &p->weights;
    const size_t size = config.weight_size, iterations = lnx_divide_up(p->kc, p->kr);
    memset(p->panel, 0, p->kernel_rows * iterations * p->nr * p->kr * size);
    for (size_t k = 0; k < p->kernel_rows * p->kc; k++) {
        size_t iteration = k / p->kc * iterations + k % p->kc / p->kr;
        for (size_t column = 0; column < p->columns; column++) {
            const char *from =
                w->data + size * (column * w->column_stride + k / w->channels * w->tap_stride +
                                  k % w->channels * w->channel_stride);
            char *to = p->panel +
                       size * (iteration * p->nr * p->kr + place(p->nr, column, k % p->kc % p->kr));
            memcpy(to, from, size);
            if (size == 1) {
                *to = (char)lnx_signed_weight(w->dtype, (uint8_t)*from);
                p->sums[column] += (uint32_t)(int8_t)*to;
            }
        }
    }
}

/* One sum of a tile, for floats or for integers. */
typedef union sum {
    float real;
    uint32_t whole;
} sum;

static void accumulate(sum *total, const lnx_tile *tile, size_t nr, size_t row, size_t column)
{
    const char *w = tile->weights;
    for (size_t i = 0; i < tile->kernel_rows; i++) {
        const char *x = tile->rows[row] + tile->offsets[i] + tile->shift;
        for (size_t j = 0; j < tile->k_iterations; j++, w += nr * config.kr * config.weight_size) {
            for (size_t k = 0; k < config.kr; k++, x += config.input_size) {
                size_t at = place(nr, column, k);
                if (config.weight_size == 1)
                    total->whole += (uint32_t)((config.input_size == 1 ? *(const uint8_t *)x
                                                                       : *(const uint16_t *)x) *
                                               (int8_t)w[at]);
                else
                    total->real += *(const float *)x * ((const float *)w)[at];
            }
        }
    }
}

static void multiply(const lnx_tile *tile, size_t rows, size_t vectors)
{
    CHECK(rows <= config.mr && vectors <= config.vectors, "a tile of %zu x %zu", rows, vectors);
    const size_t nr = vectors * kernels.lanes;
    sum *sums = tile->sums;
    for (size_t i = 0; i < rows * nr; i++) {
        if (tile->start)
            memcpy(&sums[i], (const sum *)tile->start + i % nr, sizeof(sum));
        accumulate(&sums[i], tile, nr, i / nr, i % nr);
    }
    if (tile->params)
        kernels.finish(tile, rows, vectors);
    if (rows == config.mr && vectors == config.vectors)
        has_run_full_tile[tried] = true;
}

/* clang-format off */
#define EACH_HEIGHT(X) \
    X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15) X(16)
#define DEFINE_TILE(rows, vectors) \
    static void tile_##rows##x##vectors(const lnx_tile *tile) { multiply(tile, rows, vectors); }
#define DEFINE_TILES(rows) DEFINE_TILE(rows, 1) DEFINE_TILE(rows, 2)
#define LIST_TILES(rows) {tile_##rows##x1, tile_##rows##x2},
EACH_HEIGHT(DEFINE_TILES)
/* clang-format on */

LNX_GEMM_CONFIG(like_i8mm, 8, 2, 8, 1, 1, pack_backward, EACH_HEIGHT(LIST_TILES));
LNX_GEMM_CONFIG(like_amx, 16, 2, 64, 1, 1, pack_backward, EACH_HEIGHT(LIST_TILES));
LNX_GEMM_CONFIG(widened, 3, 1, 8, 2, 1, lnx_pack_bytes, EACH_HEIGHT(LIST_TILES));
LNX_GEMM_CONFIG(tall_floats, 14, 1, 1, 4, 4, pack_backward, EACH_HEIGHT(LIST_TILES));

static const lnx_gemm_config *const configs[] = {&tall_floats, &like_i8mm, &like_amx, &widened};

const lnx_kernels *next_plain_kernels(bool is_integer)
{
    static size_t turn;
    tried = is_integer ? 1 + turn++ % 3 : 0;
    config = *configs[tried];
    kernels = *lnx_usable_kernels(0);
    kernels.name = "a plain config";
    if (is_integer)
        kernels.bytes = &config;
    else
        kernels.floats = &config;
    return &kernels;
}

void check_plain_configs_ran(void)
{
    for (size_t i = 0; i < LNX_COUNT_OF(configs); i++)
        CHECK(has_run_full_tile[i], "no executor ran the largest tile of config %zu", i);
}
