/* The cores and the memory that this process may use, under cgroups of either version. */
#include "base/machine.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"

#define MEMBERSHIP "/proc/self/cgroup"
#define MOUNT "/sys/fs/cgroup"
#define MAX_DEFAULT_THREADS 256
#define MAX_PATH 4096
#define MEMORY_IF_UNKNOWN (UINT64_C(16) << 30)

typedef uint64_t (*limit_reader)(const char *folder);

/* Reads up to two numbers. A missing file, or a word such as "max", gives zeros. */
static void read_numbers(const char *folder, const char *name, long long numbers[2])
{
    char path[MAX_PATH + 32], line[64] = "", *rest;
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

static uint64_t cores_of_group(const char *folder)
{
    long long quota[2], period[2];
    read_numbers(folder, "cpu.max", quota);
    period[0] = quota[1];
    if (quota[0] <= 0) {
        read_numbers(folder, "cpu.cfs_quota_us", quota);
        read_numbers(folder, "cpu.cfs_period_us", period);
    }
    if (quota[0] <= 0 || period[0] <= 0)
        return UINT64_MAX;
    return (uint64_t)((quota[0] - 1) / period[0]) + 1;
}

static uint64_t memory_of_group(const char *folder)
{
    long long bytes[2];
    read_numbers(folder, "memory.max", bytes);
    if (bytes[0] <= 0)
        read_numbers(folder, "memory.limit_in_bytes", bytes);
    return bytes[0] > 0 ? (uint64_t)bytes[0] : UINT64_MAX;
}

static bool lists(const char *controllers, const char *controller)
{
    for (size_t length; *controllers; controllers += length + (controllers[length] == ',')) {
        length = strcspn(controllers, ",");
        if (length == strlen(controller) && !memcmp(controllers, controller, length))
            return true;
    }
    return false;
}

/* `line` is "0::/path" in version 2 and "4:cpu,cpuacct:/path" in version 1. */
static uint64_t limit_of_membership(char *line, const char *mount, const char *controller,
                                    limit_reader read_limit)
{
    char *controllers = strchr(line, ':');
    char *path = controllers ? strchr(++controllers, ':') : NULL;
    if (!path)
        return UINT64_MAX;
    *path++ = '\0';
    path[strcspn(path, "\n")] = '\0';
    if (!strcmp(path, "/")) /* the walk below would read the root twice */
        *path = '\0';
    if (*controllers && !lists(controllers, controller))
        return UINT64_MAX;

    uint64_t limit = UINT64_MAX;
    for (;;) {
        char folder[MAX_PATH];
        if (snprintf(folder, sizeof folder, "%s/%s%s", mount, controllers, path) < MAX_PATH) {
            uint64_t allowed = read_limit(folder);
            limit = TN_MIN(limit, allowed);
        }
        char *last_part = strrchr(path, '/');
        if (!last_part)
            return limit;
        *last_part = '\0';
    }
}

static uint64_t tightest_limit(const char *membership, const char *mount, const char *controller,
                               limit_reader read_limit)
{
    FILE *file = fopen(membership, "re");
    if (!file)
        return UINT64_MAX;
    uint64_t limit = UINT64_MAX;
    for (char line[MAX_PATH]; fgets(line, sizeof line, file);) {
        uint64_t allowed = limit_of_membership(line, mount, controller, read_limit);
        limit = TN_MIN(limit, allowed);
    }
    fclose(file);
    return limit;
}

uint64_t tn_cgroup_cores(const char *membership, const char *mount)
{
    return tightest_limit(membership, mount, "cpu", cores_of_group);
}

uint64_t tn_cgroup_memory(const char *membership, const char *mount)
{
    return tightest_limit(membership, mount, "memory", memory_of_group);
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
    uint64_t allowed = tn_cgroup_cores(MEMBERSHIP, MOUNT);
    uint64_t cores = TN_MIN((uint64_t)TN_MAX(usable, 1), allowed);
    return (int)TN_MIN(cores, MAX_DEFAULT_THREADS);
}

uint64_t tn_usable_memory(void)
{
    long pages = sysconf(_SC_PHYS_PAGES), page_size = sysconf(_SC_PAGESIZE);
    uint64_t physical =
        pages > 0 && page_size > 0 ? (uint64_t)pages * (uint64_t)page_size : MEMORY_IF_UNKNOWN;
    uint64_t allowed = tn_cgroup_memory(MEMBERSHIP, MOUNT);
    return TN_MIN(physical, allowed);
}
