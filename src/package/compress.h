/* Compressing blobs. A blob is cut into blocks; each block's bytes are sorted into planes, which
 * puts the exponents of floats together, and then become one Zstandard frame. */
#pragma once

#include "onnx/weight.h"
#include "package/format.h"

typedef struct tn_compressor tn_compressor;

/* It lasts as long as the arena, and sends its frames to `out`. NULL when out of memory. */
tn_compressor *tn_compressor_create(tn_arena *arena, tn_sink out);
/* Starts a blob of elements that have `planes` bytes, and gives the sink for it. */
tn_sink tn_compressor_begin(tn_compressor *compressor, size_t planes);
tn_status tn_compressor_end(tn_compressor *compressor, tn_error *err);

/* Decompresses blobs, whose places in `file` are checked, and sets contents[i] for each. Their
 * frames must be in memory, and are released on the way. */
tn_status tn_decompress(tn_arena *arena, const tn_file *file, const tn_blob *blobs, size_t count,
                        tn_stop *stop, tn_stored *contents, tn_error *err);

/* Whether both the blob and a block divide into elements of `planes` bytes. */
bool tn_has_whole_planes(const tn_blob *blob);
