/* The paths of the Open Inference Protocol. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "serve/metrics.h"
#include "serve/server.h"
#include "util/terminal.h"

#define MODELS "/v2/models/"
#define VERSION "/versions/1"

static bool has_prefix(const char *text, const char *prefix)
{
    return !strncmp(text, prefix, strlen(prefix));
}

static bool uses_method(const serve_head *head, const char *method, serve_reply *reply)
{
    if (strcmp(strcmp(head->method, "HEAD") ? head->method : "GET", method) != 0)
        serve_reply_error(reply, 405, "%s needs %s, not %s", head->path, method, head->method);
    return reply->status == 0;
}

static void say_if_ready(const serve_server *server, serve_reply *reply)
{
    bool is_ready = !server->is_stopping;
    serve_reply_json(reply, is_ready ? 200 : 503,
                     is_ready ? "{\"ready\":true}" : "{\"ready\":false}");
}

static serve_model *route_to_model(serve_server *server, const serve_head *head, serve_reply *reply)
{
    tn_string name = {head->path + strlen(MODELS), strcspn(head->path + strlen(MODELS), "/")};
    const char *rest = name.bytes + name.length;
    rest += has_prefix(rest, VERSION) ? strlen(VERSION) : 0;
    serve_model *model = serve_find_model(&server->models, name);
    if (!model) {
        serve_reply_error(reply, 404, "there is no model '%.*s'", (int)name.length, name.bytes);
    } else if (!strcmp(rest, "/infer")) {
        return uses_method(head, "POST", reply) ? model : NULL;
    } else if (*rest && strcmp(rest, "/ready") != 0) {
        serve_reply_error(reply, 404, "there is no %s; a model has /infer, /ready and version 1",
                          head->path);
    } else if (uses_method(head, "GET", reply) && *rest) {
        say_if_ready(server, reply);
    } else if (reply->status == 0) {
        serve_version *version = serve_take_version(&server->models, model);
        serve_reply_model(reply, model->name, version->model);
        serve_release_version(version);
    }
    return NULL;
}

serve_model *serve_route(serve_server *server, const serve_head *head, serve_reply *reply)
{
    if (has_prefix(head->path, MODELS))
        return route_to_model(server, head, reply);
    if (!strcmp(head->path, "/v2/health/live"))
        serve_reply_json(reply, 200, "{\"live\":true}");
    else if (!strcmp(head->path, "/v2/health/ready"))
        say_if_ready(server, reply);
    else if (!strcmp(head->path, "/v2") || !strcmp(head->path, "/v2/"))
        serve_reply_json(reply, 200,
                         "{\"name\":\"tenon\",\"version\":\"" TN_VERSION
                         "\",\"extensions\":[\"binary_tensor_data\"]}");
    else if (!strcmp(head->path, "/metrics"))
        serve_reply_metrics(reply, &server->models, server->turns.waiting, server->callers.count);
    else
        serve_reply_error(reply, 404, "there is no %s; try " MODELS "NAME/infer", head->path);
    if (reply->status != 404)
        uses_method(head, "GET", reply);
    return NULL;
}

void serve_infer(serve_server *server, serve_model *model, const serve_head *head, tn_string body,
                 serve_reply *reply)
{
    double start = cli_now_ms();
    char *end = NULL;
    size_t json_size = head->json_length ? strtoull(head->json_length, &end, 10) : body.length;
    cli_arena arena = {0};
    serve_request request;
    serve_job job = {model->name, serve_take_version(&server->models, model), &request,
                     .reply = reply};
    tn_error err;
    if (server->is_stopping)
        serve_reply_error(reply, 503, "the server is stopping");
    else if (head->encoding && strcasecmp(head->encoding, "identity") != 0)
        serve_reply_error(reply, 415, "the body is in '%s'; send it uncompressed", head->encoding);
    else if (end && (*end || end == head->json_length))
        serve_reply_error(reply, 400, "Inference-Header-Content-Length is '%s', which is no number",
                          head->json_length);
    else if (serve_read_request(&arena, job.version->model, body, json_size, &request, &err))
        serve_reply_error(reply, 400, "%s", err.message);
    else
        serve_run(&server->turns, &job);
    cli_arena_free(&arena);
    serve_release_version(job.version);
    serve_count(model, reply->status, cli_now_ms() - start);
}
