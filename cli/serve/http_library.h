/* libmicrohttpd, opened when a server starts. With its TLS libraries it would otherwise take as
 * long to load as everything else that a command needs. */
#pragma once

#include <microhttpd.h>

#include "util/error.h"

#define SERVE_EACH_HTTP_FUNCTION(X)                                                                \
    X(add_response_header)                                                                         \
    X(create_response_from_buffer)                                                                 \
    X(destroy_response)                                                                            \
    X(get_connection_info)                                                                         \
    X(lookup_connection_value) X(queue_response) X(quiesce_daemon) X(start_daemon) X(stop_daemon)

#define SERVE_HTTP_MEMBER(name) __typeof__ (&MHD_##name)(name);
typedef struct serve_http_library {
    SERVE_EACH_HTTP_FUNCTION(SERVE_HTTP_MEMBER)
} serve_http_library;

extern serve_http_library mhd;

tn_status serve_open_http_library(tn_error *err);
