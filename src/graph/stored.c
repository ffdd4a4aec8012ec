/* A constant's elements as they are stored. */
#include "graph/stored.h"

#include <string.h>

#include "base/options.h"

tn_status tn_open_model_file(tn_module *module, const char *path, tn_file *out, tn_error *err)
{
    bool maps = false;
    TN_TRY(tn_option_bool(module->options, "map-weights", &maps, err));
    TN_TRY((maps ? tn_file_map : tn_file_open)(&module->arena, path, out, err));
    if (out->store)
        out->store->stop = module->limits.stop;
    return TN_OK;
}

tn_stored tn_stored_in(const tn_file *file, uint64_t offset, size_t size)
{
    if (file->store)
        return (tn_stored){.size = size, .store = file->store, .offset = offset};
    return (tn_stored){.bytes = (const char *)file->bytes + offset, .size = size};
}

tn_status tn_read_stored(const tn_stored *stored, size_t offset, size_t size, void *into,
                         tn_error *err)
{
    if (stored->store)
        return stored->store->read(stored->store, stored->offset + offset, size, into, err);
    memcpy(into, (const char *)stored->bytes + offset, size);
    return TN_OK;
}

tn_status tn_borrow_stored(const tn_stored *stored, tn_arena *scratch, const void **out,
                           tn_error *err)
{
    *out = stored->bytes;
    if (!stored->store)
        return TN_OK;
    void *copy = tn_arena_buffer(scratch, stored->size);
    *out = copy;
    return copy ? tn_read_stored(stored, 0, stored->size, copy, err) : tn_out_of_memory(err);
}
