/* Requests run in the order of their arrival, each on the thread of its own connection. */
#include "serve/turns.h"

#include <errno.h>
#include <time.h>

#include "serve/batch.h"

void serve_turns_open(serve_turns *t, cli_arena *arena)
{
    pthread_mutex_init(&t->lock, NULL);
    t->is_taken = CLI_NEW(arena, bool, t->threads);
    t->last = &t->first;
}

static serve_job *unlink_job(serve_turns *t, serve_job **link)
{
    serve_job *job = *link;
    if (!(*link = job->next))
        t->last = link;
    job->next = NULL;
    t->waiting--;
    return job;
}

/* Nothing waits for a batch to fill: it is whatever has queued up meanwhile. */
static void gather_batch(serve_turns *t, serve_job *leader)
{
    int64_t rows = serve_rows(leader->request);
    serve_job *last = leader;
    for (serve_job **link = &t->first; *link && rows > 0 && rows < t->most_rows;) {
        if (!serve_can_join(leader, *link) || rows + serve_rows((*link)->request) > t->most_rows) {
            link = &(*link)->next;
            continue;
        }
        last = last->next = unlink_job(t, link);
        last->state = SERVE_JOINED;
        rows += serve_rows(last->request);
    }
}

static void start_waiting_jobs(serve_turns *t)
{
    while (t->first && t->busy < t->threads) {
        serve_job *job = unlink_job(t, &t->first);
        gather_batch(t, job);
        if (t->busy == 0 && !t->first) {
            job->turn = t->busy = t->threads;
        } else {
            for (job->turn = 0; t->is_taken[job->turn];)
                job->turn++;
            t->is_taken[job->turn] = true;
            t->busy++;
        }
        job->state = SERVE_RUNNING;
        pthread_cond_signal(&job->changed);
    }
}

static void wait_for_turn(serve_turns *t, serve_job *job)
{
    if (t->busy == t->threads && t->waiting >= t->most_waiting) {
        serve_reply_error(job->reply, 429, "the queue is full, at %zu requests; try again later",
                          t->most_waiting);
        return;
    }
    *t->last = job;
    t->last = &job->next;
    t->waiting++;
    start_waiting_jobs(t);

    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += t->seconds;
    for (int result = 0; job->state == SERVE_WAITING && result != ETIMEDOUT;)
        result = pthread_cond_timedwait(&job->changed, &t->lock, &deadline);
    while (job->state == SERVE_JOINED)
        pthread_cond_wait(&job->changed, &t->lock);
    if (job->state != SERVE_WAITING)
        return;
    serve_job **link = &t->first;
    while (*link != job)
        link = &(*link)->next;
    unlink_job(t, link);
    serve_reply_error(job->reply, 503, "no thread was free for %" PRId64 " s; try again later",
                      t->seconds);
}

static void end_turn(serve_turns *t, serve_job *leader)
{
    for (serve_job *job = leader->next; job; job = job->next) {
        job->state = SERVE_DONE;
        pthread_cond_signal(&job->changed);
    }
    if (leader->turn < t->threads)
        t->is_taken[leader->turn] = false;
    t->busy -= leader->turn < t->threads ? 1 : t->threads;
    start_waiting_jobs(t);
}

static void run_turn(const serve_turns *t, serve_job *leader)
{
    tn_session **session = &leader->version->sessions[leader->turn];
    const tn_options *options = t->session_options[leader->turn == t->threads];
    tn_error err;
    if (*session || tn_session_create(leader->version->model, options, session, &err) == TN_OK)
        serve_run_batch(*session, leader);
    for (const serve_job *job = leader; job && !*session; job = job->next)
        serve_reply_error(job->reply, 503, "%s", err.message);
}

void serve_run(serve_turns *t, serve_job *job)
{
    pthread_cond_init(&job->changed, NULL);
    pthread_mutex_lock(&t->lock);
    wait_for_turn(t, job);
    if (job->state == SERVE_RUNNING) {
        pthread_mutex_unlock(&t->lock);
        run_turn(t, job);
        pthread_mutex_lock(&t->lock);
        end_turn(t, job);
    }
    pthread_mutex_unlock(&t->lock);
    pthread_cond_destroy(&job->changed);
}
