/* If. */
#include <string.h>

#include "ops/control/body.h"
#include "ops/infer.h"

static const char *const branches[] = {"else_branch", "then_branch"};

static tn_status note_fault(tn_call *c, tn_graph *branch)
{
    const char *fault = c->err->message;
    branch->fault = tn_arena_string(&branch->module->arena, fault, strlen(fault));
    return branch->fault ? TN_OK : tn_out_of_memory(c->err);
}

static tn_status infer_without_shapes(tn_call *c, tn_graph *branch)
{
    tn_share_captures(c->node, branch);
    for (int i = 0; i < branch->capture_count; i++)
        if (!branch->inputs[i]->is_constant && !branch->inputs[i]->tensor.is_sequence) {
            branch->inputs[i]->tensor.rank = TN_UNKNOWN_RANK;
            branch->inputs[i]->tensor.symbolic = NULL;
        }
    return tn_infer_graph(branch, c->err);
}

/* Exporters guard a Squeeze or a Reshape by an If on the shape, so a branch that is not taken may
 * be invalid for the shapes at hand. That is noted as its fault, for the compiler to drop it. A
 * package is not compiled again, so the branch is also inferred without those shapes. */
static tn_status infer_branch(tn_call *c, const char *attr, bool is_certain)
{
    tn_graph *branch = tn_attr_graph(c->node, attr);
    branch->fault = NULL;
    if (is_certain || !tn_starts_weak(branch)) {
        tn_status status = tn_infer_body(c, attr);
        if (status != TN_INVALID_MODEL || is_certain)
            return status;
        TN_TRY(note_fault(c, branch));
        TN_TRY(tn_count_retry(c, branch));
    }
    tn_status status = infer_without_shapes(c, branch);
    if (status != TN_INVALID_MODEL)
        return status;
    return branch->fault ? TN_OK : note_fault(c, branch);
}

static tn_status infer_output(tn_call *c, int index, int taken)
{
    const tn_tensor *from[2];
    for (int i = 0; i < 2; i++)
        from[i] = &tn_output(tn_attr_graph(c->node, branches[i]), index)->tensor;
    tn_tensor *out = c->out[index];
    if (taken >= 0) {
        tn_set_like(out, from[taken]);
        out->symbolic = c->in[0]->data ? from[taken]->symbolic : NULL;
        out->data = c->in[0]->data ? from[taken]->data : NULL;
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
        TN_TRY(infer_branch(c, branches[i], taken == i));
    }
    /* A run that ends at all has taken the other branch. */
    for (int i = 0; i < 2 && taken < 0; i++)
        taken = tn_attr_graph(c->node, branches[!i])->fault ? i : -1;
    if (taken >= 0 && tn_attr_graph(c->node, branches[taken])->fault)
        return tn_bad_node(c, "%s", tn_attr_graph(c->node, branches[taken])->fault);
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
