/* Memory for large outputs, which NumPy's arrays then own. Freed blocks are kept for the next run,
 * since fresh pages would cost more than the copy that this saves. Any thread may call these. */
#pragma once

#include <stddef.h>

typedef struct block {
    struct block *next;
    size_t capacity;
} block;

#define BLOCK_HEAD 64

static inline void *block_data(block *b)
{
    return (char *)b + BLOCK_HEAD;
}

/* NULL when out of memory. */
block *block_take(size_t size);
void block_give_back(block *b);
/* Frees those that are kept. */
void blocks_trim(void);
