/* Packages: a manifest, named graphs and the weights that they share, sealed into one file.
 * docs/package-format.md describes the bytes. */
#pragma once

#include "base/file.h"
#include "graph/graph.h"
#include "package/sha256.h"

#define TN_PACKAGE_VERSION 1

typedef struct tn_package_file tn_package_file;

/* When read, a string that was not given is "". */
typedef struct tn_manifest {
    const char *source_sha256; /* hexadecimal */
    const char *version;       /* of tenon */
    const char *target;
    const tn_metadata *options; /* in order; a key may repeat */
    size_t option_count;
    const tn_metadata *entries; /* anything else */
    size_t entry_count;
} tn_manifest;

/* The value of the entry with that key, or NULL. */
const char *tn_manifest_entry(const tn_manifest *manifest, const char *key);

/* What the container says of itself. */
typedef struct tn_package_info {
    int format_version;
    uint64_t size;
    uint64_t weight_bytes; /* before compression */
    bool is_compressed, is_signed;
    tn_digest_text seal;
    tn_digest_text signer; /* the public key in hexadecimal, or ""; a claim until checked */
} tn_package_info;

/* ---- Writing --------------------------------------------------------------------------------- */

/* As for the ONNX writer: inferred, folded and fit for `opset`. Each constant is stored in its
 * `preferred_layout`. The bounds of the inputs' named dimensions are stored too. */
typedef struct tn_package_graph {
    const char *name;
    tn_graph *graph;
    int opset;
} tn_package_graph;

typedef struct tn_package_spec {
    tn_manifest manifest;
    const tn_package_graph *graphs;
    size_t graph_count;
    tn_package_file
        *copied; /* instead of `graphs`: one whose graphs and weights stay as they are */
    bool compress;
    const char *key_path; /* a private key to sign with, or NULL */
} tn_package_spec;

/* Adds the package to `files`. The same spec gives the same bytes. `info` may be NULL. */
tn_status tn_package_write(const tn_package_spec *spec, const char *path, tn_outfiles *files,
                           tn_package_info *info, tn_error *err);

/* ---- Reading --------------------------------------------------------------------------------- */

/* Whether the bytes start as a package does, even a damaged one. */
bool tn_is_package(const void *bytes, size_t size);

/* How much of a package will be read after its seal is checked, and so is worth keeping. */
typedef enum tn_package_use { TN_USE_MANIFEST, TN_USE_GRAPHS, TN_USE_ALL } tn_package_use;

typedef struct tn_package_request {
    const char *key_path; /* a public key, or NULL */
    const tn_limits *limits;
    tn_package_use use;
} tn_package_request;

/* Checks the seal and, with a key, the signature; only then reads the manifest. The package lives
 * in `arena`, and `file` must last as long. For the caller's own memory pass
 * a file with only `bytes` and `size`. Errors do not name the package. */
tn_status tn_package_open(tn_arena *arena, const tn_file *file, const tn_package_request *request,
                          tn_package_file **out, tn_error *err);

const tn_manifest *tn_package_manifest(const tn_package_file *package);
const tn_package_info *tn_package_describe(const tn_package_file *package);

/* The name of graph number `index`; NULL past the last. */
const char *tn_package_graph_name(const tn_package_file *package, size_t index);
bool tn_package_has_graph(const tn_package_file *package, const char *name);

/* Reads a graph as tn_onnx_read() does, and bounds its named dimensions as they were when it was
 * written. The first graph read into a module becomes `module->graph` and gives the module its
 * metadata and opsets. Weights point into the package, which must last as long as the module. */
tn_status tn_package_read_graph(tn_package_file *package, const char *name, tn_module *module,
                                tn_graph **out, tn_error *err);
