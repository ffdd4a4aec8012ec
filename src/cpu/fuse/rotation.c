/* Rotary position embeddings that turn the two halves of each head, as one step. */
#include "cpu/fuse/operand.h"
#include "cpu/fuse/sequence.h"
#include "cpu/step.h"
#include "kernels/rows.h"
#include "ops/tensor/view.h"

enum { IN_X, IN_COS, IN_SIN, INPUT_COUNT };

typedef struct rotation_step {
    const tn_row_kernels *kernels;
    tn_operand inputs[INPUT_COUNT]; /* a table's rows are as long as those of x, or half as long */
} rotation_step;

static tn_status infer_rotation(tn_call *c)
{
    const rotation_step *step = c->node->state;
    tn_tensor x = tn_operand_shape(c->dims, &step->inputs[IN_X], c->in[IN_X]);
    tn_set_like(c->out[0], &x);
    for (int i = IN_COS; i < INPUT_COUNT; i++) {
        tn_tensor table = tn_operand_shape(c->dims, &step->inputs[i], c->in[i]);
        table.dims[table.rank - 1] = 1;
        TN_TRY(tn_broadcast_with(c, c->out[0], &table));
    }
    return TN_OK;
}

typedef struct rotating {
    const tn_row_kernels *kernels;
    tn_stack in[INPUT_COUNT], out;
} rotating;

static void rotate_matrices(void *context, size_t first, size_t end)
{
    const rotating *r = context;
    size_t half = r->out.columns / 2;
    for (size_t index = first; index < end; index++) {
        const float *x = tn_stack_matrix(&r->in[IN_X], &r->out, index);
        const float *cos = tn_stack_matrix(&r->in[IN_COS], &r->out, index);
        const float *sin = tn_stack_matrix(&r->in[IN_SIN], &r->out, index);
        float *y = tn_stack_matrix(&r->out, &r->out, index);
        for (size_t row = 0; row < r->out.rows; row++) {
            const float *c = cos + row * r->in[IN_COS].row_stride;
            const float *s = sin + row * r->in[IN_SIN].row_stride;
            tn_rotation tables = {{c, c + r->in[IN_COS].columns - half},
                                  {s, s + r->in[IN_SIN].columns - half}};
            r->kernels->rotate(x + row * r->in[IN_X].row_stride, half, &tables,
                               y + row * r->out.row_stride);
        }
    }
}

static tn_status run_rotation(tn_call *c)
{
    const rotation_step *step = c->node->state;
    tn_operand whole = tn_whole_operand(c->out[0]->rank);
    rotating r = {step->kernels, .out = tn_stack_of(&whole, c->out[0])};
    for (int i = 0; i < INPUT_COUNT; i++)
        r.in[i] = tn_stack_of(&step->inputs[i], c->in[i]);
    tn_for_ranges(c->pool, tn_stack_size(&r.out), 2 * r.out.rows * r.out.columns * sizeof(float),
                  rotate_matrices, &r);
    return TN_OK;
}

static const tn_op rotation_op = {.name = "Rotation", .infer = infer_rotation, .run = run_rotation};

/* ---- Recognizing it -------------------------------------------------------------------------- */

/* Where a Slice of known bounds, with steps of 1, starts in each row; -1 for any other. */
static int64_t slice_start(const tn_node *slice)
{
    int64_t lists[5][TN_MAX_RANK], start = 0;
    int count = 0, rank = slice->inputs[0]->tensor.rank;
    for (int i = 1; i < 5; i++)
        if (tn_input(slice, i) &&
            (count = tn_read_ints(&slice->inputs[i]->tensor, lists[i], TN_MAX_RANK)) < 0)
            return -1;
    for (int i = 0; i < count; i++) {
        int64_t axis = tn_input(slice, 3) ? lists[3][i] : i;
        if (tn_input(slice, 4) && lists[4][i] != 1)
            return -1;
        if (axis == -1 || axis == rank - 1)
            start = lists[1][i];
    }
    return start < 0 ? TN_MAX(start + tn_row_length(slice->inputs[0]), 0) : start;
}

/* If `value` is half `which` of each row of x, gives x. */
static tn_value *match_half(const tn_value *value, int which)
{
    const tn_node *node = value->producer;
    if (!tn_is(node, "Slice") && !tn_is(node, "Split"))
        return NULL;
    tn_value *x = node->inputs[0];
    tn_dim half = tn_row_length(value);
    if (x->tensor.rank < 2 || half < 1 || half > INT32_MAX || tn_row_length(x) != 2 * half)
        return NULL;
    for (int i = 0; i < x->tensor.rank - 1; i++)
        if (!tn_dim_same(x->tensor.dims[i], value->tensor.dims[i]))
            return NULL;
    bool matches = tn_is(node, "Slice") ? slice_start(node) == which * half
                                        : node->output_count == 2 && value->output_index == which;
    return matches ? x : NULL;
}

static bool joins_two_halves(const tn_node *node)
{
    return tn_is(node, "Concat") && node->input_count == 2 && tn_is_on_last_axis(node);
}

/* If `value` is the halves of x, swapped and the first of them negated, gives x. */
static tn_value *match_quarter_turn(const tn_value *value)
{
    const tn_node *join = value->producer;
    const tn_node *negation = joins_two_halves(join) ? tn_made_by(join->inputs[0], "Neg") : NULL;
    tn_value *x = negation ? match_half(negation->inputs[0], 1) : NULL;
    return x && match_half(join->inputs[1], 0) == x ? x : NULL;
}

typedef enum part { FIRST_HALF, SECOND_HALF, WHOLE, QUARTER_TURN } part;

/* A part of x times a table. */
typedef struct term {
    tn_value *x, *table;
} term;

/* The term's x is NULL unless `value` is one. `x` is NULL to take any. */
static term match_term(const tn_value *value, part wanted, const tn_value *x)
{
    const tn_node *product = tn_only_consumer(value) ? tn_made_by(value, "Mul") : NULL;
    for (int side = 0; product && side < 2; side++) {
        tn_value *factor = product->inputs[side], *table = product->inputs[1 - side], *of = factor;
        if (wanted != WHOLE)
            of = wanted == QUARTER_TURN ? match_quarter_turn(factor)
                                        : match_half(factor, (int)wanted);
        if (of && (!x || of == x) && tn_dim_same(tn_row_length(table), tn_row_length(factor)))
            return (term){of, table};
    }
    return (term){0};
}

/* x * cos + quarter_turn(x) * sin, as Hugging Face's models have it. */
static bool match_sum(const tn_node *sum, tn_value **inputs)
{
    for (int side = 0; tn_is(sum, "Add") && side < 2; side++) {
        term sin = match_term(sum->inputs[side], QUARTER_TURN, NULL);
        term cos = sin.x ? match_term(sum->inputs[1 - side], WHOLE, sin.x) : sin;
        inputs[IN_X] = cos.x;
        inputs[IN_COS] = cos.table;
        inputs[IN_SIN] = sin.table;
        if (cos.x)
            return true;
    }
    return false;
}

/* first * cos - second * sin, joined to first * sin + second * cos, as in MLX and ONNX. */
static bool match_join(const tn_node *join, tn_value **inputs)
{
    if (!joins_two_halves(join))
        return false;
    const tn_node *real = tn_made_by(join->inputs[0], "Sub");
    const tn_node *imaginary = tn_made_by(join->inputs[1], "Add");
    term cos = real && imaginary ? match_term(real->inputs[0], FIRST_HALF, NULL) : (term){0};
    term sin = cos.x ? match_term(real->inputs[1], SECOND_HALF, cos.x) : cos;
    inputs[IN_X] = sin.x;
    inputs[IN_COS] = cos.table;
    inputs[IN_SIN] = sin.table;
    for (int side = 0; sin.x && side < 2; side++)
        if (match_term(imaginary->inputs[side], FIRST_HALF, sin.x).table == sin.table &&
            match_term(imaginary->inputs[1 - side], SECOND_HALF, sin.x).table == cos.table)
            return true;
    return false;
}

static void fuse_rotation(tn_builder *b, tn_node *node)
{
    tn_value *inputs[INPUT_COUNT];
    if (node->output_count != 1 || !tn_is_float32(node->outputs[0], 2) ||
        !(match_sum(node, inputs) || match_join(node, inputs)))
        return;
    rotation_step step = {.kernels = tn_row_kernels_for(tn_choose_isa())};
    tn_trace to_x = {TN_DENSE_ROWS, &inputs[IN_X]->tensor, 1, NULL};
    for (int i = IN_COS; i < INPUT_COUNT; i++)
        inputs[i] = tn_trace_operand(inputs[i], to_x, &step.inputs[i]);
    inputs[IN_X] =
        tn_trace_operand(inputs[IN_X], (tn_trace){.dense = TN_DENSE_ROWS}, &step.inputs[IN_X]);
    tn_substitute(b, node->outputs[0],
                  tn_emit_step(b, &rotation_op, tn_keep_state(b, &step, sizeof step),
                               (tn_inputs){inputs, INPUT_COUNT}));
}

tn_status tn_fuse_rotations(tn_graph *graph, tn_error *err)
{
    return tn_fuse_each(graph, fuse_rotation, err);
}
