/* A constant's elements as they are stored: in memory, or still in a file. */
#pragma once

#include "graph/graph.h"

static inline bool tn_is_stored(const tn_stored *stored)
{
    return stored->bytes || stored->store;
}

/* Opens a model or its data into the module's arena, mapped if the option "map-weights" says so. */
tn_status tn_open_model_file(tn_module *module, const char *path, tn_file *out, tn_error *err);

/* That part of the file, in the raw layout. It need not have been fetched. */
tn_stored tn_stored_in(const tn_file *file, uint64_t offset, size_t size);

/* Copies `size` of the bytes, from `offset` on. */
tn_status tn_read_stored(const tn_stored *stored, size_t offset, size_t size, void *into,
                         tn_error *err);

/* All the bytes, at any alignment: where they lie in memory, or else read into `scratch`. */
tn_status tn_borrow_stored(const tn_stored *stored, tn_arena *scratch, const void **out,
                           tn_error *err);
