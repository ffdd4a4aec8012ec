/* Who may ask. Any web page can make a browser send requests to this machine, and by pointing its
 * own name here can read the replies too. */
#include <arpa/inet.h>
#include <openssl/crypto.h>
#include <string.h>
#include <strings.h>

#include "serve/server.h"

static bool is_local_name(const char *host)
{
    char name[INET6_ADDRSTRLEN] = {0};
    size_t length = host[0] == '[' ? strcspn(host, "]") + 1 : strcspn(host, ":");
    if (length >= sizeof name || length > strlen(host))
        return false;
    memcpy(name, host, length);
    struct in_addr address;
    return !strcasecmp(name, "localhost") || !strcmp(name, "[::1]") ||
           (inet_pton(AF_INET, name, &address) == 1 && ntohl(address.s_addr) >> 24 == 127);
}

static bool has_token(const char *authorization, const char *token)
{
    static const char scheme[] = "Bearer ";
    if (!authorization || strncasecmp(authorization, scheme, strlen(scheme)) != 0)
        return false;
    const char *given = authorization + strlen(scheme);
    given += strspn(given, " ");
    return strlen(given) == strlen(token) && CRYPTO_memcmp(given, token, strlen(token)) == 0;
}

bool serve_admit(const serve_server *server, const serve_head *head, serve_reply *reply)
{
    /* A load balancer's probes have no token. */
    bool is_probe =
        !strcmp(head->path, "/v2/health/live") || !strcmp(head->path, "/v2/health/ready");
    if (head->origin || (head->fetch_site && strcmp(head->fetch_site, "none") != 0))
        serve_reply_error(reply, 403, "this server takes no requests from web pages");
    else if (server->only_local_names && head->host && !is_local_name(head->host))
        serve_reply_error(reply, 403,
                          "the request is for the host '%s', but this server answers only to "
                          "localhost; behind a proxy, start it with --token-file or --open",
                          head->host);
    else if (server->token && !is_probe && !has_token(head->authorization, server->token))
        serve_reply_error(reply, 401, "send this server's token, as 'Authorization: Bearer TOKEN'");
    return reply->status == 0;
}
