/* Widens uint8 inputs for the integer tiles that read 16 bits. */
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
