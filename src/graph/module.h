/* A model in memory: its graph, and what the graph's file said around it. */
#pragma once

#include "base/file.h"
#include "base/limits.h"
#include "graph/dim.h"

#define TN_NEWEST_OPSET 29

typedef struct tn_opset {
    const char *domain;
    int version;
} tn_opset;

typedef struct tn_metadata {
    const char *key, *value;
} tn_metadata;

/* A file of external data, mapped for as long as the module lives. */
typedef struct tn_data_file {
    const char *location; /* as the model spells it */
    tn_file file;
} tn_data_file;

typedef struct tn_module {
    tn_arena arena; /* also releases the mappings that weights point into */
    tn_dims dims;
    tn_limits limits;
    bool verifies; /* each pass is checked; see passes/verify.h */
    const struct tn_op_table *ops;
    const tn_options *options; /* for notes and settings; NULL once the call that loads it ends */
    struct tn_graph *graph;

    tn_opset *opsets;
    size_t opset_count;
    tn_metadata *metadata;
    size_t metadata_count;
    const char *producer, *producer_version, *domain, *doc; /* each may be NULL */
    int64_t ir_version, model_version;
    tn_data_file *data_files;
    size_t data_file_count;

    /* The file being written, if any. Beyond the first few, large derived weights wait beside it.
     */
    const char *output_path;

    uint64_t nodes_made;          /* against limits.max_nodes */
    uint64_t derived_bytes;       /* of weights computed or unpacked, against limits.max_memory */
    uint64_t fold_growth;         /* against limits.max_fold_growth */
    const struct tn_trial *trial; /* the rules being expanded to learn a node's results */
} tn_module;

/* With no graph and no operator table yet. */
tn_status tn_module_create(const tn_options *options, tn_module **out, tn_error *err);
void tn_module_free(tn_module *module);

/* The version at which the model imports `domain`, or 0. */
int tn_module_opset(const tn_module *module, const char *domain);
/* These keep the strings, and give false when out of memory. */
bool tn_module_set_opset(tn_module *module, const char *domain, int version);
bool tn_module_set_metadata(tn_module *module, const char *key, const char *value);

/* Aligned, uninitialized memory for a weight, counted against the memory limit. */
tn_status tn_module_allocate(tn_module *module, size_t size, void **out, tn_error *err);
/* Says that such memory will not be read again. */
void tn_module_discard(tn_module *module, void *memory, size_t size);
