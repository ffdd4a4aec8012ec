/* tn_arrays_decode() and tn_arrays_encode(). */
#include "tools/arrays.h"

#include <stdlib.h>
#include <string.h>

#include "graph/tensor.h"
#include "tools/job.h"

static tn_status check_call(const char *format, const tn_port *const *ports, size_t count,
                            tn_error *err)
{
    if (!format || (strcmp(format, "pb") != 0 && strcmp(format, "json") != 0))
        return tn_fail(err, TN_INVALID_ARGUMENT, "the format is '%s', but must be pb or json",
                       format ? format : "");
    for (size_t i = 0; i < count; i++)
        if (!ports || !ports[i])
            return tn_fail(err, TN_INVALID_ARGUMENT, "port %zu is NULL", i);
    return TN_OK;
}

tn_status tn_arrays_decode(const char *format, const void *bytes, size_t size,
                           const tn_port *const *ports, size_t port_count, tn_array_fn on_array,
                           void *context, tn_error *err)
{
    tn_error unread;
    err = err ? err : &unread;
    TN_TRY(check_call(format, ports, port_count, err));
    if (!on_array || (!bytes && size > 0))
        return tn_fail(err, TN_INVALID_ARGUMENT, "the bytes or the function to call is NULL");
    tn_array_request request = {{bytes ? bytes : "", size}, ports, port_count, on_array, context};
    return !strcmp(format, "pb") ? tn_decode_pb(&request, err) : tn_decode_json(&request, err);
}

static tn_status check_arrays(const tn_array *arrays, size_t count, tn_error *err)
{
    if (!arrays && count > 0)
        return tn_fail(err, TN_INVALID_ARGUMENT, "the arrays are NULL");
    tn_arena arena = {0};
    tn_tensor tensor;
    tn_status status = TN_OK;
    for (size_t i = 0; i < count && status == TN_OK; i++)
        status = tn_tensor_from_array(&arrays[i], &arena, &tensor, err);
    tn_arena_free(&arena);
    return status;
}

tn_status tn_arrays_encode(const char *format, const tn_port *const *ports, const tn_array *arrays,
                           size_t count, tn_report **out, tn_error *err)
{
    if (out)
        *out = NULL;
    TN_TRY(check_call(format, ports, count, err));
    TN_TRY(check_arrays(arrays, count, err));
    bool is_pb = !strcmp(format, "pb");
    if (is_pb && count != 1)
        return tn_fail(err, TN_INVALID_ARGUMENT, "a pb file holds one array, not %zu", count);
    tn_report *report = calloc(1, sizeof *report);
    if (!report)
        return tn_out_of_memory(err);
    report->passed = true;
    tn_status status = is_pb ? tn_encode_pb(ports[0], arrays, report->texts, err)
                             : tn_encode_json(ports, arrays, count, report->texts, err);
    if (status == TN_OK && report->texts->failed)
        status = tn_out_of_memory(err);
    if (status == TN_OK && out)
        *out = report;
    else
        tn_report_free(report);
    return status;
}
