/* The operators that read or make maps. */
#include "ops/ml/maps.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/number.h"
#include "ops/ml/lookup.h"
#include "ops/ml/ml.h"

#define NUMBER_ROOM 400

bool tn_find_map_keys(const tn_value *value, tn_tensor *keys)
{
    while (tn_made_by(value, "Identity"))
        value = value->producer->inputs[0];
    const tn_node *node = value->producer;
    if (!node || strcmp(node->type, "ZipMap") != 0 || strcmp(node->domain, TN_ML) != 0)
        return false;
    *keys = tn_class_labels(node);
    return true;
}

static tn_status infer_zipped(tn_call *c)
{
    tn_tensor keys = tn_class_labels(c->node);
    tn_dim shape[2];
    TN_TRY(tn_count_rows(c, &shape[0], &shape[1]));
    if (!keys.dtype || tn_dim_differs(shape[1], keys.dims[0]))
        return tn_bad_node(c, "it has %" PRId64 " labels, but needs one for each column",
                           keys.dims[0]);
    shape[1] = keys.dims[0];
    tn_set_shape(c->out[0], 2, shape);
    c->out[0]->key_dtype = keys.dtype;
    return TN_OK;
}

static tn_status run_zip(tn_call *c)
{
    memcpy(c->out[0]->data, c->in[0]->data, tn_byte_size(c->in[0]));
    return TN_OK;
}

/* ---- Maps as inputs ---- */

#define VOCABULARY "string_vocabulary int64_vocabulary"

static const tn_tensor *part_of(const tn_call *c, int index)
{
    return ((const tn_tensor *const *)c->in[0]->data)[index];
}

static tn_status expect_keys(tn_call *c, tn_dtype dtype)
{
    if (dtype && c->node->inputs[0]->tensor.key_dtype == dtype)
        return TN_OK;
    return tn_bad_node(c, "the input must be a map with keys of the type %s", tn_dtype_name(dtype));
}

static tn_status infer_vectorized(tn_call *c)
{
    tn_tensor words = tn_listed(c->node, VOCABULARY);
    TN_TRY(expect_keys(c, words.dtype));
    tn_set_shape(c->out[0], 2, (const tn_dim[]){1, words.dims[0]});
    return TN_OK;
}

static tn_status prepare_vocabulary(const tn_node *node, const void **state, tn_error *err)
{
    tn_arena *arena = &node->graph->module->arena;
    tn_lookup *lookup = TN_NEW(arena, tn_lookup, 1);
    *state = lookup;
    return lookup && tn_lookup_create(arena, tn_listed(node, VOCABULARY), lookup)
               ? TN_OK
               : tn_out_of_memory(err);
}

static tn_status run_vectorizer(tn_call *c)
{
    const tn_lookup *lookup = c->node->state;
    const tn_tensor *out = c->out[0];
    memset(out->data, 0, tn_byte_size(out));
    for (size_t i = 0; out->dtype == TN_STRING && i < tn_count(out); i++)
        ((tn_string *)out->data)[i].bytes = "";
    for (size_t i = 0; i < tn_count(part_of(c, 0)); i++) {
        size_t at = tn_look_up(lookup, part_of(c, 0), i);
        if (at != TN_NOT_LISTED)
            tn_copy_element(part_of(c, 1), i, out, at);
    }
    for (size_t i = 0; i < tn_count(out); i++) /* a word may be listed twice */
        if (lookup->places.count < tn_count(out) && tn_look_up(lookup, &lookup->keys, i) != i)
            tn_copy_element(out, tn_look_up(lookup, &lookup->keys, i), out, i);
    return TN_OK;
}

static tn_status infer_cast_map(tn_call *c)
{
    TN_TRY(expect_keys(c, TN_INT64));
    c->out[0]->dtype = tn_attr_is(c->node, "cast_to", "TO_STRING")  ? TN_STRING
                       : tn_attr_is(c->node, "cast_to", "TO_INT64") ? TN_INT64
                                                                    : TN_FLOAT32;
    bool is_sparse = tn_attr_is(c->node, "map_form", "SPARSE");
    if (is_sparse && tn_attr_int(c->node, "max_map") <= 0)
        return tn_bad_node(c, "max_map must be positive");
    tn_dim width = is_sparse ? tn_attr_int(c->node, "max_map") : TN_DIM_UNKNOWN;
    tn_set_shape(c->out[0], 2, (const tn_dim[]){1, width});
    return TN_OK;
}

static tn_status cast_entry(tn_call *c, size_t entry, size_t at)
{
    const tn_tensor *values = part_of(c, 1), *out = c->out[0];
    double number;
    if (values->dtype == out->dtype) {
        tn_copy_element(values, entry, out, at);
    } else if (values->dtype == TN_STRING) {
        tn_string text = ((const tn_string *)values->data)[entry];
        if (!tn_parse_double(text.bytes, text.length, &number))
            return tn_bad_data(c, "value %zu of the map is no number", entry);
        tn_set_double(out, at, number);
    } else if (out->dtype == TN_STRING) {
        char *text = tn_keep(c, NUMBER_ROOM, 1);
        if (!text)
            return c->err->status;
        tn_text printed = {0};
        tn_text_format(&printed, "%f", tn_get_double(values, entry));
        int length = snprintf(text, NUMBER_ROOM, "%s", tn_text_string(&printed));
        tn_text_free(&printed);
        ((tn_string *)out->data)[at] = (tn_string){text, (size_t)length};
    } else {
        tn_set_double(out, at, tn_get_double(values, entry));
    }
    return TN_OK;
}

typedef struct entry {
    int64_t key;
    size_t place;
} entry;

static int by_key(const void *a, const void *b)
{
    int64_t left = ((const entry *)a)->key, right = ((const entry *)b)->key;
    return (left > right) - (left < right);
}

static tn_status run_cast_map(tn_call *c)
{
    tn_tensor *out = c->out[0];
    size_t count = tn_count(part_of(c, 0));
    bool is_sparse = tn_attr_is(c->node, "map_form", "SPARSE");
    if (!is_sparse) {
        out->dims[1] = (tn_dim)count;
        TN_TRY(tn_allocate_output(c, 0));
    }
    entry *entries = tn_scratch(c, count, sizeof *entries);
    if (!entries)
        return c->err->status;
    for (size_t i = 0; i < count; i++)
        entries[i] = (entry){tn_get_int(part_of(c, 0), i), i};
    qsort(entries, count, sizeof *entries, by_key);
    memset(out->data, 0, tn_byte_size(out));
    for (size_t i = 0; out->dtype == TN_STRING && i < tn_count(out); i++)
        ((tn_string *)out->data)[i] = (tn_string){"0.f", 3}; /* as ONNX Runtime pads */
    for (size_t i = 0; i < count; i++) {
        if (is_sparse && entries[i].key < 0)
            return tn_bad_data(c, "the key %" PRId64 " is negative", entries[i].key);
        if (!is_sparse || entries[i].key < out->dims[1])
            TN_TRY(cast_entry(c, entries[i].place, is_sparse ? (size_t)entries[i].key : i));
    }
    return TN_OK;
}

#define MAP_OF(types) ((types) | TN_TAKES_SEQUENCE)

static const tn_op ops[] = {
    ML_OP("CastMap", FORMALS(ONE("X", MAP_OF(FLOAT32 | TEXT), 0)),
          FORMALS(ONE("Y", FLOAT32 | INT64 | TEXT, 0)),
          ATTRS(CHOICE("cast_to", "TO_FLOAT|TO_STRING|TO_INT64"),
                CHOICE("map_form", "DENSE|SPARSE"), INT("max_map", 1)),
          .infer = infer_cast_map, .run = run_cast_map),
    ML_OP("DictVectorizer", FORMALS(ONE("X", MAP_OF(FEATURES | TEXT), 1)),
          FORMALS(ONE("Y", FEATURES | TEXT, 1)),
          ATTRS(FREE("int64_vocabulary", INTS), FREE("string_vocabulary", STRINGS)),
          .infer = infer_vectorized, .prepare = prepare_vocabulary, .run = run_vectorizer),
    ML_OP("ZipMap", FORMALS(ONE("X", FLOAT32, 0)), FORMALS(ONE("Z", FLOAT32, 0)),
          ATTRS(FREE("classlabels_int64s", INTS), FREE("classlabels_strings", STRINGS)),
          .flags = TN_OP_KEEPS_WEIGHTS, .infer = infer_zipped, .run = run_zip),
};

TN_OP_FAMILY(tn_ml_map_ops, ops);
