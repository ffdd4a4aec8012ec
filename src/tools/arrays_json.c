/* Arrays as nested JSON lists. JSON has no NaN or infinity, so those are written as strings. */
#include <math.h>
#include <string.h>

#include "base/json_reader.h"
#include "base/json_writer.h"
#include "base/number.h"
#include "graph/elements.h"
#include "onnx/wire.h"
#include "tools/arrays.h"

#define fault(err, ...) tn_fail((err), TN_INVALID_INPUT, __VA_ARGS__)

/* ---- Elements ---- */

static bool read_non_finite(tn_string text, double *out)
{
    *out = tn_bytes_are(text, "NaN")                 ? NAN
           : text.length > 0 && text.bytes[0] == '-' ? -INFINITY
                                                     : INFINITY;
    return tn_bytes_are(text, "NaN") || tn_bytes_are(text, "Infinity") ||
           tn_bytes_are(text, "-Infinity");
}

/* False for a value that rounding alone cannot bring into the type. */
static bool store_float(const tn_json_event *event, const tn_tensor *element)
{
    double value;
    bool is_finite = !read_non_finite((tn_string){event->text, event->length}, &value);
    if (is_finite &&
        (event->kind != TN_JSON_NUMBER || !tn_json_to_double(event->text, event->length, &value)))
        return false;
    tn_set_double(element, 0, value);
    double stored = tn_get_double(element, 0);
    if (tn_dtype_in(element->dtype, TN_TYPES_TINY_FLOAT) && !isnan(value))
        return stored == value || fabs(value) <= tn_dtype_highest(element->dtype);
    return is_finite ? isfinite(stored) : isnan(stored) == isnan(value);
}

static bool store_integer(const tn_json_event *event, const tn_tensor *element)
{
    int64_t value = event->kind == TN_JSON_TRUE;
    if (event->kind == TN_JSON_NUMBER && element->dtype == TN_UINT64)
        return tn_json_to_uint(event->text, event->length, element->data);
    if (event->kind == TN_JSON_NUMBER ? !tn_json_to_int(event->text, event->length, &value)
                                      : event->kind == TN_JSON_STRING)
        return false;
    tn_set_int(element, 0, value);
    return tn_get_int(element, 0) == value;
}

/* ---- Decoding: one tensor ---- */

typedef struct json_tensor {
    int rank; /* -1 until an element or an empty list shows it */
    int depth;
    int64_t shape[TN_MAX_RANK]; /* -1 until the first list of that axis ends */
    int64_t counts[TN_MAX_RANK];
    tn_text data;
} json_tensor;

typedef struct json_decoder {
    const tn_array_request *request;
    tn_arena arena;
    bool *is_given; /* for each port */
    bool is_keyed, in_sequence;
    const tn_port *port; /* of the value being read */
    json_tensor tensor;
    tn_array *items; /* of the sequence being read */
    int64_t item_count;
} json_decoder;

static tn_status ragged(tn_error *err)
{
    return fault(err, "the lists differ in length or depth, but an array must be rectangular");
}

static tn_status add_element(json_decoder *d, const tn_json_event *event, tn_error *err)
{
    json_tensor *t = &d->tensor;
    if (t->rank >= 0 && t->rank != t->depth)
        return ragged(err);
    t->rank = t->depth;
    union {
        tn_string string;
        uint64_t number;
    } slot = {0};
    tn_tensor element = {.dtype = d->port->dtype, .data = &slot};
    bool is_stored = false;
    if (element.dtype == TN_STRING && event->kind == TN_JSON_STRING) {
        slot.string =
            (tn_string){tn_arena_string(&d->arena, event->text, event->length), event->length};
        if (!(is_stored = slot.string.bytes))
            return tn_out_of_memory(err);
    } else if (event->kind != TN_JSON_NULL && tn_dtype_is_float(element.dtype)) {
        is_stored = store_float(event, &element);
    } else if (event->kind != TN_JSON_NULL &&
               tn_dtype_in(element.dtype, TN_TYPES_INTEGER | TN_TYPE(TN_BOOL))) {
        is_stored = store_integer(event, &element);
    }
    if (!is_stored && event->kind == TN_JSON_NUMBER)
        return fault(err, "'%s' is %s, which cannot hold %.*s", d->port->name,
                     tn_dtype_name(element.dtype), (int)TN_MIN(event->length, 60), event->text);
    if (!is_stored)
        return fault(err, "'%s' is %s, which cannot hold %s", d->port->name,
                     tn_dtype_name(element.dtype), tn_json_kind_name(event->kind));
    tn_text_append(&t->data, &slot, tn_dtype_size(element.dtype));
    return t->data.failed ? tn_out_of_memory(err) : TN_OK;
}

static tn_status open_list(json_tensor *t, tn_error *err)
{
    if (t->depth == TN_MAX_RANK)
        return fault(err, "the lists are nested deeper than the limit of %d axes", TN_MAX_RANK);
    if (t->depth == t->rank)
        return ragged(err);
    if (t->rank < 0)
        t->shape[t->depth] = -1;
    t->counts[t->depth++] = 0;
    return TN_OK;
}

static tn_status close_list(json_tensor *t, tn_error *err)
{
    if (t->rank < 0)
        t->rank = t->depth;
    int axis = --t->depth;
    if (t->shape[axis] >= 0 && t->shape[axis] != t->counts[axis])
        return ragged(err);
    t->shape[axis] = t->counts[axis];
    return TN_OK;
}

/* Lists cannot show the axes after an empty one, so those are taken from the port. */
static void complete_empty_shape(json_tensor *t, const tn_port *port)
{
    if (t->rank > 0 && t->shape[t->rank - 1] == 0 && port->rank <= TN_MAX_RANK)
        for (; t->rank < port->rank; t->rank++)
            t->shape[t->rank] = TN_MAX(port->shape[t->rank], 0);
}

static tn_status deliver(json_decoder *d, const tn_array *array, tn_error *err)
{
    const tn_array_request *request = d->request;
    return request->on_array(request->context, d->is_keyed ? d->port->name : NULL, array, err);
}

static tn_status add_item(json_decoder *d, tn_array item, tn_error *err)
{
    item.shape = tn_arena_copy(&d->arena, item.shape, sizeof d->tensor.shape);
    item.data = tn_arena_copy(&d->arena, item.data, d->tensor.data.length);
    d->items = tn_arena_grow(&d->arena, d->items, (size_t)d->item_count, sizeof item);
    if (!item.shape || !item.data || !d->items)
        return tn_out_of_memory(err);
    d->items[d->item_count++] = item;
    return TN_OK;
}

static tn_status finish_tensor(json_decoder *d, tn_error *err)
{
    json_tensor *t = &d->tensor;
    complete_empty_shape(t, d->port);
    tn_array array = {d->port->dtype, t->rank, t->shape, t->data.bytes, TN_ARRAY_TENSOR};
    tn_status status = d->in_sequence ? add_item(d, array, err) : deliver(d, &array, err);
    tn_text_free(&t->data);
    *t = (json_tensor){.rank = -1};
    return status;
}

static tn_status feed_tensor(json_decoder *d, const tn_json_event *event, tn_error *err)
{
    json_tensor *t = &d->tensor;
    if (event->kind == TN_JSON_OBJECT)
        return fault(err, "'%s' must be given as nested lists, not as an object", d->port->name);
    if (event->kind != TN_JSON_END && t->depth > 0)
        t->counts[t->depth - 1]++;
    TN_TRY(event->kind == TN_JSON_ARRAY ? open_list(t, err)
           : event->kind == TN_JSON_END ? close_list(t, err)
                                        : add_element(d, event, err));
    return t->depth == 0 ? finish_tensor(d, err) : TN_OK;
}

/* ---- Decoding: the document ---- */

static tn_status choose_port(json_decoder *d, tn_string key, tn_error *err)
{
    const tn_array_request *request = d->request;
    for (size_t i = 0; i < request->port_count; i++) {
        if (!tn_bytes_are(key, request->ports[i]->name))
            continue;
        if (d->is_given[i])
            return fault(err, "'%s' is given twice", request->ports[i]->name);
        d->is_given[i] = true;
        d->port = request->ports[i];
        return TN_OK;
    }
    tn_text names = {0};
    for (size_t i = 0; i < request->port_count; i++)
        tn_text_format(&names, "%s'%s'", i > 0 ? ", " : "", request->ports[i]->name);
    tn_status status = fault(err, "there is no input '%.*s'; expected %s", TN_SHOWN(key),
                             request->port_count > 0 ? tn_text_string(&names) : "none");
    tn_text_free(&names);
    return status;
}

/* The events that start and end a port's value, where a sequence or an optional differs. */
static tn_status feed_value(json_decoder *d, const tn_json_event *event, tn_error *err)
{
    if (!d->port)
        return fault(err, "the model has no input for this array");
    tn_dtype dtype = d->port->dtype;
    if (event->kind == TN_JSON_NULL && d->port->is_optional)
        return deliver(d, &(tn_array){.dtype = dtype, .kind = TN_ARRAY_NONE}, err);
    if (!d->port->is_sequence)
        return feed_tensor(d, event, err);
    d->in_sequence = event->kind == TN_JSON_ARRAY;
    if (event->kind == TN_JSON_END)
        return deliver(d, &(tn_array){dtype, 1, &d->item_count, d->items, TN_ARRAY_SEQUENCE}, err);
    d->items = NULL;
    d->item_count = 0;
    return d->in_sequence ? TN_OK : fault(err, "'%s' must be a list of arrays", d->port->name);
}

static tn_status on_event(void *context, const tn_json_event *event, tn_error *err)
{
    json_decoder *d = context;
    if (event->depth == 0 && (event->kind == TN_JSON_OBJECT || d->is_keyed)) {
        d->is_keyed = true;
        return TN_OK;
    }
    if (event->kind == TN_JSON_KEY)
        return choose_port(d, (tn_string){event->text, event->length}, err);
    return event->depth == d->is_keyed ? feed_value(d, event, err) : feed_tensor(d, event, err);
}

tn_status tn_decode_json(const tn_array_request *request, tn_error *err)
{
    json_decoder d = {.request = request, .tensor.rank = -1};
    d.port = request->port_count > 0 ? request->ports[0] : NULL;
    d.is_given = TN_NEW(&d.arena, bool, request->port_count);
    tn_json_input input = {request->bytes.bytes, request->bytes.length, TN_INVALID_INPUT, NULL};
    tn_status status =
        d.is_given ? tn_json_stream(&input, on_event, &d, err) : tn_out_of_memory(err);
    tn_text_free(&d.tensor.data);
    tn_arena_free(&d.arena);
    return status;
}

/* ---- Encoding ---- */

static void put_element(tn_json *json, const char *key, const tn_array *array, size_t index)
{
    tn_tensor tensor = {.dtype = array->dtype, .data = array->data};
    if (array->dtype == TN_STRING) {
        const tn_string *string = (const tn_string *)array->data + index;
        tn_json_bytes(json, key, string->length > 0 ? string->bytes : "", string->length);
    } else if (array->dtype == TN_BOOL) {
        tn_json_bool(json, key, tn_get_int(&tensor, index) != 0);
    } else if (array->dtype == TN_UINT64) {
        tn_json_uint(json, key, (uint64_t)tn_get_int(&tensor, index));
    } else if (!tn_dtype_is_float(array->dtype)) {
        tn_json_int(json, key, tn_get_int(&tensor, index));
    } else {
        double value = tn_get_double(&tensor, index);
        char text[TN_NUMBER_TEXT];
        if (isfinite(value))
            tn_json_raw(json, key, tn_format_double(text, value, array->dtype != TN_FLOAT64));
        else
            tn_json_string(json, key, isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity");
    }
}

static void put_axis(tn_json *json, const char *key, const tn_array *array, int axis, size_t *next)
{
    if (array->kind == TN_ARRAY_NONE) {
        tn_json_string(json, key, NULL);
    } else if (axis < array->rank) {
        tn_json_array(json, key);
        for (int64_t i = 0; i < array->shape[axis] && !json->text->failed; i++)
            put_axis(json, NULL, array, axis + 1, next);
        tn_json_end_array(json);
    } else if (array->kind == TN_ARRAY_SEQUENCE) {
        put_axis(json, key, (const tn_array *)array->data + (*next)++, 0, &(size_t){0});
    } else {
        put_element(json, key, array, (*next)++);
    }
}

static tn_dtype element_type(const tn_array *array)
{
    bool has_items = array->kind == TN_ARRAY_SEQUENCE && tn_array_count(array) > 0;
    return has_items ? ((const tn_array *)array->data)->dtype : array->dtype;
}

tn_status tn_encode_json(const tn_port *const *ports, const tn_array *arrays, size_t count,
                         tn_text *out, tn_error *err)
{
    tn_json json = {.text = out};
    tn_json_object(&json, NULL);
    for (size_t i = 0; i < count; i++) {
        tn_dtype dtype = element_type(&arrays[i]);
        if (dtype == TN_COMPLEX64 || dtype == TN_COMPLEX128)
            return tn_fail(err, TN_UNSUPPORTED, "'%s' is complex, which JSON cannot hold",
                           ports[i]->name);
        put_axis(&json, ports[i]->name, &arrays[i], 0, &(size_t){0});
    }
    tn_json_end_object(&json);
    tn_text_add(out, "\n");
    return TN_OK;
}
