/* A hash table from byte strings to pointers, living in an arena. Keys are not copied. */
#pragma once

#include "base/arena.h"

typedef struct lnx_map {
    lnx_arena *arena;
    struct lnx_map_slot *slots;
    struct lnx_map_entry *entries;
    size_t capacity, count;
} lnx_map;

/* A hash that differs between processes, and so must not be stored. */
uint64_t lnx_hash(const void *key, size_t size);

/* The key's value, or NULL. */
void *lnx_map_get(const lnx_map *map, const void *key, size_t size);

/* Sets the key's value. Returns false when memory runs out. */
bool lnx_map_put(lnx_map *map, const void *key, size_t size, const void *value);

static inline void *lnx_map_get_name(const lnx_map *map, const char *name)
{
    return lnx_map_get(map, name, strlen(name));
}

static inline bool lnx_map_put_name(lnx_map *map, const char *name, const void *value)
{
    return lnx_map_put(map, name, strlen(name), value);
}
