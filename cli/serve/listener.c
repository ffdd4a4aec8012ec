/* Opening the listening socket. */
#include "serve/listener.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

tn_status serve_resolve(const char *host, int64_t port, serve_address *out, tn_error *err)
{
    char service[24];
    snprintf(service, sizeof service, "%" PRId64, port);
    struct addrinfo *found, hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    int fault = getaddrinfo(host, service, &hints, &found);
    if (fault != 0)
        return cli_bad_usage(err, "--host %s: %s; give an address of this machine", host,
                             gai_strerror(fault));
    out->size = found->ai_addrlen;
    memcpy(&out->storage, found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    return TN_OK;
}

bool serve_is_loopback(const serve_address *address)
{
    if (address->storage.ss_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)&address->storage)->sin6_addr);
    return ntohl(((const struct sockaddr_in *)&address->storage)->sin_addr.s_addr) >> 24 == 127;
}

const char *serve_describe_address(cli_arena *arena, const serve_address *address)
{
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
    getnameinfo((const struct sockaddr *)&address->storage, address->size, host, sizeof host, port,
                sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
    return cli_format(arena, strchr(host, ':') ? "[%s]:%s" : "%s:%s", host, port);
}

tn_status serve_listen(serve_address *address, int *out, tn_error *err)
{
    struct sockaddr *plain = (struct sockaddr *)&address->storage;
    int file = *out = socket(plain->sa_family, SOCK_STREAM, 0);
    if (file >= 0 && setsockopt(file, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(file, plain, address->size) == 0 && listen(file, SOMAXCONN) == 0 &&
        getsockname(file, plain, &address->size) == 0)
        return TN_OK;
    const char *cause = strerror(errno);
    cli_arena arena = {0};
    cli_error_set(err, TN_IO, "cannot listen on %s: %s; choose another --host or --port",
                  serve_describe_address(&arena, address), cause);
    cli_arena_free(&arena);
    if (file >= 0)
        close(file);
    return TN_IO;
}
