/* A hash map with open addressing. */
#include "base/map.h"

#include <string.h>

typedef struct tn_map_slot {
    const void *key; /* NULL when the slot is free */
    size_t size;
    uint64_t hash;
    void *value;
} slot;

static uint64_t scramble(uint64_t x)
{
    x = (x ^ (x >> 32)) * UINT64_C(0xd6e8feb86659fd93);
    x = (x ^ (x >> 32)) * UINT64_C(0xd6e8feb86659fd93);
    return x ^ (x >> 32);
}

uint64_t tn_hash(const void *bytes, size_t size, uint64_t seed)
{
    uint64_t hash = scramble(seed + size + 1);
    for (size_t at = 0; at < size; at += 8) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes + at, TN_MIN(size - at, 8));
        hash = scramble(hash ^ word);
    }
    return hash;
}

/* Seeded by an address, so that a file cannot be made of names that collide. Maps are never
 * iterated, so no result depends on it. */
static uint64_t hash_key(const tn_map *map, const void *key, size_t size)
{
    return tn_hash(key, size, (uintptr_t)map->arena);
}

static slot *locate(const tn_map *map, const void *key, size_t size, uint64_t hash)
{
    for (size_t i = hash;; i++) {
        slot *at = &map->slots[i & (map->capacity - 1)];
        if (!at->key ||
            (at->hash == hash && at->size == size && (size == 0 || !memcmp(at->key, key, size))))
            return at;
    }
}

static bool enlarge(tn_map *map)
{
    tn_map larger = *map;
    larger.capacity = TN_MAX(2 * map->capacity, 16);
    larger.slots = TN_NEW(map->arena, slot, larger.capacity);
    if (!larger.slots)
        return false;
    for (size_t i = 0; i < map->capacity; i++) {
        const slot *old = &map->slots[i];
        if (old->key)
            *locate(&larger, old->key, old->size, old->hash) = *old;
    }
    *map = larger;
    return true;
}

void *tn_map_find(const tn_map *map, const void *key, size_t size)
{
    return map->count ? locate(map, key, size, hash_key(map, key, size))->value : NULL;
}

bool tn_map_store(tn_map *map, const void *key, size_t size, void *value)
{
    if (4 * (map->count + 1) > 3 * map->capacity && !enlarge(map))
        return false;
    uint64_t hash = hash_key(map, key, size);
    slot *at = locate(map, key, size, hash);
    if (!at->key) {
        *at = (slot){tn_arena_copy(map->arena, key, size), size, hash, NULL};
        if (!at->key)
            return false;
        map->count++;
    }
    at->value = value;
    return true;
}

void *tn_map_get(const tn_map *map, const char *name)
{
    return tn_map_find(map, name, strlen(name));
}

bool tn_map_put(tn_map *map, const char *name, void *value)
{
    return tn_map_store(map, name, strlen(name), value);
}
