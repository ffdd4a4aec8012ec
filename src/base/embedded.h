/* Files that the build compiles into the library; see cmake/embed.cmake. */
#pragma once

#include <stddef.h>

typedef struct tn_embedded_file {
    const char *name;  /* without its folder or extension */
    const char *bytes; /* terminated */
    size_t size;
} tn_embedded_file;

/* Each list is sorted by name and ends with a NULL name. */
extern const tn_embedded_file tn_embedded_targets[]; /* the YAML files of targets/ */
extern const tn_embedded_file tn_embedded_pages[];   /* the files of src/report/page/ */
