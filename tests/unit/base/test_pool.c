/* The thread pool, and the count of cores. */
#include <limits.h>
#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/pool.h"

enum { THREADS = 4, MOST_TASKS = 37 };

typedef struct tally {
    int runs[MOST_TASKS];
    atomic_bool busy[THREADS], clashed;
} tally;

static void count_task(void *context, size_t task, int thread)
{
    tally *t = context;
    if (atomic_exchange(&t->busy[thread], true))
        atomic_store(&t->clashed, true);
    t->runs[task]++;
    atomic_store(&t->busy[thread], false);
}

static bool runs_each_once(tn_pool *pool, size_t count)
{
    tally t = {0};
    tn_parallel(pool, count, count_task, &t);
    for (size_t i = 0; i < MOST_TASKS; i++)
        if (t.runs[i] != (i < count))
            return false;
    return !atomic_load(&t.clashed);
}

/* Ends only if every thread takes a task. */
static void meet_task(void *context, size_t task, int thread)
{
    (void)task, (void)thread;
    atomic_int *arrived = context;
    atomic_fetch_add(arrived, 1);
    while (atomic_load(arrived) < THREADS)
        usleep(100);
}

static void meet(tn_pool *pool)
{
    atomic_int arrived = 0;
    alarm(60);
    tn_parallel(pool, THREADS, meet_task, &arrived);
    alarm(0);
}

static void every_task_runs_once(void **state)
{
    (void)state;
    assert_true(runs_each_once(NULL, MOST_TASKS));
    for (int threads = 1; threads <= THREADS; threads++) {
        tn_pool *pool;
        assert_int_equal(tn_pool_create(threads, &pool, NULL), TN_OK);
        for (size_t round = 0; round < 3000; round++)
            assert_true(runs_each_once(pool, round % (MOST_TASKS + 1)));
        tn_pool_free(pool);
    }
}

static void sleeping_workers_wake(void **state)
{
    (void)state;
    tn_pool *pool;
    assert_int_equal(tn_pool_create(THREADS, &pool, NULL), TN_OK);
    for (int round = 0; round < 10; round++) {
        meet(pool);
        assert_true(runs_each_once(pool, MOST_TASKS));
        usleep(2000);
    }
    tn_pool_free(pool);
}

#ifdef __linux__
typedef struct freedoms {
    atomic_int arrived;
    cpu_set_t cores[THREADS];
} freedoms;

static void note_cores(void *context, size_t task, int thread)
{
    freedoms *f = context;
    meet_task(&f->arrived, task, thread);
    sched_getaffinity(0, sizeof *f->cores, &f->cores[thread]);
}
#endif

static void workers_may_use_the_cores_of_their_caller(void **state)
{
    (void)state;
#ifdef __linux__
    tn_pool *pool;
    freedoms f = {0};
    assert_int_equal(tn_pool_create(THREADS, &pool, NULL), TN_OK);
    tn_parallel(pool, THREADS, note_cores, &f);
    assert_true(CPU_COUNT(&f.cores[0]) > 0);
    for (int thread = 1; thread < THREADS; thread++)
        assert_true(CPU_EQUAL(&f.cores[thread], &f.cores[0]));
    tn_pool_free(pool);
#else
    skip();
#endif
}

static void a_forked_child_gets_its_own_workers(void **state)
{
    (void)state;
#ifdef __SANITIZE_THREAD__
    skip(); /* ThreadSanitizer does not support new threads after fork(). */
#endif
    tn_pool *pool;
    assert_int_equal(tn_pool_create(THREADS, &pool, NULL), TN_OK);
    meet(pool);
    pid_t child = fork();
    if (child == 0) {
        meet(pool);
        bool right = runs_each_once(pool, MOST_TASKS);
        tn_pool_free(pool);
        _exit(!right);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    tn_pool_free(pool);
}

static void a_bad_thread_count_is_refused(void **state)
{
    (void)state;
    tn_pool *pool;
    assert_int_equal(tn_pool_create(0, &pool, NULL), TN_INVALID_ARGUMENT);
    assert_int_equal(tn_pool_create(INT_MAX, &pool, NULL), TN_INVALID_ARGUMENT);
    assert_null(pool);
}

static void the_tightest_quota_counts(void **state)
{
    (void)state;
    /* An entry with no text is a folder. */
    static const struct {
        const char *name, *text;
    } tree[] = {
        {"version2", "0::/pod/app\n"},
        {"version1", "5:memory:/pod\n4:cpu,cpuacct:/gone\n"},
        {"unlimited", "0::/\n"},
        {"cpu.max", "max 100000\n"},
        {"pod", NULL},
        {"pod/cpu.max", "250000 100000\n"},
        {"pod/app", NULL},
        {"pod/app/cpu.max", "800000 100000\n"},
        {"pod/memory.max", "300000000\n"},
        {"pod/app/memory.max", "max\n"},
        {"memory1", "5:cpu,cpuacct:/\n4:memory:/pod/unmounted\n"},
        {"memory", NULL},
        {"memory/memory.limit_in_bytes", "9223372036854771712\n"},
        {"memory/pod", NULL},
        {"memory/pod/memory.limit_in_bytes", "200000000\n"},
        {"cpu,cpuacct", NULL},
        {"cpu,cpuacct/cpu.cfs_quota_us", "50000\n"},
        {"cpu,cpuacct/cpu.cfs_period_us", "100000\n"},
    };
    char root[] = "/tmp/tenon-cgroup-XXXXXX";
    assert_non_null(mkdtemp(root));
    assert_int_equal(chdir(root), 0);
    for (size_t i = 0; i < TN_COUNT(tree); i++) {
        if (!tree[i].text) {
            assert_int_equal(mkdir(tree[i].name, 0700), 0);
            continue;
        }
        FILE *file = fopen(tree[i].name, "w");
        assert_non_null(file);
        fputs(tree[i].text, file);
        fclose(file);
    }

    assert_int_equal(tn_cgroup_cores("version2", root), 3);
    assert_int_equal(tn_cgroup_cores("version1", root), 1);
    assert_int_equal(tn_cgroup_cores("unlimited", root), UINT64_MAX);
    assert_int_equal(tn_cgroup_cores("missing", root), UINT64_MAX);
    assert_int_equal(tn_cgroup_memory("version2", root), 300000000);
    assert_int_equal(tn_cgroup_memory("memory1", root), 200000000);
    assert_int_equal(tn_cgroup_memory("unlimited", root), UINT64_MAX);
    assert_in_range(tn_default_threads(), 1, sysconf(_SC_NPROCESSORS_ONLN));

    for (size_t i = TN_COUNT(tree); i-- > 0;)
        remove(tree[i].name);
    remove(root);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_task_runs_once),
        cmocka_unit_test(sleeping_workers_wake),
        cmocka_unit_test(workers_may_use_the_cores_of_their_caller),
        cmocka_unit_test(a_forked_child_gets_its_own_workers),
        cmocka_unit_test(a_bad_thread_count_is_refused),
        cmocka_unit_test(the_tightest_quota_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
