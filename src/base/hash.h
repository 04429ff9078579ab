/* The hash of one word, for loops that cannot afford a call. lnx_hash is made of the same steps. */
#pragma once

#include <stdint.h>

/* A file could hold keys that all collide under a hash that its author can compute. So a hash
 * starts from this address, which the system randomizes. */
extern const char lnx_hash_secret;

static inline uint64_t lnx_start_hash(uint64_t size)
{
    return ((uintptr_t)&lnx_hash_secret + size) * 0x9E3779B97F4A7C15U;
}

/* The wide product hides differences between words. */
static inline uint64_t lnx_extend_hash(uint64_t hash, uint64_t word)
{
    const __uint128_t product = (__uint128_t)(hash ^ word) * 0x9E3779B97F4A7C15U;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint64_t lnx_hash_word(uint64_t word)
{
    return lnx_extend_hash(lnx_start_hash(sizeof word), word);
}
