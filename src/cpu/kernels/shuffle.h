/* The one vector builtin that gcc and clang spell differently. */
#pragma once

/* Picks lanes of a and then b, by constant indices. mask_type has integer lanes of their size. */
#ifdef __clang__
#define SHUFFLE(mask_type, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(mask_type, a, b, ...) __builtin_shuffle(a, b, (mask_type){__VA_ARGS__})
#endif
