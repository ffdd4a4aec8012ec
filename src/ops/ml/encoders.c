/* Operators that replace each element by what a table has for it. */
#include <string.h>

#include "ops/ml/lookup.h"
#include "ops/ml/ml.h"

typedef struct encoder {
    tn_lookup lookup;
    tn_tensor values, fallback; /* a list that is left out stands for 0, 1, 2 and so on */
} encoder;

typedef struct list_names {
    const char *keys, *values;
} list_names;

/* CategoryMapper and the first LabelEncoder go either way, by the type of their input. */
static list_names lists_of(const tn_node *node)
{
    bool reads_text = node->inputs[0]->tensor.dtype == TN_STRING;
    if (tn_attr_given(node, "classes_strings") || tn_attr_given(node, "cats_strings"))
        return reads_text ? (list_names){"cats_strings classes_strings", "cats_int64s"}
                          : (list_names){"cats_int64s", "cats_strings classes_strings"};
    return (list_names){"keys_tensor keys_strings keys_int64s keys_floats",
                        "values_tensor values_strings values_int64s values_floats"};
}

static tn_status infer_encoded(tn_call *c)
{
    list_names names = lists_of(c->node);
    tn_tensor keys = tn_listed(c->node, names.keys), values = tn_listed(c->node, names.values);
    bool counts = tn_listed(c->node, "classes_strings").dtype;
    if (!counts && (!keys.dtype || keys.dims[0] != values.dims[0]))
        return tn_bad_node(c, "it has %" PRId64 " keys and %" PRId64 " values", keys.dims[0],
                           values.dims[0]);
    if (c->in[0]->dtype && (keys.dtype == TN_STRING) != (c->in[0]->dtype == TN_STRING))
        return tn_bad_node(c, "the input is %s, but the keys are not",
                           tn_dtype_name(c->in[0]->dtype));
    tn_tensor fallback = tn_listed(c->node, "default_tensor");
    if (fallback.dtype && fallback.dtype != values.dtype)
        return tn_bad_node(c, "the default must have the type of the values");
    c->out[0]->dtype = values.dtype ? values.dtype : TN_INT64;
    return tn_infer_like_input(c);
}

static bool make_fallback(const tn_node *node, tn_arena *arena, tn_tensor *out)
{
    *out = (tn_tensor){node->outputs[0]->tensor.dtype, .data = TN_NEW(arena, tn_string, 1)};
    const tn_attr *text = tn_attr_given(node, "default_string");
    if (!out->data)
        return false;
    if (out->dtype == TN_STRING)
        *(tn_string *)out->data =
            text ? (tn_string){text->s, text->count} : (tn_string){"_Unused", strlen("_Unused")};
    else if (tn_dtype_is_float(out->dtype))
        tn_set_double(out, 0, tn_attr_float(node, "default_float"));
    else
        tn_set_int(out, 0, tn_attr_int(node, "default_int64"));
    return true;
}

static tn_status prepare_encoder(const tn_node *node, const void **state, tn_error *err)
{
    tn_arena *arena = &node->graph->module->arena;
    encoder *e = TN_NEW(arena, encoder, 1);
    if (!(*state = e))
        return tn_out_of_memory(err);
    tn_tensor keys;
    TN_TRY(tn_load_listed(node, lists_of(node).keys, &keys, err));
    TN_TRY(tn_load_listed(node, lists_of(node).values, &e->values, err));
    TN_TRY(tn_load_listed(node, "default_tensor", &e->fallback, err));
    bool is_ready = tn_lookup_create(arena, keys, &e->lookup) &&
                    (e->fallback.dtype || make_fallback(node, arena, &e->fallback));
    return is_ready ? TN_OK : tn_out_of_memory(err);
}

static tn_status run_encoder(tn_call *c)
{
    const encoder *e = c->node->state;
    const tn_tensor *x = c->in[0], *y = c->out[0];
    for (size_t i = 0; i < tn_count(x); i++) {
        size_t at = e->lookup.keys.dtype ? tn_look_up(&e->lookup, x, i) : (size_t)tn_get_int(x, i);
        if (!e->values.dtype && at != TN_NOT_LISTED)
            tn_set_int(y, i, (int64_t)at);
        else if (at < tn_count(&e->values))
            tn_copy_element(&e->values, at, y, i);
        else
            tn_copy_element(&e->fallback, 0, y, i);
    }
    return TN_OK;
}

/* ---- OneHotEncoder ---- */

#define CATEGORIES "cats_strings cats_int64s"

static tn_status infer_one_hot(tn_call *c)
{
    const tn_tensor *x = c->in[0];
    tn_tensor categories = tn_listed(c->node, CATEGORIES);
    if (!categories.dtype ||
        (x->dtype && (categories.dtype == TN_STRING) != (x->dtype == TN_STRING)))
        return tn_bad_node(c, "it has no categories of the input's kind");
    if (x->rank < 0)
        return TN_OK;
    TN_TRY(tn_check_rank(c, x->rank + 1));
    tn_set_shape(c->out[0], x->rank, x->dims);
    c->out[0]->dims[c->out[0]->rank++] = categories.dims[0];
    return TN_OK;
}

static tn_status prepare_one_hot(const tn_node *node, const void **state, tn_error *err)
{
    tn_arena *arena = &node->graph->module->arena;
    tn_lookup *lookup = TN_NEW(arena, tn_lookup, 1);
    *state = lookup;
    return lookup && tn_lookup_create(arena, tn_listed(node, CATEGORIES), lookup)
               ? TN_OK
               : tn_out_of_memory(err);
}

static tn_status run_one_hot(tn_call *c)
{
    const tn_lookup *lookup = c->node->state;
    float *rows = memset(c->out[0]->data, 0, tn_byte_size(c->out[0]));
    for (size_t i = 0; i < tn_count(c->in[0]); i++) {
        size_t at = tn_look_up(lookup, c->in[0], i);
        if (at != TN_NOT_LISTED)
            rows[i * tn_count(&lookup->keys) + at] = 1;
        else if (!tn_attr_int(c->node, "zeros"))
            return tn_bad_data(c, "element %zu is in none of the categories", i);
    }
    return TN_OK;
}

#define CODES (FEATURES | TEXT | TN_TYPE(TN_INT16))
#define DEFAULTS INT("default_int64", -1), FREE("default_string", STRING)

static const tn_op ops[] = {
    ML_OP("CategoryMapper", FORMALS(ONE("X", TEXT | INT64, 0)), FORMALS(ONE("Y", TEXT | INT64, 0)),
          ATTRS(FREE("cats_int64s", INTS), FREE("cats_strings", STRINGS), DEFAULTS),
          .infer = infer_encoded, .prepare = prepare_encoder, .run = run_encoder),
    ML_OP("LabelEncoder", FORMALS(ONE("X", CODES, 0)), FORMALS(ONE("Y", CODES, 0)),
          ATTRS(FREE("classes_strings", STRINGS), FREE("keys_floats", FLOATS),
                FREE("keys_int64s", INTS), FREE("keys_strings", STRINGS),
                FREE("keys_tensor", TENSOR), FREE("values_floats", FLOATS),
                FREE("values_int64s", INTS), FREE("values_strings", STRINGS),
                FREE("values_tensor", TENSOR), FLOAT("default_float", -0.0),
                FREE("default_tensor", TENSOR), DEFAULTS),
          .infer = infer_encoded, .prepare = prepare_encoder, .run = run_encoder),
    ML_OP("OneHotEncoder", FORMALS(ONE("X", FEATURES | TEXT, 0)), FORMALS(ONE("Y", FLOAT32, 0)),
          ATTRS(FREE("cats_int64s", INTS), FREE("cats_strings", STRINGS), INT("zeros", 1)),
          .infer = infer_one_hot, .prepare = prepare_one_hot, .run = run_one_hot),
};

TN_OP_FAMILY(tn_ml_encoder_ops, ops);
