/* Running two sides on the same samples and measuring where they part ways. */
#include "tools/side_by_side.h"

#include <math.h>
#include <string.h>

#include "base/options.h"
#include "report/detections.h"
#include "report/raw_head.h"
#include "session/sample_run.h"

typedef struct duel {
    tn_comparison *result;
    const tn_graph *whole; /* the first side's */
    tn_arena *arena;       /* the first module's */
    tn_sample_run runs[2];
    tn_map by_name;       /* to tn_compared */
    tn_arena sample;      /* what the first side computed for the current sample */
    tn_array **first_saw; /* by tensor */
    size_t *partners;     /* for each pair of outputs, its index on each side */
    tn_detector detector;
    tn_raw_head head;
    size_t classes, stray_labels; /* the latter name none of the former */
    bool failed;                  /* out of memory */
} duel;

/* ---- The tensors that both sides name ---- */

typedef tn_status (*value_visit)(duel *d, const tn_value *value, void *context, tn_error *err);

static tn_status each_value(duel *d, const tn_side *side, value_visit visit, void *context,
                            tn_error *err)
{
    for (int part = 0; part < TN_MOST_STAGES; part++)
        for (const tn_node *node = side->parts[part] ? side->parts[part]->first : NULL; node;
             node = node->next)
            for (int i = 0; i < node->output_count; i++)
                if (!node->outputs[i]->is_constant)
                    TN_TRY(visit(d, node->outputs[i], context, err));
    return TN_OK;
}

static tn_status note_name(duel *d, const tn_value *value, void *names, tn_error *err)
{
    return !value->name || tn_map_put(names, value->name, d) ? TN_OK : tn_out_of_memory(err);
}

/* A layer is known by the node with weights, not by the activation that follows it. */
static const tn_node *layer_of(const tn_value *value, const tn_map *shared)
{
    const tn_node *node = value->producer;
    const tn_value *input = tn_input(node, 0);
    bool is_activation = tn_is(node, "Relu") || tn_is(node, "Clip");
    return is_activation && input->producer && !(input->name && tn_map_get(shared, input->name))
               ? input->producer
               : node;
}

static tn_status list_if_shared(duel *d, const tn_value *value, void *names, tn_error *err)
{
    if (!value->name || !tn_map_get(names, value->name) || tn_map_get(&d->by_name, value->name))
        return TN_OK;
    const tn_node *node = layer_of(value, names);
    const tn_origin *origin = node->origin;
    tn_compared *tensor = &d->result->tensors[d->result->tensor_count++];
    *tensor = (tn_compared){.name = value->name,
                            .node = origin && origin->name ? origin->name : node->name,
                            .op = origin ? origin->type : node->type};
    return tn_map_put(&d->by_name, value->name, tensor) ? TN_OK : tn_out_of_memory(err);
}

static tn_status find_shared(duel *d, const tn_side sides[2], tn_error *err)
{
    tn_map names = {.arena = d->arena};
    TN_TRY(each_value(d, &sides[1], note_name, &names, err));
    d->result->tensors = TN_NEW(d->arena, tn_compared, names.count);
    d->first_saw = TN_NEW(d->arena, tn_array *, names.count);
    if (!d->result->tensors || !d->first_saw)
        return tn_out_of_memory(err);
    return each_value(d, &sides[0], list_if_shared, &names, err);
}

/* `noises` maps the address of a value that is not compared to the noise that it carries. */
static double noise_of(const duel *d, const tn_map *noises, const tn_value *value)
{
    const tn_compared *tensor = value && value->name ? tn_map_get(&d->by_name, value->name) : NULL;
    uintptr_t key = (uintptr_t)value;
    const double *carried = tn_map_find(noises, &key, sizeof key);
    return tensor ? tn_noise_ratio(&tensor->difference) : carried ? *carried : 0;
}

static tn_status attribute_noise(duel *d, const tn_value *value, void *noises, tn_error *err)
{
    double incoming = 0;
    for (int i = 0; i < value->producer->input_count; i++)
        incoming = fmax(incoming, noise_of(d, noises, value->producer->inputs[i]));
    tn_compared *tensor = value->name ? tn_map_get(&d->by_name, value->name) : NULL;
    if (tensor)
        tensor->added_noise = tn_noise_ratio(&tensor->difference) - incoming;
    uintptr_t key = (uintptr_t)value;
    double *kept = tn_arena_copy(d->arena, &incoming, sizeof incoming);
    return kept && tn_map_store(noises, &key, sizeof key, kept) ? TN_OK : tn_out_of_memory(err);
}

/* ---- Watching the runs ---- */

static tn_array *copy_array(tn_arena *arena, const tn_array *array)
{
    size_t count = tn_array_count(array);
    bool is_sequence = array->kind == TN_ARRAY_SEQUENCE;
    tn_array *copy = tn_arena_copy(arena, array, sizeof *array);
    if (!copy ||
        !(copy->shape =
              tn_arena_copy(arena, array->shape, (size_t)array->rank * sizeof(int64_t))) ||
        !(copy->data =
              tn_arena_copy(arena, array->data,
                            count * (is_sequence ? sizeof *array : tn_dtype_size(array->dtype)))))
        return NULL;
    /* Strings and the elements of a sequence's items last until that side's next run. */
    return copy;
}

static bool watch_first(void *context, const tn_step *step)
{
    duel *d = context;
    const tn_compared *tensor = tn_map_get(&d->by_name, step->output_names[0]);
    if (tensor &&
        !(d->first_saw[tensor - d->result->tensors] = copy_array(&d->sample, &step->outputs[0])))
        d->failed = true;
    return true;
}

static bool watch_second(void *context, const tn_step *step)
{
    duel *d = context;
    tn_compared *tensor = tn_map_get(&d->by_name, step->output_names[0]);
    tn_array **seen = tensor ? &d->first_saw[tensor - d->result->tensors] : NULL;
    if (seen && *seen) {
        tn_difference_add(&tensor->difference, *seen, &step->outputs[0]);
        *seen = NULL;
    }
    return true;
}

static tn_status tap_shared(duel *d, tn_graph *graph, tn_error *err)
{
    const char **names = TN_NEW(&graph->module->arena, const char *, tn_graph_number(graph));
    if (!names)
        return tn_out_of_memory(err);
    for (const tn_node *node = graph->first; node; node = node->next)
        for (int i = 0; i < node->output_count; i++) {
            const tn_value *value = node->outputs[i];
            names[value->id] =
                value->name && tn_map_get(&d->by_name, value->name) ? value->name : NULL;
        }
    return tn_add_taps(graph, names, false, err);
}

static tn_status open_side(duel *d, const tn_side *side, int index, tn_error *err)
{
    tn_graph *copies[TN_MOST_STAGES] = {0};
    for (int part = 0; part < TN_MOST_STAGES; part++) {
        if (side->parts[part] && !(copies[part] = tn_graph_clone(side->parts[part])))
            return tn_out_of_memory(err);
        if (copies[part])
            TN_TRY(tap_shared(d, copies[part], err));
    }
    TN_TRY(tn_sample_run_open(&d->runs[index], side->whole, copies, TN_MOST_STAGES, err));
    if (d->result->tensor_count > 0)
        tn_session_observe(d->runs[index].session, index == 0 ? watch_first : watch_second, d);
    return TN_OK;
}

/* ---- Outputs, paired by name or else by position ---- */

static tn_status pair_outputs(duel *d, tn_error *err)
{
    const tn_model *first = d->runs[0].model, *second = d->runs[1].model;
    tn_comparison *result = d->result;
    result->output_names = TN_NEW(d->arena, const char *, first->output_count);
    result->outputs = TN_NEW(d->arena, tn_difference, first->output_count);
    d->partners = TN_NEW(d->arena, size_t, 2 * first->output_count);
    if (!result->output_names || !result->outputs || !d->partners)
        return tn_out_of_memory(err);
    for (size_t i = 0; i < first->output_count; i++) {
        size_t at = 0;
        while (at < second->output_count &&
               strcmp(second->outputs[at].name, first->outputs[i].name) != 0)
            at++;
        if (at == second->output_count && first->output_count != second->output_count)
            continue;
        d->partners[2 * result->output_count] = i;
        d->partners[2 * result->output_count + 1] = at < second->output_count ? at : i;
        result->output_names[result->output_count++] = first->outputs[i].name;
    }
    if (result->output_count == 0 && result->tensor_count == 0)
        return tn_fail(err, TN_INVALID_ARGUMENT, "the two models have no tensor name in common");
    result->are_detections &= result->output_count == first->output_count;
    return TN_OK;
}

static bool is_detection(const duel *d, int output)
{
    const tn_detector *detector = &d->detector;
    return d->result->are_detections && !d->result->are_decoded &&
           (output == detector->boxes || output == detector->scores || output == detector->classes);
}

static tn_status score_raw_head(duel *d, tn_array *const outputs[2], int64_t label, tn_error *err)
{
    static const tn_detector rows = {0, TN_NO_OUTPUT, TN_NO_OUTPUT};
    tn_comparison *result = d->result;
    if (result->outputs[0].shapes_differ || outputs[0]->rank != 3 ||
        (size_t)outputs[0]->shape[2 - d->head.has_anchors_last] < 4 + d->head.score_count)
        return TN_OK;
    result->labelled += label >= 0;
    for (int64_t picture = 0; picture < outputs[0]->shape[0]; picture++) {
        tn_array boxes[2];
        for (int side = 0; side < 2; side++) {
            if (!tn_decode_boxes(&d->sample, &d->head, outputs[side], (size_t)picture,
                                 &boxes[side]))
                return tn_out_of_memory(err);
            result->right[side] +=
                picture == 0 && label >= 0 && label == tn_best_detection(&rows, &boxes[side]);
        }
        if (!tn_match_detections(&rows, &boxes[0], &boxes[1], &(tn_difference){0}, &result->agreed,
                                 &result->agreement_total))
            return tn_out_of_memory(err);
    }
    return TN_OK;
}

static tn_status score_outputs(duel *d, int64_t label, tn_error *err)
{
    tn_comparison *result = d->result;
    size_t count = result->output_count;
    tn_array *outputs[] = {TN_NEW(&d->sample, tn_array, count),
                           TN_NEW(&d->sample, tn_array, count)};
    if (!outputs[0] || !outputs[1] || d->failed)
        return tn_out_of_memory(err);
    for (size_t i = 0; i < count; i++) {
        for (int side = 0; side < 2; side++)
            outputs[side][i] = *tn_session_output(d->runs[side].session, d->partners[2 * i + side]);
        if (!is_detection(d, (int)i))
            tn_difference_add(&result->outputs[i], &outputs[0][i], &outputs[1][i]);
    }
    if (count == 0)
        return TN_OK;
    if (result->sample_count == 0 && !result->are_detections &&
        tn_find_raw_head(d->whole, outputs[0], &d->head))
        result->are_detections = result->are_decoded = true;
    if (result->are_decoded)
        return score_raw_head(d, outputs, label, err);
    if (!result->are_detections)
        tn_count_top1(outputs[0], outputs[1], &result->agreed, &result->agreement_total);
    else if (!tn_match_detections(&d->detector, outputs[0], outputs[1], result->outputs,
                                  &result->agreed, &result->agreement_total))
        return tn_out_of_memory(err);
    result->labelled += label >= 0;
    size_t classes = result->are_detections ? 0 : tn_class_count(outputs[0]);
    if (classes > 0 && label >= (int64_t)classes) {
        d->classes = classes;
        d->stray_labels++;
    }
    for (int side = 0; side < 2 && label >= 0; side++)
        result->right[side] +=
            label == (result->are_detections ? tn_best_detection(&d->detector, outputs[side])
                                             : tn_predicted_class(outputs[side]));
    return TN_OK;
}

static tn_status fight(duel *d, const tn_side sides[2], const tn_sample_set *samples,
                       bool by_tensor, tn_error *err)
{
    tn_comparison *result = d->result;
    result->are_detections = tn_find_detector(sides[0].whole, &d->detector);
    if (by_tensor)
        TN_TRY(find_shared(d, sides, err));
    for (int i = 0; i < 2; i++)
        TN_TRY(open_side(d, &sides[i], i, err));
    TN_TRY(pair_outputs(d, err));
    for (size_t i = 0; i < samples->count; i++) {
        size_t place = tn_sample_place(samples, i);
        int64_t label = -1;
        tn_arena_reset(&d->sample);
        for (size_t j = 0; j < result->tensor_count; j++)
            d->first_saw[j] = NULL;
        TN_TRY(tn_sample_run_fetch(&d->runs[0], samples->first + place, &label, err));
        TN_TRY(tn_sample_run_execute(&d->runs[0], &d->runs[0], place, err));
        TN_TRY(tn_sample_run_execute(&d->runs[1], &d->runs[0], place, err));
        TN_TRY(score_outputs(d, label, err));
        result->sample_count++;
        result->also_calibrated += tn_was_sample_seen(&result->calibrated_on, d->runs[0].inputs,
                                                      d->runs[0].model->input_count);
    }
    if (d->stray_labels > 0)
        tn_note(sides[0].whole->module->options,
                "the model's classes are 0 to %zu, and %zu of the labels lie above that and count "
                "as wrong; number the labels from 0, in the order of the model's scores",
                d->classes - 1, d->stray_labels);
    tn_map noises = {.arena = d->arena};
    return by_tensor ? each_value(d, &sides[0], attribute_noise, &noises, err) : TN_OK;
}

tn_status tn_run_side_by_side(const tn_side sides[2], const tn_sample_set *samples, bool by_tensor,
                              tn_comparison *result, tn_error *err)
{
    tn_module *module = sides[0].whole->module;
    if (samples->count == 0)
        return tn_fail(err, TN_INVALID_ARGUMENT, "a comparison needs samples, and none were given");
    duel d = {.result = result,
              .whole = sides[0].whole,
              .arena = &module->arena,
              .by_name.arena = &module->arena};
    tn_status status = fight(&d, sides, samples, by_tensor, err);
    tn_sample_run_close(&d.runs[0]);
    tn_sample_run_close(&d.runs[1]);
    tn_arena_free(&d.sample);
    return status;
}
