#include "ops/tensor/sort.h"

#include <string.h>

/* Most items are indices, for which a memcpy of constant size becomes one move. */
static void move_item(char *to, const char *from, size_t size)
{
    if (size == sizeof(size_t))
        memcpy(to, from, sizeof(size_t));
    else
        memcpy(to, from, size);
}

void lnx_sort(const lnx_sorting *how, void *items, size_t count)
{
    if (count < 2 || !lnx_poll(how->call, 1))
        return;
    const size_t size = how->size, half = count / 2;
    char *to = items, *right = to + half * size, *end = to + count * size, *left = how->spare;
    lnx_sort(how, to, half);
    lnx_sort(how, right, count - half);
    for (size_t i = 0; i < half && lnx_poll(how->call, 1); i++)
        move_item(left + i * size, to + i * size, size);
    for (; to < right && lnx_poll(how->call, 1); to += size) {
        char **next = right < end && how->precedes(right, left, how->context) ? &right : &left;
        move_item(to, *next, size);
        *next += size;
    }
}
