/* From a file of any kind to an inferred graph. */
#pragma once

#include "base/file.h"
#include "base/options.h"
#include "graph/graph.h"

#define TN_LOAD_OPTIONS                                                                            \
    " shape dim inputs outputs overridable freeze key null-as second-trace allow-data"             \
    " map-weights " TN_LIMIT_OPTIONS

typedef enum tn_format { TN_FORMAT_ONNX, TN_FORMAT_MLX, TN_FORMAT_PACKAGE } tn_format;

typedef struct tn_loaded {
    tn_module *module; /* owns all the rest; free it with tn_module_free() */
    tn_format format;
    const char *label; /* the path, or "model"; to put before messages */
    tn_file file;
    struct tn_package_file *package; /* NULL unless it is one */
} tn_loaded;

/* Reads the source, fixes the sizes and makes the cut that the options ask for, and infers every
 * shape. The graph has one node for each of the source's. Large weights stay in their files until
 * they are needed. Errors start with the label. */
tn_status tn_load(const tn_source *source, const tn_options *options, tn_loaded *out,
                  tn_error *err);

/* The same for a model that will run, and so needs all of a package. */
tn_status tn_load_to_run(const tn_source *source, const tn_options *options, tn_loaded *out,
                         tn_error *err);

/* Reads and infers another graph of a loaded package, into the same module. */
tn_status tn_load_graph(const tn_loaded *loaded, const char *name, tn_graph **out, tn_error *err);

/* "onnx", "mlx" or "package". */
const char *tn_format_name(tn_format format);
