/* Choosing among the options' samples, and knowing one that was seen before. */
#include "session/sample_set.h"

bool tn_halve_samples(tn_arena *arena, size_t count, tn_sample_set *smaller, tn_sample_set *larger)
{
    size_t pairs = count / 2;
    size_t *picks = TN_NEW(arena, size_t, count);
    if (!picks)
        return false;
    for (size_t pair = 0; pair < pairs; pair++) {
        /* Always taking the first would part two classes that alternate. */
        size_t coin = tn_hash("", 0, pair) & 1;
        picks[pair] = 2 * pair + coin;
        picks[pairs + pair] = 2 * pair + !coin;
    }
    if (count % 2)
        picks[count - 1] = count - 1;
    *smaller = (tn_sample_set){0, pairs, picks};
    *larger = (tn_sample_set){0, count - pairs, picks + pairs};
    return true;
}

static uint64_t hash_arrays(const tn_array *arrays, size_t count, uint64_t hash)
{
    for (const tn_array *array = arrays; array < arrays + count; array++) {
        size_t length = array->kind == TN_ARRAY_NONE ? 0 : tn_array_count(array);
        const tn_string *strings = array->data;
        if (array->kind == TN_ARRAY_SEQUENCE)
            hash = hash_arrays(array->data, length, hash);
        else if (array->dtype != TN_STRING)
            hash = tn_hash(array->data, length * tn_dtype_size(array->dtype), hash);
        else
            for (size_t i = 0; i < length; i++)
                hash = tn_hash(strings[i].bytes, strings[i].length, hash);
    }
    return hash;
}

bool tn_remember_sample(tn_map *seen, const tn_array *inputs, size_t count)
{
    uint64_t hash = hash_arrays(inputs, count, 0);
    return tn_map_store(seen, &hash, sizeof hash, seen);
}

bool tn_was_sample_seen(const tn_map *seen, const tn_array *inputs, size_t count)
{
    uint64_t hash = seen->count > 0 ? hash_arrays(inputs, count, 0) : 0;
    return tn_map_find(seen, &hash, sizeof hash) != NULL;
}
