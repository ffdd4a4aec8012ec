/* What the parts of the server share. */
#pragma once

#include "serve/callers.h"
#include "serve/turns.h"

typedef struct serve_server {
    serve_models models;
    serve_turns turns;
    serve_callers callers;
    const char *token; /* NULL if none is needed */
    bool only_local_names;
    size_t most_body, most_held;

    atomic_size_t held;      /* bytes of the bodies in memory */
    atomic_size_t answering; /* whole requests whose reply is not yet sent */
    atomic_bool is_stopping;
} serve_server;

/* What the server reads of a request's head. A header that is absent is NULL. */
typedef struct serve_head {
    const char *method, *path;
    const char *host, *origin, *fetch_site, *authorization, *encoding, *length, *json_length;
} serve_head;

/* routes.c. The first gives the model of an inference request, whose body is still to come. Any
 * other request has its reply at once. */
serve_model *serve_route(serve_server *server, const serve_head *head, serve_reply *reply);
void serve_infer(serve_server *server, serve_model *model, const serve_head *head, tn_string body,
                 serve_reply *reply);

/* access.c. False, with a reply, if this caller may not ask. */
bool serve_admit(const serve_server *server, const serve_head *head, serve_reply *reply);

/* http.c. It takes over the socket. The certificate and its key are PEM text, or both NULL. */
struct MHD_Daemon;
struct MHD_Daemon *serve_http_start(serve_server *server, int socket, const char *certificate,
                                    const char *key);
void serve_http_stop_accepting(struct MHD_Daemon *daemon);
void serve_http_stop(struct MHD_Daemon *daemon);
