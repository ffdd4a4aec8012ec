/* The default number of threads, from affinity and from cgroup quotas of either version. */
#include "base/cores.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/pool.h"

#define MAX_DEFAULT_THREADS 256
#define MAX_PATH 1024

/* Reads up to two numbers. A missing file, or a word such as "max", gives zeros. */
static void read_numbers(const char *folder, const char *name, long long numbers[2])
{
    char path[2 * MAX_PATH], line[64] = "", *rest;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (file) {
        if (!fgets(line, sizeof line, file))
            line[0] = '\0';
        fclose(file);
    }
    numbers[0] = strtoll(line, &rest, 10);
    numbers[1] = strtoll(rest, NULL, 10);
}

static int cores_of_group(const char *folder)
{
    long long quota[2], period[2];
    read_numbers(folder, "cpu.max", quota);
    period[0] = quota[1];
    if (quota[0] <= 0) {
        read_numbers(folder, "cpu.cfs_quota_us", quota);
        read_numbers(folder, "cpu.cfs_period_us", period);
    }
    if (quota[0] <= 0 || period[0] <= 0)
        return INT_MAX;
    long long cores = (quota[0] - 1) / period[0] + 1;
    return (int)TN_MIN(cores, INT_MAX);
}

/* `line` is "0::/path" in version 2 and "4:cpu,cpuacct:/path" in version 1. */
static int cores_of_membership(char *line, const char *mount)
{
    char *controllers = strchr(line, ':');
    char *path = controllers ? strchr(++controllers, ':') : NULL;
    if (!path)
        return INT_MAX;
    *path++ = '\0';
    path[strcspn(path, "\n")] = '\0';
    if (*controllers && !strstr(controllers, "cpu"))
        return INT_MAX;

    int cores = INT_MAX;
    for (;;) {
        char folder[MAX_PATH];
        if (snprintf(folder, sizeof folder, "%s/%s%s", mount, controllers, path) < MAX_PATH) {
            int allowed = cores_of_group(folder);
            cores = TN_MIN(cores, allowed);
        }
        char *last_part = strrchr(path, '/');
        if (!last_part)
            return cores;
        *last_part = '\0';
    }
}

int tn_cgroup_cores(const char *membership, const char *mount)
{
    FILE *file = fopen(membership, "re");
    if (!file)
        return INT_MAX;
    int cores = INT_MAX;
    for (char line[MAX_PATH]; fgets(line, sizeof line, file);) {
        int allowed = cores_of_membership(line, mount);
        cores = TN_MIN(cores, allowed);
    }
    fclose(file);
    return cores;
}

static long usable_cores(void)
{
#ifdef __linux__
    cpu_set_t set;
    if (sched_getaffinity(0, sizeof set, &set) == 0)
        return CPU_COUNT(&set);
#endif
    return sysconf(_SC_NPROCESSORS_ONLN);
}

int tn_default_threads(void)
{
    long usable = usable_cores();
    long allowed = tn_cgroup_cores("/proc/self/cgroup", "/sys/fs/cgroup");
    long cores = TN_MIN(usable, allowed);
    return cores < 1 ? 1 : (int)TN_MIN(cores, MAX_DEFAULT_THREADS);
}
