/* Holds a request against its model, and decodes the tensors. */
#include "serve/request.h"

#include <ctype.h>
#include <string.h>

#include "data/array.h"
#include "serve/outline.h"

const char *serve_datatype(cli_arena *arena, tn_dtype dtype)
{
    static const char *const names[] = {[TN_FLOAT16] = "FP16",
                                        [TN_FLOAT32] = "FP32",
                                        [TN_FLOAT64] = "FP64",
                                        [TN_BFLOAT16] = "BF16",
                                        [TN_STRING] = "BYTES"};
    if ((size_t)dtype < CLI_COUNT(names) && names[dtype])
        return names[dtype];
    char *name = cli_format(arena, "%s", tn_dtype_name(dtype));
    for (char *letter = name; *letter; letter++)
        *letter = (char)toupper(*letter);
    return name;
}

typedef struct decoding {
    cli_arena *arena;
    const serve_entry *entry;
    size_t count; /* that its shape asks for */
    tn_array *out;
} decoding;

static tn_status wrong_count(const decoding *d, size_t found, const char *unit, size_t wanted,
                             tn_error *err)
{
    return cli_bad_input(err, "it has %zu %s, but its shape %s needs %zu", found, unit,
                         cli_describe_shape(d->arena, d->entry->rank, d->entry->shape), wanted);
}

static tn_status keep_elements(void *context, const char *name, const tn_array *array,
                               tn_error *err)
{
    (void)name;
    const decoding *d = context;
    if (tn_array_count(array) != d->count)
        return wrong_count(d, tn_array_count(array), "elements", d->count, err);
    if (array->rank > 1 && d->count > 0 &&
        (array->rank != d->entry->rank ||
         memcmp(array->shape, d->entry->shape, (size_t)array->rank * sizeof(int64_t)) != 0))
        return cli_bad_input(err, "its data is nested as %s, which is not its shape",
                             cli_describe_shape(d->arena, array->rank, array->shape));
    d->out->data = cli_array_copy(d->arena, array).data;
    return TN_OK;
}

/* Each has its length in four bytes before it. */
static tn_status read_strings(const decoding *d, tn_string bytes, tn_error *err)
{
    if (d->count > bytes.length / sizeof(uint32_t))
        return cli_bad_input(err, "%zu bytes cannot hold its %zu strings", bytes.length, d->count);
    tn_string *strings = d->out->data = CLI_NEW(d->arena, tn_string, d->count);
    size_t at = 0;
    for (size_t i = 0; i < d->count; at += strings[i++].length) {
        uint32_t length = 0;
        if (bytes.length - at >= sizeof length)
            memcpy(&length, bytes.bytes + at, sizeof length);
        at += sizeof length;
        if (at + length > bytes.length)
            return cli_bad_input(err, "string %zu passes the end of its binary data", i);
        strings[i] = (tn_string){bytes.bytes + at, length};
    }
    return at == bytes.length ? TN_OK : wrong_count(d, bytes.length, "bytes", at, err);
}

static tn_status read_binary(const decoding *d, tn_string *rest, tn_error *err)
{
    if ((uint64_t)d->entry->binary_size > rest->length)
        return cli_bad_input(err,
                             "its binary_data_size is %" PRId64 ", but only %zu bytes are left "
                             "after the length that Inference-Header-Content-Length gives",
                             d->entry->binary_size, rest->length);
    tn_string own = {rest->bytes, (size_t)d->entry->binary_size};
    *rest = (tn_string){own.bytes + own.length, rest->length - own.length};
    if (d->out->dtype == TN_STRING)
        return read_strings(d, own, err);
    size_t size = d->count * tn_dtype_size(d->out->dtype);
    if (own.length != size)
        return wrong_count(d, own.length, "bytes", size, err);
    uint8_t *bytes = d->out->data = cli_copy(d->arena, own.bytes, size, 1);
    for (size_t i = 0; i < size && d->out->dtype == TN_BOOL; i++)
        bytes[i] = bytes[i] != 0;
    return TN_OK;
}

static tn_status read_input(cli_arena *arena, const tn_port *port, const serve_entry *entry,
                            tn_string *binary, tn_array *out, tn_error *err)
{
    const char *datatype = serve_datatype(arena, port->dtype);
    if (out->kind != TN_ARRAY_NONE)
        return cli_bad_input(err, "it is given twice");
    if (!entry->datatype || strcmp(entry->datatype, datatype) != 0)
        return cli_bad_input(err, "its datatype is %s, but the model takes %s",
                             entry->datatype ? entry->datatype : "missing", datatype);
    if (entry->rank < 0 || !cli_port_accepts(port, entry->rank, entry->shape))
        return cli_bad_input(err, "its shape is %s, but the model takes %s",
                             entry->rank < 0 ? "missing"
                                             : cli_describe_shape(arena, entry->rank, entry->shape),
                             cli_describe_port(arena, port));
    if ((entry->data.bytes != NULL) == (entry->binary_size >= 0))
        return cli_bad_input(err, "it needs either data or the parameter binary_data_size");

    *out = (tn_array){port->dtype, entry->rank, entry->shape, NULL, TN_ARRAY_TENSOR};
    decoding d = {arena, entry, 1, out};
    for (int axis = 0; axis < entry->rank; axis++)
        if (__builtin_mul_overflow(d.count, entry->shape[axis], &d.count) ||
            d.count > SIZE_MAX / 32)
            return cli_bad_input(err, "its shape has more elements than any memory holds");
    if (!entry->data.bytes)
        return read_binary(&d, binary, err);
    const tn_port any = {.name = port->name, .dtype = port->dtype, .rank = -1}, *ports = &any;
    return tn_arrays_decode("json", entry->data.bytes, entry->data.length, &ports, 1, keep_elements,
                            &d, err);
}

static const tn_port *input_port(const tn_model *model, size_t index)
{
    size_t required = tn_model_input_count(model);
    return index < required ? tn_model_input(model, index)
                            : tn_model_default(model, index - required);
}

static tn_status find_port(const tn_model *model,
                           const tn_port *(*port_at)(const tn_model *, size_t), const char *name,
                           size_t *index, tn_error *err)
{
    const char *role = port_at == input_port ? "input" : "output";
    if (!name)
        return cli_bad_input(err, "an %s has no name", role);
    for (*index = 0; port_at(model, *index); ++*index)
        if (!strcmp(port_at(model, *index)->name, name))
            return TN_OK;
    cli_error_set(err, TN_INVALID_INPUT, "the model has no %s '%s'; it has", role, name);
    for (size_t i = 0; i < *index; i++)
        cli_error_append(err, "%s '%s'", i ? "," : "", port_at(model, i)->name);
    return TN_INVALID_INPUT;
}

static tn_status read_inputs(cli_arena *arena, const tn_model *model, serve_entries entries,
                             tn_string binary, serve_request *out, tn_error *err)
{
    out->input_count = tn_model_input_count(model) + tn_model_default_count(model);
    out->inputs = CLI_NEW(arena, tn_array, out->input_count);
    for (size_t i = 0; i < out->input_count; i++)
        out->inputs[i].kind = TN_ARRAY_NONE;
    for (size_t i = 0, index; i < entries.count; i++) {
        CLI_TRY(find_port(model, input_port, entries.items[i].name, &index, err));
        const tn_port *port = input_port(model, index);
        tn_status status =
            read_input(arena, port, &entries.items[i], &binary, &out->inputs[index], err);
        if (status != TN_OK)
            return cli_at(cli_format(arena, "input '%s'", port->name), status, err);
    }
    for (size_t i = 0; i < tn_model_input_count(model); i++)
        if (out->inputs[i].kind == TN_ARRAY_NONE && !tn_model_input(model, i)->is_optional)
            return cli_bad_input(err, "input '%s' is missing", tn_model_input(model, i)->name);
    if (binary.length > 0)
        return cli_bad_input(err, "%zu bytes at the end belong to no input", binary.length);
    return TN_OK;
}

tn_status serve_read_request(cli_arena *arena, const tn_model *model, tn_string body,
                             size_t json_size, serve_request *out, tn_error *err)
{
    if (json_size > body.length)
        return cli_bad_input(err,
                             "Inference-Header-Content-Length is %zu, but the body has %zu bytes",
                             json_size, body.length);
    serve_outline outline;
    CLI_TRY(serve_read_outline(arena, (tn_string){body.bytes, json_size}, &outline, err));
    serve_entries named = outline.outputs;
    *out = (serve_request){outline.id, .output_count = named.count ? named.count
                                                                   : tn_model_output_count(model)};
    out->outputs = CLI_NEW(arena, serve_wanted, out->output_count);
    bool *is_wanted = CLI_NEW(arena, bool, tn_model_output_count(model));
    for (size_t i = 0; i < out->output_count; i++) {
        serve_choice own = named.count ? named.items[i].as_binary : SERVE_UNSAID;
        serve_wanted *wanted = &out->outputs[i];
        *wanted = (serve_wanted){i, (own == SERVE_UNSAID ? outline.as_binary : own) == SERVE_YES};
        if (named.count)
            CLI_TRY(find_port(model, tn_model_output, named.items[i].name, &wanted->index, err));
        if (is_wanted[wanted->index])
            return cli_bad_input(err, "output '%s' is asked for twice",
                                 tn_model_output(model, wanted->index)->name);
        is_wanted[wanted->index] = true;
    }
    tn_string binary = {body.bytes + json_size, body.length - json_size};
    return read_inputs(arena, model, outline.inputs, binary, out, err);
}
