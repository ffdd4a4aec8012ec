/* Loop. Its body takes the turn's number, the condition and the carried values, and gives the
 * condition, the carried values and one item of each scan output. */
#include "ops/control/body.h"

static int carried_count(const tn_call *c)
{
    return TN_MAX(c->in_count - 2, 0);
}

/* The turn's number and the condition are scalars, but some bodies declare one axis. */
static tn_tensor single(const tn_graph *body, int index, tn_dtype dtype)
{
    const tn_value *input = body->inputs[index];
    int rank = (input->declared ? input->declared : &input->tensor)->rank;
    return (tn_tensor){.dtype = dtype, .rank = rank == 1, .dims = {1}};
}

static tn_status infer_loop(tn_call *c)
{
    if (!c->dims)
        return TN_OK;
    tn_graph *body = tn_attr_graph(c->node, "body");
    int carried = carried_count(c);
    if (c->out_count < carried)
        return tn_bad_node(c, "carries %d values, but has only %d outputs", carried, c->out_count);
    TN_TRY(tn_check_body(c, "body", 2 + carried, 1 + c->out_count));
    tn_tensor turn = single(body, 0, TN_INT64), condition = single(body, 1, TN_BOOL);
    tn_describe_input(c, body, 0, &turn);
    tn_describe_input(c, body, 1, &condition);
    for (int i = 0; i < carried; i++)
        tn_describe_input(c, body, 2 + i, c->in[2 + i]);
    TN_TRY(tn_infer_recurrence(c, 2, 1, carried));

    for (int i = 0; i < c->out_count; i++) {
        const tn_tensor *result = &tn_output(body, 1 + i)->tensor;
        tn_set_like(c->out[i], result);
        if (i < carried) {
            tn_cover(c->out[i], c->in[2 + i]);
            c->out[i]->is_optional = result->is_optional;
            continue;
        }
        /* With no turn at all, only fixed sizes are kept. */
        for (int axis = 0; axis < result->rank; axis++)
            c->out[i]->dims[axis] = result->dims[axis] >= 0 ? result->dims[axis] : TN_DIM_UNKNOWN;
        TN_TRY(tn_insert_axis(c, c->out[i], 0, TN_DIM_UNKNOWN));
    }
    return TN_OK;
}

static tn_status read_bounds(tn_call *c, int64_t *most_turns, bool *goes_on)
{
    const tn_tensor *count = tn_in(c, 0);
    if (count && tn_count(count) != 1)
        return tn_bad_data(c, "the trip count is %s, but must be a single number",
                           tn_tensor_label(NULL, count).text);
    *most_turns = count ? tn_get_int(count, 0) : INT64_MAX;
    *goes_on = true;
    return tn_in(c, 1) ? tn_read_condition(c, c->in[1], goes_on) : TN_OK;
}

/* An output may be an input of the same turn, so carried values alternate between two sets. */
static tn_status keep_results(tn_call *c, const tn_frame *frame, tn_held *held, int64_t turn)
{
    int carried = carried_count(c);
    tn_held *next = held + (turn % 2 ? c->out_count : 0);
    for (int i = 0; i < c->out_count; i++)
        TN_TRY(i < carried ? tn_hold(c, &next[i], frame->outputs[1 + i])
                           : tn_hold_next(c, &held[i], (size_t)turn, frame->outputs[1 + i]));
    for (int i = 0; i < carried; i++)
        frame->inputs[2 + i] = &next[i].tensor;
    return TN_OK;
}

static tn_status run_loop(tn_call *c)
{
    int carried = carried_count(c);
    int64_t turn = 0, most_turns = 0;
    bool goes_on = true, condition = true;
    tn_frame frame = {0};
    TN_TRY(read_bounds(c, &most_turns, &goes_on));
    TN_TRY(tn_frame_open(c, "body", &frame));
    tn_held *held = tn_held_array(c, c->out_count + carried);
    if (!held)
        return c->err->status;

    tn_tensor turn_input = frame.graph->inputs[0]->tensor,
              condition_input = frame.graph->inputs[1]->tensor;
    turn_input.data = &turn;
    condition_input.data = &condition;
    frame.inputs[0] = &turn_input;
    frame.inputs[1] = &condition_input;
    for (int i = 0; i < carried; i++)
        frame.inputs[2 + i] = c->in[2 + i];
    for (; turn < most_turns && goes_on; turn++) {
        TN_TRY(tn_frame_run(c, &frame));
        TN_TRY(keep_results(c, &frame, held, turn));
        TN_TRY(tn_read_condition(c, frame.outputs[0], &goes_on));
    }

    for (int i = 0; i < c->out_count; i++)
        TN_TRY(i < carried ? tn_copy_to_output(c, i, frame.inputs[2 + i])
                           : tn_stack_to_output(c, i, &held[i], (size_t)turn,
                                                &tn_output(frame.graph, 1 + i)->tensor, 0, false));
    return TN_OK;
}

static const tn_op ops[] = {
    {
        .name = "Loop",
        .since = 1,
        .flags = TN_CONTROL_FLAGS | TN_OP_DATA_DEPENDENT,
        .infer = infer_loop,
        .run = run_loop,
    },
};

TN_OP_FAMILY(tn_loop_ops, ops);
