/* Reading the parts of a target file. Every error has its line and column. A function that takes a
 * map and a key leaves its result alone when the key is not there. */
#pragma once

#include "target/condition.h"
#include "target/document.h"
#include "target/target.h"

/* What a file may set, and each of its variants. */
#define TN_LAYER_KEYS                                                                              \
    "title source evidence notes opsets default_opset fallback max_partitions runs_on types "      \
    "fixed_shapes layout batch_axis folds_constants always_write quantization quantized_units "    \
    "unlisted_fix "                                                                                \
    "kernels model define every_node operators host_operators patterns"

typedef struct tn_reader {
    const tn_document *document;
    tn_arena *arena;
    tn_target *target;
    const tn_evidence *evidence;          /* of the rows being read; NULL leaves it to the target */
    struct tn_shared_name **shared_names; /* those of `define`, while they are gathered */
    size_t memory_limit;                  /* for the arena */
    tn_error *err;
} tn_reader;

#define tn_read_fail(r, part, ...) tn_document_fail((r)->document, (part), (r)->err, __VA_ARGS__)

/* Gives the error of a call that knew nothing of the file the place of `part`. */
tn_status tn_read_locate(const tn_reader *r, const tn_yaml *part, tn_status status);

/* Checks that `map` is one, and that each of its keys is a word of `known`. */
tn_status tn_read_keys(const tn_reader *r, const tn_yaml *map, const char *known, const char *what);

/* Where a list is expected, a single item stands for a list of one. `list` may be NULL. */
size_t tn_item_count(const tn_yaml *list);
const tn_yaml *tn_item(const tn_yaml *list, size_t index);

tn_status tn_read_text(const tn_reader *r, const tn_yaml *map, const char *key, const char **out);
tn_status tn_read_flag(const tn_reader *r, const tn_yaml *map, const char *key, bool *out);
/* From 1 to a million. */
tn_status tn_read_count(const tn_reader *r, const tn_yaml *map, const char *key, int *out);
tn_status tn_read_choice(const tn_reader *r, const tn_yaml *map, const char *key,
                         const char *choices, int *out);
/* Appends. */
tn_status tn_read_words(const tn_reader *r, const tn_yaml *map, const char *key, tn_words *out);
/* "17", "14-17", "14..17" or "14+". */
tn_status tn_read_opset_range(const tn_reader *r, const tn_yaml *map, const char *key, int *first,
                              int *last);
tn_status tn_read_types(const tn_reader *r, const tn_yaml *map, const char *key, tn_types *out);
/* Under the key "evidence". */
tn_status tn_read_evidence(const tn_reader *r, const tn_yaml *map, const tn_evidence **out);
tn_status tn_read_expr(const tn_reader *r, const tn_yaml *part, const tn_scope *scope,
                       bool is_condition, const tn_expr **out);

/* settings.c: a map with TN_LAYER_KEYS. Call the first on every layer, and the second once, before
 * the third, so that a later layer's definition holds in an earlier one's conditions too. */
tn_status tn_gather_definitions(const tn_reader *r, const tn_yaml *layer);
tn_status tn_read_shared_definitions(const tn_reader *r);
tn_status tn_read_layer(const tn_reader *r, const tn_yaml *layer);

/* The sections, in rows.c and patterns.c. Each adds to what the target has from its base. */
tn_status tn_read_conditions(const tn_reader *r, const tn_yaml *map, tn_row *row);
tn_status tn_read_operators(const tn_reader *r, const tn_yaml *section);
tn_status tn_read_every_node(const tn_reader *r, const tn_yaml *section);
tn_status tn_read_patterns(const tn_reader *r, const tn_yaml *section);
