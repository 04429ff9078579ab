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

/* A byte in which no keys differ needs no pass. Keys count from the least, so that small numbers
 * of both signs differ in few bytes. */
lnx_keyed *lnx_sort_keys(const lnx_call *call, lnx_keyed *items, lnx_keyed *spare, size_t count)
{
    uint64_t least = UINT64_MAX, differing = 0;
    for (size_t i = 0; i < count && lnx_cancel_poll_at(call->cancel, i); i++)
        least = items[i].key < least ? items[i].key : least;
    for (size_t i = 0; i < count && lnx_cancel_poll_at(call->cancel, i); i++)
        differing |= items[i].key - least;
    for (unsigned shift = 0; shift < 64; shift += 8) {
        if (!(uint8_t)(differing >> shift))
            continue;
        size_t places[257] = {0};
        for (size_t i = 0; i < count && lnx_cancel_poll_at(call->cancel, i); i++)
            places[(uint8_t)((items[i].key - least) >> shift) + 1]++;
        if (lnx_is_cancelled(call->cancel))
            break;
        for (size_t digit = 1; digit < 256; digit++)
            places[digit] += places[digit - 1];
        for (size_t i = 0; i < count && lnx_cancel_poll_at(call->cancel, i); i++)
            spare[places[(uint8_t)((items[i].key - least) >> shift)]++] = items[i];
        lnx_keyed *sorted = spare;
        spare = items;
        items = sorted;
    }
    return items;
}
