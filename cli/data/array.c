/* Making, converting and describing arrays. */
#include "data/array.h"

#include <math.h>
#include <string.h>

bool cli_is_float(tn_dtype dtype)
{
    return strstr(tn_dtype_name(dtype), "float") != NULL;
}

bool cli_is_integer(tn_dtype dtype)
{
    return strstr(tn_dtype_name(dtype), "int") != NULL;
}

bool cli_is_real(tn_dtype dtype)
{
    return cli_is_float(dtype) || cli_is_integer(dtype) || dtype == TN_BOOL;
}

size_t cli_array_bytes(const tn_array *tensor)
{
    return tn_array_count(tensor) * tn_dtype_size(tensor->dtype);
}

tn_array cli_array_new(cli_arena *arena, tn_dtype dtype, int rank, const int64_t *shape)
{
    size_t count = 1;
    for (int i = 0; i < rank; i++)
        if (__builtin_mul_overflow(count, shape[i], &count))
            count = SIZE_MAX;
    return (tn_array){dtype, rank, cli_copy(arena, shape, (size_t)rank, sizeof *shape),
                      cli_alloc(arena, count, tn_dtype_size(dtype)), TN_ARRAY_TENSOR};
}

tn_array cli_array_copy(cli_arena *arena, const tn_array *array)
{
    if (array->kind == TN_ARRAY_NONE)
        return (tn_array){.dtype = array->dtype, .kind = TN_ARRAY_NONE};
    size_t count = tn_array_count(array);
    tn_array copy = *array;
    copy.shape = cli_copy(arena, array->shape, (size_t)array->rank, sizeof(int64_t));
    if (array->kind == TN_ARRAY_SEQUENCE) {
        tn_array *items = copy.data = CLI_NEW(arena, tn_array, count);
        for (size_t i = 0; i < count; i++)
            items[i] = cli_array_copy(arena, (const tn_array *)array->data + i);
        return copy;
    }
    copy.data = cli_copy(arena, array->data, count, tn_dtype_size(array->dtype));
    for (size_t i = 0; array->dtype == TN_STRING && i < count; i++) {
        tn_string *string = (tn_string *)copy.data + i;
        string->bytes = cli_copy(arena, string->bytes, string->length, 1);
    }
    return copy;
}

tn_status cli_array_as(cli_arena *arena, const tn_array *from, tn_dtype dtype, tn_array *out,
                       tn_error *err)
{
    const tn_array source = *from; /* `out` may be the same array */
    *out = source.dtype == dtype ? source : cli_array_new(arena, dtype, source.rank, source.shape);
    return source.dtype == dtype ? TN_OK : tn_array_convert(&source, out, err);
}

cli_statistics cli_array_statistics(const tn_array *tensor)
{
    cli_statistics found = {.least = NAN, .most = NAN};
    size_t count = tn_array_count(tensor), size = tn_dtype_size(tensor->dtype);
    double sum = 0, block[1024];
    for (size_t at = 0; at < count; at += CLI_COUNT(block)) {
        int64_t length = (int64_t)CLI_MIN(count - at, CLI_COUNT(block));
        tn_array from = {tensor->dtype, 1, &length, (char *)tensor->data + at * size, 0};
        tn_array_convert(&from, &(tn_array){TN_FLOAT64, 1, &length, block, 0}, NULL);
        for (int64_t i = 0; i < length; i++) {
            found.nans += isnan(block[i]) != 0;
            found.infinities += isinf(block[i]) != 0;
            if (isfinite(block[i])) {
                found.least = found.least < block[i] ? found.least : block[i];
                found.most = found.most > block[i] ? found.most : block[i];
                sum += block[i];
            }
        }
    }
    size_t finite = count - found.nans - found.infinities;
    found.mean = finite > 0 ? sum / (double)finite : NAN;
    return found;
}

const char *cli_describe_shape(cli_arena *arena, int rank, const int64_t *shape)
{
    const char *sizes = "";
    for (int i = 0; i < rank; i++)
        sizes = cli_format(arena, "%s%s%" PRId64, sizes, i > 0 ? ", " : "", shape[i]);
    return cli_format(arena, "[%s]", sizes);
}

const char *cli_describe_array(cli_arena *arena, const tn_array *array)
{
    const char *dtype = tn_dtype_name(array->dtype);
    if (array->kind == TN_ARRAY_NONE)
        return "none";
    if (array->kind == TN_ARRAY_SEQUENCE)
        return cli_format(arena, "sequence of %zu %s", tn_array_count(array), dtype);
    return cli_format(arena, "%s%s", dtype, cli_describe_shape(arena, array->rank, array->shape));
}

static const char *describe_axis(cli_arena *arena, const tn_port *port, int axis)
{
    if (port->shape[axis] >= 0)
        return cli_format(arena, "%" PRId64, port->shape[axis]);
    const char *name = port->dim_names[axis] ? port->dim_names[axis] : "?";
    if (port->most[axis] >= INT32_MAX)
        return name;
    return cli_format(arena, "%s=%" PRId64 "..%" PRId64, name, port->least[axis], port->most[axis]);
}

const char *cli_describe_port(cli_arena *arena, const tn_port *port)
{
    const char *sizes = port->rank < 0 ? "..." : "";
    for (int i = 0; i < port->rank; i++)
        sizes =
            cli_format(arena, "%s%s%s", sizes, i > 0 ? ", " : "", describe_axis(arena, port, i));
    return cli_format(arena, "%s%s%s[%s]", port->is_optional ? "optional " : "",
                      port->is_sequence ? "sequence of " : "", tn_dtype_name(port->dtype), sizes);
}

void cli_put_json_type(FILE *out, const tn_array *array)
{
    fprintf(out, "\"dtype\": \"%s\", ", tn_dtype_name(array->dtype));
    if (array->kind == TN_ARRAY_NONE) {
        fputs("\"shape\": null", out);
        return;
    }
    cli_arena arena = {0};
    fprintf(out, "\"%s\": %s", array->kind == TN_ARRAY_SEQUENCE ? "sequence" : "shape",
            cli_describe_shape(&arena, array->rank, array->shape));
    cli_arena_free(&arena);
}

bool cli_port_accepts(const tn_port *port, int rank, const int64_t *shape)
{
    if (port->rank >= 0 && rank != port->rank)
        return false;
    for (int i = 0; i < port->rank; i++)
        if (port->shape[i] >= 0 ? shape[i] != port->shape[i]
                                : shape[i] < port->least[i] || shape[i] > port->most[i])
            return false;
    return true;
}

void cli_append_expected(tn_error *err, const tn_model *model)
{
    const size_t most_listed = 24;
    size_t count = tn_model_input_count(model);
    cli_arena arena = {0};
    cli_error_append(err, "\nThe model expects%s", count > 0 ? ":" : " no input.");
    for (size_t i = 0; i < CLI_MIN(count, most_listed); i++) {
        const tn_port *port = tn_model_input(model, i);
        cli_error_append(err, "\n  %s: %s", port->name, cli_describe_port(&arena, port));
    }
    if (count > most_listed)
        cli_error_append(err, "\n  and %zu more; 'tenon inspect' lists all", count - most_listed);
    cli_arena_free(&arena);
}
