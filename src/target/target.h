/* A target: which nodes it takes, and what becomes of the rest. docs/target-files.md has the file
 * format. A loaded target never changes. */
#pragma once

#include "base/map.h"
#include "base/text.h"
#include "base/words.h"
#include "graph/dtype.h"

#define TN_TARGET_FORMAT 1
#define TN_OLDEST_WRITTEN_OPSET 13

typedef enum tn_fallback {
    TN_FALLBACK_NONE, /* one node that does not fit fails the model */
    TN_FALLBACK_NODE, /* any node may run on the host */
    TN_FALLBACK_SPLIT /* the host runs a preamble and a postamble around one core */
} tn_fallback;

/* Hybrid is by histogram, but gives the input of a depthwise convolution a scale for each channel.
 */
typedef enum tn_range_method {
    TN_RANGE_MINMAX,
    TN_RANGE_HISTOGRAM,
    TN_RANGE_HYBRID
} tn_range_method;
#define TN_RANGE_METHODS "minmax histogram hybrid"
#define TN_RANGE_METHOD_COUNT 3

/* Activations are signed int8 and asymmetric. Weights are int8. */
typedef struct tn_quantization {
    bool is_used; /* the accelerator computes in int8; if not, the rest are defaults */
    tn_range_method activations;
    bool weights_per_channel, fuses_activations;
    const char *scheme_names[TN_RANGE_METHOD_COUNT]; /* the vendor's, for those that it offers */
} tn_quantization;

typedef enum tn_level {
    TN_LEVEL_SUPPORTED,
    TN_LEVEL_DIRECT, /* another word for supported */
    TN_LEVEL_CONSTRAINED,
    TN_LEVEL_DECOMPOSED, /* the target's own tools take it apart */
    TN_LEVEL_REJECTED,
    TN_LEVEL_UNLISTED
} tn_level;

#define TN_LEVEL_NAMES "supported direct constrained decomposed rejected unlisted"

/* Where a fact comes from: the tool that it was observed from, or else documents. */
typedef struct tn_evidence {
    const char *tool, *version; /* both NULL for documents */
} tn_evidence;

/* A condition with what to say about it. Each text may be NULL. */
typedef struct tn_clause {
    const struct tn_expr *condition; /* NULL always holds */
    const char *id, *note, *fix, *uncertain;
    const tn_evidence *evidence; /* NULL leaves it to the row */
    bool avoid;                  /* of a doubt or warning: rewrite the node if that escapes it */
    bool is_fatal;               /* a node that fails it does not fall back */
} tn_clause;

typedef struct tn_clauses {
    tn_clause *items;
    size_t count;
} tn_clauses;

/* What the target says of one operator over a range of opsets. */
typedef struct tn_row {
    const char *op; /* "Conv" or "com.microsoft:Gelu" */
    int first_opset, last_opset;
    tn_level level;
    tn_types types;     /* of the data input; 0 leaves it to the target */
    tn_clauses require; /* all must hold */
    tn_clauses allow;   /* one must hold, if there are any */
    tn_clauses doubts, warnings;
    const struct tn_definition *definitions;
    const char *note, *fix, *into; /* each may be NULL */
    const tn_evidence *evidence;   /* NULL leaves it to the target */
    bool reads_position;
    bool handles_batch;  /* though the target has no batch axis */
    struct tn_row *next; /* for the same operator at other opsets */
} tn_row;

#define TN_PATTERN_STEPS 24
#define TN_PATTERN_PORTS 8
#define TN_PATTERN_TENSORS 64
#define TN_ANY_TENSOR (-1)

/* One node of a pattern. Inputs and outputs are numbers of the pattern's tensors. */
typedef struct tn_pattern_step {
    const char *op, *text;
    int inputs[TN_PATTERN_PORTS], outputs[TN_PATTERN_PORTS];
    int input_count, output_count;
    const struct tn_expr *condition; /* may be NULL */
} tn_pattern_step;

/* Nodes that the target takes together, whatever their own rows say. */
typedef struct tn_pattern {
    const char *name, *uncertain;
    tn_pattern_step *steps;
    int step_count;
} tn_pattern;

/* The target takes an operator together with its DequantizeLinear and QuantizeLinear nodes. */
typedef struct tn_unit_rules {
    bool are_used;
    bool are_required; /* it takes no arithmetic on floats outside them */
    tn_types types;    /* of the quantized activations; 0 is any */
} tn_unit_rules;

typedef struct tn_domain_range {
    const char *domain;
    int first_opset, last_opset;
} tn_domain_range;

/* Limits on the model as a whole. A number that is 0 is no limit. */
typedef struct tn_model_limits {
    int ir_version;
    int64_t weight_bytes;
    bool needs_fixed_shapes; /* of its inputs and outputs */
    tn_domain_range *domains;
    size_t domain_count;
    tn_row interface; /* conditions whose `inputs` and `outputs` are the model's */
} tn_model_limits;

#define TN_MOST_VARIANTS 64

/* One of each group is chosen. */
typedef struct tn_variant {
    const char *name, *group;
    const char *title, *like; /* each may be NULL */
    bool is_default, is_chosen;
} tn_variant;

typedef struct tn_target {
    const char *name;    /* with the variants that are not the default: "chip", "chip:int8" */
    const char *label;   /* with all that are chosen: "chip:v2:int8" */
    const char *variant; /* the label's end, "v2:int8", or NULL */
    const char *title, *source;  /* never NULL */
    const tn_evidence *evidence; /* never NULL */
    const char *unlisted_fix;    /* may be NULL */
    tn_words notes;
    int first_opset, last_opset;
    int default_opset; /* 0 keeps the model's */
    tn_fallback fallback;
    bool is_accelerator; /* false: what it takes runs on the host */
    bool is_runtime;     /* tenon's own kernels decide, and there are no rows */
    bool needs_fixed_shapes, folds_constants;
    tn_types types; /* 0 is any */
    tn_words always_write;
    tn_quantization quantization;
    tn_unit_rules units;
    bool is_channels_last, has_batch_axis;
    int most_partitions; /* with TN_FALLBACK_NODE; 0 is no limit */
    tn_model_limits model;
    struct tn_target *host; /* what a node that falls back must fit; NULL takes anything */

    tn_variant *variants; /* by group */
    size_t variant_count;
    const struct tn_definition *definitions; /* that all conditions may use */

    tn_row every_node;  /* conditions beside each operator's own */
    tn_map rows;        /* the first tn_row of each operator */
    tn_words operators; /* the keys of `rows`, sorted */
    tn_pattern *patterns;
    size_t pattern_count;
} tn_target;

/* Loads a built-in target by name, or a target file by path, into `arena`. ":VARIANT" may follow,
 * once for each group. A mistake in a file is TN_INVALID_MODEL, with its line and column. */
tn_status tn_target_load(tn_arena *arena, const char *name, const tn_target **out, tn_error *err);

/* The same, but it also finds the mistakes in variants that are not chosen. */
tn_status tn_target_load_checked(tn_arena *arena, const char *name, const tn_target **out,
                                 tn_error *err);

/* The name of each built-in target in turn, then NULL. */
const char *tn_builtin_target(size_t index);

/* The row that holds for `op` at `opset`, or NULL. */
const tn_row *tn_target_row(const tn_target *target, const char *op, int opset);

/* TN_INVALID_ARGUMENT unless the target takes that opset. */
tn_status tn_target_check_opset(const tn_target *target, int opset, tn_error *err);
