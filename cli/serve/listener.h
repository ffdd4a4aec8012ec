/* The address that the server listens on. */
#pragma once

#include <sys/socket.h>

#include "util/arena.h"

typedef struct serve_address {
    struct sockaddr_storage storage;
    socklen_t size;
} serve_address;

tn_status serve_resolve(const char *host, int64_t port, serve_address *out, tn_error *err);
bool serve_is_loopback(const serve_address *address);
/* It fills in the port, if that was 0. */
tn_status serve_listen(serve_address *address, int *socket, tn_error *err);
/* "127.0.0.1:8000" or "[::1]:8000". */
const char *serve_describe_address(cli_arena *arena, const serve_address *address);
