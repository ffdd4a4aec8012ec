/* What the executors of one session share. */
#include "runtime/run.h"

#include "base/pages.h"
#include "base/sanitizer.h"

void tn_run_begin(tn_run *run)
{
    tn_run_reset_arena(run, &run->kept);
    run->start_ms = tn_stop_begin(&run->stop, "the run", run->limits.timeout);
}

tn_status tn_run_end(tn_run *run, tn_status status, tn_error *err)
{
    if (!atomic_load_explicit(&run->stop.cancelled, memory_order_relaxed))
        return status;
    if (status == TN_OK)
        status = tn_stop_check(&run->stop, err);
    atomic_store(&run->stop.cancelled, false);
    return status;
}

static tn_status check_memory(const tn_run *run, size_t more, tn_error *err)
{
    return tn_limit_check((uint64_t)run->memory + TN_MIN(more, SIZE_MAX / 2),
                          run->limits.max_memory, "bytes of working memory", "max-memory", err);
}

void *tn_run_allocate(tn_run *run, size_t size, tn_error *err)
{
    if (check_memory(run, size, err) != TN_OK)
        return NULL;
    void *memory = tn_pages_allocate(size);
    if (memory)
        run->memory += size;
    else
        (void)tn_out_of_memory(err);
    return memory;
}

void tn_run_release(tn_run *run, void *memory, size_t size)
{
    if (!memory)
        return;
    TN_UNPOISON(memory, size);
    tn_pages_free(memory, size);
    run->memory -= size;
}

void *tn_run_take(tn_run *run, tn_arena *arena, size_t size, tn_error *err)
{
    size_t held = arena->held;
    if (size > tn_arena_room(arena) && check_memory(run, size, err) != TN_OK)
        return NULL;
    void *memory = tn_arena_buffer(arena, size);
    run->memory += arena->held - held;
    if (!memory)
        (void)tn_out_of_memory(err);
    return memory;
}

void tn_run_reset_arena(tn_run *run, tn_arena *arena)
{
    run->memory -= arena->held;
    tn_arena_reset(arena);
    run->memory += arena->held;
}

void tn_run_free_arena(tn_run *run, tn_arena *arena)
{
    run->memory -= arena->held;
    tn_arena_free(arena);
}

/* Class n holds blocks of 2^n bytes. */
static int size_class(size_t size)
{
    return 64 - __builtin_clzll(TN_MAX(size, TN_ALIGNMENT) - 1);
}

void *tn_spares_take(tn_spares *spares, tn_run *run, size_t size, tn_error *err)
{
    int class = size_class(size);
    void *block = spares->by_class[class];
    if (block)
        spares->by_class[class] = *(void **)block;
    else if (!(block = tn_run_allocate(run, (size_t)1 << class, err)))
        return NULL;
    TN_POISON(block, (size_t)1 << class);
    TN_UNPOISON(block, size);
    return block;
}

void tn_spares_put(tn_spares *spares, void *block, size_t size)
{
    TN_POISON(block, size);
    TN_UNPOISON(block, sizeof(void *));
    *(void **)block = spares->by_class[size_class(size)];
    spares->by_class[size_class(size)] = block;
}

void tn_spares_free(tn_spares *spares, tn_run *run)
{
    for (size_t class = 0; class < TN_COUNT(spares->by_class); class ++)
        while (spares->by_class[class]) {
            void *block = spares->by_class[class];
            spares->by_class[class] = *(void **)block;
            tn_run_release(run, block, (size_t)1 << class);
        }
}
