/* The cores and the memory that this process may use. */
#pragma once

#include <stdint.h>

/* The cores that affinity and cgroup limits leave. */
int tn_default_threads(void);
/* Bytes of physical memory, or the cgroup's limit where that is lower. */
uint64_t tn_usable_memory(void);

/* The tightest limit of the control groups that the file `membership` lists and of their parents,
 * under the folder `mount`. It is UINT64_MAX if there is none. */
uint64_t tn_cgroup_cores(const char *membership, const char *mount);
uint64_t tn_cgroup_memory(const char *membership, const char *mount);
