/* The list of open connections. */
#include "serve/callers.h"

#include <stdlib.h>
#include <sys/socket.h>

#include "util/arena.h"
#include "util/terminal.h"

/* After this long, a caller must give way to a new one. */
#define STALLED_MS 1000

static bool is_counted(const serve_caller *caller)
{
    return !caller->is_surplus && !caller->is_dropped;
}

/* Its own thread then finds the connection closed, and removes it. */
static void drop(serve_callers *callers, serve_caller *caller)
{
    callers->count -= is_counted(caller);
    caller->is_dropped = true;
    shutdown(caller->socket, SHUT_RDWR);
}

static void make_room(serve_callers *callers)
{
    serve_caller *slowest = NULL;
    for (serve_caller *each = callers->first; each; each = each->next)
        if (is_counted(each) && (!slowest || each->since < slowest->since))
            slowest = each;
    if (slowest && cli_now_ms() - slowest->since > STALLED_MS)
        drop(callers, slowest);
}

serve_caller *serve_add_caller(serve_callers *callers, int socket)
{
    serve_caller *caller = malloc(sizeof *caller);
    if (!caller)
        cli_out_of_memory();
    pthread_mutex_lock(&callers->lock);
    if (callers->count >= callers->most)
        make_room(callers);
    *caller = (serve_caller){socket, callers->count >= callers->most, .since = cli_now_ms(),
                             .next = callers->first, .link = &callers->first};
    if (caller->next)
        caller->next->link = &caller->next;
    callers->first = caller;
    callers->count += is_counted(caller);
    pthread_mutex_unlock(&callers->lock);
    return caller;
}

void serve_remove_caller(serve_callers *callers, serve_caller *caller)
{
    pthread_mutex_lock(&callers->lock);
    *caller->link = caller->next;
    if (caller->next)
        caller->next->link = caller->link;
    callers->count -= is_counted(caller);
    pthread_mutex_unlock(&callers->lock);
    free(caller);
}

void serve_drop_stalled_callers(serve_callers *callers, double most_ms)
{
    pthread_mutex_lock(&callers->lock);
    for (serve_caller *each = callers->first; each; each = each->next)
        if (!each->is_dropped &&
            cli_now_ms() - each->since > (each->is_surplus ? STALLED_MS : most_ms))
            drop(callers, each);
    pthread_mutex_unlock(&callers->lock);
}
