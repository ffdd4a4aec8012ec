/* Infers a trace, and holds it to the shapes that its file declares.
 *
 * Two things have to be worked out: the shapes that an unknown primitive gives, and lost steps.
 * Where a slice takes a single element of an axis, MLX sets the
 * step to 1 and leaves the stop as it was, so x[0:2:2] is exported as x[0:2]. */
#include <string.h>

#include "base/options.h"
#include "mlx/trace.h"
#include "ops/infer.h"

/* A lost step is at least the length of the range, and larger steps than this are rare. */
#define MOST_LOST_STEP 8
#define MOST_SUSPECTS 16
/* Nodes to look at for the shape of an unknown primitive's result. */
#define MOST_VISITS 32

/* A range on an axis of some size. Slices that share all three come from the same expression. */
typedef struct range {
    int64_t start, stop, size;
} range;

typedef struct reading {
    const range *single; /* taken as one element; may be NULL */
    bool is_strict;      /* operands must have one shape, as they do in whatever MLX wrote */
    range suspects[MOST_SUSPECTS];
    int suspect_count;
} reading;

tn_status tn_mlx_check_declared(const tn_tensor *declared, const tn_tensor *found, tn_error *err)
{
    bool has_shapes = tn_shape_is_known(declared) && tn_shape_is_known(found);
    if ((found->dtype && found->dtype != declared->dtype) ||
        (has_shapes && !tn_shape_same(declared, found)))
        return tn_mlx_malformed(err, "it is declared as %s, but is %s",
                                tn_tensor_label(NULL, declared).text,
                                tn_tensor_label(NULL, found).text);
    return TN_OK;
}

static void suspect(reading *r, range found)
{
    int64_t stop = found.stop < 0 ? found.stop + found.size : TN_MIN(found.stop, found.size);
    if (stop - found.start == 1 || stop - found.start > MOST_LOST_STEP || stop == found.start)
        return;
    for (int i = 0; i < r->suspect_count; i++)
        if (memcmp(&r->suspects[i], &found, sizeof found) == 0)
            return;
    if (r->suspect_count < MOST_SUSPECTS)
        r->suspects[r->suspect_count++] = found;
}

/* Sets the stops from `written`, and corrects those that are known to stand for one element. */
static void read_stops(reading *r, const tn_node *node, const int64_t *written)
{
    size_t counts[3];
    const int64_t *starts = tn_attr_ints(node, "starts", &counts[0]);
    int64_t *stops = (int64_t *)tn_attr_ints(node, "stops", &counts[1]);
    const int64_t *steps = tn_attr_ints(node, "steps", &counts[2]);
    const tn_tensor *x = &node->inputs[0]->tensor;
    const tn_tensor *told =
        tn_input(node, 1) ? &node->inputs[1]->tensor : node->outputs[0]->declared;
    for (int i = 0; i < x->rank && (size_t)i < TN_MIN(counts[0], TN_MIN(counts[1], counts[2]));
         i++) {
        range own = {starts[i], stops[i] = written[i], x->dims[i]};
        if (steps[i] != 1 || own.start < 0 || own.start >= own.size)
            continue;
        bool is_told = told && told->rank == x->rank;
        /* A stop before the beginning is that of a reversed axis. */
        if (is_told
                ? told->dims[i] == 1
                : own.stop == -own.size - 1 || (r->single && !memcmp(r->single, &own, sizeof own)))
            stops[i] = own.start + 1;
        else if (!is_told && !r->single)
            suspect(r, own);
    }
}

static bool shape_if_told(const tn_value *value, tn_tensor *out)
{
    const tn_node *spread = tn_mlx_made_by(value, "Broadcast");
    const tn_attr *shape = spread ? tn_attr_given(spread, "shape") : NULL;
    const tn_tensor *told =
        value->declared && value->declared->rank >= 0 ? value->declared : &value->tensor;
    if (!shape && value->is_constant && !value->producer)
        return false; /* a graph that was written by hand may leave its Broadcast out */
    if (shape && shape->count <= TN_MAX_RANK)
        tn_set_shape(out, (int)shape->count, shape->ints);
    else
        tn_set_shape(out, told->rank, told->dims);
    return tn_shape_is_known(out) && tn_shape_check(out, NULL) == TN_OK;
}

/* All that an element-wise node touches has one shape, so any of it tells that of `value`. */
static bool shape_from_readers(const tn_value *value, int *visits, tn_tensor *out)
{
    for (const tn_use *use = value->uses; use && (*visits)++ < MOST_VISITS; use = use->next) {
        const tn_node *node = use->node;
        if (!tn_mlx_is_elementwise(node))
            continue;
        for (int i = 0; i < node->input_count; i++)
            if (shape_if_told(node->inputs[i], out))
                return true;
        if (shape_if_told(node->outputs[0], out) ||
            shape_from_readers(node->outputs[0], visits, out))
            return true;
    }
    return false;
}

/* A wrong guess could only turn the refusal of that primitive into another. */
static tn_status guess_unknown_shapes(const tn_node *node, tn_error *err)
{
    for (int i = 0; i < node->output_count; i++) {
        tn_value *value = node->outputs[i];
        tn_tensor guess = value->declared ? *value->declared : value->tensor;
        if (guess.rank >= 0 || !shape_from_readers(value, &(int){0}, &guess))
            continue;
        value->declared = tn_arena_copy(&node->graph->module->arena, &guess, sizeof guess);
        if (!value->declared)
            return tn_out_of_memory(err);
        value->is_assured = true;
    }
    return TN_OK;
}

static tn_status infer_node(const reading *r, tn_node *node, tn_error *err)
{
    if (!node->op)
        TN_TRY(guess_unknown_shapes(node, err));
    TN_TRY(tn_infer_node(node, err));
    for (int i = 0; r->is_strict && tn_mlx_is_elementwise(node) && i < node->input_count; i++)
        if (tn_shape_is_known(&node->outputs[0]->tensor) &&
            !tn_shape_same(&node->inputs[i]->tensor, &node->outputs[0]->tensor))
            return tn_mlx_malformed(err, "its operands differ in shape");
    for (int i = 0; i < node->output_count; i++) {
        const tn_value *value = node->outputs[i];
        tn_status status =
            value->declared ? tn_mlx_check_declared(value->declared, &value->tensor, err) : TN_OK;
        if (status != TN_OK)
            return tn_wrap(err, status, "the output '%s'", value->name);
    }
    return TN_OK;
}

static tn_status infer_all(reading *r, tn_graph *graph, const int64_t *const *stops, tn_error *err)
{
    for (tn_node *node = graph->first; node; node = node->next) {
        if (stops[node->id])
            read_stops(r, node, stops[node->id]);
        tn_status status = infer_node(r, node, err);
        if (status != TN_OK)
            return tn_wrap(err, status, "%s", tn_node_label(node).text);
    }
    return TN_OK;
}

/* The one suspect that makes all shapes agree when it is taken as a single element, or NULL. */
static const range *find_lost_step(const reading *first, tn_graph *graph,
                                   const int64_t *const *stops)
{
    const range *found = NULL;
    for (int i = 0; i < first->suspect_count; i++) {
        reading trial = {&first->suspects[i], .is_strict = true};
        if (infer_all(&trial, graph, stops, NULL) != TN_OK)
            continue;
        if (found)
            return NULL;
        found = trial.single;
    }
    return found;
}

tn_status tn_mlx_infer_trace(tn_graph *graph, tn_arena *scratch, tn_error *err)
{
    tn_graph_number(graph);
    const int64_t **stops = TN_NEW(scratch, const int64_t *, graph->node_count); /* as written */
    if (!stops)
        return tn_out_of_memory(err);
    for (const tn_node *node = graph->first; node; node = node->next) {
        const tn_attr *attr = tn_attr_given(node, "stops");
        if (attr &&
            !(stops[node->id] = tn_arena_copy(scratch, attr->ints, attr->count * sizeof(int64_t))))
            return tn_out_of_memory(err);
    }
    reading first = {.is_strict = true};
    tn_status status = infer_all(&first, graph, stops, err);
    if (status != TN_INVALID_MODEL)
        return status;

    reading last = {.single = find_lost_step(&first, graph, stops)};
    if (last.single)
        tn_note(graph->module->options,
                "the slice %" PRId64 ":%" PRId64
                " has lost its step in the export; the other shapes "
                "show that it takes one element",
                last.single->start, last.single->stop);
    return infer_all(&last, graph, stops, err);
}
