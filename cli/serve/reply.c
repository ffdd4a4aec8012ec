/* Errors, metadata and results, in the protocol's JSON. */
#include "serve/reply.h"

#include <stdlib.h>
#include <string.h>

#include "data/array.h"
#include "util/text.h"

FILE *serve_reply_begin(serve_reply *reply, unsigned status)
{
    free(reply->bytes);
    *reply = (serve_reply){.status = status};
    FILE *body = open_memstream(&reply->bytes, &reply->size);
    if (!body)
        cli_out_of_memory();
    return body;
}

void serve_reply_end(FILE *body)
{
    if (ferror(body) || fclose(body) != 0)
        cli_out_of_memory();
}

void serve_reply_error(serve_reply *reply, unsigned status, const char *format, ...)
{
    tn_error err;
    va_list args;
    va_start(args, format);
    cli_error_vset(&err, TN_INVALID_INPUT, format, args);
    va_end(args);
    FILE *body = serve_reply_begin(reply, status);
    fputs("{\"error\":", body);
    cli_put_json(body, err.message);
    fputs("}", body);
    serve_reply_end(body);
}

void serve_reply_json(serve_reply *reply, unsigned status, const char *json)
{
    FILE *body = serve_reply_begin(reply, status);
    fputs(json, body);
    serve_reply_end(body);
}

/* Leaves the object open. */
static void put_tensor(FILE *body, const char *name, tn_dtype dtype, int rank, const int64_t *shape)
{
    cli_arena arena = {0};
    fputs("{\"name\":", body);
    cli_put_json(body, name);
    fprintf(body, ",\"datatype\":\"%s\",\"shape\":[", serve_datatype(&arena, dtype));
    for (int axis = 0; axis < rank; axis++)
        fprintf(body, "%s%" PRId64, axis ? "," : "", shape[axis]);
    fputs("]", body);
    cli_arena_free(&arena);
}

/* The protocol cannot say that a rank is unknown. */
static void put_ports(FILE *body, const tn_model *model,
                      const tn_port *(*port_at)(const tn_model *, size_t))
{
    const tn_port *port;
    for (size_t i = 0; (port = port_at(model, i)); i++) {
        int64_t open[] = {-1, port->keys ? (int64_t)tn_array_count(port->keys) : -1};
        int rank = port->keys ? 2 : port->rank < 0 ? 1 : port->rank;
        fputs(i ? "," : "", body);
        put_tensor(body, port->name, port->dtype, rank,
                   port->keys || port->rank < 0 ? open : port->shape);
        fputs("}", body);
    }
}

void serve_reply_model(serve_reply *reply, const char *name, const tn_model *model)
{
    FILE *body = serve_reply_begin(reply, 200);
    fputs("{\"name\":", body);
    cli_put_json(body, name);
    fputs(",\"versions\":[\"1\"],\"platform\":\"tenon\",\"inputs\":[", body);
    put_ports(body, model, tn_model_input);
    fputs("],\"outputs\":[", body);
    put_ports(body, model, tn_model_output);
    fputs("]}", body);
    serve_reply_end(body);
}

static tn_status put_data(FILE *body, const tn_array *array, tn_error *err)
{
    int64_t count = (int64_t)tn_array_count(array);
    const tn_array flat = {array->dtype, 1, &count, array->data, TN_ARRAY_TENSOR};
    const tn_port port = {.name = "data", .dtype = array->dtype, .rank = -1}, *ports = &port;
    tn_report *report;
    CLI_TRY(tn_arrays_encode("json", &ports, &flat, 1, &report, err));
    fputs(",", body);
    fputs(strchr(tn_report_content(report, NULL), '{') + 1, body); /* its brace closes ours */
    tn_report_free(report);
    return TN_OK;
}

/* Gives its size, and writes it unless `body` is NULL. */
static size_t put_binary(FILE *body, const tn_array *array)
{
    size_t size = array->dtype == TN_STRING ? 0 : cli_array_bytes(array);
    if (body && size > 0)
        fwrite(array->data, 1, size, body);
    for (size_t i = 0; array->dtype == TN_STRING && i < tn_array_count(array); i++) {
        tn_string string = ((const tn_string *)array->data)[i];
        size += sizeof(uint32_t) + string.length;
        if (body)
            fwrite(&(uint32_t){(uint32_t)string.length}, sizeof(uint32_t), 1, body);
        if (body && string.length > 0)
            fwrite(string.bytes, 1, string.length, body);
    }
    return size;
}

tn_status serve_reply_outputs(serve_reply *reply, const char *name, const tn_model *model,
                              const serve_request *request, const tn_array *outputs, tn_error *err)
{
    FILE *body = serve_reply_begin(reply, 200);
    fputs("{\"model_name\":", body);
    cli_put_json(body, name);
    if (request->id) {
        fputs(",\"id\":", body);
        cli_put_json(body, request->id);
    }
    fputs(",\"model_version\":\"1\",\"outputs\":[", body);
    tn_status status = TN_OK;
    const serve_wanted *end = request->outputs + request->output_count;
    const char *separator = "";
    for (const serve_wanted *w = request->outputs; w < end && status == TN_OK; w++) {
        const tn_array *array = &outputs[w->index];
        if (array->kind == TN_ARRAY_NONE)
            continue;
        fputs(separator, body);
        separator = ",";
        put_tensor(body, tn_model_output(model, w->index)->name, array->dtype, array->rank,
                   array->shape);
        if (w->as_binary)
            fprintf(body, ",\"parameters\":{\"binary_data_size\":%zu}}", put_binary(NULL, array));
        else
            status = put_data(body, array, err);
    }
    fputs("]}", body);
    size_t json_size = (size_t)ftell(body);
    for (const serve_wanted *w = request->outputs; w < end; w++)
        if (w->as_binary && outputs[w->index].kind != TN_ARRAY_NONE) {
            put_binary(body, &outputs[w->index]);
            reply->json_size = json_size;
            reply->type = "application/octet-stream";
        }
    serve_reply_end(body);
    return status;
}
