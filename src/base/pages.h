/* Large blocks straight from the system, so that freeing one really gives it back. */
#pragma once

#include <stddef.h>

/* Aligned to TN_ALIGNMENT and uninitialized; NULL when out of memory. */
void *tn_pages_allocate(size_t size);
/* `size` is the one that was asked for. */
void tn_pages_free(void *memory, size_t size);
