/* What the operators with subgraphs share. */
#include "ops/control/body.h"

#include <string.h>

#include "ops/infer.h"

/* More than all the passes make of a subgraph that is not deeply nested. */
#define MOST_FRESH_STARTS 32

tn_status tn_check_body(tn_call *c, const char *attr, int64_t input_count, int64_t output_count)
{
    const tn_graph *body = tn_attr_graph(c->node, attr);
    if (body->input_count == input_count && tn_output_count(body) == output_count &&
        body->capture_count == c->node->capture_count)
        return TN_OK;
    return tn_bad_node(
        c, "%s has %d inputs and %d outputs, but the node needs %" PRId64 " and %" PRId64, attr,
        body->input_count, tn_output_count(body), input_count, output_count);
}

void tn_describe_input(tn_call *c, tn_graph *body, int index, const tn_tensor *like)
{
    tn_tensor described = {0};
    tn_set_like(&described, like);
    described.is_absent = false;
    for (int i = 0; i < described.rank; i++)
        if (described.dims[i] == TN_DIM_UNKNOWN)
            described.dims[i] = tn_dim_fresh(c->dims);
    body->inputs[index]->tensor = described;
}

tn_status tn_infer_body(tn_call *c, const char *attr)
{
    tn_graph *body = tn_attr_graph(c->node, attr);
    tn_share_captures(c->node, body);
    tn_status status = tn_infer_graph(body, c->err);
    return status == TN_OK ? TN_OK : tn_wrap(c->err, status, "%s", attr);
}

bool tn_cover(tn_tensor *a, const tn_tensor *b)
{
    bool changed = b->is_optional && !a->is_optional;
    a->is_optional |= b->is_optional;
    a->is_absent = false;
    if (a->rank != b->rank) {
        changed |= a->rank >= 0;
        a->rank = TN_UNKNOWN_RANK;
    }
    for (int i = 0; i < a->rank; i++)
        if (a->dims[i] != b->dims[i] && a->dims[i] != TN_DIM_UNKNOWN) {
            a->dims[i] = TN_DIM_UNKNOWN;
            changed = true;
        }
    return changed;
}

static tn_status check_carried(tn_call *c, int index, const tn_tensor *in, const tn_tensor *out)
{
    bool is_typed = in->dtype != TN_UNDEFINED && out->dtype != TN_UNDEFINED;
    if (is_typed && (in->dtype != out->dtype || in->is_sequence != out->is_sequence))
        return tn_bad_node(c, "carried value %d enters the body as %s but leaves it as %s", index,
                           tn_tensor_label(c->dims, in).text, tn_tensor_label(c->dims, out).text);
    return TN_OK;
}

tn_status tn_count_retry(tn_call *c, tn_graph *body)
{
    tn_module *module = body->module;
    body->retries++;
    module->nodes_made += body->node_count;
    return tn_limit_check(module->nodes_made, module->limits.max_nodes,
                          "nodes, counting each pass over a subgraph", "max-nodes", c->err);
}

bool tn_starts_weak(const tn_graph *body)
{
    return body->retries >= MOST_FRESH_STARTS;
}

/* Forgets of `tensor` what `like` does not know. */
static void weaken_like(tn_tensor *tensor, const tn_tensor *like)
{
    tensor->is_optional |= like->is_optional;
    if (tensor->rank != like->rank)
        tensor->rank = TN_UNKNOWN_RANK;
    for (int i = 0; i < tensor->rank; i++)
        if (like->dims[i] == TN_DIM_UNKNOWN)
            tensor->dims[i] = TN_DIM_UNKNOWN;
}

static tn_status remember_weakened(tn_call *c, tn_graph *body, const tn_tensor *known, int count)
{
    if (!body->weakened && !(body->weakened = TN_NEW(&body->module->arena, tn_tensor, count)))
        return tn_out_of_memory(c->err);
    memcpy(body->weakened, known, (size_t)count * sizeof *known);
    return TN_OK;
}

tn_status tn_infer_recurrence(tn_call *c, int first_input, int first_output, int count)
{
    tn_graph *body = tn_attr_graph(c->node, "body");
    tn_tensor *known = tn_scratch(c, (size_t)count, sizeof *known);
    if (!known)
        return c->err->status;
    for (int i = 0; i < count; i++) {
        known[i] = body->inputs[first_input + i]->tensor;
        if (tn_starts_weak(body) && body->weakened) {
            weaken_like(&known[i], &body->weakened[i]);
            tn_describe_input(c, body, first_input + i, &known[i]);
        }
    }

    /* Each turn infers the whole body, nested loops included, so the turns are few. */
    for (int turn = 0;; turn++) {
        TN_TRY(tn_infer_body(c, "body"));
        bool changed = false;
        for (int i = 0; i < count; i++) {
            const tn_tensor *out = &tn_output(body, first_output + i)->tensor;
            TN_TRY(check_carried(c, i, &known[i], out));
            changed |= tn_cover(&known[i], out);
        }
        if (!changed)
            return TN_OK;
        for (int i = 0; i < count; i++) {
            if (turn >= 2)
                tn_set_rank(&known[i], turn >= 3 && !known[i].is_sequence ? -1 : known[i].rank);
            tn_describe_input(c, body, first_input + i, &known[i]);
        }
        TN_TRY(remember_weakened(c, body, known, count));
        TN_TRY(tn_count_retry(c, body));
    }
}

tn_status tn_read_condition(tn_call *c, const tn_tensor *condition, bool *value)
{
    if (condition->dtype != TN_BOOL || condition->is_sequence || tn_count(condition) != 1)
        return tn_bad_data(c, "the condition is %s, but must be a single bool",
                           tn_tensor_label(NULL, condition).text);
    *value = tn_get_int(condition, 0) != 0;
    return TN_OK;
}

tn_status tn_copy_to_output(tn_call *c, int index, const tn_tensor *from)
{
    tn_tensor *out = c->out[index];
    tn_set_like(out, from);
    out->is_optional = c->node->outputs[index]->tensor.is_optional;
    TN_TRY(tn_allocate_output(c, index));
    memcpy(out->data, from->data, tn_byte_size(out));
    return TN_OK;
}

tn_status tn_frame_open(tn_call *c, const char *attr, tn_frame *frame)
{
    const tn_graph *graph = tn_attr_graph(c->node, attr);
    size_t input_count = (size_t)graph->input_count + (size_t)graph->capture_count;
    const tn_tensor **tensors =
        tn_scratch(c, input_count + (size_t)tn_output_count(graph), sizeof(tn_tensor *));
    if (!tensors)
        return c->err->status;
    *frame = (tn_frame){graph, tensors, tensors + input_count};
    for (int i = 0; i < graph->capture_count; i++)
        tensors[graph->input_count + i] = c->in[c->in_count + i];
    return TN_OK;
}

tn_status tn_frame_run(tn_call *c, const tn_frame *frame)
{
    TN_TRY(tn_check_interrupt(c));
    return c->host->run_graph(c, frame->graph, frame->inputs, frame->outputs);
}

tn_held *tn_held_array(tn_call *c, int count)
{
    tn_held *held = tn_scratch(c, (size_t)count, sizeof *held);
    return held ? memset(held, 0, (size_t)count * sizeof *held) : NULL;
}

/* Scratch memory lasts for the whole call; doubling keeps its total in proportion. */
static tn_status make_room(tn_call *c, tn_held *held, size_t kept, size_t size)
{
    if (held->tensor.data && size <= held->capacity)
        return TN_OK;
    size_t capacity = TN_MAX(size, 2 * held->capacity);
    void *data = tn_scratch(c, 1, capacity);
    if (!data)
        return c->err->status;
    held->tensor.data = held->tensor.data ? memcpy(data, held->tensor.data, kept) : data;
    held->capacity = capacity;
    return TN_OK;
}

tn_status tn_hold(tn_call *c, tn_held *held, const tn_tensor *from)
{
    TN_TRY(make_room(c, held, 0, tn_byte_size(from)));
    tn_set_like(&held->tensor, from);
    memcpy(held->tensor.data, from->data, tn_byte_size(from));
    return TN_OK;
}

tn_status tn_hold_next(tn_call *c, tn_held *held, size_t index, const tn_tensor *item)
{
    if (index == 0)
        tn_set_like(&held->tensor, item);
    if (item->is_sequence || item->is_absent || !tn_shape_same(&held->tensor, item))
        return tn_bad_data(c, "a scan output is %s on turn %zu, but must stay a tensor like %s",
                           tn_tensor_label(NULL, item).text, index,
                           tn_tensor_label(NULL, &held->tensor).text);
    size_t size = tn_byte_size(item);
    TN_TRY(make_room(c, held, index * size, (index + 1) * size));
    memcpy((char *)held->tensor.data + index * size, item->data, size);
    return TN_OK;
}

tn_status tn_insert_axis(tn_call *c, tn_tensor *tensor, int64_t axis, tn_dim size)
{
    int at;
    if (tensor->is_sequence || tensor->is_optional)
        return tn_bad_node(c, "a scan output must be a tensor");
    if (tensor->rank < 0)
        return TN_OK;
    TN_TRY(tn_check_rank(c, tensor->rank + 1));
    TN_TRY(tn_check_axis(c, axis, tensor->rank + 1, &at));
    for (int i = tensor->rank++; i > at; i--)
        tensor->dims[i] = tensor->dims[i - 1];
    tensor->dims[at] = size;
    return TN_OK;
}

tn_status tn_stack_to_output(tn_call *c, int index, const tn_held *held, size_t count,
                             const tn_tensor *like, int64_t axis, bool reversed)
{
    tn_tensor *out = c->out[index];
    tn_set_like(out, count > 0 ? &held->tensor : like);
    if (out->rank < 0)
        tn_set_rank(out, TN_MAX(c->node->outputs[index]->tensor.rank - 1, 0));
    for (int i = 0; i < out->rank; i++)
        out->dims[i] = TN_MAX(out->dims[i], 0);
    TN_TRY(tn_insert_axis(c, out, axis, (tn_dim)count));
    TN_TRY(tn_allocate_output(c, index));

    int at = (int)(axis < 0 ? axis + out->rank : axis);
    size_t rows = tn_count(out) > 0 ? tn_count_between(out, 0, at) : 0;
    size_t run = tn_count_between(out, at + 1, out->rank) * tn_element_size(out);
    for (size_t row = 0; row < rows; row++)
        for (size_t i = 0; i < count; i++)
            memcpy((char *)out->data + (row * count + (reversed ? count - 1 - i : i)) * run,
                   (const char *)held->tensor.data + (i * rows + row) * run, run);
    return TN_OK;
}
