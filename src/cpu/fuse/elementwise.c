/* Chains of element-wise operators on float32 and booleans, as one pass over memory. A chain is a
 * short program that runs on one block of elements after another, so its intermediate results stay
 * in the cache. */
#include "kernels/elementwise.h"

#include <stdalign.h>

#include "cpu/fuse/epilogue.h"
#include "cpu/fuse/sequence.h"
#include "cpu/step.h"
#include "kernels/layout.h"
#include "ops/tensor/view.h"

#define MOST_INPUTS 10
#define MOST_INSTRUCTIONS 14
#define BLOCK 512

/* A slot is an input, or after MOST_INPUTS the result of an instruction. */
#define SLOTS (MOST_INPUTS + MOST_INSTRUCTIONS)

typedef struct instruction {
    tn_operation operation;
    tn_activation activation;
    int slots[TN_MAX_OPERANDS];
} instruction;

typedef struct chain {
    const tn_elementwise_kernels *kernels;
    bool gives_booleans;
    int length;
    instruction code[MOST_INSTRUCTIONS];
} chain;

/* ---- Running a chain ------------------------------------------------------------------------- */

typedef struct job {
    const tn_call *c;
    tn_view inputs[MOST_INPUTS];
    bool repeats[MOST_INPUTS]; /* blocks that start at the same element are the same */
    size_t block;              /* the most elements in one */
    size_t span;               /* none passes a multiple of this */
} job;

/* One input's current block. */
typedef struct reader {
    int64_t offset;
    size_t count;
    const float *elements;
} reader;

static void read_block(const job *j, int input, size_t first, size_t count, float *buffer,
                       reader *r)
{
    const tn_view *view = &j->inputs[input];
    int64_t offset = j->repeats[input] ? tn_view_offset(view, first) : -1;
    if (j->repeats[input] && offset == r->offset && count <= r->count)
        return;
    *r = (reader){offset, count, buffer};
    if (j->c->in[input]->dtype == TN_FLOAT32) {
        r->elements = tn_view_read(view, 0, first, count, buffer);
    } else {
        const chain *program = j->c->node->state;
        uint8_t flags[BLOCK];
        program->kernels->widen_booleans(tn_view_read(view, 0, first, count, flags), count, buffer);
    }
}

static void run_range(void *context, size_t first, size_t end)
{
    const job *j = context;
    const chain *program = j->c->node->state;
    alignas(64) float buffers[SLOTS][BLOCK];
    const float *slots[SLOTS] = {0};
    reader readers[MOST_INPUTS] = {0};
    for (size_t count; first < end; first += count) {
        count = TN_MIN(TN_MIN(end - first, j->block), j->span - first % j->span);
        for (int i = 0; i < j->c->in_count; i++) {
            read_block(j, i, first, count, buffers[i], &readers[i]);
            slots[i] = readers[i].elements;
        }
        for (int n = 0; n < program->length; n++) {
            const instruction *step = &program->code[n];
            const float *operands[] = {slots[step->slots[0]], slots[step->slots[1]],
                                       slots[step->slots[2]]};
            bool is_result = n + 1 == program->length && !program->gives_booleans;
            float *y = is_result ? (float *)j->c->out[0]->data + first : buffers[MOST_INPUTS + n];
            program->kernels->apply(step->operation, &step->activation, operands, count, y);
            slots[MOST_INPUTS + n] = y;
        }
        if (program->gives_booleans)
            program->kernels->narrow_booleans(slots[MOST_INPUTS + program->length - 1], count,
                                              (uint8_t *)j->c->out[0]->data + first);
    }
}

/* Shapes the blocks so that an input need not be copied for each. One within a long row is read
 * where it lies, or is one number; one within many repeats of a short row is like the last. */
static void suit_blocks_to(job *j, int input)
{
    const tn_view *view = &j->inputs[input];
    int last = view->rank - 1;
    size_t row = (size_t)view->dims[last];
    j->repeats[input] = false;
    if (last == 0 || row >= BLOCK / 2) {
        j->span = TN_MIN(j->span, row);
        j->repeats[input] = view->strides[last] == 0;
    } else if (view->strides[last - 1] == 0 && row * (size_t)view->dims[last - 1] >= BLOCK) {
        j->span = TN_MIN(j->span, row * (size_t)view->dims[last - 1]);
        j->block = TN_MIN(j->block, BLOCK / row * row);
        j->repeats[input] = true;
    }
}

static tn_status run_chain(tn_call *c)
{
    const chain *program = c->node->state;
    job j; /* too large to clear for a small tensor */
    j.c = c;
    j.block = BLOCK;
    j.span = tn_count(c->out[0]);
    for (int i = 0; i < c->in_count; i++) {
        tn_view_broadcast(&j.inputs[i], c->in[i], c->out[0]);
        suit_blocks_to(&j, i);
    }
    tn_for_ranges(c->pool, tn_count(c->out[0]), (size_t)(1 + program->length) * sizeof(float),
                  run_range, &j);
    return TN_OK;
}

static tn_status infer_chain(tn_call *c)
{
    TN_TRY(tn_infer_broadcast(c));
    c->out[0]->dtype = ((const chain *)c->node->state)->gives_booleans ? TN_BOOL : TN_FLOAT32;
    return TN_OK;
}

static double chain_cost(const tn_call *c)
{
    return (double)tn_count(c->out[0]) * ((const chain *)c->node->state)->length;
}

static const tn_op chain_op = {.name = "Elementwise",
                               .flags = TN_OP_IN_PLACE,
                               .infer = infer_chain,
                               .run = run_chain,
                               .cost = chain_cost};

/* ---- Building one ---------------------------------------------------------------------------- */

static bool is_float_or_flag(const tn_value *value)
{
    return tn_dtype_in(value->tensor.dtype, TN_TYPE(TN_FLOAT32) | TN_TYPE(TN_BOOL)) &&
           !value->tensor.is_sequence && !value->tensor.is_optional;
}

static bool read_power(const tn_node *node, tn_operation *operation)
{
    double exponent;
    if (!tn_is(node, "Pow") || !tn_is_number_for(node->inputs[1], node->inputs[0], &exponent))
        return false;
    *operation = exponent == 2   ? TN_OPERATION_SQUARE
                 : exponent == 3 ? TN_OPERATION_CUBE
                                 : TN_OPERATION_POW_HALF;
    return exponent == 2 || exponent == 3 || exponent == 0.5;
}

/* Gives how many of the node's inputs are operands, or 0 if it cannot be an instruction. */
static int read_instruction(const tn_node *node, instruction *out)
{
    static const struct {
        const char *name;
        tn_operation operation;
    } plain[] = {
        {"Add", TN_OPERATION_ADD},     {"Sub", TN_OPERATION_SUB},     {"Mul", TN_OPERATION_MUL},
        {"Div", TN_OPERATION_DIV},     {"Min", TN_OPERATION_MIN},     {"Max", TN_OPERATION_MAX},
        {"Less", TN_OPERATION_LESS},   {"Equal", TN_OPERATION_EQUAL}, {"Where", TN_OPERATION_WHERE},
        {"Not", TN_OPERATION_NOT},     {"And", TN_OPERATION_MIN},     {"Or", TN_OPERATION_MAX},
        {"Neg", TN_OPERATION_NEG},     {"Abs", TN_OPERATION_ABS},     {"Floor", TN_OPERATION_FLOOR},
        {"Round", TN_OPERATION_ROUND}, {"Sqrt", TN_OPERATION_SQRT},   {"Exp", TN_OPERATION_EXP},
        {"Log", TN_OPERATION_LOG},     {"Erf", TN_OPERATION_ERF},     {"Sin", TN_OPERATION_SIN},
        {"Cos", TN_OPERATION_COS},     {"Atan", TN_OPERATION_ATAN},
    };
    if (!node || node->output_count != 1 || !tn_input(node, 0) ||
        !is_float_or_flag(node->inputs[0]) || !is_float_or_flag(node->outputs[0]))
        return 0;
    *out = (instruction){.operation = TN_OPERATION_ACTIVATE};
    if (tn_read_activation(node, node->inputs[0], &out->activation) ||
        read_power(node, &out->operation))
        return 1;
    out->operation = TN_OPERATION_COPY;
    if (tn_is(node, "Cast"))
        return node->outputs[0]->tensor.dtype == TN_FLOAT32;
    for (size_t i = 0; i < TN_COUNT(plain); i++)
        if (tn_is(node, plain[i].name)) {
            out->operation = plain[i].operation;
            return node->input_count;
        }
    return 0;
}

/* The nodes of a chain, from its last on, each before those that it reads. */
typedef struct group {
    tn_node *nodes[MOST_INSTRUCTIONS];
    int count;
    tn_value *inputs[MOST_INPUTS + TN_MAX_OPERANDS];
    int input_count;
} group;

static int position_of(const group *g, const tn_node *node)
{
    int position = g->count - 1;
    while (position >= 0 && g->nodes[position] != node)
        position--;
    return position;
}

static int input_slot(group *g, tn_value *value)
{
    for (int i = 0; i < g->input_count; i++)
        if (g->inputs[i] == value)
            return i;
    g->inputs[g->input_count] = value;
    return g->input_count++;
}

static void add_node(group *g, tn_node *node)
{
    instruction unread;
    g->nodes[g->count++] = node;
    for (int i = 0, count = read_instruction(node, &unread); i < count; i++)
        input_slot(g, node->inputs[i]);
}

/* A value that the chain broadcasts is better computed once, by a chain of its own. */
static bool is_broadcast(const tn_tensor *value, const tn_tensor *result)
{
    for (int i = 1; value->rank >= 0 && i <= result->rank; i++)
        if (result->dims[result->rank - i] != 1 &&
            (i > value->rank || value->dims[value->rank - i] == 1))
            return true;
    return false;
}

static bool can_join(const group *g, const tn_value *value)
{
    for (const tn_use *use = value->uses; use; use = use->next)
        if (position_of(g, use->node) < 0)
            return false;
    instruction unread;
    int operands = read_instruction(value->producer, &unread);
    return operands > 0 && g->count < MOST_INSTRUCTIONS &&
           g->input_count + operands - 1 <= MOST_INPUTS &&
           !is_broadcast(&value->tensor, &g->nodes[0]->outputs[0]->tensor);
}

static void gather(group *g, tn_node *last)
{
    add_node(g, last);
    for (int i = 0; i < g->input_count; i++)
        if (can_join(g, g->inputs[i])) {
            tn_node *node = g->inputs[i]->producer;
            g->inputs[i] = g->inputs[--g->input_count];
            add_node(g, node);
            i = -1; /* an earlier input may now have all its readers here */
        }
}

/* The first input may be overwritten, so it should be a whole tensor that nothing else needs. Once
 * there is a whole one, others need not be expanded. */
static void order_inputs(group *g, const tn_value *result)
{
    for (int i = g->input_count - 1; i > 0; i--) {
        tn_value *input = g->inputs[i];
        if (tn_shape_same(&input->tensor, &result->tensor) && !tn_made_by(input, "Expand") &&
            (tn_only_consumer(input) || !tn_shape_same(&g->inputs[0]->tensor, &result->tensor) ||
             tn_made_by(g->inputs[0], "Expand"))) {
            g->inputs[i] = g->inputs[0];
            g->inputs[0] = input;
        }
    }
}

static bool is_quicker_in_bytes(const group *g)
{
    for (int n = 0; n < g->count; n++)
        if (!tn_is(g->nodes[n], "And") && !tn_is(g->nodes[n], "Or") && !tn_is(g->nodes[n], "Not"))
            return false;
    return true;
}

static void fuse_chain(tn_builder *b, tn_node *last)
{
    instruction unread;
    if (!read_instruction(last, &unread))
        return;
    group g = {0};
    gather(&g, last);
    if (is_quicker_in_bytes(&g))
        return;
    order_inputs(&g, last->outputs[0]);

    chain program = {tn_elementwise_kernels_for(tn_choose_isa()),
                     last->outputs[0]->tensor.dtype == TN_BOOL, .length = g.count};
    for (int n = 0; n < g.count; n++) {
        const tn_node *node = g.nodes[g.count - 1 - n];
        int operands = read_instruction(node, &program.code[n]);
        for (int i = 0; i < operands; i++) {
            int position = position_of(&g, node->inputs[i]->producer);
            program.code[n].slots[i] = position < 0 ? input_slot(&g, node->inputs[i])
                                                    : MOST_INPUTS + g.count - 1 - position;
        }
    }
    for (int i = 1; i < g.input_count; i++)
        g.inputs[i] = tn_unexpanded(g.inputs[i], g.inputs[0]);
    tn_substitute(b, last->outputs[0],
                  tn_emit_step(b, &chain_op, tn_keep_state(b, &program, sizeof program),
                               (tn_inputs){g.inputs, g.input_count}));
}

tn_status tn_fuse_elementwise(tn_graph *graph, tn_error *err)
{
    return tn_fuse_each_backward(graph, fuse_chain, err);
}
