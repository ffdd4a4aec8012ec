/* tenon: check, fit, package and run neural networks. This header is the whole public API.
 *
 * Unless a function says otherwise:
 * - it returns TN_OK, or another status with a message in `err`, which may be NULL;
 * - `options` may be NULL, and nothing passed to it is used after it returns;
 * - on failure `*out` is NULL and no file has changed;
 * - a function that frees something accepts NULL.
 *
 * The library never prints, exits or aborts on input, and has no mutable global state. */
#ifndef TENON_H
#define TENON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#define TN_API __attribute__((visibility("default")))
#else
#define TN_API
#endif

#define TN_VERSION "0.1.0"

/* The version of the library that is linked, which may be newer than TN_VERSION. */
TN_API const char *tn_version(void);

/* ---- Errors ---------------------------------------------------------------------------------- */

/* Later releases may add values. */
typedef enum tn_status {
    TN_OK = 0,
    TN_INVALID_ARGUMENT = 1, /* a wrong call or option */
    TN_IO = 2,               /* a file cannot be read or written */
    TN_INVALID_MODEL = 3,    /* a model or a target file is malformed */
    TN_INVALID_INPUT = 4,    /* the data given to a run does not suit the model */
    TN_UNSUPPORTED = 5,      /* the model is valid, but cannot run on or fit the target */
    TN_CORRUPT = 6,          /* a package's seal does not match */
    TN_UNTRUSTED = 7,        /* a package is not signed by the given key */
    TN_LIMIT = 8,            /* a limit was exceeded; the message names it */
    TN_NO_MEMORY = 9,
    TN_CANCELLED = 10
} tn_status;

typedef struct tn_error {
    tn_status status;
    char message[4096]; /* UTF-8; control characters other than line breaks are escaped */
} tn_error;

/* ---- Arrays ---------------------------------------------------------------------------------- */

/* Numbered as in ONNX. In memory, an element of fewer than 8 bits takes a whole byte: integers as
 * int8_t or uint8_t, floats in the low bits. */
typedef enum tn_dtype {
    TN_UNDEFINED = 0,
    TN_FLOAT32 = 1,
    TN_UINT8 = 2,
    TN_INT8 = 3,
    TN_UINT16 = 4,
    TN_INT16 = 5,
    TN_INT32 = 6,
    TN_INT64 = 7,
    TN_STRING = 8, /* each element is a tn_string */
    TN_BOOL = 9,
    TN_FLOAT16 = 10,
    TN_FLOAT64 = 11,
    TN_UINT32 = 12,
    TN_UINT64 = 13,
    TN_COMPLEX64 = 14,
    TN_COMPLEX128 = 15,
    TN_BFLOAT16 = 16,
    TN_FLOAT8_E4M3FN = 17,
    TN_FLOAT8_E4M3FNUZ = 18,
    TN_FLOAT8_E5M2 = 19,
    TN_FLOAT8_E5M2FNUZ = 20,
    TN_UINT4 = 21,
    TN_INT4 = 22,
    TN_FLOAT4_E2M1 = 23,
    TN_FLOAT8_E8M0 = 24,
    TN_UINT2 = 25,
    TN_INT2 = 26,
    TN_FLOAT6_E2M3 = 27,
    TN_FLOAT6_E3M2 = 28
} tn_dtype;

/* "float32", "int64" and so on; "undefined" for a number that is no type. */
TN_API const char *tn_dtype_name(tn_dtype dtype);
/* Bytes for one element in memory; 0 for a number that is no type. */
TN_API size_t tn_dtype_size(tn_dtype dtype);

typedef struct tn_string {
    const char *bytes; /* not terminated */
    size_t length;
} tn_string;

typedef enum tn_array_kind {
    TN_ARRAY_TENSOR = 0,
    TN_ARRAY_SEQUENCE = 1, /* rank is 1, and `data` points to shape[0] tn_arrays */
    TN_ARRAY_NONE = 2,     /* an optional with nothing in it */
    TN_ARRAY_MAP = 3       /* as a sequence of two vectors, the keys and their values */
} tn_array_kind;

/* A view of dense, row-major data that is aligned for its type. It owns nothing. */
typedef struct tn_array {
    tn_dtype dtype;
    int rank;
    const int64_t *shape;
    void *data;
    tn_array_kind kind;
} tn_array;

/* The number of elements of a tensor, or of items in a sequence. */
TN_API size_t tn_array_count(const tn_array *array);

/* Converts the numbers of `from` into `to`, which must have as many elements. Floats are rounded;
 * a value that an integer or bool type cannot hold exactly is TN_INVALID_INPUT. */
TN_API tn_status tn_array_convert(const tn_array *from, const tn_array *to, tn_error *err);

/* ---- Options --------------------------------------------------------------------------------- */

/* Named settings, spelled as the command line's flags without the dashes: "target" = "metis",
 * "dim" = "batch=1..8", "compress" = "true". docs/c-api.md lists those of each function; a function
 * refuses a name that it does not know. Any number of threads may read one object. */
typedef struct tn_options tn_options;

/* NULL when out of memory. */
TN_API tn_options *tn_options_create(void);
TN_API void tn_options_free(tn_options *options);

/* Copies both strings. Setting a name again adds to a list option and replaces any other. */
TN_API tn_status tn_options_set(tn_options *options, const char *name, const char *value,
                                tn_error *err);

/* Receives what a user should know but is no failure. `message` lasts for the call. */
typedef void (*tn_note_fn)(void *context, const char *message);
TN_API void tn_options_on_note(tn_options *options, tn_note_fn on_note, void *context);

/* Called on the calling thread about ten times a second, once a call has taken a tenth. A false
 * result ends the call with TN_CANCELLED. */
typedef bool (*tn_poll_fn)(void *context);
/* Polls while a model is opened or a tool works. For runs, see tn_session_on_poll(). */
TN_API void tn_options_on_poll(tn_options *options, tn_poll_fn poll, void *context);

/* The bytes that "max-memory", "max-decompressed" or "max-fold-growth" allows, set or by default.
 */
TN_API tn_status tn_options_limit(const tn_options *options, const char *name, uint64_t *out,
                                  tn_error *err);

/* ---- Models ---------------------------------------------------------------------------------- */

/* An ONNX model, MLX Graph IR or a package, ready to run. It never changes, so any number of
 * threads may share it. */
typedef struct tn_model tn_model;

/* Opens the file at `path`, whose kind is recognized by content. A package's seal is checked
 * before any of it is trusted. The model owns its weights, so its files may then change; one that
 * changes during the call is an error. With the option "map-weights" they are used in place, and
 * must not change until the model is freed. Free the model after its sessions. */
TN_API tn_status tn_model_open(const char *path, const tn_options *options, tn_model **out,
                               tn_error *err);

/* The same for bytes in memory, which must stay unchanged until the model is freed. */
TN_API tn_status tn_model_open_memory(const void *bytes, size_t size, const tn_options *options,
                                      tn_model **out, tn_error *err);
TN_API void tn_model_free(tn_model *model);

/* What a run may do about an input's default. */
typedef enum tn_default_kind {
    TN_NO_DEFAULT = 0,
    TN_DEFAULT_OVERRIDABLE = 1,
    TN_DEFAULT_FROZEN = 2,  /* a constant, unless the option "overridable" names it when opening */
    TN_DEFAULT_CONSTANT = 3 /* frozen in a package, or listed by a model before IR version 4 */
} tn_default_kind;

/* An input or output as the model declares it. Only the library makes these, so later releases
 * may add fields at the end. */
typedef struct tn_port {
    const char *name;
    tn_dtype dtype;
    int rank;                     /* -1 when unknown, and for a sequence */
    const int64_t *shape;         /* -1 for a size that may vary */
    const char *const *dim_names; /* for each axis, the name of its varying size, or NULL */
    const int64_t *least, *most;  /* for each axis, the sizes that a run may have */
    bool is_sequence, is_optional;
    tn_default_kind default_kind;
    /* Unless this is TN_UNDEFINED, an input is a map. An output is a sequence of maps that all have
     * the `keys`, and comes as a matrix with a row of values for each. */
    tn_dtype key_dtype;
    const tn_array *keys;
} tn_port;

/* Ports last as long as the model. An index out of range gives NULL. */
TN_API size_t tn_model_input_count(const tn_model *model);
TN_API size_t tn_model_output_count(const tn_model *model);
TN_API const tn_port *tn_model_input(const tn_model *model, size_t index);
TN_API const tn_port *tn_model_output(const tn_model *model, size_t index);

/* The inputs that have a default, which tn_model_input() leaves out. */
TN_API size_t tn_model_default_count(const tn_model *model);
TN_API const tn_port *tn_model_default(const tn_model *model, size_t index);

/* A fact about the model as text, or NULL: "format" (onnx, mlx or package), "sha256" (a package's
 * seal), "target", "pipe", "isa" (the kernel set in use), "custom-nodes" (a line for each node
 * that the application runs) and "description" (JSON with its producer, names and metadata, as
 * tn_inspect() gives them). It lasts as long as the model. */
TN_API const char *tn_model_property(const tn_model *model, const char *name);

/* ---- Sessions -------------------------------------------------------------------------------- */

/* The threads and working memory for running one model. One thread at a time may use a session;
 * to serve requests in parallel, create several on one model. */
typedef struct tn_session tn_session;

/* The threads that a session takes by default: the cores that affinity and a container leave. */
TN_API int tn_usable_threads(void);

TN_API tn_status tn_session_create(const tn_model *model, const tn_options *options,
                                   tn_session **out, tn_error *err);
TN_API void tn_session_free(tn_session *session);

/* Runs the model on `inputs`, one for each of its inputs and in their order. One more for each of
 * its defaults may follow, where TN_ARRAY_NONE keeps the default. Sizes may change from call to
 * call. A failed run leaves the session usable. */
TN_API tn_status tn_session_run(tn_session *session, const tn_array *inputs, size_t input_count,
                                tn_error *err);

/* An output of the last run; NULL if that run failed or `index` is out of range. It lasts until
 * the next run, reserve or trim, so copy it before giving it back to this session as an input. */
TN_API const tn_array *tn_session_output(const tn_session *session, size_t index);

/* Makes later runs write a numeric tensor output to the caller's `buffer`, which must be aligned
 * for its type and overlap no input. A run whose output exceeds `capacity` bytes fails with
 * TN_INVALID_ARGUMENT. A NULL buffer goes back to the session's own memory. */
TN_API tn_status tn_session_set_output_buffer(tn_session *session, size_t index, void *buffer,
                                              size_t capacity, tn_error *err);

/* Gives memory for one output, aligned to 64 bytes; NULL if there is none. */
typedef void *(*tn_output_memory_fn)(void *context, size_t size);
/* Lets later runs compute large numeric outputs straight in the caller's memory, asked for on the
 * calling thread. The caller owns each block, also of a run that fails, and may keep those that
 * tn_session_output() points to. NULL goes back to the session's own memory. */
TN_API void tn_session_on_output_memory(tn_session *session, tn_output_memory_fn take,
                                        void *context);

/* Takes the memory that inputs of these shapes need, by running once on zeros; `data` is not
 * read. Smaller runs then allocate nothing, unless their sizes depend on the data. */
TN_API tn_status tn_session_reserve(tn_session *session, const tn_array *inputs, size_t input_count,
                                    tn_error *err);

/* Gives all working memory back to the system. The next run takes what it needs. */
TN_API void tn_session_trim(tn_session *session);

/* Bytes of working memory that the session holds now. */
TN_API size_t tn_session_memory(const tn_session *session);

/* Makes the run in progress end with TN_CANCELLED or, if there is none, the next one. Safe from any
 * thread or a signal handler. */
TN_API void tn_session_cancel(tn_session *session);
/* Takes back a cancel that came too late for its run. Call it between runs. */
TN_API void tn_session_withdraw_cancel(tn_session *session);

/* Polls during this session's runs. NULL stops polling. */
TN_API void tn_session_on_poll(tn_session *session, tn_poll_fn poll, void *context);

/* One finished step of a run. Later releases may add fields at the end. */
typedef struct tn_step {
    const char *name;         /* of the source node */
    const char *op;           /* what ran, which may be several operators fused */
    const char *part;         /* "preamble", "core" or "postamble"; NULL if not partitioned */
    double start_ms, time_ms; /* from the start of the run */
    double operations;        /* two for a multiply-add, one for an element of anything else */
    size_t output_count;
    const tn_array *outputs;         /* in the layout that the step wrote */
    const char *const *output_names; /* NULL where an output is no tensor of the source */
} tn_step;

/* `step` and all that it points to last for the call. A false result cancels the run. To see each
 * named tensor of the source, open the model with "keep-tensors". NULL stops observing. */
typedef bool (*tn_step_fn)(void *context, const tn_step *step);
TN_API void tn_session_observe(tn_session *session, tn_step_fn on_step, void *context);

/* ---- Operators and hardware of your own ------------------------------------------------------ */

/* One call of a function that the application supplied. It lasts for that call. */
typedef struct tn_custom_call tn_custom_call;

/* On failure, write a message to `err`, which is never NULL here. Sessions on different threads
 * may call the function at the same time. */
typedef tn_status (*tn_custom_fn)(void *context, tn_custom_call *call, tn_error *err);

TN_API size_t tn_custom_input_count(const tn_custom_call *call);
TN_API size_t tn_custom_output_count(const tn_custom_call *call);

/* An omitted input has the kind TN_ARRAY_NONE. In a shape function `data` may be NULL, a size may
 * be -1 for unknown, and so may the rank. */
TN_API const tn_array *tn_custom_input(const tn_custom_call *call, size_t index);

/* The node's attribute as an array of int64, float32 or strings, or a tensor; NULL if absent. */
TN_API const tn_array *tn_custom_attribute(const tn_custom_call *call, const char *name);

/* The node alone, or the accelerator's core, as an ONNX model to hand to another runtime. The
 * pointer is the same for every call of one node and lasts as long as the model. */
TN_API const void *tn_custom_onnx(const tn_custom_call *call, size_t *size);

/* Declares an output. A shape function passes NULL for `data`, and may give -1 for a size or the
 * rank. A kernel gets in `*data` the buffer to fill. */
TN_API tn_status tn_custom_set_output(tn_custom_call *call, size_t index, tn_dtype dtype, int rank,
                                      const int64_t *shape, void **data, tn_error *err);

/* Makes nodes of this operator run `kernel` where tenon cannot run them itself; the name "*" takes
 * every such node. `shape` may be NULL if the model declares the outputs' types. `context` must
 * outlive the models that are opened with these options. */
TN_API tn_status tn_options_add_operator(tn_options *options, const char *domain, const char *name,
                                         tn_custom_fn shape, tn_custom_fn kernel, void *context,
                                         tn_error *err);

/* Makes `executor` run the core of a partitioned package, as if the core were one node. Inputs and
 * outputs are in the order of the core's ONNX model. */
TN_API void tn_options_set_core_executor(tn_options *options, tn_custom_fn executor, void *context);

/* ---- Tools ----------------------------------------------------------------------------------- */

/* A model for a tool to read: a file, or `bytes` when that is not NULL. With bytes, `path` is
 * optional; it names the model in messages and locates its external data. */
typedef struct tn_source {
    const char *path;
    const void *bytes;
    size_t size;
} tn_source;

/* What a tool has to say, in the form that the option "format" asks for: "text" by default, or
 * "json". A tool that writes files accepts NULL for `out`. */
typedef struct tn_report tn_report;

/* The content, followed by a zero byte, until the report is freed. `size` may be NULL. */
TN_API const char *tn_report_content(const tn_report *report, size_t *size);
/* The same result in another format, which the list option "view" asked for; else NULL. However
 * many views there are, the tool works once. */
TN_API const char *tn_report_view(const tn_report *report, const char *format, size_t *size);
/* False when the answer is no: the model does not fit, or a gate is missed. */
TN_API bool tn_report_passed(const tn_report *report);
TN_API void tn_report_free(tn_report *report);

/* Inputs, outputs, operators, parameters, compute and memory; for a package, its provenance. */
TN_API tn_status tn_inspect(const tn_source *model, const tn_options *options, tn_report **out,
                            tn_error *err);

/* What becomes of each node on the target; for several models, which operators they lack. A model
 * that does not fit is TN_OK, with a report that has not passed. */
TN_API tn_status tn_check(const tn_source *models, size_t model_count, const tn_options *options,
                          tn_report **out, tn_error *err);

/* Writes ONNX, fitted to the target if one is named. With a NULL `path`, the report holds it. */
TN_API tn_status tn_convert(const tn_source *model, const char *path, const tn_options *options,
                            tn_report **out, tn_error *err);

/* Writes the preamble, core, postamble and manifest into `folder`. */
TN_API tn_status tn_split(const tn_source *model, const char *folder, const tn_options *options,
                          tn_report **out, tn_error *err);

/* Compiles and seals. TN_UNSUPPORTED lists every operator that cannot run. */
TN_API tn_status tn_package(const tn_source *model, const char *path, const tn_options *options,
                            tn_report **out, tn_error *err);

/* Checks a package's seal (else TN_CORRUPT) and, with "key", its signature (else TN_UNTRUSTED). */
TN_API tn_status tn_verify(const tn_source *package, const tn_options *options, tn_report **out,
                           tn_error *err);

/* Writes a new Ed25519 key pair as PEM. It overwrites neither file. */
TN_API tn_status tn_keygen(const char *private_path, const char *public_path, tn_error *err);

/* Lists the built-in targets or, given a `target`, its operators. */
TN_API tn_status tn_targets(const char *target, const tn_options *options, tn_report **out,
                            tn_error *err);

/* Gives sample number `index` by filling `inputs`, one array for each of `model`'s inputs; they
 * must last until the next call. `*label` is the expected class, and stays -1 if unknown. A sample
 * may be asked for more than once. */
typedef tn_status (*tn_sample_fn)(void *context, const tn_model *model, size_t index,
                                  tn_array *inputs, int64_t *label, tn_error *err);

/* The data for tn_compare() and for the options "calibrate" and "verify". */
TN_API void tn_options_set_samples(tn_options *options, size_t count, tn_sample_fn sample,
                                   void *context);

/* Runs two models on the samples and shows where they part ways. When `other` is NULL, it compares
 * the float and int8 pipes of `model`. */
TN_API tn_status tn_compare(const tn_source *model, const tn_source *other,
                            const tn_options *options, tn_report **out, tn_error *err);

/* ---- Writing files --------------------------------------------------------------------------- */

/* No function writes over a file that it reads. This protects one more, such as the file that the
 * samples come from, under all of its names. A path that leads to no plain file is ignored. */
TN_API tn_status tn_options_protect(tn_options *options, const char *path, tn_error *err);

/* Is told of each file that is read to open a model or for a tool: the model, its external data, a
 * key, a target file and those that it extends. A failure ends that call. */
typedef tn_status (*tn_read_fn)(void *context, const char *path, tn_error *err);
TN_API void tn_options_on_read(tn_options *options, tn_read_fn on_read, void *context);

/* Files that change as one; the tools write theirs in the same way. No path changes before the
 * finish, except a pipe or a device, which is written to at once. */
typedef struct tn_outfiles tn_outfiles;

/* `options` must last until the finish. The files that they protect by then are refused. */
TN_API tn_status tn_outfiles_begin(const tn_options *options, tn_outfiles **out, tn_error *err);

/* Adds a file that holds the `parts`, one after another. */
TN_API tn_status tn_outfiles_add(tn_outfiles *files, const char *path, const tn_string *parts,
                                 size_t part_count, tn_error *err);

/* Names a file of the old set that the new one lacks. It need not exist. */
TN_API tn_status tn_outfiles_remove(tn_outfiles *files, const char *path, tn_error *err);

/* Frees `files`, and gives `status` if that is a failure. Otherwise it syncs the new files, moves
 * the old ones aside in the order in which they were named, and brings the new ones in, in the
 * reverse order. Even a kill then never leaves old beside new, so name first the file that readers
 * start from: it is there only when all the others are. */
TN_API tn_status tn_outfiles_finish(tn_outfiles *files, tn_status status, tn_error *err);

/* Makes the folder and any missing parents. One that exists is no error. */
TN_API tn_status tn_make_folders(const char *path, tn_error *err);

/* ---- Arrays in files ------------------------------------------------------------------------- */

/* Receives one decoded array, which lasts for the call. `name` is NULL if the file gives none. */
typedef tn_status (*tn_array_fn)(void *context, const char *name, const tn_array *array,
                                 tn_error *err);

/* Decodes "pb" (an ONNX tensor, sequence or optional, as ports[0] declares) or "json" (nested lists
 * for ports[0], or an object of them keyed by port name). */
TN_API tn_status tn_arrays_decode(const char *format, const void *bytes, size_t size,
                                  const tn_port *const *ports, size_t port_count,
                                  tn_array_fn on_array, void *context, tn_error *err);

/* The reverse, into a report: "pb" takes one array, "json" any number. */
TN_API tn_status tn_arrays_encode(const char *format, const tn_port *const *ports,
                                  const tn_array *arrays, size_t count, tn_report **out,
                                  tn_error *err);

#ifdef __cplusplus
}
#endif

#endif
