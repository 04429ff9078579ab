/* Converts uint8 inputs to the layouts that the integer tiles read. */
#pragma once

#include "cpu/kernels/templates/lanes.h"

static void widen(void *y, const uint8_t *x, size_t count)
{
    typedef uint8_t narrow __attribute__((vector_size(2 * LANES)));
    uint16_t *to = y;
    for (; count >= sizeof(narrow);
         count -= sizeof(narrow), x += sizeof(narrow), to += sizeof(narrow)) {
        narrow from;
        memcpy(&from, x, sizeof from);
        store_ints(to, (ints) __builtin_convertvector(from, shorts), LANES);
    }
    while (count--)
        *to++ = *x++;
}

INLINE void interleave_rows(int32_t *y, const uint8_t *const *rows, size_t row_count, size_t count)
{
    const uint8_t *from[BYTE_KR];
    for (size_t r = 0; r < row_count; r++)
        from[r] = rows[r];
    size_t i = 0;
#ifdef HAS_ZIP
    for (; i + sizeof(bytes) <= count; i += sizeof(bytes)) {
        bytes narrow[BYTE_KR] = {{0}};
        ints lanes[4];
        for (size_t r = 0; r < row_count; r++)
            narrow[r] = (bytes)load_ints(from[r] + i, LANES);
        zip(lanes, narrow);
        for (size_t v = 0; v < 4; v++)
            store_ints(y + i + v * LANES, lanes[v], LANES);
    }
#endif
    for (; i < count; i += LANES) {
        uints lanes = {0};
        for (size_t r = 0; r < row_count; r++)
            lanes |= (uints)load_bytes(from[r] + i, count - i) << (r * 32 / BYTE_KR);
        store_ints(y + i, (ints)lanes, count - i);
    }
}

static void interleave(void *y, const uint8_t *const *rows, size_t row_count, size_t count)
{
    UNROLL
    for (size_t known = 1; known <= BYTE_KR; known++) /* Each count gets its own loop. */
        if (row_count == known)
            interleave_rows(y, rows, known, count);
}
