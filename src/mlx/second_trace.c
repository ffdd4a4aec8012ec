/* Merges two traces of one function. They are walked together from their outputs, because MLX
 * shares equal nodes, and so one trace may have a single node where the other has two. */
#include <string.h>

#include "graph/elements.h"
#include "graph/stored.h"
#include "mlx/layers.h"
#include "mlx/trace.h"
#include "mlx/varying.h"
#include "ops/constant.h"
#include "ops/infer.h"

/* How many times larger than both traces the merged graph may grow. */
#define MOST_GROWTH 4

#define differs(err, format, ...)                                                                  \
    tn_fail((err), TN_UNSUPPORTED, "the traces differ in more than sizes: " format, __VA_ARGS__)

/* A node of the merged graph, and those that it stands for. */
typedef struct pair {
    tn_node *merged;
    const tn_node *of[2];
    struct pair *next; /* in the list of those whose inputs are not paired yet */
} pair;

typedef struct merger {
    tn_module *module;
    tn_arena *scratch;
    tn_graph *graph, *of[2];
    tn_map leaves, pairs, by_merged, names, restored;
    pair *pending;
    tn_mlx_samples symbols, sizes;
} merger;

/* ---- Inputs ---------------------------------------------------------------------------------- */

static const char *name_axis(merger *m, const tn_value *input, int axis, const tn_json_value *names)
{
    const tn_json_value *given = names ? names->first : NULL;
    for (int i = 0; i < axis && given; i++)
        given = given->next;
    const char *name = given && given->length                 ? given->text
                       : axis == 0                            ? "batch"
                       : axis == 1 && input->tensor.rank <= 3 ? "sequence"
                                                              : NULL;
    for (int i = 0; i < m->symbols.count && name; i++)
        if (!strcmp(tn_dim_lookup(&m->module->dims, m->symbols.items[i].dim)->name, name))
            name = NULL;
    return name ? name : tn_arena_format(m->scratch, "%s_%d", input->name, axis);
}

/* Axes with the same two sizes share a symbol. */
static tn_status vary_axis(merger *m, tn_value *input, int axis, int64_t other,
                           const tn_json_value *description, tn_error *err)
{
    const tn_json_value *may_be_empty = tn_json_member(description, "may_be_empty");
    tn_dims *dims = &m->module->dims;
    tn_mlx_sample sample = {.at = {input->tensor.dims[axis], other}};
    if (sample.at[0] == 0 || other == 0)
        return differs(err, "the input '%s' is empty in one", input->name);
    sample.dim = tn_mlx_explain(dims, m->symbols.items, m->symbols.count, TN_MLX_SAME, sample.at);
    if (sample.dim == TN_DIM_UNKNOWN) {
        if (m->symbols.count == TN_MLX_MOST_VARYING)
            return differs(err, "more than %d sizes vary", TN_MLX_MOST_VARYING);
        const char *name = name_axis(m, input, axis, tn_json_member(description, "axis_names"));
        if (!name || (sample.dim = tn_dim_named(dims, name)) == TN_DIM_UNKNOWN)
            return tn_out_of_memory(err);
        tn_dim_lookup(dims, sample.dim)->least =
            !may_be_empty || may_be_empty->kind != TN_JSON_TRUE;
        tn_mlx_add_sample(&m->symbols, sample);
        tn_mlx_add_sample(&m->sizes, sample);
    }
    input->tensor.dims[axis] = sample.dim;
    return TN_OK;
}

static tn_status merge_input(merger *m, int index, const tn_json_value *description, tn_error *err)
{
    const tn_value *of[] = {m->of[0]->inputs[index], m->of[1]->inputs[index]};
    const tn_tensor *a = &of[0]->tensor, *b = &of[1]->tensor;
    if (a->dtype != b->dtype || a->rank != b->rank)
        return differs(err, "the input '%s' is %s and then %s", of[0]->name,
                       tn_tensor_label(NULL, a).text, tn_tensor_label(NULL, b).text);
    tn_value *input = tn_value_create(m->module, of[0]->name);
    if (!input || !tn_graph_add_input(m->graph, input) ||
        !tn_map_store(&m->leaves, (const void *)of, sizeof of, input))
        return tn_out_of_memory(err);
    input->tensor = *a;
    for (int axis = 0; axis < a->rank; axis++)
        if (a->dims[axis] != b->dims[axis])
            TN_TRY(vary_axis(m, input, axis, b->dims[axis], description, err));
    return TN_OK;
}

/* ---- Structure ------------------------------------------------------------------------------- */

static const char *describe(const tn_value *value)
{
    return value->producer ? value->producer->type : value->is_input ? "an input" : "a constant";
}

/* The input with an axis whose sizes are these two integers, as a cache's length is RoPE's offset.
 * Narrow types could not hold every size, and a float may be anything near one. */
static tn_value *input_measured_by(const merger *m, const tn_tensor *a, const tn_tensor *b,
                                   int64_t *axis)
{
    if (a->rank != 0 || b->rank != 0 || a->dtype != b->dtype ||
        !tn_dtype_in(a->dtype, TN_TYPES_INDEX))
        return NULL;
    for (int i = 0; i < m->graph->input_count; i++)
        for (*axis = 0; *axis < m->graph->inputs[i]->tensor.rank; ++*axis)
            if (m->of[0]->inputs[i]->tensor.dims[*axis] == tn_get_int(a, 0) &&
                m->of[1]->inputs[i]->tensor.dims[*axis] == tn_get_int(b, 0))
                return m->graph->inputs[i];
    return NULL;
}

static tn_status measure_input(merger *m, tn_value *const of[2], tn_value **out, tn_error *err)
{
    int64_t axis;
    tn_value *input = input_measured_by(m, &of[0]->tensor, &of[1]->tensor, &axis);
    if (!input)
        return differs(err,
                       "the constant '%s' changes. Both must have the same weights; pass a "
                       "number that depends on a size as an array",
                       of[0]->name ? of[0]->name : "of a layer");
    tn_node *node = tn_node_create(m->module, TN_MLX_DOMAIN, "NumberOfElements", 1, 1);
    if (!node || !tn_node_set_attr(m->module, node, tn_ints("axes", &axis, 1)) ||
        !tn_node_set_attr(m->module, node, tn_int("inverted", 0)) ||
        !tn_node_set_attr(m->module, node, tn_int("dtype", of[0]->tensor.dtype)))
        return tn_out_of_memory(err);
    node->opset = 1;
    tn_node_set_input(node, 0, input);
    tn_node_insert(m->graph, node, m->graph->first);
    *out = node->outputs[0];
    return tn_infer_node(node, err);
}

static tn_status pair_constants(merger *m, tn_value *const of[2], tn_value **out, tn_error *err)
{
    const tn_tensor *a = &of[0]->tensor, *b = &of[1]->tensor;
    const tn_stored *here = &of[0]->stored, *there = &of[1]->stored;
    bool is_shared = tn_is_stored(here) && here->bytes == there->bytes &&
                     here->store == there->store && here->offset == there->offset;
    for (int i = 0; i < 2 && !is_shared; i++)
        TN_TRY(tn_materialize(m->module, of[i], err));
    if (a->dtype == b->dtype && tn_shape_same(a, b) &&
        (is_shared || !memcmp(a->data, b->data, tn_byte_size(a))))
        *out = tn_constant_like(m->module, of[0]);
    else
        TN_TRY(measure_input(m, of, out, err));
    return *out && tn_map_store(&m->leaves, (const void *)of, 2 * sizeof(tn_value *), *out)
               ? TN_OK
               : tn_out_of_memory(err);
}

static tn_status add_pair(merger *m, const tn_node *const of[2], pair **out, tn_error *err)
{
    const tn_node *first = of[0];
    if (m->graph->node_count > MOST_GROWTH * (m->of[0]->node_count + m->of[1]->node_count))
        return differs(err, "%s", "their nodes are connected differently");
    pair *p = TN_NEW(m->scratch, pair, 1);
    tn_node *node = tn_node_create(m->module, first->domain, first->type, first->input_count,
                                   first->output_count);
    if (!p || !node || !tn_map_store(&m->pairs, (const void *)of, sizeof p->of, p) ||
        !tn_map_store(&m->by_merged, (const void *)&node, sizeof(tn_node *), p) ||
        !(node->origin = tn_arena_copy(&m->module->arena, first->origin, sizeof(tn_origin))))
        return tn_out_of_memory(err);
    node->opset = first->opset;
    for (int i = 0; i < node->output_count; i++) {
        const char *name = first->outputs[i]->name;
        if (!name || tn_map_get(&m->names, name))
            continue;
        node->outputs[i]->name = name;
        if (!tn_map_put(&m->names, name, node))
            return tn_out_of_memory(err);
    }
    *p = (pair){node, {of[0], of[1]}, m->pending};
    *out = m->pending = p;
    tn_node_insert(m->graph, node, m->graph->first);
    return TN_OK;
}

static bool may_be_left_out(const tn_node *node)
{
    return tn_mlx_is(node, "Slice") || tn_mlx_is(node, "Reshape") ||
           (tn_mlx_is(node, "Broadcast") && node->input_count == 1);
}

/* MLX leaves out a node that would change nothing. This puts one like `model` after `*value`, off
 * the graph. */
static tn_status restore(merger *m, tn_value **value, const tn_node *model, tn_error *err)
{
    const void *key[] = {*value, model};
    const tn_tensor *tensor = &(*value)->tensor;
    tn_node *node = tn_map_find(&m->restored, (const void *)key, sizeof key);
    if (node || tensor->rank < 0) {
        *value = node ? node->outputs[0] : *value;
        return TN_OK;
    }
    node = tn_node_create(m->module, model->domain, model->type, 1, 1);
    bool is_whole = node && tn_map_store(&m->restored, (const void *)key, sizeof key, node);
    for (int i = 0; i < model->attr_count && is_whole; i++) {
        const char *name = model->attrs[i].name;
        int64_t items[TN_MAX_RANK];
        for (int axis = 0; axis < tensor->rank; axis++)
            items[axis] = !strcmp(name, "starts")  ? 0
                          : !strcmp(name, "steps") ? 1
                                                   : tensor->dims[axis];
        is_whole = tn_node_set_attr(m->module, node, tn_ints(name, items, (size_t)tensor->rank));
    }
    if (!is_whole)
        return tn_out_of_memory(err);
    node->op = model->op;
    node->opset = model->opset;
    node->origin = model->origin;
    node->inputs[0] = *value;
    tn_set_like(&node->outputs[0]->tensor, tensor);
    *value = node->outputs[0];
    return TN_OK;
}

static tn_status pair_values(merger *m, tn_value *a, tn_value *b, tn_value **out, tn_error *err)
{
    if (may_be_left_out(a->producer) && !tn_mlx_is(b->producer, a->producer->type))
        TN_TRY(restore(m, &b, a->producer, err));
    else if (may_be_left_out(b->producer) && !tn_mlx_is(a->producer, b->producer->type))
        TN_TRY(restore(m, &a, b->producer, err));
    tn_value *of[] = {a, b};
    const tn_node *nodes[] = {a->producer, b->producer};
    *out = tn_map_find(&m->leaves, (const void *)of, sizeof of);
    if (*out)
        return TN_OK;
    if (!nodes[0] && !nodes[1] && !a->is_input && !b->is_input)
        return pair_constants(m, of, out, err);
    if (!nodes[0] || !nodes[1] || nodes[0]->op != nodes[1]->op ||
        strcmp(nodes[0]->type, nodes[1]->type) != 0 || a->output_index != b->output_index ||
        nodes[0]->input_count != nodes[1]->input_count ||
        nodes[0]->output_count != nodes[1]->output_count)
        return differs(err,
                       "'%s' comes from %s, and in the second from %s. Loops over a varying size "
                       "cannot be merged, and MLX leaves out nodes where a size is 1",
                       a->name ? a->name : "a tensor", describe(a), describe(b));
    pair *p = tn_map_find(&m->pairs, (const void *)nodes, sizeof nodes);
    if (!p)
        TN_TRY(add_pair(m, nodes, &p, err));
    *out = p->merged->outputs[a->output_index];
    return TN_OK;
}

static tn_status pair_everything(merger *m, tn_error *err)
{
    tn_value *value;
    for (int i = 0; i < tn_output_count(m->of[0]); i++) {
        TN_TRY(pair_values(m, tn_output(m->of[0], i), tn_output(m->of[1], i), &value, err));
        if (!tn_graph_add_output(m->graph, value, m->of[0]->output_names[i], NULL))
            return tn_out_of_memory(err);
    }
    while (m->pending) {
        const pair *p = m->pending;
        m->pending = p->next;
        for (int i = 0; i < p->merged->input_count; i++) {
            if (!p->of[0]->inputs[i])
                continue;
            TN_TRY(pair_values(m, p->of[0]->inputs[i], p->of[1]->inputs[i], &value, err));
            tn_node_set_input(p->merged, i, value);
        }
    }
    return tn_graph_sort(m->graph, err);
}

/* ---- Sizes in arguments ---------------------------------------------------------------------- */

static bool reshapes(const tn_node *node)
{
    return tn_mlx_is(node, "Reshape") || tn_mlx_is(node, "Unflatten");
}

/* The sample of an axis of a node's input; its numbers are equal if it cannot serve as one. */
static tn_mlx_sample sample_of(const merger *m, const pair *p, int input, int axis)
{
    tn_mlx_sample sample = {
        p->merged->inputs[input]->tensor.dims[axis],
        {p->of[0]->inputs[input]->tensor.dims[axis], p->of[1]->inputs[input]->tensor.dims[axis]}};
    tn_dim value = tn_mlx_evaluate(&m->module->dims, sample.dim, &m->symbols, 0);
    return tn_dim_is_number(value) && sample.at[0] >= 0 && sample.at[1] >= 0 ? sample
                                                                             : (tn_mlx_sample){0};
}

/* The size as an axis of the node's own first input. A bound of a slice may count from its end. */
static tn_dim explain_locally(merger *m, const pair *p, size_t position, const int64_t at[2])
{
    tn_dims *dims = &m->module->dims;
    const tn_value *x = tn_input(p->merged, 0);
    bool slices = tn_mlx_is(p->merged, "Slice") || tn_mlx_is(p->merged, "SliceUpdate");
    for (int axis = 0; x && axis < x->tensor.rank; axis++) {
        tn_mlx_sample own = sample_of(m, p, 0, axis);
        if (slices && (size_t)axis != position)
            continue;
        tn_dim same = tn_mlx_explain(dims, &own, 1, TN_MLX_SAME, at);
        if (same != TN_DIM_UNKNOWN)
            return same;
        tn_dim near = slices ? tn_mlx_explain(dims, &own, 1, TN_MLX_OFFSET, at) : TN_DIM_UNKNOWN;
        if (near != TN_DIM_UNKNOWN)
            return tn_mlx_agree(
                dims, near,
                tn_mlx_explain(dims, m->symbols.items, m->symbols.count, TN_MLX_SAME, at));
    }
    return TN_DIM_UNKNOWN;
}

static tn_dim explain(merger *m, const pair *p, size_t position, const int64_t at[2])
{
    tn_dim size = at[0] == at[1] ? at[0] : explain_locally(m, p, position, at);
    /* How a fraction rounds is not known, and only a reshape would fail on a wrong guess. */
    tn_mlx_relation last = reshapes(p->merged) ? TN_MLX_FRACTION : TN_MLX_OF_TWO;
    for (tn_mlx_relation r = TN_MLX_SAME; r <= last; r++) {
        if (size == TN_DIM_UNKNOWN)
            size = tn_mlx_explain(&m->module->dims, m->symbols.items, m->symbols.count, r, at);
        if (size == TN_DIM_UNKNOWN)
            size = tn_mlx_explain(&m->module->dims, m->sizes.items, m->sizes.count, r, at);
    }
    return size == TN_DIM_UNKNOWN ? tn_mlx_explain_sum(&m->module->dims, &m->symbols, at) : size;
}

/* The entry of a reshape that is better left to the element count; `count` if there is none. */
static size_t entry_to_leave_open(merger *m, const pair *p, const int64_t *a, const int64_t *b,
                                  size_t count)
{
    size_t open = count;
    for (size_t i = 0; i < count && reshapes(p->merged); i++) {
        int64_t at[] = {a[i], b[i]};
        if (a[i] == -1)
            return count;
        if (a[i] == b[i] || explain_locally(m, p, i, at) != TN_DIM_UNKNOWN)
            continue;
        tn_dim size = explain(m, p, i, at);
        if (open == count || size == TN_DIM_UNKNOWN || size == TN_DIM_INVALID)
            open = i;
    }
    return open;
}

static tn_status merge_sizes(merger *m, const pair *p, tn_attr *attr, const tn_attr *other,
                             tn_error *err)
{
    bool is_list = attr->kind == TN_ATTR_INTS;
    size_t count = is_list ? attr->count : 1;
    const int64_t *a = is_list ? attr->ints : &attr->i, *b = is_list ? other->ints : &other->i;
    tn_dim *sizes = TN_NEW(m->scratch, tn_dim, count);
    if (!sizes)
        return tn_out_of_memory(err);
    size_t open = entry_to_leave_open(m, p, a, b, count);
    for (size_t i = 0; i < count; i++) {
        sizes[i] = i == open ? -1 : explain(m, p, i, (int64_t[]){a[i], b[i]});
        if (sizes[i] == TN_DIM_UNKNOWN || sizes[i] == TN_DIM_INVALID)
            return tn_fail(err, TN_UNSUPPORTED,
                           "its argument '%s' holds %" PRId64 " and then %" PRId64 ", which %s",
                           attr->name, a[i], b[i],
                           sizes[i] == TN_DIM_UNKNOWN
                               ? "follows from no size of the model; keep that axis fixed"
                               : "could follow from two sizes; trace at sizes that are less alike");
    }
    *attr = is_list ? tn_ints(attr->name, sizes, count) : tn_int(attr->name, sizes[0]);
    return TN_OK;
}

static tn_status merge_arguments(merger *m, const pair *p, tn_error *err)
{
    const tn_mlx_primitive *primitive = tn_mlx_primitive_of(p->merged);
    if (p->of[0]->attr_count != p->of[1]->attr_count)
        return differs(err, "%s", "its arguments change");
    for (int i = 0; i < p->of[0]->attr_count; i++) {
        tn_attr attr = p->of[0]->attrs[i];
        const tn_attr *other = &p->of[1]->attrs[i];
        bool may_vary = primitive && tn_mlx_is_size_argument(primitive, attr.name) &&
                        attr.kind == other->kind && attr.kind != TN_ATTR_STRING &&
                        attr.count == other->count;
        /* With more inputs, a Broadcast takes its shape from them. */
        bool is_unread = tn_mlx_is(p->merged, "Broadcast") && p->merged->input_count > 1;
        if (!tn_attr_equal(&attr, other) && !is_unread) {
            if (!may_vary)
                return differs(err, "its argument '%s' changes", attr.name);
            TN_TRY(merge_sizes(m, p, &attr, other, err));
        }
        if (!tn_node_set_attr(m->module, p->merged, attr))
            return tn_out_of_memory(err);
    }
    return TN_OK;
}

/* A slice that is cut short only at sizes that the function does not take explains nothing. */
static bool is_clamped(const tn_dims *dims, tn_dim size)
{
    const tn_dim_info *info = tn_dim_lookup(dims, size);
    return info && info->op != TN_DIM_SYMBOL &&
           (info->op == TN_DIM_MIN || info->op == TN_DIM_MAX || is_clamped(dims, info->a) ||
            is_clamped(dims, info->b));
}

/* The merged node must give back the shapes of both traces. */
static tn_status check_output(merger *m, const pair *p, int index, tn_error *err)
{
    const tn_tensor *merged = &p->merged->outputs[index]->tensor;
    for (int axis = 0; axis < merged->rank; axis++) {
        tn_mlx_sample sample = {.dim = merged->dims[axis]};
        bool is_explained = true;
        for (int which = 0; which < 2; which++) {
            const tn_tensor *traced = &p->of[which]->outputs[index]->tensor;
            sample.at[which] = tn_mlx_evaluate(&m->module->dims, sample.dim, &m->symbols, which);
            is_explained &= sample.at[which] >= 0;
            if (traced->rank != merged->rank ||
                tn_dim_differs(sample.at[which], traced->dims[axis]))
                return differs(err, "the shape %s does not cover %s",
                               tn_tensor_label(&m->module->dims, merged).text,
                               tn_tensor_label(NULL, traced).text);
        }
        if (is_explained && !is_clamped(&m->module->dims, sample.dim))
            tn_mlx_add_sample(&m->sizes, sample);
    }
    return TN_OK;
}

static tn_status complete_node(merger *m, tn_node *node, tn_error *err)
{
    const pair *p = tn_map_find(&m->by_merged, (const void *)&node, sizeof(tn_node *));
    if (!p) /* it measures an input, and neither trace has it */
        return TN_OK;
    TN_TRY(merge_arguments(m, p, err));
    TN_TRY(tn_infer_node(node, err));
    for (int i = 0; i < node->output_count; i++)
        TN_TRY(check_output(m, p, i, err));
    return TN_OK;
}

static tn_status merge(merger *m, const tn_json_value *const *inputs, tn_error *err)
{
    if (m->of[0]->input_count != m->of[1]->input_count ||
        tn_output_count(m->of[0]) != tn_output_count(m->of[1]))
        return differs(err, "%s", "the number of inputs or outputs changes");
    for (int i = 0; i < m->of[0]->input_count; i++)
        TN_TRY(merge_input(m, i, inputs[i], err));
    TN_TRY(tn_mlx_find_layers(m->of[0], err));
    TN_TRY(tn_mlx_find_layers(m->of[1], err));
    TN_TRY(pair_everything(m, err));
    for (tn_node *node = m->graph->first; node; node = node->next) {
        tn_status status = complete_node(m, node, err);
        if (status != TN_OK)
            return tn_wrap(err, status, "%s", tn_node_label(node).text);
    }
    if (m->symbols.count == 0)
        return tn_fail(err, TN_INVALID_ARGUMENT,
                       "its inputs have the sizes of the first; trace it at another size");
    return TN_OK;
}

tn_status tn_mlx_merge_traces(tn_graph *first, tn_graph *second, const tn_json_value *const *inputs,
                              tn_arena *scratch, tn_graph **out, tn_error *err)
{
    merger *m = TN_NEW(scratch, merger, 1);
    tn_graph *graph = tn_graph_create(first->module, first->name);
    if (!m || !graph)
        return tn_out_of_memory(err);
    m->module = first->module;
    m->scratch = scratch;
    m->graph = graph;
    m->of[0] = first;
    m->of[1] = second;
    m->leaves.arena = m->pairs.arena = m->by_merged.arena = m->names.arena = m->restored.arena =
        scratch;
    TN_TRY(merge(m, inputs, err));
    *out = graph;
    return TN_OK;
}
