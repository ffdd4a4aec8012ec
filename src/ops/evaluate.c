/* Calling an entry's functions while compiling. */
#include "ops/evaluate.h"

#include <stdlib.h>

#include "ops/table.h"
#include "ops/widen.h"

typedef struct folder {
    tn_module *module;
    tn_arena scratch;
} folder;

static void *take_scratch(tn_call *c, size_t size)
{
    folder *f = c->host_data;
    uint64_t total = f->scratch.held + TN_MIN(size, SIZE_MAX / 2);
    if (tn_limit_check(total, f->module->limits.max_memory, "bytes of memory", "max-memory",
                       c->err))
        return NULL;
    void *memory = tn_arena_buffer(&f->scratch, size);
    if (!memory)
        (void)tn_out_of_memory(c->err);
    return memory;
}

static void *take_kept(tn_call *c, size_t size)
{
    void *memory;
    (void)tn_module_allocate(((folder *)c->host_data)->module, size, &memory, c->err);
    return memory;
}

/* A cast can widen only so far, and half-precision models need all their weights widened. */
static tn_status count_growth(tn_call *c, size_t size)
{
    tn_module *module = ((folder *)c->host_data)->module;
    size_t input_size = 0;
    for (int i = 0; i < c->in_count; i++)
        if (c->in[i] && c->in[i]->data && (i == 0 || c->in[i] != c->in[i - 1]))
            input_size += tn_byte_size(c->in[i]);
    if (size <= input_size || tn_is(c->node, "Cast"))
        return TN_OK;
    module->fold_growth += size - input_size;
    return tn_limit_check(module->fold_growth, module->limits.max_fold_growth,
                          "bytes of growth by constant folding", "max-fold-growth", c->err);
}

static tn_status allocate_output(tn_call *c, int index)
{
    tn_tensor *out = c->out[index];
    TN_TRY(count_growth(c, tn_byte_size(out)));
    out->data = take_kept(c, tn_byte_size(out));
    return out->data ? TN_OK : c->err->status;
}

/* Nodes that are random or have subgraphs are never folded. */
static const tn_host folding_host = {
    .scratch = take_scratch,
    .keep = take_kept,
    .allocate_output = allocate_output,
};

tn_status tn_call_on_node(const tn_node *node, tn_status (*function)(tn_call *), bool on_numbers,
                          tn_error *err)
{
    int input_count = node->input_count + node->capture_count;
    tn_tensor *few[16];
    size_t count = (size_t)input_count + (size_t)node->output_count;
    tn_tensor **tensors = count <= TN_COUNT(few) ? few : calloc(count, sizeof(tn_tensor *));
    if (!tensors)
        return tn_out_of_memory(err);
    for (int i = 0; i < input_count; i++)
        tensors[i] = node->inputs[i] ? &node->inputs[i]->tensor : NULL;
    for (int i = 0; i < node->output_count; i++)
        tensors[input_count + i] = &node->outputs[i]->tensor;

    tn_error unread;
    folder f = {.module = node->graph->module};
    tn_call c = {
        .node = node,
        .in = (const tn_tensor *const *)tensors,
        .out = tensors + input_count,
        .in_count = node->input_count,
        .out_count = node->output_count,
        .dims = on_numbers ? NULL : &f.module->dims,
        .err = err ? err : &unread,
        .host = &folding_host,
        .host_data = &f,
    };
    tn_status status = function(&c);
    tn_arena_free(&f.scratch);
    if (tensors != few)
        free((void *)tensors);
    return status;
}

static tn_status infer_and_run(tn_call *c)
{
    for (int i = 0; i < c->out_count; i++)
        *c->out[i] = (tn_tensor){.dtype = c->out[i]->dtype, .rank = TN_UNKNOWN_RANK};
    TN_TRY(c->node->op->infer(c));
    if (c->node->op->flags & TN_OP_VIEW && tn_shape_is_known(c->out[0])) {
        c->out[0]->data = c->in[0]->data;
        return TN_OK;
    }
    bool has_work = false;
    for (int i = 0; i < c->out_count; i++) {
        bool is_known = tn_shape_is_known(c->out[i]);
        if (is_known)
            TN_TRY(tn_allocate_output(c, i));
        has_work |= !is_known || tn_count(c->out[i]) > 0;
    }
    TN_TRY(has_work ? c->node->op->run(c) : TN_OK);
    return tn_check_interrupt(c);
}

static tn_status run_or_restore(tn_call *c)
{
    tn_tensor *before = tn_scratch(c, (size_t)c->out_count, sizeof *before);
    if (!before)
        return c->err->status;
    for (int i = 0; i < c->out_count; i++)
        before[i] = *c->out[i];
    /* A pool of no other threads, through which the kernel learns of a stop. */
    TN_TRY(tn_pool_create(1, &c->pool, c->err));
    tn_pool_set_stop(c->pool, c->node->graph->module->limits.stop);
    tn_status status = infer_and_run(c);
    tn_pool_free(c->pool);
    for (int i = 0; i < c->out_count && status != TN_OK; i++)
        *c->out[i] = before[i];
    return status;
}

tn_status tn_evaluate_primitive(tn_node *node, tn_error *err)
{
    return tn_call_on_node(node, run_or_restore, true, err);
}

/* One rule being expanded, inside those of `outer`. */
typedef struct tn_trial {
    tn_rule_fn rule;
    const tn_op *op;
    const struct tn_trial *outer;
} tn_trial;

static tn_status try_rule(tn_node *node, tn_rule_fn rule, tn_expansion_reader read, tn_error *err)
{
    tn_module *module = node->graph->module;
    for (const tn_trial *open = module->trial; open; open = open->outer)
        if (open->rule == rule && open->op == node->op)
            return TN_UNSUPPORTED;

    tn_trial trial = {rule, node->op, module->trial};
    uint64_t nodes_made = module->nodes_made;
    module->trial = &trial;
    tn_builder b;
    tn_builder_begin(&b, node, err);
    rule(&b, node);
    tn_status status = tn_builder_is_complete(&b) ? read(node, &b, err)
                       : b.status != TN_OK        ? b.status
                                                  : TN_UNSUPPORTED;
    tn_builder_discard(&b);
    module->trial = trial.outer;
    module->nodes_made = nodes_made;
    return status;
}

tn_status tn_try_rules(tn_node *node, tn_expansion_reader read, tn_error *err)
{
    tn_status status = tn_fail(err, TN_UNSUPPORTED, "no rule for %s applies", node->type);
    if (node->op->infer && tn_needs_widening(node))
        status = try_rule(node, tn_compute_in_float32, read, err);
    for (int i = 0; i < TN_MAX_RULES && status == TN_UNSUPPORTED; i++) {
        const tn_rule *rule = &node->op->rules[i];
        if (rule->apply && !rule->approximate)
            status = try_rule(node, rule->apply, read, err);
    }
    return status;
}
