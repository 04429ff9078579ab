#include "base/map.h"

#include "base/hash.h"

const char lnx_hash_secret = 0;

/* Entries stand in the order of insertion, which is about the order of use. Only the slots are read
 * at random, and they are small so that a large graph's names stay in the cache. */
struct lnx_map_entry {
    const void *key, *value;
    size_t size;
};

struct lnx_map_slot {
    uint32_t hash;
    uint32_t number; /* The entry's position, counted from 1. A free slot has 0. */
};

/* The bytes of a key's last word, of which there are 1 to 7. The loads have fixed sizes and may
 * overlap, which is faster than a copy of any size. */
static uint64_t last_word(const uint8_t *bytes, size_t size)
{
    if (size < sizeof(uint32_t))
        return (uint32_t)(bytes[0] << 16 | bytes[size / 2] << 8 | bytes[size - 1]);
    uint32_t low, high;
    memcpy(&low, bytes, sizeof low);
    memcpy(&high, bytes + size - sizeof high, sizeof high);
    return (uint64_t)high << 32 | low;
}

uint64_t lnx_hash(const void *key, size_t size)
{
    uint64_t hash = lnx_start_hash(size);
    for (size_t at = 0; at < size; at += sizeof hash) {
        uint64_t word;
        if (size - at >= sizeof word)
            memcpy(&word, (const uint8_t *)key + at, sizeof word);
        else
            word = last_word((const uint8_t *)key + at, size - at);
        hash = lnx_extend_hash(hash, word);
    }
    return hash;
}

/* The slot of this key, or the free one where it belongs. */
static struct lnx_map_slot *probe(const lnx_map *map, const void *key, size_t size, uint32_t hash)
{
    for (size_t at = hash;; at++) {
        struct lnx_map_slot *slot = &map->slots[at & (map->capacity - 1)];
        if (!slot->number)
            return slot;
        const struct lnx_map_entry *entry = &map->entries[slot->number - 1];
        if (slot->hash == hash && entry->size == size && memcmp(entry->key, key, size) == 0)
            return slot;
    }
}

static bool grow(lnx_map *map)
{
    size_t capacity = lnx_max(2 * map->capacity, 16);
    if (capacity / 2 >= UINT32_MAX)
        return false;
    struct lnx_map_slot *slots = lnx_arena_alloc(map->arena, capacity, sizeof *slots);
    struct lnx_map_entry *entries = lnx_arena_alloc(map->arena, capacity / 2, sizeof *entries);
    if (!slots || !entries)
        return false;
    for (size_t i = 0; i < map->capacity; i++) {
        if (!map->slots[i].number)
            continue;
        size_t at = map->slots[i].hash;
        while (slots[at & (capacity - 1)].number)
            at++;
        slots[at & (capacity - 1)] = map->slots[i];
    }
    if (map->count)
        memcpy(entries, map->entries, map->count * sizeof *entries);
    *map = (lnx_map){map->arena, slots, entries, capacity, map->count};
    return true;
}

void *lnx_map_get(const lnx_map *map, const void *key, size_t size)
{
    size_t number = map->count ? probe(map, key, size, (uint32_t)lnx_hash(key, size))->number : 0;
    return number ? (void *)map->entries[number - 1].value : NULL;
}

bool lnx_map_put(lnx_map *map, const void *key, size_t size, const void *value)
{
    if (2 * map->count >= map->capacity && !grow(map))
        return false;
    uint32_t hash = (uint32_t)lnx_hash(key, size);
    struct lnx_map_slot *slot = probe(map, key, size, hash);
    if (!slot->number)
        *slot = (struct lnx_map_slot){hash, (uint32_t)++map->count};
    map->entries[slot->number - 1] = (struct lnx_map_entry){key, value, size};
    return true;
}
