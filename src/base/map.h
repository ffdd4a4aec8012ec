/* A hash map from byte strings to pointers, living in an arena: `tn_map map = {.arena = a};`. */
#pragma once

#include <stdint.h>

#include "base/arena.h"

typedef struct tn_map {
    tn_arena *arena;
    struct tn_map_slot *slots;
    size_t count, capacity;
} tn_map;

uint64_t tn_hash(const void *bytes, size_t size, uint64_t seed);

/* NULL when absent. */
void *tn_map_find(const tn_map *map, const void *key, size_t size);
/* Copies the key and replaces any earlier value. False when out of memory. */
bool tn_map_store(tn_map *map, const void *key, size_t size, void *value);

void *tn_map_get(const tn_map *map, const char *name);
bool tn_map_put(tn_map *map, const char *name, void *value);
