/* The thread pool. Each thread starts on its own run of neighbouring tasks, then helps the others.
 * The caller waits for tasks and never for workers, so a slow or missing worker delays nothing. */
#include "base/pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define CACHE_LINE 64

/* A waiting thread spins, then offers its core to others, then sleeps. */
#define YIELD_AFTER_NS 20000
#define SLEEP_AFTER_NS 200000

/* A number that only grows, and that threads can wait for. */
typedef struct counter {
    alignas(CACHE_LINE) _Atomic uint64_t value;
    atomic_int sleepers;
    pthread_mutex_t lock;
    pthread_cond_t changed;
} counter;

/* One thread and its tasks. Tickets are never reused, so a late worker cannot claim a stale one. */
typedef struct share {
    alignas(CACHE_LINE) _Atomic uint64_t next_ticket;
    _Atomic uint64_t end_ticket;
    uint64_t ticket_of_task_0;
    tn_pool *pool;
    pthread_t thread;
} share;

struct tn_pool {
    int threads;
    int workers;   /* those that started */
    pid_t process; /* that they run in; 0 until the first job */
    atomic_bool closing;
    tn_stop *stop;
    tn_task_fn task;
    void *context;
    counter jobs_posted, tasks_done;
    share shares[];
};

static void relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static int64_t now_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static void counter_reset(counter *c)
{
    *c = (counter){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
}

static void counter_destroy(counter *c)
{
    pthread_cond_destroy(&c->changed);
    pthread_mutex_destroy(&c->lock);
}

static void counter_add(counter *c, uint64_t amount)
{
    atomic_fetch_add(&c->value, amount);
    if (atomic_load(&c->sleepers) == 0)
        return;
    /* Taking the lock waits out a thread that has looked at the value but is not yet asleep. */
    pthread_mutex_lock(&c->lock);
    pthread_mutex_unlock(&c->lock);
    pthread_cond_broadcast(&c->changed);
}

static bool spin_until(counter *c, uint64_t goal)
{
    for (int64_t start = now_ns(), waited = 0; waited < SLEEP_AFTER_NS; waited = now_ns() - start) {
        for (int i = 0; i < 32; i++, relax())
            if (atomic_load(&c->value) >= goal)
                return true;
        if (waited > YIELD_AFTER_NS)
            sched_yield();
    }
    return false;
}

/* Only the caller polls, so it must not sleep through a worker's long task. */
static void nap_and_poll(counter *c, tn_stop *stop)
{
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_nsec += TN_POLL_MS * 1000000L / 2;
    until.tv_sec += until.tv_nsec / 1000000000;
    until.tv_nsec %= 1000000000;
    pthread_cond_timedwait(&c->changed, &c->lock, &until);
    pthread_mutex_unlock(&c->lock);
    (void)tn_stop_is_due(stop);
    pthread_mutex_lock(&c->lock);
}

static void counter_await(counter *c, uint64_t goal, tn_stop *stop)
{
    if (atomic_load(&c->value) >= goal || spin_until(c, goal))
        return;
    pthread_mutex_lock(&c->lock);
    atomic_fetch_add(&c->sleepers, 1);
    while (atomic_load(&c->value) < goal)
        if (stop && stop->poll)
            nap_and_poll(c, stop);
        else
            pthread_cond_wait(&c->changed, &c->lock);
    atomic_fetch_sub(&c->sleepers, 1);
    pthread_mutex_unlock(&c->lock);
}

/* Once a ticket is held its job cannot end, so the job's fields stay as they are. */
static bool claim(share *from, size_t *task)
{
    uint64_t ticket = atomic_load(&from->next_ticket);
    while (ticket < atomic_load(&from->end_ticket))
        if (atomic_compare_exchange_weak(&from->next_ticket, &ticket, ticket + 1)) {
            *task = (size_t)(ticket - from->ticket_of_task_0);
            return true;
        }
    return false;
}

static void run_tasks(tn_pool *pool, int thread)
{
    uint64_t done = 0;
    for (int i = 0; i < pool->threads; i++)
        for (size_t task; claim(&pool->shares[(thread + i) % pool->threads], &task); done++)
            if (!tn_stop_is_due(pool->stop))
                pool->task(pool->context, task, thread);
    if (done > 0)
        counter_add(&pool->tasks_done, done);
}

static void *work(void *argument)
{
    share *own = argument;
    tn_pool *pool = own->pool;
    for (;;) {
        uint64_t seen = atomic_load(&pool->jobs_posted.value);
        if (atomic_load(&pool->closing))
            return NULL;
        run_tasks(pool, (int)(own - pool->shares));
        counter_await(&pool->jobs_posted, seen + 1, NULL);
    }
}

/* Linux may queue a new thread behind its busy creator for milliseconds, while other cores idle.
 * Barring that one core for a moment moves it, and leaves it free to run anywhere. */
static void send_to_another_core(pthread_t thread)
{
#if defined(__linux__) && !defined(__ANDROID__)
    cpu_set_t allowed, others;
    int own = sched_getcpu();
    if (own < 0 || sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return;
    others = allowed;
    CPU_CLR((size_t)own, &others);
    if (CPU_COUNT(&others) > 0 && pthread_setaffinity_np(thread, sizeof others, &others) == 0)
        pthread_setaffinity_np(thread, sizeof allowed, &allowed);
#else
    (void)thread;
#endif
}

/* Runs at the first job, and again after fork(), which copies locks but not threads. If the system
 * refuses a thread, the others do its share. Signals are left to the application's threads. */
static void start_workers(tn_pool *pool)
{
    counter_reset(&pool->jobs_posted);
    counter_reset(&pool->tasks_done);
    pool->process = getpid();

    sigset_t blocked, before;
    sigfillset(&blocked);
    const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    for (size_t i = 0; i < TN_COUNT(faults); i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    for (pool->workers = 0; pool->workers + 1 < pool->threads; pool->workers++) {
        share *own = &pool->shares[pool->workers + 1];
        if (pthread_create(&own->thread, NULL, work, own) != 0)
            break;
        send_to_another_core(own->thread);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

tn_status tn_pool_create(int threads, tn_pool **out, tn_error *err)
{
    *out = NULL;
    if (threads < 1 || threads > TN_MOST_THREADS)
        return tn_fail(err, TN_INVALID_ARGUMENT, "cannot run on %d threads; choose 1 to %d",
                       threads, TN_MOST_THREADS);
    size_t size = sizeof(tn_pool) + (size_t)threads * sizeof(share);
    tn_pool *pool = aligned_alloc(CACHE_LINE, size);
    if (!pool)
        return tn_out_of_memory(err);
    memset(pool, 0, size);
    pool->threads = threads;
    for (int i = 0; i < threads; i++)
        pool->shares[i].pool = pool;
    *out = pool;
    return TN_OK;
}

void tn_pool_free(tn_pool *pool)
{
    if (pool && pool->process == getpid()) {
        atomic_store(&pool->closing, true);
        counter_add(&pool->jobs_posted, 1);
        for (int i = 1; i <= pool->workers; i++)
            pthread_join(pool->shares[i].thread, NULL);
        counter_destroy(&pool->jobs_posted);
        counter_destroy(&pool->tasks_done);
    }
    free(pool);
}

int tn_pool_threads(const tn_pool *pool)
{
    return pool ? pool->threads : 1;
}

void tn_pool_set_stop(tn_pool *pool, tn_stop *stop)
{
    pool->stop = stop;
}

tn_stop *tn_pool_stop(const tn_pool *pool)
{
    return pool ? pool->stop : NULL;
}

bool tn_pool_is_stopped(const tn_pool *pool)
{
    return pool && tn_stop_is_due(pool->stop);
}

static void deal_tasks(tn_pool *pool, size_t count)
{
    size_t threads = (size_t)pool->threads, first = 0;
    for (size_t i = 0; i < threads; i++) {
        share *to = &pool->shares[i];
        size_t length = count / threads + (i < count % threads);
        uint64_t ticket = atomic_load(&to->end_ticket);
        to->ticket_of_task_0 = ticket - first;
        atomic_store(&to->end_ticket, ticket + length);
        first += length;
    }
}

void tn_parallel(tn_pool *pool, size_t count, tn_task_fn task, void *context)
{
    if (tn_pool_threads(pool) == 1 || count <= 1) {
        for (size_t i = 0; i < count && !tn_pool_is_stopped(pool); i++)
            task(context, i, 0);
        return;
    }
    if (pool->process != getpid())
        start_workers(pool);

    uint64_t goal = atomic_load(&pool->tasks_done.value) + count;
    pool->task = task;
    pool->context = context;
    deal_tasks(pool, count);
    counter_add(&pool->jobs_posted, 1);
    run_tasks(pool, 0);
    counter_await(&pool->tasks_done, goal, pool->stop);
}
