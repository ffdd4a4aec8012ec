/* A Graph IR file as a JSON tree, with the values of its constants decoded on the way. */
#pragma once

#include "base/json_reader.h"
#include "graph/graph.h"

/* The binary form: this, the length of the JSON as 8 little-endian bytes, the JSON, and then the
 * weights, from the next multiple of TN_ALIGNMENT. */
#define TN_MLX_MAGIC "\x89MLXIR\r\n"
#define TN_MLX_MAGIC_SIZE 8

typedef struct tn_mlx_constant {
    tn_tensor tensor; /* bfloat16 is widened already */
    tn_stored stored; /* instead of its data, for a large one of the binary form */
    bool is_bfloat16; /* as stored */
    size_t value_count, null_count;
    uint8_t *nulls; /* a bit for each element that the file gives as null; NULL if there is none */
    bool is_deferred; /* its values came before its shape or dtype */
} tn_mlx_constant;

typedef struct tn_mlx_document {
    const tn_json_value *root; /* without the values */
    tn_mlx_constant *constants;
    size_t constant_count;
    bool is_binary;
    const tn_file *weights; /* of the binary form: the file that holds them, and from where */
    size_t weights_start;
} tn_mlx_document;

/* Weights go into the module, and all else into `scratch`. A second trace may share the weights
 * of `first`, which is NULL for any other. */
tn_status tn_mlx_parse(tn_module *module, tn_arena *scratch, const tn_file *file,
                       const tn_mlx_document *first, tn_mlx_document *out, tn_error *err);

/* Stores the value that `event` holds as element `index` of a tensor that has its memory. */
tn_status tn_mlx_store_value(const tn_tensor *tensor, size_t index, const tn_json_event *event,
                             tn_error *err);

/* ---- Checked access to the tree. Errors name the field; the caller adds its object. ---------- */

#define tn_mlx_malformed(err, ...) tn_fail((err), TN_INVALID_MODEL, __VA_ARGS__)

/* Refuses what is no object, or has a field that is not a word of `known`. */
tn_status tn_mlx_check_fields(const tn_json_value *object, const char *known, tn_error *err);
/* TN_JSON_TRUE stands for either truth value. */
tn_status tn_mlx_field(const tn_json_value *object, const char *name, tn_json_kind kind,
                       const tn_json_value **out, tn_error *err);
/* Refuses what is no string, is empty or holds a NUL character. */
tn_status tn_mlx_check_name(const tn_json_value *name, tn_error *err);
tn_status tn_mlx_read_dtype(const tn_json_value *name, tn_dtype *out, tn_error *err);
/* From the fields `shape` and `dtype`. */
tn_status tn_mlx_read_type(const tn_json_value *object, tn_tensor *out, tn_error *err);

static inline tn_dtype tn_mlx_widen(tn_dtype dtype)
{
    return dtype == TN_BFLOAT16 ? TN_FLOAT32 : dtype;
}
