/* Plans memory in the order of the steps: each value takes the tightest gap that the dead left. */
#include "runtime/memory_plan.h"

#include <string.h>

#include "base/sanitizer.h"

/* A smaller output is copied sooner than memory is found for it. */
#define LEAST_HANDED_OVER ((size_t)16 << 10)

typedef struct planner {
    const tn_program *program;
    const tn_tensor *tensors;
    tn_place *places;
    tn_gap *gaps; /* by offset; no two touch */
    size_t gap_count;
    size_t top;
    bool hands_over;
} planner;

bool tn_is_worth_handing_over(const tn_program *program, int slot, const tn_tensor *tensor)
{
    return program->slots[slot].last_step == program->step_count && tensor->dtype != TN_STRING &&
           !tensor->is_sequence && !tensor->key_dtype && tn_byte_size(tensor) >= LEAST_HANDED_OVER;
}

static size_t padded(size_t size)
{
    return (size + TN_GUARD_GAP + TN_ALIGNMENT - 1) / TN_ALIGNMENT * TN_ALIGNMENT;
}

static void remove_gap(planner *p, size_t index)
{
    p->gap_count--;
    memmove(&p->gaps[index], &p->gaps[index + 1], (p->gap_count - index) * sizeof(tn_gap));
}

static size_t take(planner *p, size_t size)
{
    tn_gap *best = NULL;
    for (size_t i = 0; i < p->gap_count && !(best && best->size == size); i++)
        if (p->gaps[i].size >= size && (!best || p->gaps[i].size < best->size))
            best = &p->gaps[i];
    size_t offset = best ? best->offset : p->top;
    if (best) {
        *best = (tn_gap){offset + size, best->size - size};
        if (best->size == 0)
            remove_gap(p, (size_t)(best - p->gaps));
        return offset;
    }
    const tn_gap *last = p->gap_count > 0 ? &p->gaps[p->gap_count - 1] : NULL;
    if (last && last->offset + last->size == p->top)
        offset = p->gaps[--p->gap_count].offset;
    p->top = offset + size;
    return offset;
}

static void give_back(planner *p, tn_gap gap)
{
    if (gap.size == 0)
        return;
    size_t at = p->gap_count;
    while (at > 0 && p->gaps[at - 1].offset > gap.offset)
        at--;
    if (at < p->gap_count && gap.offset + gap.size == p->gaps[at].offset) {
        gap.size += p->gaps[at].size;
        remove_gap(p, at);
    }
    if (at > 0 && p->gaps[at - 1].offset + p->gaps[at - 1].size == gap.offset) {
        p->gaps[at - 1].size += gap.size;
        return;
    }
    memmove(&p->gaps[at + 1], &p->gaps[at], (p->gap_count++ - at) * sizeof gap);
    p->gaps[at] = gap;
}

static bool is_planned_root(const planner *p, int slot)
{
    return p->places[slot].timing == TN_PLANNED && p->program->slots[slot].root == slot;
}

/* The root whose memory the step's first output may take over, or TN_NO_SLOT. */
static int overwritable(const planner *p, int index)
{
    const tn_program_step *step = &p->program->steps[index];
    const tn_slot *slots = p->program->slots;
    if (!(step->node->op->flags & TN_OP_IN_PLACE) || step->input_count == 0 ||
        step->inputs[0] == TN_NO_SLOT || !is_planned_root(p, step->outputs[0]))
        return TN_NO_SLOT;
    int root = slots[step->inputs[0]].root;
    const tn_tensor *in = &p->tensors[step->inputs[0]], *out = &p->tensors[step->outputs[0]];
    if (!is_planned_root(p, root) || slots[root].last_step != index ||
        tn_count(in) != tn_count(out) || tn_element_size(in) != tn_element_size(out))
        return TN_NO_SLOT;
    for (int i = 1; i < step->input_count; i++)
        if (step->inputs[i] != TN_NO_SLOT && slots[step->inputs[i]].root == root)
            return TN_NO_SLOT;
    return root;
}

static void plan_step(planner *p, int index)
{
    const tn_program_step *step = &p->program->steps[index];
    int reused = overwritable(p, index);
    for (int i = 0; i < step->node->output_count && p->top < SIZE_MAX / 4; i++) {
        tn_place *place = &p->places[step->outputs[i]];
        if (!is_planned_root(p, step->outputs[i]))
            continue;
        const tn_tensor *tensor = &p->tensors[step->outputs[i]];
        place->size = tn_byte_size(tensor);
        place->is_outside =
            p->hands_over && tn_is_worth_handing_over(p->program, step->outputs[i], tensor);
        reused = i == 0 && place->is_outside ? TN_NO_SLOT : reused;
        if (!place->is_outside)
            place->offset = i == 0 && reused != TN_NO_SLOT ? p->places[reused].offset
                                                           : take(p, padded(place->size));
    }
    for (int slot = step->first_freed; slot != TN_NO_SLOT;
         slot = p->program->slots[slot].next_freed)
        if (slot != reused && is_planned_root(p, slot))
            give_back(p, (tn_gap){p->places[slot].offset, padded(p->places[slot].size)});
}

size_t tn_plan_memory(const tn_program *program, const tn_tensor *tensors, tn_place *places,
                      tn_gap *gaps, bool hands_over)
{
    planner p = {program, tensors, places, gaps, .hands_over = hands_over};
    for (int i = 0; i < program->step_count; i++) {
        plan_step(&p, i);
        if (p.top >= SIZE_MAX / 4)
            return SIZE_MAX;
    }
    return p.top;
}
