/* tenon serve */
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "flags.h"
#include "serve/http_library.h"
#include "serve/listener.h"
#include "serve/server.h"
#include "util/file.h"
#include "util/terminal.h"
#include "util/text.h"

enum { TICK_MS = 100, BODIES_HELD = 8, SHORTEST_TOKEN = 16, SPARE_FILES = 256 };

static atomic_bool wants_stop, wants_reload;

static void on_signal(int number)
{
    if (number == SIGHUP) {
        wants_reload = true;
    } else if (atomic_exchange(&wants_stop, true)) {
        signal(number, SIG_DFL);
        raise(number);
    }
}

static void take_signals(void)
{
    const struct sigaction ours = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigaction(SIGHUP, &ours, NULL);
    sigaction(SIGINT, &ours, NULL);
    sigaction(SIGTERM, &ours, NULL);
    signal(SIGPIPE, SIG_IGN);
}

/* NULL if the flag is absent. */
static tn_status read_text(cli_call *call, const char *flag, char **out, tn_error *err)
{
    cli_bytes file = {0};
    const char *path = cli_value(call, flag);
    if (path)
        CLI_TRY(cli_read_file(call->options, &call->arena, path, &file, err));
    *out = path ? cli_format(&call->arena, "%.*s", (int)file.size, (const char *)file.data) : NULL;
    return TN_OK;
}

static tn_status read_access(cli_call *call, const serve_address *address, serve_server *server,
                             tn_error *err)
{
    char *text;
    CLI_TRY(read_text(call, "token-file", &text, err));
    size_t count = 0;
    char **lines = text ? cli_split_lines(&call->arena, text, &count) : NULL;
    if (text && (count != 1 || strlen(lines[0]) < SHORTEST_TOKEN))
        return cli_bad_usage(err,
                             "%s must hold one line of at least %d characters; 'openssl rand -hex "
                             "32' makes one",
                             cli_value(call, "token-file"), SHORTEST_TOKEN);
    if (text && cli_value(call, "open"))
        return cli_bad_usage(err, "give --token-file or --open, not both");
    server->token = text ? lines[0] : NULL;
    server->only_local_names = !text && !cli_value(call, "open");
    if (server->only_local_names && !serve_is_loopback(address))
        return cli_bad_usage(err,
                             "other machines can reach %s; give --token-file FILE, or --open if "
                             "anyone who reaches it may use the models",
                             serve_describe_address(&call->arena, address));
    return TN_OK;
}

/* As the library reads its own sizes. */
static tn_status read_size(const char *flag, const char *text, size_t *out, tn_error *err)
{
    tn_options *options = tn_options_create();
    uint64_t size = 0;
    bool is_valid = options && tn_options_set(options, "max-memory", text, NULL) == TN_OK &&
                    tn_options_limit(options, "max-memory", &size, NULL) == TN_OK;
    tn_options_free(options);
    *out = (size_t)size;
    if (is_valid && size > 0 && size < SIZE_MAX / 2 / BODIES_HELD)
        return TN_OK;
    return cli_bad_usage(err, "--%s is '%s', but must be a size such as 64M", flag, text);
}

static tn_status allow_files(size_t count, tn_error *err)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0 || files.rlim_cur >= count)
        return TN_OK;
    files.rlim_cur = count;
    if (setrlimit(RLIMIT_NOFILE, &files) == 0)
        return TN_OK;
    return cli_bad_usage(err, "this process may not open %zu files; lower --max-connections",
                         count);
}

static tn_status read_limits(cli_call *call, serve_server *server, tn_error *err)
{
    const char *body = cli_value(call, "max-body");
    serve_turns *turns = &server->turns;
    int64_t connections = 512, queue = 256, threads = tn_usable_threads();
    turns->seconds = 30;
    CLI_TRY(read_size("max-body", body ? body : "64M", &server->most_body, err));
    CLI_TRY(cli_integer(call, "max-connections", 1, 100000, &connections, err));
    CLI_TRY(cli_integer(call, "max-queue", 0, 100000, &queue, err));
    CLI_TRY(cli_integer(call, "max-wait", 1, 86400, &turns->seconds, err));
    CLI_TRY(cli_integer(call, "threads", 1, 1024, &threads, err));
    CLI_TRY(cli_integer(call, "batch", 2, 1000000, &turns->most_rows, err));
    server->most_held = BODIES_HELD * server->most_body;
    server->callers.most = (size_t)connections;
    turns->most_waiting = (size_t)queue;
    turns->threads = (size_t)threads;
    for (int i = 0; i < 2; i++) {
        CLI_TRY(cli_options(call, CLI_SESSION, &turns->session_options[i], err));
        tn_options *options = turns->session_options[i];
        CLI_TRY(tn_options_set(options, "threads",
                               cli_format(&call->arena, "%" PRId64, i ? threads : 1), err));
        if (!cli_value(call, "timeout"))
            CLI_TRY(tn_options_set(options, "timeout", "60", err));
    }
    return allow_files((size_t)connections + SPARE_FILES, err);
}

static void serve_until_stopped(serve_server *server, struct MHD_Daemon *daemon)
{
    while (!server->is_stopping || server->answering > 0) {
        poll(NULL, 0, TICK_MS);
        serve_drop_stalled_callers(&server->callers, 1e3 * (double)server->turns.seconds);
        if (atomic_exchange(&wants_reload, false))
            serve_models_reload(&server->models);
        if (wants_stop && !atomic_exchange(&server->is_stopping, true))
            serve_http_stop_accepting(daemon);
    }
    serve_http_stop(daemon);
}

static tn_status listen_and_serve(cli_call *call, serve_server *server, serve_address *address,
                                  tn_error *err)
{
    char *certificate, *key;
    CLI_TRY(read_text(call, "tls-cert", &certificate, err));
    CLI_TRY(read_text(call, "tls-key", &key, err));
    if (!certificate != !key)
        return cli_bad_usage(err, "--tls-cert and --tls-key go together");
    CLI_TRY(serve_open_http_library(err));
    int socket;
    CLI_TRY(serve_listen(address, &socket, err));
    take_signals();
    serve_turns_open(&server->turns, &call->arena);
    struct MHD_Daemon *daemon = serve_http_start(server, socket, certificate, key);
    if (!daemon)
        return cli_fail(err, TN_IO, "cannot start the server%s",
                        key ? "; --tls-cert and --tls-key must be PEM files of one pair" : "");
    fprintf(stderr, "Serving %zu model%s at http%s://%s\n", server->models.count,
            server->models.count == 1 ? "" : "s", key ? "s" : "",
            serve_describe_address(&call->arena, address));
    serve_until_stopped(server, daemon);
    close(socket);
    return TN_OK;
}

static tn_status load_and_serve(cli_call *call, serve_server *server, tn_error *err)
{
    const char *host = cli_value(call, "host");
    int64_t port = 8000;
    serve_address address;
    CLI_TRY(cli_integer(call, "port", 0, 65535, &port, err));
    CLI_TRY(serve_resolve(host ? host : "127.0.0.1", port, &address, err));
    CLI_TRY(read_access(call, &address, server, err));
    CLI_TRY(read_limits(call, server, err));
    server->models =
        (serve_models){call, server->turns.threads, .is_batched = server->turns.most_rows > 0};
    tn_status status = serve_models_open(&server->models, &call->arena, err);
    if (status == TN_OK)
        status = listen_and_serve(call, server, &address, err);
    serve_models_close(&server->models);
    return status;
}

static tn_status serve(cli_call *call, tn_error *err)
{
    serve_server server = {.callers.lock = PTHREAD_MUTEX_INITIALIZER};
    tn_status status = load_and_serve(call, &server, err);
    tn_options_free(server.turns.session_options[0]);
    tn_options_free(server.turns.session_options[1]);
    return status;
}

/* clang-format off */
const cli_command cli_serve = {
    "serve", "MODEL... [--host H] [--port N] [OPTIONS]", 1, SIZE_MAX,
    .summary = "Serve models over HTTP",
    .description =
        "Verifies each model, and serves it under its file's stem with the Open Inference Protocol "
        "and Triton's binary tensors. SIGTERM finishes the requests that have come, and SIGHUP "
        "loads the files again.",
    .examples = "tenon serve model.tenon\n"
                "tenon serve a.tenon b.tenon --host 0.0.0.0 --token-file token.txt\n",
    .groups = {CLI_FLAGS(
        {"host", "H", CLI_OWN, .help = "The address to listen on (default 127.0.0.1)"},
        {"port", "N", CLI_OWN, .help = "The port (default 8000); 0 takes a free one"},
        {"token-file", "FILE", CLI_OWN, .help = "Require the bearer token in this file"},
        {"open", NULL, CLI_OWN, .help = "Let anyone who reaches the address use the models"},
        {"tls-cert", "CERT.pem", CLI_OWN, .help = "Speak HTTPS, with this certificate chain"},
        {"tls-key", "KEY.pem", CLI_OWN, .help = "The certificate's private key"},
        {"threads", "N", CLI_OWN,
         .help = "Threads for all requests together (default: one for each usable core)"},
        {"batch", "ROWS", CLI_OWN,
         .help = "Run waiting requests together, up to this many rows. Right only if no row of "
                 "the model's outputs depends on another row of its inputs"},
        {"pipe", "float|int8", CLI_TOOL, .help = "Which pipe of a calibrated package runs"},
        {"max-body", "SIZE", CLI_OWN, .help = "Bytes in one request (default 64M)"},
        {"max-connections", "N", CLI_OWN, .help = "Open connections (default 512)"},
        {"max-queue", "N", CLI_OWN, .help = "Requests that wait for a thread (default 256)"},
        {"max-wait", "SECONDS", CLI_OWN,
         .help = "Time for a caller to send or to read, and in the queue (default 30)"}),
        &cli_model_flags, &cli_limit_flags},
    .run = serve,
};
/* clang-format on */
