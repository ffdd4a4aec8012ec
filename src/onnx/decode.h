/* Decoding ONNX's tensors and types. */
#pragma once

#include "onnx/proto.h"
#include "onnx/weight.h"

/* A package's weights. `find` sets value->stored, for a value whose type and shape are set. */
typedef struct tn_weight_table {
    tn_status (*find)(void *context, uint64_t number, tn_value *value, tn_error *err);
    void *context;
} tn_weight_table;

typedef struct tn_decoder {
    tn_module *module;
    tn_arena scratch;               /* the caller frees it */
    const tn_file *file;            /* what the messages lie in; NULL if they are whole in memory */
    const char *path;               /* of the model; may be NULL */
    const tn_weight_table *weights; /* NULL unless in a package */
    tn_map files;                   /* of external data, by location and by real path */
    uint64_t densified;             /* bytes made from sparse tensors */
} tn_decoder;

/* Both make a constant, named as the tensor is. Errors name it. */
tn_status tn_decode_tensor(tn_decoder *decoder, tn_string bytes, tn_value **out, tn_error *err);
tn_status tn_decode_sparse(tn_decoder *decoder, tn_string bytes, tn_value **out, tn_error *err);

/* A type that tenon has no form for, such as a map, comes out as TN_UNDEFINED. */
tn_status tn_decode_type(tn_decoder *decoder, tn_string bytes, tn_tensor *out, tn_error *err);

/* Sets value->stored from a tensor's external-data entries. */
tn_status tn_find_external(tn_decoder *decoder, const tn_message *tensor, tn_value *value,
                           tn_error *err);

/* Refuses a model and data files that were not all in place at one time. */
tn_status tn_check_data_files(const tn_module *module, const tn_file *model, tn_error *err);

/* Reads one of a package's models. Only the first gives the module its metadata. */
tn_status tn_onnx_read_packaged(tn_module *module, tn_string bytes, const tn_weight_table *weights,
                                tn_graph **out, tn_error *err);

/* For a file that failed to parse as a model: replaces the message in `err` by the likely cause. */
tn_status tn_explain_unparsed(tn_string bytes, bool ends_early, tn_error *err);
