/* Running a program, step by step. */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/sanitizer.h"
#include "runtime/sizes.h"
#include "runtime/state.h"

/* ---- What kernels may ask ---- */

static void *take_scratch(tn_call *c, size_t size)
{
    tn_executor *e = c->host_data;
    return tn_run_take(e->run, &e->scratch, size, c->err);
}

static void *take_kept(tn_call *c, size_t size)
{
    tn_executor *e = c->host_data;
    return tn_run_take(e->run, &e->run->kept, size, c->err);
}

static void release_late(tn_executor *e, tn_place *place)
{
    if (place->block)
        tn_spares_put(&e->spares, place->block, place->size);
    place->block = NULL;
}

static tn_status place_outside(const tn_executor *e, tn_tensor *out, tn_error *err)
{
    TN_TRY(tn_limit_check(e->run->memory + tn_byte_size(out), e->run->limits.max_memory,
                          "bytes of working memory", "max-memory", err));
    out->data = e->run->take_output(e->run->output_context, tn_byte_size(out));
    return out->data ? TN_OK : tn_out_of_memory(err);
}

static tn_status allocate_output(tn_call *c, int index)
{
    tn_executor *e = c->host_data;
    int slot = e->program->steps[e->current].outputs[index];
    tn_place *place = &e->places[slot];
    tn_tensor *out = c->out[index];
    TN_TRY(tn_check_output(c, index));
    if (place->timing != TN_LATE)
        return out->data && (place->timing == TN_EARLY || tn_byte_size(out) == place->size)
                   ? TN_OK
                   : tn_bad_data(c, "output %d is not of the size that was inferred", index);
    release_late(e, place);
    place->size = tn_byte_size(out);
    if (e->hands_over && tn_is_worth_handing_over(e->program, slot, out))
        return place_outside(e, out, c->err);
    out->data = place->block = tn_spares_take(&e->spares, e->run, place->size, c->err);
    e->holds_late = true;
    return out->data ? TN_OK : c->err->status;
}

static uint64_t random_seed(tn_call *c)
{
    return ++((tn_executor *)c->host_data)->run->random_state;
}

const tn_dim *tn_call_symbols(const tn_call *c)
{
    return ((const tn_executor *)c->host_data)->symbols;
}

static tn_status run_graph(tn_call *c, const tn_graph *graph, const tn_tensor *const *inputs,
                           const tn_tensor **outputs);

static const tn_host host = {take_scratch, take_kept, allocate_output, run_graph, random_seed};

/* ---- Making and freeing ---- */

static bool prepare_call(tn_executor *e, int index)
{
    const tn_program_step *step = &e->program->steps[index];
    const tn_node *node = step->node;
    tn_tensor **tensors = TN_NEW(&e->fixed, tn_tensor *, step->input_count + node->output_count);
    if (!tensors)
        return false;
    for (int i = 0; i < step->input_count; i++)
        tensors[i] = step->inputs[i] == TN_NO_SLOT ? NULL : &e->tensors[step->inputs[i]];
    for (int i = 0; i < node->output_count; i++)
        tensors[step->input_count + i] = &e->tensors[step->outputs[i]];
    e->steps[index].call = (tn_call){
        .node = node,
        .in = (const tn_tensor *const *)tensors,
        .out = tensors + step->input_count,
        .in_count = node->input_count,
        .out_count = node->output_count,
        .pool = e->run->pool,
        .host = &host,
        .host_data = e,
    };
    return true;
}

static bool prepare(tn_executor *e)
{
    const tn_program *program = e->program;
    size_t symbol_count = e->is_nested ? 0 : program->graph->module->dims.count;
    e->tensors = TN_NEW(&e->fixed, tn_tensor, program->slot_count);
    e->places = TN_NEW(&e->fixed, tn_place, program->slot_count);
    e->gaps = TN_NEW(&e->fixed, tn_gap, program->slot_count + 1);
    e->steps = TN_NEW(&e->fixed, tn_step_state, program->step_count);
    e->children = TN_NEW(&e->fixed, tn_executor *, program->subprogram_count);
    e->symbols = TN_NEW(&e->fixed, tn_dim, symbol_count);
    if (!e->tensors || !e->places || !e->gaps || !e->steps || !e->children || !e->symbols)
        return false;
    for (int i = program->input_count; i < program->slot_count; i++)
        if (!program->slots[i].value->producer) {
            e->tensors[i] = program->slots[i].value->tensor;
            e->places[i].timing = TN_EARLY;
        }
    for (int i = 0; i < program->step_count; i++)
        if (!prepare_call(e, i))
            return false;
    return true;
}

static tn_status create(const tn_program *program, tn_run *run, bool is_nested, tn_executor **out,
                        tn_error *err)
{
    tn_executor *e = calloc(1, sizeof *e);
    if (e)
        *e = (tn_executor){.program = program, .run = run, .is_nested = is_nested};
    *out = e && prepare(e) ? e : NULL;
    if (*out)
        return TN_OK;
    if (e)
        tn_arena_free(&e->fixed);
    free(e);
    return tn_out_of_memory(err);
}

tn_status tn_executor_create(const tn_program *program, tn_run *run, tn_executor **out,
                             tn_error *err)
{
    return create(program, run, false, out, err);
}

static void release_all_late(tn_executor *e)
{
    for (int i = 0; e->holds_late && i < e->program->slot_count; i++)
        release_late(e, &e->places[i]);
    e->holds_late = false;
}

void tn_executor_trim(tn_executor *e)
{
    for (int i = 0; i < e->program->subprogram_count; i++) {
        tn_executor_free(e->children[i]);
        e->children[i] = NULL;
    }
    release_all_late(e);
    tn_spares_free(&e->spares, e->run);
    tn_run_free_arena(e->run, &e->early);
    tn_run_free_arena(e->run, &e->scratch);
    tn_run_release(e->run, e->block, e->capacity);
    e->block = NULL;
    e->is_bound = false;
}

void tn_executor_free(tn_executor *e)
{
    if (!e)
        return;
    tn_executor_trim(e);
    tn_arena_free(&e->fixed);
    free(e);
}

/* ---- Running ---- */

static tn_status place_outputs(tn_executor *e, tn_call *c, tn_timing timing)
{
    const int *slots = e->program->steps[e->current].outputs;
    for (int i = 0; i < c->out_count && !(c->node->op->flags & TN_OP_VIEW); i++) {
        const tn_place *place = &e->places[slots[i]];
        bool is_known = tn_shape_is_known(c->out[i]);
        if (timing == TN_LATE) {
            TN_TRY(is_known ? allocate_output(c, i) : TN_OK);
        } else if (is_known && tn_byte_size(c->out[i]) == place->size && place->is_outside) {
            TN_TRY(place_outside(e, c->out[i], c->err));
        } else if (is_known && tn_byte_size(c->out[i]) == place->size) {
            c->out[i]->data = e->block + place->offset;
            TN_UNPOISON(c->out[i]->data, place->size);
        } else {
            return tn_bad_data(c, "output %d is not of the size that was planned", i);
        }
    }
    return TN_OK;
}

static tn_status run_step(tn_executor *e, tn_error *err)
{
    tn_step_state *state = &e->steps[e->current];
    bool is_observed = e->run->on_step && !e->is_nested;
    double start_ms = is_observed ? tn_now_ms() : 0;
    state->call.err = err;
    if (state->timing == TN_LATE || state->reads_data)
        TN_TRY(tn_infer_step(e));
    TN_TRY(place_outputs(e, &state->call, state->timing));
    TN_TRY(tn_run_kernel(e));
    return is_observed ? tn_report_step(e, start_ms, err) : TN_OK;
}

static tn_status run_steps(tn_executor *e, tn_error *err)
{
    const tn_program *program = e->program;
    for (e->current = 0; e->current < program->step_count; e->current++) {
        tn_status status = e->steps[e->current].timing == TN_EARLY ? TN_OK : run_step(e, err);
        if (status != TN_OK) {
            e->is_bound = false; /* a failed inference may have left a shape unknown */
            return tn_blame_step(e, status, err);
        }
        for (int slot = program->steps[e->current].first_freed; e->holds_late && slot != TN_NO_SLOT;
             slot = program->slots[slot].next_freed)
            release_late(e, &e->places[slot]);
    }
    return TN_OK;
}

/* Takes an input's shape, but not yet its data: the binding must hold for any. */
static void take_shape(tn_executor *e, int index, const tn_tensor *given)
{
    const tn_tensor *declared = &e->program->slots[index].value->tensor;
    tn_tensor *own = &e->tensors[index];
    if (!tn_shape_same(own, given) || own->is_absent != given->is_absent)
        e->is_bound = false;
    *own = (tn_tensor){.dtype = declared->dtype,
                       .is_sequence = declared->is_sequence,
                       .is_optional = declared->is_optional,
                       .is_absent = given->is_absent};
    tn_set_shape(own, given->rank, given->dims);
}

static tn_status bind_shapes(tn_executor *e, tn_error *err)
{
    release_all_late(e);
    return e->is_bound ? TN_OK : tn_bind(e, err);
}

tn_status tn_execute(tn_executor *e, const tn_tensor *inputs, tn_error *err)
{
    tn_error unread;
    err = err ? err : &unread;
    TN_TRY(tn_bind_symbols(e->program->graph, inputs, e->symbols, err));
    for (int i = 0; i < e->program->input_count; i++)
        take_shape(e, i, &inputs[i]);
    e->is_bound &= e->hands_over == (e->run->take_output != NULL);
    TN_TRY(bind_shapes(e, err));
    for (int i = 0; i < e->program->input_count; i++)
        e->tensors[i].data = inputs[i].data;
    return run_steps(e, err);
}

static tn_status run_graph(tn_call *c, const tn_graph *graph, const tn_tensor *const *inputs,
                           const tn_tensor **outputs)
{
    tn_executor *owner = c->host_data;
    int index = owner->program->steps[owner->current].first_subprogram;
    while (owner->program->subprograms[index]->graph != graph)
        index++;
    const tn_program *program = owner->program->subprograms[index];
    if (!owner->children[index])
        TN_TRY(create(program, owner->run, true, &owner->children[index], c->err));

    tn_executor *e = owner->children[index];
    for (int i = 0; i < program->input_count; i++)
        if (inputs[i]) /* a capture that nothing reads is left out */
            take_shape(e, i, inputs[i]);
    TN_TRY(bind_shapes(e, c->err));
    for (int i = 0; i < program->input_count; i++)
        e->tensors[i].data = inputs[i] ? inputs[i]->data : NULL;
    TN_TRY(run_steps(e, c->err));
    for (int i = 0; i < tn_output_count(graph); i++)
        outputs[i] = tn_executor_output(e, i);
    return TN_OK;
}

const tn_tensor *tn_executor_output(const tn_executor *e, int index)
{
    return &e->tensors[e->program->outputs[index]];
}
