/* Large blocks straight from the system. */
#include "base/pages.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/sanitizer.h"

#define ANY_PAGE ((size_t)64 << 10) /* a multiple of every page size in use */

static bool is_mapped(size_t size)
{
    return !TN_GUARD_GAP && size >= TN_HUGE_PAGE / 2;
}

static size_t round_up(size_t size, size_t unit)
{
    return (size + unit - 1) / unit * unit;
}

/* A tail of small pages is slow to fault in, so a large one is filled up to a huge page. */
static size_t mapped_size(size_t size)
{
    bool has_large_tail = size > TN_HUGE_PAGE && size % TN_HUGE_PAGE >= TN_HUGE_PAGE / 4;
    return round_up(size, has_large_tail ? TN_HUGE_PAGE : ANY_PAGE);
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
        mmap(NULL, size + TN_HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return NULL;
    size_t lead = -(uintptr_t)start % TN_HUGE_PAGE;
    if (lead > 0)
        munmap(start, lead);
    munmap(start + lead + size, TN_HUGE_PAGE - lead);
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

void tn_pages_discard(void *memory, size_t size)
{
    size_t lead = -(uintptr_t)memory % ANY_PAGE;
    if (size >= lead + ANY_PAGE)
        madvise((char *)memory + lead, (size - lead) / ANY_PAGE * ANY_PAGE, MADV_DONTNEED);
}

typedef struct mapping {
    void *start;
    size_t size;
} mapping;

static void unmap(void *object)
{
    munmap(((mapping *)object)->start, ((mapping *)object)->size);
}

static void *keep_mapping(tn_arena *arena, mapping made)
{
    if (made.start == MAP_FAILED)
        return NULL;
    mapping *kept = tn_arena_copy(arena, &made, sizeof made);
    if (!kept)
        unmap(&made);
    return kept && tn_arena_defer(arena, unmap, kept) ? made.start : NULL;
}

void *tn_pages_reserve(tn_arena *arena, size_t size)
{
    void *start = mmap(NULL, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
#ifdef MADV_NOHUGEPAGE
    if (start != MAP_FAILED)
        madvise(start, size, MADV_NOHUGEPAGE);
#endif
    return keep_mapping(arena, (mapping){start, size});
}

void *tn_pages_on_disk(tn_arena *arena, const char *path, size_t size)
{
    mapping made = {MAP_FAILED, size};
#ifdef O_TMPFILE
    const char *slash = strrchr(path, '/');
    const char *folder = slash ? tn_arena_string(arena, path, (size_t)(slash - path) + 1) : ".";
    int file = folder ? open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600) : -1;
    /* Without its blocks reserved, a full disk would end the process with SIGBUS. */
    if (file >= 0 && fallocate(file, 0, 0, (off_t)size) == 0)
        made.start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (file >= 0)
        close(file);
#else
    (void)path;
#endif
    return keep_mapping(arena, made);
}
