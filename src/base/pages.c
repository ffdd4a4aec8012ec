/* Large blocks straight from the system. */
#include "base/pages.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/arena.h"
#include "base/sanitizer.h"

#define HUGE_PAGE ((size_t)2 << 20)

static bool is_mapped(size_t size)
{
    return !TN_GUARD_GAP && size >= HUGE_PAGE / 2;
}

static size_t round_up(size_t size, size_t unit)
{
    return (size + unit - 1) / unit * unit;
}

/* A multiple of every page size in use. */
static size_t mapped_size(size_t size)
{
    return round_up(size, (size_t)64 << 10);
}

void *tn_pages_allocate(size_t size)
{
    if (size > SIZE_MAX / 2)
        return NULL;
    if (!is_mapped(size))
        return aligned_alloc(TN_ALIGNMENT, round_up(TN_MAX(size, 1), TN_ALIGNMENT));

    /* Huge pages fault in several times faster, but only aligned memory gets them. */
    size = mapped_size(size);
    char *start =
        mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return NULL;
    size_t lead = -(uintptr_t)start % HUGE_PAGE;
    if (lead > 0)
        munmap(start, lead);
    munmap(start + lead + size, HUGE_PAGE - lead);
#ifdef MADV_HUGEPAGE
    madvise(start + lead, size, MADV_HUGEPAGE);
#endif
    return start + lead;
}

void tn_pages_free(void *memory, size_t size)
{
    if (memory && is_mapped(size))
        munmap(memory, mapped_size(size));
    else
        free(memory);
}
