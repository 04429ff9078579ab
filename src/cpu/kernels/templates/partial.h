/* Partial vectors, for an instruction set without masked loads and stores. */
#pragma once

INLINE ints load_partial(const void *at, size_t count)
{
    ints x = {0};
    memcpy(&x, at, 4 * count);
    return x;
}

INLINE void store_partial(void *at, ints x, size_t count)
{
    memcpy(at, &x, 4 * count);
}
