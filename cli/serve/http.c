/* HTTP, by libmicrohttpd. Each connection has a thread, so none can hold up another. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "serve/http_library.h"
#include "serve/metrics.h"
#include "serve/server.h"
#include "util/terminal.h"

/* Past the limit, this many more connections are taken, to be told so. */
#define SURPLUS_CONNECTIONS 128
/* A caller that is still sending would miss an early reply, so a body up to this size is read. */
#define MOST_DRAINED ((size_t)1 << 20)
#define STACK_SIZE ((size_t)8 << 20)

typedef struct exchange {
    serve_head head;
    serve_model *model; /* NULL unless it is an inference request */
    char *body;
    size_t size, capacity;
    serve_reply reply;
    bool is_answering;
} exchange;

static serve_caller *caller_of(struct MHD_Connection *connection)
{
    return mhd.get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static serve_head read_head(struct MHD_Connection *c, const char *method, const char *path)
{
#define HEADER(name) mhd.lookup_connection_value(c, MHD_HEADER_KIND, name)
    return (serve_head){method,
                        path,
                        HEADER("Host"),
                        HEADER("Origin"),
                        HEADER("Sec-Fetch-Site"),
                        HEADER("Authorization"),
                        HEADER("Content-Encoding"),
                        HEADER("Content-Length"),
                        HEADER("Inference-Header-Content-Length")};
}

static void drop_body(serve_server *server, exchange *x)
{
    server->held -= x->size;
    free(x->body);
    x->body = NULL;
    x->size = x->capacity = 0;
}

static void refuse_body(serve_server *server, exchange *x, unsigned status)
{
    if (status == 413)
        serve_reply_error(&x->reply, status, "the body is larger than --max-body, %zu bytes",
                          server->most_body);
    else
        serve_reply_error(&x->reply, status, "the server holds too many requests; try again later");
    serve_count(x->model, status, 0);
    drop_body(server, x);
}

/* Memory follows the bytes that have come, not the length that was announced. */
static void add_to_body(serve_server *server, exchange *x, const char *bytes, size_t size)
{
    if (size > server->most_body - x->size) {
        refuse_body(server, x, 413);
        return;
    }
    if (x->size + size > x->capacity) {
        x->capacity = CLI_MIN(2 * (x->size + size), server->most_body);
        char *larger = realloc(x->body, x->capacity);
        if (!larger) {
            refuse_body(server, x, 503);
            return;
        }
        x->body = larger;
    }
    memcpy(x->body + x->size, bytes, size);
    x->size += size;
    if (atomic_fetch_add(&server->held, size) + size > server->most_held)
        refuse_body(server, x, 503);
}

static enum MHD_Result send_reply(struct MHD_Connection *connection, serve_reply *reply)
{
    struct MHD_Response *response =
        mhd.create_response_from_buffer(reply->size, reply->bytes, MHD_RESPMEM_MUST_FREE);
    if (!response)
        return MHD_NO;
    reply->bytes = NULL;
    char length[24];
    snprintf(length, sizeof length, "%zu", reply->json_size);
    mhd.add_response_header(response, "Content-Type",
                            reply->type ? reply->type : "application/json");
    mhd.add_response_header(response, "X-Content-Type-Options", "nosniff");
    if (reply->json_size > 0)
        mhd.add_response_header(response, "Inference-Header-Content-Length", length);
    if (reply->status == 401)
        mhd.add_response_header(response, "WWW-Authenticate", "Bearer");
    if (reply->status == 429 || reply->status == 503)
        mhd.add_response_header(response, "Retry-After", "1");
    if (caller_of(connection)->is_surplus)
        mhd.add_response_header(response, "Connection", "close");
    enum MHD_Result result = mhd.queue_response(connection, reply->status, response);
    mhd.destroy_response(response);
    return result;
}

static enum MHD_Result begin(serve_server *server, struct MHD_Connection *connection, exchange *x)
{
    size_t announced = x->head.length ? strtoull(x->head.length, NULL, 10) : 0;
    if (caller_of(connection)->is_surplus)
        serve_reply_error(&x->reply, 503, "the server has its %zu connections; try again later",
                          server->callers.most);
    else if (serve_admit(server, &x->head, &x->reply))
        x->model = serve_route(server, &x->head, &x->reply);
    if (x->model && announced > server->most_body)
        refuse_body(server, x, 413);
    if (x->model && x->reply.status == 0)
        caller_of(connection)->since = cli_now_ms();
    return x->reply.status != 0 && announced > MOST_DRAINED ? send_reply(connection, &x->reply)
                                                            : MHD_YES;
}

/* Called for the head, for each piece of the body, and at its end. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *piece, size_t *piece_size, void **state)
{
    (void)version;
    serve_server *server = context;
    exchange *x = *state;
    if (!x) {
        if (!(*state = x = calloc(1, sizeof *x)))
            return MHD_NO;
        x->head = read_head(connection, method, path);
        return begin(server, connection, x);
    }
    if (*piece_size > 0) {
        if (x->reply.status == 0)
            add_to_body(server, x, piece, *piece_size);
        *piece_size = 0;
        return MHD_YES;
    }
    if (x->reply.status == 0) {
        server->answering++;
        x->is_answering = true;
        caller_of(connection)->since = INFINITY;
        serve_infer(server, x->model, &x->head, (tn_string){x->body ? x->body : "", x->size},
                    &x->reply);
        drop_body(server, x);
        caller_of(connection)->since = cli_now_ms();
    }
    return send_reply(connection, &x->reply);
}

static void on_request_end(void *context, struct MHD_Connection *connection, void **state,
                           enum MHD_RequestTerminationCode code)
{
    (void)code;
    serve_server *server = context;
    exchange *x = *state;
    if (!x)
        return;
    caller_of(connection)->since = cli_now_ms();
    server->answering -= x->is_answering;
    drop_body(server, x);
    free(x->reply.bytes);
    free(x);
    *state = NULL;
}

static void on_connection(void *context, struct MHD_Connection *connection, void **caller,
                          enum MHD_ConnectionNotificationCode code)
{
    serve_callers *callers = &((serve_server *)context)->callers;
    if (code == MHD_CONNECTION_NOTIFY_STARTED)
        *caller = serve_add_caller(
            callers,
            mhd.get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd);
    else
        serve_remove_caller(callers, *caller);
}

struct MHD_Daemon *serve_http_start(serve_server *server, int socket, const char *certificate,
                                    const char *key)
{
    struct MHD_OptionItem tls[] = {
        {MHD_OPTION_HTTPS_MEM_CERT, 0, (void *)certificate},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, (void *)key},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"},
        {MHD_OPTION_END, 0, NULL}};
    unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC |
                     (certificate ? MHD_USE_TLS : 0);
    /* clang-format off */
    return mhd.start_daemon(flags, 0, NULL, NULL, on_request, server,
        MHD_OPTION_LISTEN_SOCKET, socket,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)(server->callers.most + SURPLUS_CONNECTIONS),
        MHD_OPTION_THREAD_STACK_SIZE, STACK_SIZE,
        MHD_OPTION_NOTIFY_COMPLETED, on_request_end, server,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
        MHD_OPTION_ARRAY, certificate ? tls : &tls[CLI_COUNT(tls) - 1],
        MHD_OPTION_END);
    /* clang-format on */
}

/* The socket may be closed only once the daemon has stopped, but this refuses new callers now. */
void serve_http_stop_accepting(struct MHD_Daemon *daemon)
{
    shutdown(mhd.quiesce_daemon(daemon), SHUT_RDWR);
}

void serve_http_stop(struct MHD_Daemon *daemon)
{
    mhd.stop_daemon(daemon);
}
