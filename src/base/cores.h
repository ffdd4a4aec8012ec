/* How many cores a container allows. */
#pragma once

/* The tightest CPU quota, in whole cores, of the control groups that the file `membership` lists
 * and of their parents, under the folder `mount`. It is INT_MAX if there is none. */
int tn_cgroup_cores(const char *membership, const char *mount);
