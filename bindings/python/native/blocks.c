/* Memory for large outputs, which NumPy's arrays then own. */
#include "blocks.h"

#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

#define MOST_KEPT_BYTES ((size_t)128 << 20)
#define LARGEST_KEPT ((size_t)32 << 20)
#define MOST_KEPT 512
#define HUGE_PAGE ((size_t)2 << 20)

static block *kept;
static size_t kept_bytes, kept_count;
/* Nobody waits for it, so a fork at the wrong moment only ends the reuse in the child. */
static atomic_flag is_busy = ATOMIC_FLAG_INIT;

static block *unlink_block(block **link)
{
    block *b = *link;
    *link = b->next;
    kept_bytes -= b->capacity;
    kept_count--;
    return b;
}

/* With none that fits, sizes have changed: it frees as much as is about to be taken. */
static block *reuse(size_t size)
{
    for (block **link = &kept; *link; link = &(*link)->next)
        if ((*link)->capacity >= size && (*link)->capacity / 2 < size)
            return unlink_block(link);
    for (size_t freed = 0; kept && freed < size;) {
        freed += kept->capacity;
        free(unlink_block(&kept));
    }
    return NULL;
}

/* They fault in several times faster. */
static void ask_for_huge_pages(char *memory, size_t size)
{
    size_t lead = -(uintptr_t)memory % HUGE_PAGE;
#ifdef MADV_HUGEPAGE
    if (size >= lead + HUGE_PAGE)
        madvise(memory + lead, (size - lead) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
#else
    (void)lead, (void)size;
#endif
}

block *block_take(size_t size)
{
    block *b = NULL;
    if (!atomic_flag_test_and_set(&is_busy)) {
        b = reuse(size);
        atomic_flag_clear(&is_busy);
    }
    if (b)
        return b;
    size_t capacity = (size + size / 8) / BLOCK_HEAD * BLOCK_HEAD + BLOCK_HEAD; /* a cache grows */
    if (!(b = aligned_alloc(BLOCK_HEAD, BLOCK_HEAD + capacity)))
        return NULL;
    b->capacity = capacity;
    ask_for_huge_pages(block_data(b), size);
    return b;
}

void block_give_back(block *b)
{
    if (b->capacity <= LARGEST_KEPT && !atomic_flag_test_and_set(&is_busy)) {
        if (kept_bytes + b->capacity <= MOST_KEPT_BYTES && kept_count < MOST_KEPT) {
            b->next = kept;
            kept = b;
            kept_bytes += b->capacity;
            kept_count++;
            b = NULL;
        }
        atomic_flag_clear(&is_busy);
    }
    free(b);
}

void blocks_trim(void)
{
    if (atomic_flag_test_and_set(&is_busy))
        return;
    while (kept)
        free(unlink_block(&kept));
    atomic_flag_clear(&is_busy);
}
