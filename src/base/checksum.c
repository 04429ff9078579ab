#include "base/checksum.h"

static const uint64_t primes[] = {0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9,
                                  0x85EBCA77C2B2AE63};

static uint64_t rotate(uint64_t x, int bits)
{
    return x << bits | x >> (64 - bits);
}

static uint64_t mix(uint64_t state, const void *bytes)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return rotate(state + word * primes[1], 31) * primes[0];
}

static uint64_t merge(uint64_t hash, uint64_t lane)
{
    return (hash ^ mix(0, &lane)) * primes[0] + primes[3];
}

uint64_t lnx_checksum(const void *data, size_t size, uint64_t seed)
{
    uint64_t a = seed + primes[0] + primes[1], b = seed + primes[1], c = seed, d = seed - primes[0];
    for (const char *at = data, *end = at + size; at < end; at += 32) {
        __builtin_prefetch(at + 1024); /* The CPU's own prefetcher stops at the end of a page. */
        a = mix(a, at);
        b = mix(b, at + 8);
        c = mix(c, at + 16);
        d = mix(d, at + 24);
    }
    uint64_t hash = rotate(a, 1) + rotate(b, 7) + rotate(c, 12) + rotate(d, 18);
    hash = merge(merge(merge(merge(hash, a), b), c), d) + size;
    hash = (hash ^ hash >> 33) * primes[1];
    hash = (hash ^ hash >> 29) * primes[2];
    return hash ^ hash >> 32;
}
