/* Binding a program to the shapes of its inputs. */
#include "base/pages.h"
#include "base/sanitizer.h"
#include "runtime/state.h"

/* Masks and position tables follow from the shapes alone; this much of them is computed once. */
#define MOST_EARLY_BYTES ((size_t)1 << 20)
#define MOST_EARLY_TOTAL ((size_t)4 << 20)
/* Inference reads integers, and of floats only short lists such as scales. */
#define MOST_FLOATS_READ 64
/* Kernels size their buffers for the cache, so few need more than this whatever the input. */
#define SCRATCH_PER_THREAD ((size_t)1 << 20)

tn_status tn_check_output(const tn_call *c, int index)
{
    const tn_tensor *out = c->out[index], *compiled = &c->node->outputs[index]->tensor;
    TN_TRY(tn_shape_check(out, c->err));
    bool agrees = out->dtype == compiled->dtype;
    if (compiled->rank >= 0 && out->rank >= 0 && !out->is_absent && !compiled->is_optional) {
        agrees &= out->rank == compiled->rank;
        for (int i = 0; i < out->rank && agrees; i++)
            agrees = !tn_dim_differs(out->dims[i], compiled->dims[i]);
    }
    if (!agrees)
        return tn_bad_data(c, "output %d is %s, but the model says %s", index,
                           tn_tensor_label(NULL, out).text,
                           tn_tensor_label(&c->node->graph->module->dims, compiled).text);
    return TN_OK;
}

tn_status tn_infer_step(tn_executor *e)
{
    tn_call *c = &e->steps[e->current].call;
    for (int i = 0; i < c->out_count; i++)
        *c->out[i] =
            (tn_tensor){.dtype = c->node->outputs[i]->tensor.dtype, .rank = TN_UNKNOWN_RANK};
    TN_TRY(c->node->op->infer(c));
    for (int i = 0; i < c->out_count; i++) {
        c->out[i]->data = NULL;
        TN_TRY(tn_check_output(c, i));
    }
    return TN_OK;
}

tn_status tn_run_kernel(tn_executor *e)
{
    tn_call *c = &e->steps[e->current].call;
    if (c->node->op->flags & TN_OP_VIEW) {
        c->out[0]->data = c->in[0]->data;
        return tn_shape_is_known(c->out[0]) ? TN_OK : tn_allocate_output(c, 0);
    }
    bool has_work = false;
    for (int i = 0; i < c->out_count && !has_work; i++)
        has_work = !c->out[i]->data || tn_count(c->out[i]) > 0;
    tn_status status = has_work ? c->node->op->run(c) : TN_OK;
    tn_run_reset_arena(e->run, &e->scratch);
    if (status == TN_OK)
        status = tn_stop_check(&e->run->stop, c->err); /* the kernel may have left work undone */
    for (int i = 0; i < c->out_count && status == TN_OK; i++)
        if (!c->out[i]->data)
            status = tn_bad_data(c, "output %d was not written", i);
    return status;
}

tn_status tn_blame_step(const tn_executor *e, tn_status status, tn_error *err)
{
    status = err->status = status == TN_INVALID_MODEL ? TN_INVALID_INPUT : status;
    return tn_wrap(err, status, "%s", tn_node_label(e->program->steps[e->current].node).text);
}

/* The latest timing among the step's inputs. */
static tn_timing survey_inputs(tn_executor *e)
{
    const tn_program_step *step = &e->program->steps[e->current];
    tn_step_state *state = &e->steps[e->current];
    tn_timing latest = TN_EARLY;
    state->reads_data = false;
    for (int i = 0; i < step->input_count; i++) {
        int slot = step->inputs[i];
        if (slot == TN_NO_SLOT || e->places[slot].timing == TN_EARLY)
            continue;
        if (e->places[slot].timing == TN_LATE)
            return TN_LATE;
        latest = TN_PLANNED;
        const tn_tensor *tensor = &e->tensors[slot];
        state->reads_data |=
            !tn_dtype_is_float(tensor->dtype) || tn_count(tensor) <= MOST_FLOATS_READ;
    }
    return step->node->op->flags & TN_OP_SHAPE_ONLY ? TN_EARLY : latest;
}

static bool may_run_early(const tn_executor *e, const tn_call *c)
{
    if (c->node->op->flags & TN_OP_IMPURE)
        return false;
    for (int i = 0; i < c->out_count; i++) {
        const tn_tensor *out = c->out[i];
        size_t size = c->node->op->flags & TN_OP_VIEW ? 0 : tn_byte_size(out);
        /* Strings and sequences point to memory that the next run takes back. */
        if (out->dtype == TN_STRING || out->is_sequence || size > MOST_EARLY_BYTES ||
            (size > TN_MAX_SYMBOLIC * sizeof(tn_dim) && e->early_bytes + size > MOST_EARLY_TOTAL))
            return false;
    }
    return true;
}

static tn_status run_early(tn_executor *e, tn_call *c)
{
    for (int i = 0; i < c->out_count && !(c->node->op->flags & TN_OP_VIEW); i++) {
        e->early_bytes += tn_byte_size(c->out[i]);
        c->out[i]->data = tn_run_take(e->run, &e->early, tn_byte_size(c->out[i]), c->err);
        if (!c->out[i]->data)
            return c->err->status;
    }
    return tn_run_kernel(e);
}

static tn_status bind_step(tn_executor *e, tn_error *err)
{
    tn_step_state *state = &e->steps[e->current];
    tn_call *c = &state->call;
    c->err = err;
    TN_TRY(tn_stop_check(&e->run->stop, err));
    tn_timing timing = survey_inputs(e);
    if (timing != TN_LATE) {
        TN_TRY(tn_infer_step(e));
        tn_run_reset_arena(e->run, &e->scratch);
    }
    for (int i = 0; i < c->out_count && timing != TN_LATE; i++)
        if (!tn_shape_is_known(c->out[i]))
            timing = TN_LATE;
    if (timing == TN_EARLY && !may_run_early(e, c))
        timing = TN_PLANNED;
    state->timing = timing;
    for (int i = 0; i < c->out_count; i++)
        e->places[e->program->steps[e->current].outputs[i]].timing = timing;
    return timing == TN_EARLY ? run_early(e, c) : TN_OK;
}

static tn_status enlarge(tn_run *run, tn_arena *arena, size_t size, tn_error *err)
{
    tn_run_free_arena(run, arena);
    if (!tn_run_take(run, arena, size, err))
        return err->status;
    tn_run_reset_arena(run, arena);
    return TN_OK;
}

/* Headroom lets sizes grow for a while; pages that are never touched cost nothing. */
static tn_status make_room(tn_executor *e, size_t needed, tn_error *err)
{
    if (e->block && needed <= e->capacity)
        return TN_OK;
    tn_run_release(e->run, e->block, e->capacity);
    size_t roomy = needed < SIZE_MAX / 2 ? needed + needed / 2 : needed;
    e->capacity =
        roomy < (e->run->limits.max_memory - TN_MIN(e->run->memory, e->run->limits.max_memory)) / 2
            ? roomy
            : needed;
    if (!(e->block = tn_run_allocate(e->run, e->capacity, err)))
        return err->status;
    /* Large steps would grow their scratch several times in the first run, a page at a time. */
    bool starts_large =
        e->capacity >= TN_HUGE_PAGE && e->capacity > needed && e->scratch.held < TN_HUGE_PAGE;
    return starts_large ? enlarge(e->run, &e->scratch, TN_HUGE_PAGE, err) : TN_OK;
}

tn_status tn_executor_add_headroom(tn_executor *e, tn_error *err)
{
    size_t blocks = SCRATCH_PER_THREAD * (size_t)tn_pool_threads(e->run->pool);
    size_t sizes = (size_t)e->program->slot_count * 2 * TN_MAX_SYMBOLIC * sizeof(tn_dim);
    if (e->scratch.held != e->reserved_scratch || e->scratch.held == 0) {
        TN_TRY(enlarge(e->run, &e->scratch, e->scratch.held + e->scratch.held / 2 + blocks, err));
        e->reserved_scratch = e->scratch.held;
    }
    e->is_bound = false;
    return enlarge(e->run, &e->early, MOST_EARLY_TOTAL + sizes, err);
}

tn_status tn_bind(tn_executor *e, tn_error *err)
{
    e->is_bound = false;
    e->early_bytes = 0;
    tn_run_reset_arena(e->run, &e->early);
    for (e->current = 0; e->current < e->program->step_count; e->current++) {
        tn_status status = bind_step(e, err);
        if (status != TN_OK)
            return tn_blame_step(e, status, err);
    }
    e->hands_over = e->run->take_output && !e->is_nested;
    size_t needed = tn_plan_memory(e->program, e->tensors, e->places, e->gaps, e->hands_over);
    TN_TRY(make_room(e, needed, err));
    TN_POISON(e->block, e->capacity);
    e->is_bound = true;
    return TN_OK;
}
