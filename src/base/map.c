#include "base/map.h"

struct lnx_map_entry {
    const void *key, *value;
    size_t size;
    uint64_t hash;
};

/* A file could hold names that all collide under a hash that its author can compute. This one
 * starts from an address that the system randomizes, and its wide product hides differences. */
uint64_t lnx_hash(const void *key, size_t size)
{
    static const char secret = 0;
    uint64_t hash = ((uintptr_t)&secret + size) * 0x9E3779B97F4A7C15U;
    for (size_t at = 0; at < size; at += sizeof hash) {
        uint64_t word = 0;
        memcpy(&word, (const char *)key + at, lnx_min(sizeof word, size - at));
        __uint128_t product = (__uint128_t)(hash ^ word) * 0x9E3779B97F4A7C15U;
        hash = (uint64_t)product ^ (uint64_t)(product >> 64);
    }
    return hash;
}

/* The entry with this key, or the free one where it belongs. */
static struct lnx_map_entry *probe(const lnx_map *map, const void *key, size_t size, uint64_t hash)
{
    for (size_t at = hash;; at++) {
        struct lnx_map_entry *entry = &map->entries[at & (map->capacity - 1)];
        if (!entry->key ||
            (entry->hash == hash && entry->size == size && memcmp(entry->key, key, size) == 0))
            return entry;
    }
}

static bool grow(lnx_map *map)
{
    lnx_map grown = *map;
    grown.capacity = lnx_max(2 * map->capacity, 16);
    grown.entries = lnx_arena_alloc(map->arena, grown.capacity, sizeof *grown.entries);
    if (!grown.entries)
        return false;
    for (size_t i = 0; i < map->capacity; i++) {
        const struct lnx_map_entry *entry = &map->entries[i];
        if (entry->key)
            *probe(&grown, entry->key, entry->size, entry->hash) = *entry;
    }
    *map = grown;
    return true;
}

void *lnx_map_get(const lnx_map *map, const void *key, size_t size)
{
    return map->count ? (void *)probe(map, key, size, lnx_hash(key, size))->value : NULL;
}

bool lnx_map_put(lnx_map *map, const void *key, size_t size, const void *value)
{
    if (2 * map->count >= map->capacity && !grow(map))
        return false;
    uint64_t hash = lnx_hash(key, size);
    struct lnx_map_entry *entry = probe(map, key, size, hash);
    map->count += !entry->key;
    *entry = (struct lnx_map_entry){.key = key, .value = value, .size = size, .hash = hash};
    return true;
}
