/* Moves Transposes across operators that work in any layout.
 *
 * Such operators form connected regions. A region that follows a Transpose can instead work in the
 * layout before it; every tensor that crosses its border then gains a Transpose or loses one. The
 * move is made where that comes to no more data. */
#include "ops/formula.h"
#include "ops/match.h"
#include "passes/any_layout.h"
#include "passes/canonical.h"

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
    bool has_moves;
} survey;

/* Accelerators, and some modes of other runtimes, resize only the axes after the channels. */
static bool would_resize_channels(const region *r, const tn_node *node)
{
    for (int i = 0; i < r->rank && tn_is(node, "Resize"); i++)
        if (r->perm[i] < 2 &&
            !tn_dim_same(node->inputs[0]->tensor.dims[i], node->outputs[0]->tensor.dims[i]))
            return true;
    return false;
}

static void admit(survey *s, region *r, tn_node *node)
{
    if (tn_works_in_layout(node, r->perm, r->rank) && !s->region_of[node->id] &&
        !would_resize_channels(r, node)) {
        s->region_of[node->id] = r;
        s->members[s->member_count++] = node;
    }
}

static void admit_readers(survey *s, region *r, const tn_value *value)
{
    for (const tn_use *use = value->uses; use; use = use->next)
        if (tn_has_layout(use->node, use->index))
            admit(s, r, use->node);
}

static void explore(survey *s, region *r, const tn_value *start)
{
    s->member_count = 0;
    admit_readers(s, r, start);
    for (size_t at = 0; at < s->member_count; at++) {
        const tn_node *node = s->members[at];
        for (int i = 0; i < node->input_count; i++)
            if (tn_has_layout(node, i) && node->inputs[i]->tensor.rank == r->rank)
                admit(s, r, node->inputs[i]->producer);
        for (int i = 0; i < node->output_count && tn_keeps_layout(node, r->rank); i++)
            admit_readers(s, r, node->outputs[i]);
    }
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
    return s->region_of[use->node->id] == r && tn_has_layout(use->node, use->index);
}

static double price_of_input(const survey *s, const region *r, const tn_value *value)
{
    bool is_read_elsewhere = false;
    for (const tn_use *use = value->uses; use && !value->is_constant; use = use->next)
        is_read_elsewhere |= !is_inside(s, r, use);
    bool adds_one = !tn_held_in_layout(value, r->perm, r->rank);
    bool saves_one = tn_made_by(value, "Transpose") && !is_read_elsewhere;
    return volume(r, value) * (adds_one - saves_one);
}

static double price_of_output(const survey *s, const region *r, const tn_value *value)
{
    bool adds_one = false, saves_one = false;
    for (const tn_use *use = value->uses; use; use = use->next) {
        saves_one |= use->node->output_count == 1 &&
                     tn_held_in_layout(use->node->outputs[0], r->inverse, r->rank);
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
            if (!tn_has_layout(node, i) || s->priced[input->id] == r ||
                (input->producer && s->region_of[input->producer->id] == r &&
                 input->tensor.rank == r->rank))
                continue;
            s->priced[input->id] = r;
            price += price_of_input(s, r, input);
        }
        for (int i = 0; i < node->output_count && tn_keeps_layout(node, r->rank); i++)
            price += price_of_output(s, r, node->outputs[i]);
    }
    return price;
}

static bool consider(survey *s, const tn_node *transpose)
{
    region *r = TN_NEW(&s->arena, region, 1);
    if (!r)
        return false;
    r->rank = transpose->inputs[0]->tensor.rank;
    tn_read_perm(transpose, r->perm);
    for (int i = 0; i < r->rank; i++)
        r->inverse[r->perm[i]] = i;
    explore(s, r, transpose->outputs[0]);
    double price = price_of_moving(s, r);
    /* After a layer, a move pays even at an equal price, because what follows can fuse with it. */
    const tn_node *layer = transpose->inputs[0]->producer;
    bool follows_layer = tn_has_trait(layer, TN_WINDOWED | TN_PLANEWISE) || tn_is(layer, "Resize");
    r->moves = price < 0 || (price == 0 && follows_layer);
    s->has_moves |= r->moves && s->member_count > 0;
    return true;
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
        tn_value **results = tn_emit_in_layout(&b, node, r->perm, r->rank);
        for (int i = 0; results && i < node->output_count; i++)
            tn_set_output(&b, i,
                          tn_keeps_layout(node, r->rank)
                              ? tn_transpose(&b, results[i], r->perm, r->rank)
                              : results[i]);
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
    return status == TN_OK && s.has_moves ? tn_simplify(graph, err) : status;
}
