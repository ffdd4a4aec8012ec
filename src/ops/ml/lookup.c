/* Finding a string or a number in a list. */
#include "ops/ml/lookup.h"

#include <math.h>

#include "graph/elements.h"

typedef union number {
    int64_t whole;
    double real;
} number;

/* Among whole keys, a float counts by its whole part. */
static tn_string bytes_of(const tn_lookup *lookup, const tn_tensor *x, size_t index, number *room)
{
    if (x->dtype == TN_STRING)
        return ((const tn_string *)x->data)[index];
    if (tn_dtype_is_float(lookup->keys.dtype)) {
        double value = tn_get_double(x, index);
        room->real = isnan(value) ? NAN : value + 0.0;
    } else if (tn_dtype_is_float(x->dtype)) {
        double value = tn_get_double(x, index);
        room->whole = fabs(value) < 0x1p63 ? (int64_t)value : INT64_MIN;
    } else {
        room->whole = tn_get_int(x, index);
    }
    return (tn_string){(const char *)room, sizeof *room};
}

bool tn_lookup_create(tn_arena *arena, tn_tensor keys, tn_lookup *out)
{
    *out = (tn_lookup){keys, {.arena = arena}};
    for (size_t i = tn_count(&keys); i-- > 0;) {
        number room;
        tn_string key = bytes_of(out, &keys, i, &room);
        char *place = (char *)keys.data + i * tn_element_size(&keys);
        if (!tn_map_store(&out->places, key.length ? key.bytes : "", key.length, place))
            return false;
    }
    return true;
}

size_t tn_look_up(const tn_lookup *lookup, const tn_tensor *x, size_t index)
{
    number room;
    tn_string key = bytes_of(lookup, x, index, &room);
    const char *place = tn_map_find(&lookup->places, key.length ? key.bytes : "", key.length);
    return place
               ? (size_t)(place - (const char *)lookup->keys.data) / tn_element_size(&lookup->keys)
               : TN_NOT_LISTED;
}
