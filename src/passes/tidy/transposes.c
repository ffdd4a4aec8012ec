/* Moves Transposes across operators that work in any layout.
 *
 * Such operators form connected regions. A region that follows a Transpose can instead work in the
 * layout before it; every tensor that crosses its border then gains a Transpose or loses one. The
 * move is made where that comes to no more data. */
#include <string.h>

#include "ops/formula.h"
#include "passes/tidy/tidy.h"

/* What a size that is not fixed counts as. */
#define NOMINAL_SIZE 4

typedef struct region {
    int rank;
    int64_t perm[TN_MAX_RANK],
        inverse[TN_MAX_RANK]; /* `perm` leads to the layout that it has now */
    bool moves;
} region;

typedef struct survey {
    tn_arena arena;
    region **region_of;    /* by node id */
    const region **priced; /* by value id: the last region that counted it as an input */
    tn_node **members;     /* of the region being explored */
    size_t member_count;
} survey;

/* ---- Operators that work in any layout ------------------------------------------------------- */

static bool has_axis(const tn_node *node)
{
    return tn_is(node, "Concat") || tn_is(node, "Split") || tn_is(node, "ArgMax") ||
           tn_is(node, "ArgMin") || (tn_is(node, "Softmax") && node->opset >= 13);
}

static int read_list(const tn_node *node, int input, int64_t *out)
{
    const tn_value *list = tn_input(node, input);
    return list ? tn_read_ints(&list->tensor, out, 2 * TN_MAX_RANK) : -1;
}

static bool is_layout_free(const tn_node *node, int rank)
{
    int64_t list[2 * TN_MAX_RANK];
    if (!node || !node->op || node->output_count == 0 || node->outputs[0]->is_constant ||
        node->outputs[0]->tensor.rank != rank)
        return false;
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && node->inputs[i]->tensor.rank < 0)
            return false;
    return tn_is_elementwise(node) || tn_kept_axes(node) ||
           (has_axis(node) && node->inputs[0]->tensor.rank == rank) ||
           (tn_is(node, "Slice") && read_list(node, 3, list) >= 0) ||
           (tn_is(node, "Pad") && read_list(node, 1, list) == 2 * rank && !tn_input(node, 3));
}

/* Whether that input has the layout, and is no list of axes, amount or scalar. */
static bool is_data(const tn_node *node, int index)
{
    return node->inputs[index] && node->inputs[index]->tensor.rank > 0 &&
           (index == 0 || tn_is_elementwise(node) || tn_is(node, "Concat"));
}

/* ---- Regions and their prices ---------------------------------------------------------------- */

static void admit(survey *s, region *r, tn_node *node)
{
    if (is_layout_free(node, r->rank) && !s->region_of[node->id]) {
        s->region_of[node->id] = r;
        s->members[s->member_count++] = node;
    }
}

static void admit_readers(survey *s, region *r, const tn_value *value)
{
    for (const tn_use *use = value->uses; use; use = use->next)
        if (is_data(use->node, use->index))
            admit(s, r, use->node);
}

static void explore(survey *s, region *r, const tn_value *start)
{
    s->member_count = 0;
    admit_readers(s, r, start);
    for (size_t at = 0; at < s->member_count; at++) {
        const tn_node *node = s->members[at];
        for (int i = 0; i < node->input_count; i++)
            if (is_data(node, i))
                admit(s, r, node->inputs[i]->producer);
        for (int i = 0; i < node->output_count; i++)
            admit_readers(s, r, node->outputs[i]);
    }
}

static bool transposes_by(const tn_node *node, const int64_t *wanted, int rank)
{
    int64_t perm[TN_MAX_RANK];
    if (!tn_is(node, "Transpose") || node->inputs[0]->tensor.rank != rank)
        return false;
    tn_permutation_of(node, perm);
    return memcmp(perm, wanted, (size_t)rank * sizeof *perm) == 0;
}

/* The elements that a Transpose of `value` into the region's new layout would move. */
static double volume(const region *r, const tn_value *value)
{
    tn_tensor full = {.rank = r->rank};
    double count = 1;
    for (int i = 0, axis = value->tensor.rank - r->rank; i < r->rank; i++, axis++) {
        full.dims[i] = axis < 0 ? 1 : value->tensor.dims[axis];
        count *= full.dims[i] < 0 ? NOMINAL_SIZE : (double)full.dims[i];
    }
    return value->is_constant || tn_moves_only_units(&full, r->inverse) ? 0 : count;
}

static bool is_inside(const survey *s, const region *r, const tn_use *use)
{
    return s->region_of[use->node->id] == r && is_data(use->node, use->index);
}

static double price_of_input(const survey *s, const region *r, const tn_value *value)
{
    bool is_read_elsewhere = false;
    for (const tn_use *use = value->uses; use && !value->is_constant; use = use->next)
        is_read_elsewhere |= !is_inside(s, r, use);
    bool adds_one = !transposes_by(value->producer, r->perm, r->rank);
    bool saves_one = tn_made_by(value, "Transpose") && !is_read_elsewhere;
    return volume(r, value) * (adds_one - saves_one);
}

static double price_of_output(const survey *s, const region *r, const tn_value *value)
{
    bool adds_one = false, saves_one = false;
    for (const tn_use *use = value->uses; use; use = use->next) {
        saves_one |= transposes_by(use->node, r->inverse, r->rank);
        adds_one |= !is_inside(s, r, use) && !tn_is(use->node, "Transpose");
    }
    return volume(r, value) * (adds_one - saves_one);
}

static double price_of_moving(survey *s, const region *r)
{
    double price = 0;
    for (size_t at = 0; at < s->member_count; at++) {
        const tn_node *node = s->members[at];
        for (int i = 0; i < node->input_count; i++) {
            const tn_value *input = node->inputs[i];
            if (!is_data(node, i) || s->priced[input->id] == r ||
                (input->producer && s->region_of[input->producer->id] == r))
                continue;
            s->priced[input->id] = r;
            price += price_of_input(s, r, input);
        }
        for (int i = 0; i < node->output_count; i++)
            price += price_of_output(s, r, node->outputs[i]);
    }
    return price;
}

/* After these, a move pays even at an equal price, because what follows can fuse with them. */
static bool is_image_layer(const tn_node *node)
{
    return tn_is(node, "Conv") || tn_is(node, "ConvTranspose") || tn_is(node, "MaxPool") ||
           tn_is(node, "AveragePool") || tn_is(node, "GlobalMaxPool") || tn_is(node, "Resize");
}

static bool consider(survey *s, const tn_node *transpose)
{
    region *r = TN_NEW(&s->arena, region, 1);
    if (!r)
        return false;
    r->rank = transpose->inputs[0]->tensor.rank;
    tn_permutation_of(transpose, r->perm);
    for (int i = 0; i < r->rank; i++)
        r->inverse[r->perm[i]] = i;
    explore(s, r, transpose->outputs[0]);
    double price = price_of_moving(s, r);
    r->moves = price < 0 || (price == 0 && is_image_layer(transpose->inputs[0]->producer));
    return true;
}

/* ---- Moving ---------------------------------------------------------------------------------- */

static tn_value *in_new_layout(tn_builder *b, const region *r, tn_value *value)
{
    if (transposes_by(value->producer, r->perm, r->rank))
        return value->producer->inputs[0];
    int64_t leading[TN_MAX_RANK];
    for (int i = 0; i < r->rank; i++)
        leading[i] = i;
    value = tn_unsqueeze(b, value, leading, r->rank - value->tensor.rank);
    return tn_transpose(b, value, r->inverse, r->rank);
}

static int64_t new_axis(const region *r, int64_t axis)
{
    return r->perm[(axis + r->rank) % r->rank];
}

static tn_value *moved_list(tn_builder *b, const region *r, const tn_node *node, int input)
{
    int64_t old[2 * TN_MAX_RANK], list[2 * TN_MAX_RANK];
    int count = read_list(node, input, old);
    for (int i = 0; i < count; i++)
        if (tn_is(node, "Pad"))
            list[i] = old[i - i % r->rank + r->inverse[i % r->rank]];
        else
            list[i] = new_axis(r, old[i]);
    return tn_int_list(b, list, count);
}

static void move(tn_builder *b, const region *r, const tn_node *node)
{
    tn_value **inputs = tn_builder_allocate(b, (size_t)node->input_count, sizeof(tn_value *));
    tn_value **outputs = tn_builder_allocate(b, (size_t)node->output_count, sizeof(tn_value *));
    tn_attr *attrs = tn_builder_allocate(b, (size_t)node->attr_count + 1, sizeof *attrs);
    if (b->status != TN_OK)
        return;
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = is_data(node, i) ? in_new_layout(b, r, node->inputs[i]) : node->inputs[i];
    int list = tn_is(node, "Slice") ? 3 : tn_is(node, "Pad") || tn_kept_axes(node) ? 1 : 0;
    if (list)
        inputs[list] = moved_list(b, r, node, list);

    tn_node moved = *node; /* a later attribute replaces an earlier one of its name */
    moved.attrs = attrs;
    for (int i = 0; i < node->attr_count; i++)
        attrs[i] = node->attrs[i];
    if (has_axis(node))
        attrs[moved.attr_count++] = tn_int("axis", new_axis(r, tn_attr_int(node, "axis")));
    tn_node *made = tn_emit_like(b, &moved, (tn_inputs){inputs, node->input_count}, outputs);
    if (made)
        made->name = node->name;
    for (int i = 0; i < node->output_count; i++)
        tn_set_output(b, i, tn_transpose(b, outputs[i], r->perm, r->rank));
}

static tn_status sink(survey *s, tn_graph *graph, tn_error *err)
{
    size_t value_count = tn_graph_number(graph);
    s->region_of = TN_NEW(&s->arena, region *, graph->node_count + 1);
    s->members = TN_NEW(&s->arena, tn_node *, graph->node_count);
    s->priced = TN_NEW(&s->arena, const region *, value_count);
    if (!s->region_of || !s->members || !s->priced)
        return tn_out_of_memory(err);
    for (const tn_node *node = graph->first; node; node = node->next)
        if (tn_is(node, "Transpose") && !node->outputs[0]->is_constant &&
            node->inputs[0]->tensor.rank >= 2 && !consider(s, node))
            return tn_out_of_memory(err);

    for (tn_node *node = graph->first, *next; node; node = next) {
        next = node->next;
        const region *r = s->region_of[node->id];
        if (!r || !r->moves)
            continue;
        tn_builder b;
        tn_builder_begin(&b, node, err);
        move(&b, r, node);
        TN_TRY(tn_builder_commit(&b));
    }
    return TN_OK;
}

tn_status tn_sink_transposes(tn_graph *graph, tn_error *err)
{
    tn_error unread;
    survey s = {0};
    tn_status status = sink(&s, graph, err ? err : &unread);
    tn_arena_free(&s.arena);
    return status;
}
