/* If. */
#include "ops/control/body.h"
#include "ops/infer.h"

static const char *const branches[] = {"else_branch", "then_branch"};

/* Exporters guard a Squeeze or a Reshape by an If on the shape, so a branch that is not taken may
 * be invalid for the shapes at hand. It is then inferred without them, and left for the run. */
static tn_status infer_branch(tn_call *c, const char *attr, bool is_certain)
{
    tn_status status = tn_infer_body(c, attr);
    if (status != TN_INVALID_MODEL || is_certain)
        return status;
    tn_graph *branch = tn_attr_graph(c->node, attr);
    branch->module->nodes_made += branch->node_count;
    TN_TRY(tn_limit_check(branch->module->nodes_made, branch->module->limits.max_nodes,
                          "nodes, counting each pass over a branch", "max-nodes", c->err));
    for (int i = 0; i < branch->capture_count; i++)
        if (!branch->inputs[i]->is_constant && !branch->inputs[i]->tensor.is_sequence) {
            branch->inputs[i]->tensor.rank = TN_UNKNOWN_RANK;
            branch->inputs[i]->tensor.symbolic = NULL;
        }
    status = tn_infer_graph(branch, c->err);
    return status == TN_OK ? TN_OK : tn_wrap(c->err, status, "%s", attr);
}

static tn_status infer_output(tn_call *c, int index, int taken)
{
    const tn_tensor *from[2];
    for (int i = 0; i < 2; i++)
        from[i] = &tn_output(tn_attr_graph(c->node, branches[i]), index)->tensor;
    tn_tensor *out = c->out[index];
    if (taken >= 0) {
        tn_set_like(out, from[taken]);
        out->symbolic = from[taken]->symbolic;
        out->data = from[taken]->data;
        return TN_OK;
    }
    if (from[0]->dtype && from[1]->dtype &&
        (from[0]->dtype != from[1]->dtype || from[0]->is_sequence != from[1]->is_sequence))
        return tn_bad_node(c, "output %d is %s in one branch and %s in the other", index,
                           tn_tensor_label(c->dims, from[1]).text,
                           tn_tensor_label(c->dims, from[0]).text);
    tn_set_like(out, from[from[0]->dtype ? 0 : 1]);
    tn_cover(out, from[0]);
    tn_cover(out, from[1]);
    return TN_OK;
}

static tn_status infer_if(tn_call *c)
{
    if (!c->dims)
        return TN_OK;
    int64_t condition;
    int taken = tn_read_ints(c->in[0], &condition, 1) == 1 ? condition != 0 : -1;
    for (int i = 0; i < 2; i++) {
        TN_TRY(tn_check_body(c, branches[i], 0, c->out_count));
        tn_status status = infer_branch(c, branches[i], taken == i);
        if (status != TN_OK && (status != TN_INVALID_MODEL || taken != !i))
            return status;
    }
    for (int i = 0; i < c->out_count; i++)
        TN_TRY(infer_output(c, i, taken));
    return TN_OK;
}

static tn_status run_if(tn_call *c)
{
    bool condition = false;
    tn_frame frame = {0};
    TN_TRY(tn_read_condition(c, c->in[0], &condition));
    TN_TRY(tn_frame_open(c, branches[condition], &frame));
    TN_TRY(tn_frame_run(c, &frame));
    for (int i = 0; i < c->out_count; i++)
        TN_TRY(tn_copy_to_output(c, i, frame.outputs[i]));
    return TN_OK;
}

static const tn_op ops[] = {
    {.name = "If", .since = 1, .flags = TN_CONTROL_FLAGS, .infer = infer_if, .run = run_if},
};

TN_OP_FAMILY(tn_if_ops, ops);
