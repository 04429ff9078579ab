/* Primitives for a set that has no masked loads and stores, and no minimum or maximum that treats
 * NaN as x86's do. */
#pragma once

INLINE floats vmin(floats a, floats b)
{
    return blend(a < b, a, b);
}

INLINE floats vmax(floats a, floats b)
{
    return blend(a > b, a, b);
}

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
