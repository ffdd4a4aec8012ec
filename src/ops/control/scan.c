/* Scan. Its body takes the states and one slice of each scan input, and gives the states and one
 * item of each scan output. */
#include <string.h>

#include "ops/builder.h"
#include "ops/control/body.h"

static int64_t setting(const tn_node *node, const char *attr, int index)
{
    size_t count;
    const int64_t *values = tn_attr_ints(node, attr, &count);
    return (size_t)index < count ? values[index] : 0;
}

static int state_count(const tn_call *c)
{
    return c->in_count - (int)tn_attr_int(c->node, "num_scan_inputs");
}

/* Gives the shape of one slice of a scan input and its axis, and merges its length. */
static tn_status describe_slice(tn_call *c, int index, tn_tensor *slice, int *axis, tn_dim *length)
{
    const tn_tensor *whole = c->in[index];
    *slice = (tn_tensor){0};
    tn_set_like(slice, whole);
    if (whole->rank < 0)
        return TN_OK;
    int64_t given = setting(c->node, "scan_input_axes", index - state_count(c));
    TN_TRY(tn_check_axis(c, given, whole->rank, axis));
    if (tn_dim_differs(*length, whole->dims[*axis]))
        return tn_bad_node(c, "the scan inputs have different lengths, %" PRId64 " and %" PRId64,
                           *length, whole->dims[*axis]);
    *length = tn_dim_merge(*length, whole->dims[*axis]);
    slice->rank--;
    for (int i = *axis; i < slice->rank; i++)
        slice->dims[i] = whole->dims[i + 1];
    return TN_OK;
}

static tn_status infer_scan(tn_call *c)
{
    if (!c->dims)
        return TN_OK;
    int64_t scanned = tn_attr_int(c->node, "num_scan_inputs");
    if (scanned < 1 || scanned > c->in_count || c->out_count < c->in_count - scanned)
        return tn_bad_node(c, "num_scan_inputs is %" PRId64 ", with %d inputs and %d outputs",
                           scanned, c->in_count, c->out_count);
    TN_TRY(tn_check_body(c, "body", c->in_count, c->out_count));
    tn_graph *body = tn_attr_graph(c->node, "body");
    int states = state_count(c), axis = 0;
    tn_dim length = TN_DIM_UNKNOWN;
    for (int i = 0; i < c->in_count; i++) {
        tn_tensor slice = *c->in[i];
        if (i >= states)
            TN_TRY(describe_slice(c, i, &slice, &axis, &length));
        tn_describe_input(c, body, i, &slice);
    }
    TN_TRY(tn_infer_recurrence(c, 0, 0, states));

    for (int i = 0; i < c->out_count; i++) {
        tn_tensor *out = c->out[i];
        tn_set_like(out, &tn_output(body, i)->tensor);
        if (i < states) {
            tn_cover(out, c->in[i]);
            continue;
        }
        /* With no turn at all, only fixed sizes are kept. */
        for (int j = 0; j < out->rank; j++)
            out->dims[j] = out->dims[j] >= 0 ? out->dims[j] : TN_DIM_UNKNOWN;
        TN_TRY(tn_insert_axis(c, out, setting(c->node, "scan_output_axes", i - states), length));
    }
    return TN_OK;
}

static void copy_slice(const tn_tensor *whole, int axis, size_t position, const tn_tensor *slice)
{
    size_t rows = tn_count(slice) > 0 ? tn_count_between(whole, 0, axis) : 0;
    size_t run = tn_count_between(whole, axis + 1, whole->rank) * tn_element_size(whole);
    for (size_t row = 0; row < rows; row++)
        memcpy((char *)slice->data + row * run,
               (const char *)whole->data + (row * (size_t)whole->dims[axis] + position) * run, run);
}

typedef struct scan {
    tn_frame frame;
    int states;
    tn_dim length;
    int *axes;       /* by input */
    tn_held *slices; /* by input */
    tn_held *held;   /* by output, and then a second set of states */
} scan;

static tn_status open_scan(tn_call *c, scan *s)
{
    *s = (scan){.states = state_count(c), .length = TN_DIM_UNKNOWN};
    TN_TRY(tn_frame_open(c, "body", &s->frame));
    if (!(s->axes = tn_scratch(c, (size_t)c->in_count, sizeof(int))) ||
        !(s->slices = tn_held_array(c, c->in_count)) ||
        !(s->held = tn_held_array(c, c->out_count + s->states)))
        return c->err->status;
    for (int i = 0; i < c->in_count; i++) {
        tn_tensor *slice = &s->slices[i].tensor;
        s->frame.inputs[i] = i < s->states ? c->in[i] : slice;
        if (i < s->states)
            continue;
        TN_TRY(describe_slice(c, i, slice, &s->axes[i], &s->length));
        if (!(slice->data = tn_scratch(c, 1, tn_byte_size(slice))))
            return c->err->status;
    }
    return TN_OK;
}

static tn_status take_turn(tn_call *c, const scan *s, size_t turn)
{
    for (int i = s->states; i < c->in_count; i++) {
        bool reversed = setting(c->node, "scan_input_directions", i - s->states);
        size_t position = reversed ? (size_t)s->length - 1 - turn : turn;
        copy_slice(c->in[i], s->axes[i], position, &s->slices[i].tensor);
    }
    TN_TRY(tn_frame_run(c, &s->frame));
    /* An output may be an input of the same turn, so states alternate between two sets. */
    tn_held *next = s->held + (turn % 2 ? c->out_count : 0);
    for (int i = 0; i < c->out_count; i++)
        TN_TRY(i < s->states ? tn_hold(c, &next[i], s->frame.outputs[i])
                             : tn_hold_next(c, &s->held[i], turn, s->frame.outputs[i]));
    for (int i = 0; i < s->states; i++)
        s->frame.inputs[i] = &next[i].tensor;
    return TN_OK;
}

static tn_status run_scan(tn_call *c)
{
    scan s;
    TN_TRY(open_scan(c, &s));
    for (size_t turn = 0; turn < (size_t)s.length; turn++)
        TN_TRY(take_turn(c, &s, turn));
    for (int i = 0; i < s.states; i++)
        TN_TRY(tn_copy_to_output(c, i, s.frame.inputs[i]));
    for (int i = s.states; i < c->out_count; i++)
        TN_TRY(tn_stack_to_output(c, i, &s.held[i], (size_t)s.length,
                                  &tn_output(s.frame.graph, i)->tensor,
                                  setting(c->node, "scan_output_axes", i - s.states),
                                  setting(c->node, "scan_output_directions", i - s.states)));
    return TN_OK;
}

/* The body of a scan over the batch: one later Scan of the node's own body. */
static tn_graph *wrap_body(tn_builder *b, const tn_node *node, tn_value **outputs)
{
    int input_count = node->input_count - 1;
    tn_graph *graph = tn_graph_create(b->module, "batch");
    bool made = graph != NULL;
    for (int i = 0; made && i < input_count + node->capture_count; i++) {
        const tn_tensor *outer = &node->inputs[1 + i]->tensor;
        tn_value *input = tn_value_create(b->module, NULL);
        made = input && (i < input_count ? tn_graph_add_input : tn_graph_add_capture)(graph, input);
        if (made) {
            tn_set_like(&input->tensor, outer);
            if (i < input_count && outer->rank > 0)
                tn_set_shape(&input->tensor, outer->rank - 1, outer->dims + 1);
        }
    }
    if (made) {
        tn_attr directions = tn_attr_of(node, "directions");
        directions.name = "scan_input_directions";
        tn_builder inner;
        tn_builder_append(&inner, graph, b->err);
        inner.origin = b->origin;
        tn_emit_control(
            &inner, "Scan", (tn_inputs){graph->inputs, input_count},
            (tn_inputs){graph->inputs + input_count, node->capture_count},
            TN_ATTRS(tn_attr_of(node, "body"), tn_attr_of(node, "num_scan_inputs"), directions),
            outputs, node->output_count);
        b->status = inner.status;
    }
    for (int i = 0; made && b->status == TN_OK && i < node->output_count; i++)
        made = tn_graph_add_output(graph, outputs[i],
                                   tn_output(tn_attr_graph(node, "body"), i)->name, NULL);
    if (!made)
        tn_builder_fail(b, TN_NO_MEMORY, "out of memory");
    return graph;
}

/* At opset 8 every input and output has a batch axis in front. */
static void scan_over_batch(tn_builder *b, const tn_node *node)
{
    if (node->input_count < 2)
        tn_builder_fail(b, TN_INVALID_MODEL, "has nothing to scan");
    if (tn_input(node, 0))
        tn_builder_fail(b, TN_UNSUPPORTED,
                        "sequence_lens, which opset 9 dropped, is not supported");
    tn_value **outputs = tn_builder_allocate(b, (size_t)node->output_count, sizeof(tn_value *));
    if (!outputs)
        return;
    int input_count = node->input_count - 1;
    tn_attr body = {"body", TN_ATTR_GRAPH, .graph = wrap_body(b, node, outputs)};
    tn_emit_control(b, "Scan", (tn_inputs){node->inputs + 1, input_count},
                    (tn_inputs){node->inputs + node->input_count, node->capture_count},
                    TN_ATTRS(body, tn_int("num_scan_inputs", input_count)), outputs,
                    node->output_count);
    for (int i = 0; i < node->output_count; i++)
        tn_set_output(b, i, outputs[i]);
}

static const tn_op ops[] = {
    {.name = "Scan", .since = 8, .flags = TN_CONTROL_FLAGS, .rules = {TN_RULE(scan_over_batch)}},
    {.name = "Scan", .since = 9, .flags = TN_CONTROL_FLAGS, .infer = infer_scan, .run = run_scan},
};

TN_OP_FAMILY(tn_scan_ops, ops);
