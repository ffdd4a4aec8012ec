/* Prometheus' text format, version 0.0.4. */
#include "serve/metrics.h"

#include <string.h>

#include "util/text.h"

/* In seconds. The last bucket has no bound. */
static const double bounds[SERVE_BUCKETS - 1] = {
    0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10};

void serve_count(serve_model *model, unsigned status, double milliseconds)
{
    size_t bucket = 0;
    while (bucket < CLI_COUNT(bounds) && milliseconds > 1e3 * bounds[bucket])
        bucket++;
    model->replies[status]++;
    model->durations[bucket]++;
    model->microseconds += (uint64_t)(1e3 * milliseconds);
}

/* Leaves the list of labels open. A label is UTF-8, in which three characters are escaped. */
static void put_series(FILE *out, const char *metric, const char *model)
{
    fprintf(out, "%s{model=\"", metric);
    for (size_t left = strlen(model), length; left > 0; model += length, left -= length) {
        uint32_t code;
        length = cli_utf8_decode(model, left, &code);
        if (length == 0)
            fprintf(out, "\\\\x%02x", (unsigned char)model[length++]);
        else if (code == '\n' || code == '"' || code == '\\')
            fprintf(out, "\\%c", code == '\n' ? 'n' : (char)code);
        else
            fwrite(model, 1, length, out);
    }
    fputc('"', out);
}

static void put_heading(FILE *out, const char *metric, const char *type, const char *help)
{
    fprintf(out, "# HELP %s %s\n# TYPE %s %s\n", metric, help, metric, type);
}

static void put_durations(FILE *out, serve_model *model)
{
    uint64_t total = 0;
    for (size_t bucket = 0; bucket < SERVE_BUCKETS; bucket++) {
        total += model->durations[bucket];
        put_series(out, "tenon_request_seconds_bucket", model->name);
        if (bucket < CLI_COUNT(bounds))
            fprintf(out, ",le=\"%g\"} %" PRIu64 "\n", bounds[bucket], total);
        else
            fprintf(out, ",le=\"+Inf\"} %" PRIu64 "\n", total);
    }
    put_series(out, "tenon_request_seconds_sum", model->name);
    fprintf(out, "} %.6f\n", (double)model->microseconds / 1e6);
    put_series(out, "tenon_request_seconds_count", model->name);
    fprintf(out, "} %" PRIu64 "\n", total);
}

void serve_reply_metrics(serve_reply *reply, const serve_models *models, size_t waiting,
                         size_t connections)
{
    FILE *out = serve_reply_begin(reply, 200);
    reply->type = "text/plain; version=0.0.4; charset=utf-8";
    put_heading(out, "tenon_requests_total", "counter", "Inference requests, by HTTP status.");
    for (serve_model *model = models->items; model < models->items + models->count; model++)
        for (unsigned status = 0; status < SERVE_STATUSES; status++)
            if (status == 200 || model->replies[status] > 0) {
                put_series(out, "tenon_requests_total", model->name);
                fprintf(out, ",code=\"%u\"} %" PRIu64 "\n", status,
                        (uint64_t)model->replies[status]);
            }
    put_heading(out, "tenon_request_seconds", "histogram", "From a whole request to its reply.");
    for (size_t i = 0; i < models->count; i++)
        put_durations(out, &models->items[i]);
    put_heading(out, "tenon_waiting_requests", "gauge", "Requests in the queue.");
    fprintf(out, "tenon_waiting_requests %zu\n", waiting);
    put_heading(out, "tenon_connections", "gauge", "Open connections.");
    fprintf(out, "tenon_connections %zu\n", connections);
    serve_reply_end(out);
}
