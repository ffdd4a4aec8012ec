/* Loading the served models, and replacing them while requests still use the old ones. */
#include "serve/models.h"

#include <stdlib.h>
#include <string.h>

#include "util/terminal.h"

static tn_status check_port(const tn_port *port, bool is_input, bool is_batched, tn_error *err)
{
    bool is_matrix = !is_input && port->keys;
    if ((port->is_sequence || port->key_dtype != TN_UNDEFINED) && !is_matrix)
        return cli_fail(
            err, TN_UNSUPPORTED,
            "'%s' is a sequence or a map, but the protocol has only tensors; cut it off "
            "with --inputs or --outputs",
            port->name);
    bool has_rows = is_matrix || port->rank < 0 || (port->rank > 0 && port->shape[0] < 0);
    if (is_batched && !has_rows)
        return cli_fail(err, TN_UNSUPPORTED,
                        "--batch needs a first axis of any size, which '%s' does not have",
                        port->name);
    return TN_OK;
}

static tn_status load(const serve_models *models, const char *path, serve_version **out,
                      tn_error *err)
{
    serve_version *version = *out = calloc(1, sizeof *version);
    if (!version || !(version->sessions = calloc(models->threads + 1, sizeof(tn_session *))))
        cli_out_of_memory();
    version->users = 1;
    version->session_count = models->threads + 1;
    CLI_TRY(tn_model_open(path, models->call->options, &version->model, err));
    const tn_port *port;
    for (size_t i = 0; (port = tn_model_input(version->model, i)); i++)
        CLI_TRY(cli_at(path, check_port(port, true, models->is_batched, err), err));
    for (size_t i = 0; (port = tn_model_output(version->model, i)); i++)
        CLI_TRY(cli_at(path, check_port(port, false, models->is_batched, err), err));
    return TN_OK;
}

void serve_release_version(serve_version *version)
{
    if (!version || --version->users > 0)
        return;
    for (size_t i = 0; i < version->session_count; i++)
        tn_session_free(version->sessions[i]);
    tn_model_free(version->model);
    free(version->sessions);
    free(version);
}

serve_version *serve_take_version(serve_models *models, serve_model *model)
{
    pthread_mutex_lock(&models->lock);
    serve_version *version = model->current;
    version->users++;
    pthread_mutex_unlock(&models->lock);
    return version;
}

serve_model *serve_find_model(const serve_models *models, tn_string name)
{
    for (serve_model *model = models->items; model < models->items + models->count; model++)
        if (strlen(model->name) == name.length && !memcmp(model->name, name.bytes, name.length))
            return model;
    return NULL;
}

static tn_string stem_of(const char *path)
{
    const char *slash = strrchr(path, '/'), *file = slash ? slash + 1 : path;
    const char *dot = strrchr(file, '.');
    return (tn_string){file, dot && dot != file ? (size_t)(dot - file) : strlen(file)};
}

tn_status serve_models_open(serve_models *models, cli_arena *arena, tn_error *err)
{
    pthread_mutex_init(&models->lock, NULL);
    models->items = CLI_NEW(arena, serve_model, models->call->operand_count);
    for (size_t i = 0; i < models->call->operand_count; i++) {
        const char *path = models->call->operands[i];
        tn_string stem = stem_of(path);
        const serve_model *other = serve_find_model(models, stem);
        if (other)
            return cli_bad_usage(err, "%s and %s would both be served as '%s'; rename one",
                                 other->path, path, other->name);
        serve_model *model = &models->items[models->count++];
        model->name = cli_format(arena, "%.*s", (int)stem.length, stem.bytes);
        model->path = path;
        CLI_TRY(load(models, path, &model->current, err));
    }
    return TN_OK;
}

void serve_models_close(serve_models *models)
{
    for (size_t i = 0; i < models->count; i++)
        serve_release_version(models->items[i].current);
    pthread_mutex_destroy(&models->lock);
}

static bool has_same_seal(const tn_model *a, const tn_model *b)
{
    const char *seal = tn_model_property(a, "sha256"), *other = tn_model_property(b, "sha256");
    return seal && other && !strcmp(seal, other);
}

void serve_models_reload(serve_models *models)
{
    for (serve_model *model = models->items; model < models->items + models->count; model++) {
        serve_version *spare;
        tn_error err;
        if (load(models, model->path, &spare, &err) != TN_OK) {
            cli_note("'%s' stays as it was: %s", model->name, err.message);
        } else if (has_same_seal(spare->model, model->current->model)) {
            cli_note("'%s' has not changed", model->name);
        } else {
            pthread_mutex_lock(&models->lock);
            serve_version *old = model->current;
            model->current = spare;
            spare = old;
            pthread_mutex_unlock(&models->lock);
            cli_note("'%s' is loaded anew", model->name);
        }
        serve_release_version(spare);
    }
}
