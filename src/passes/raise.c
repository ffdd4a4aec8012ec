/* The one matcher of spellings: a search that backtracks over a list of goals. */
#include "passes/raise.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ops/constant.h"
#include "ops/formula.h"
#include "ops/match.h"
#include "ops/table.h"
#include "passes/driver.h"
#include "passes/spelling.h"

#define MOST_SPELLINGS 128
#define MOST_OPEN_FACTORS 8
#define MOST_STEPS 2000 /* for one spelling at one node */

typedef struct bindings {
    tn_value *values[TN_VAR_AXIS];
    double numbers[TN_VAR_COUNT];
    unsigned known; /* the numbers that are set, as bits */
    int part_count;
} bindings;

typedef struct matcher {
    const tn_node *root;
    bindings bound;
    tn_parts parts;
    int steps;
} matcher;

/* A product half matched: the graph's factors that are still open, and the powers still wanted. */
typedef struct product {
    struct factor {
        tn_value *value;
        double power;
    } open[MOST_OPEN_FACTORS];
    int open_count;
    double wanted[TN_MOST_OPERANDS], coefficient;
} product;

/* `term` must match `value`, or else go on matching `product`. */
typedef struct goal {
    const tn_term *term;
    tn_value *value;
    const product *product;
    const struct goal *next;
} goal;

static bool solve(matcher *m, const goal *g);

/* Numbers are the same if they differ only as a few roundings in their type may. */
static bool is_about(const matcher *m, double number, double wanted)
{
    bool is_half = m->root->outputs[0]->tensor.dtype == TN_FLOAT16;
    return fabs(number - wanted) <= (is_half ? 1e-3 : 1e-6) * fabs(wanted);
}

static bool is_variable(const tn_term *term, tn_variable first, tn_variable last)
{
    return term->kind == TN_TERM_VARIABLE && term->variable >= first && term->variable <= last;
}

static bool is_numeric(const tn_term *term)
{
    return term->kind == TN_TERM_NUMBER || is_variable(term, TN_VAR_AXIS, TN_VAR_COUNT);
}

static bool bind_number(matcher *m, tn_variable variable, double number)
{
    if (m->bound.known >> variable & 1)
        return is_about(m, number, m->bound.numbers[variable]);
    m->bound.known |= 1U << variable;
    m->bound.numbers[variable] = number;
    return variable == TN_VAR_FRACTION ? number > 0 && number < 1 : isfinite(number);
}

static bool match_number(matcher *m, const tn_term *term, double number)
{
    return term->kind == TN_TERM_NUMBER
               ? is_about(m, number, term->number)
               : is_numeric(term) && bind_number(m, term->variable, number);
}

static bool bind_value(matcher *m, tn_variable variable, tn_value *value)
{
    const tn_value *result = m->root->outputs[0];
    if (m->bound.values[variable])
        return m->bound.values[variable] == value;
    m->bound.values[variable] = value;
    if (variable == TN_VAR_X || value->tensor.rank > result->tensor.rank)
        return variable == TN_VAR_X;
    if (variable == TN_VAR_SLOPE)
        return value->is_constant;
    return tn_shape_is_known(&value->tensor) && tn_row_length(value) == tn_row_length(result) &&
           (tn_dim)tn_count(&value->tensor) == tn_row_length(value);
}

static bool add_part(matcher *m, tn_node *node)
{
    if (m->bound.part_count == TN_MOST_PARTS)
        return false;
    m->parts.nodes[m->bound.part_count++] = node;
    return true;
}

/* ---- Calls ---- */

static bool match_reduction(matcher *m, const tn_node *node)
{
    int64_t axes[TN_MAX_RANK];
    const tn_tensor *x = &node->inputs[0]->tensor;
    if (tn_read_axes(node, axes) != 1 || !tn_attr_int(node, "keepdims"))
        return false;
    return bind_number(m, TN_VAR_AXIS, (double)(axes[0] - x->rank)) &&
           (x->dims[axes[0]] < 0 || bind_number(m, TN_VAR_N, (double)x->dims[axes[0]]));
}

/* Old opsets have as attributes what later became inputs. */
static bool solve_call(matcher *m, const goal *g, const tn_node *node, bool swaps)
{
    const tn_formal *formals = tn_find_signature(node->type, TN_NEWEST_OPSET)->inputs;
    goal inputs[TN_MOST_OPERANDS];
    const goal *next = g->next;
    int input_count = 0;
    for (int i = g->term->count - 1; i >= 0; i--) {
        const struct tn_operand *operand = &g->term->operands[i];
        tn_value *input = operand->attribute ? NULL : tn_input(node, swaps ? 1 - i : i);
        input_count += !operand->attribute;
        if (input) {
            inputs[i] = (goal){operand->term, input, NULL, next};
            next = &inputs[i];
            continue;
        }
        const tn_attr *attr =
            tn_attr_find(node, operand->attribute ? operand->attribute : formals[i].name);
        if (!attr || attr->kind != TN_ATTR_FLOAT || !match_number(m, operand->term, attr->f))
            return false;
    }
    if (tn_has_trait(node, TN_REDUCES))
        return match_reduction(m, node) && solve(m, next);
    return node->input_count <= input_count && solve(m, next);
}

static bool match_call(matcher *m, const goal *g)
{
    tn_node *node = tn_made_by(g->value, g->term->text);
    bindings before = m->bound;
    for (int swaps = 0; swaps <= tn_has_trait(node, TN_COMMUTATIVE); swaps++) {
        if (tn_has_trait(node, TN_ELEMENTWISE | TN_REDUCES) && node->input_count > swaps &&
            add_part(m, node) && solve_call(m, g, node, swaps))
            return true;
        m->bound = before;
    }
    const struct tn_operand *operands = g->term->operands;
    return g->term->count == 2 && is_variable(operands[1].term, TN_VAR_BIAS, TN_VAR_BIAS) &&
           solve(m, &(goal){operands[0].term, g->value, NULL, g->next});
}

/* ---- Products ---- */

/* The numbers must come to the spelling's, or give the value of one that it leaves open. */
static bool close_product(matcher *m, const goal *g)
{
    double rest = g->product->coefficient / g->term->number;
    const struct tn_operand *open = NULL;
    for (int i = 0; i < g->term->count; i++) {
        const struct tn_operand *factor = &g->term->operands[i];
        tn_variable variable = factor->term->variable;
        if (!is_numeric(factor->term)) {
            if (g->product->wanted[i] != 0 &&
                !is_variable(factor->term, TN_VAR_SCALE, TN_VAR_SCALE))
                return false;
        } else if (m->bound.known >> variable & 1) {
            rest /= pow(m->bound.numbers[variable], factor->power);
        } else if (open || variable == TN_VAR_N) {
            return false;
        } else {
            open = factor;
        }
    }
    return (open ? bind_number(m, open->term->variable, pow(rest, 1 / open->power))
                 : is_about(m, rest, 1)) &&
           solve(m, g->next);
}

/* Opens the factors of a factor. What is under a root stays whole, for the sake of its sign. */
static bool open_factor(product *p, struct factor f)
{
    const tn_node *node = f.value->producer;
    double power = tn_is(node, "Sqrt") ? 0.5 : tn_is(node, "Reciprocal") ? -1 : 1;
    bool is_binary = tn_is(node, "Mul") || tn_is(node, "Div"), negates = tn_is(node, "Neg");
    if (!tn_has_trait(node, TN_ELEMENTWISE) || f.power != round(f.power) ||
        p->open_count + 2 > MOST_OPEN_FACTORS)
        return false;
    if (tn_is(node, "Pow") ? !tn_is_number_for(node->inputs[1], node->inputs[0], &power)
                           : !is_binary && !negates && power == 1)
        return false;
    p->coefficient *= negates ? pow(-1, f.power) : 1;
    p->open[p->open_count++] = (struct factor){node->inputs[0], f.power * power};
    if (is_binary)
        p->open[p->open_count++] =
            (struct factor){node->inputs[1], tn_is(node, "Div") ? -f.power : f.power};
    return power == round(power) || fabs(f.power) == 1;
}

static bool match_within(matcher *m, const goal *g, product p, struct factor f)
{
    int part_count = m->bound.part_count;
    tn_value *inner = tn_unexpanded(f.value, m->root->outputs[0]);
    if (inner != f.value)
        p.open[p.open_count++] = (struct factor){inner, f.power};
    if ((inner != f.value || open_factor(&p, f)) && add_part(m, f.value->producer) &&
        solve(m, &(goal){g->term, NULL, &p, g->next}))
        return true;
    m->bound.part_count = part_count;
    return false;
}

static bool match_product(matcher *m, const goal *g)
{
    product p = *g->product;
    const goal rest = {g->term, NULL, &p, g->next};
    if (p.open_count == 0)
        return close_product(m, g);
    struct factor f = p.open[--p.open_count];
    double number;
    if (tn_is_number_for(f.value, m->root->outputs[0], &number)) {
        p.coefficient *= pow(number, f.power);
        return solve(m, &rest);
    }
    /* Else alpha would settle for 1, and x for the whole product. */
    bool goes_deep = is_numeric(g->term->operands[0].term);
    if (goes_deep && match_within(m, g, p, f))
        return true;
    for (int i = 0; i < g->term->count; i++) {
        double wanted = p.wanted[i], share = f.power / wanted;
        if (share != 1 && !(share > 0 && share < 1 && f.power == round(f.power)))
            continue;
        p.wanted[i] -= f.power;
        if (solve(m, &(goal){g->term->operands[i].term, f.value, NULL, &rest}))
            return true;
        p.wanted[i] = wanted;
    }
    return !goes_deep && match_within(m, g, p, f);
}

/* ---- The search ---- */

static bool is_part(const matcher *m, const tn_node *node)
{
    for (int i = 0; i < m->bound.part_count; i++)
        if (m->parts.nodes[i] == node)
            return true;
    return false;
}

/* A part that others read would have to be computed twice. */
static bool is_self_contained(const matcher *m)
{
    for (int i = 0; i < m->bound.part_count; i++) {
        const tn_value *value = m->parts.nodes[i]->outputs[0];
        if (value->is_constant || value->producer == m->root)
            continue;
        for (const tn_use *use = value->uses; use; use = use->next)
            if (!is_part(m, use->node))
                return false;
    }
    return is_part(m, m->root);
}

static bool match_value(matcher *m, const goal *g)
{
    double number;
    if (is_numeric(g->term))
        return tn_is_number_for(g->value, m->root->outputs[0], &number) &&
               match_number(m, g->term, number) && solve(m, g->next);
    if (g->term->kind == TN_TERM_VARIABLE)
        return bind_value(m, g->term->variable, g->value) && solve(m, g->next);
    if (g->term->kind != TN_TERM_PRODUCT)
        return match_call(m, g);
    product p = {{{g->value, 1}}, 1, .coefficient = 1};
    for (int i = 0; i < g->term->count; i++)
        p.wanted[i] = g->term->operands[i].power;
    return solve(m, &(goal){g->term, NULL, &p, g->next});
}

static bool solve(matcher *m, const goal *g)
{
    if (!g)
        return is_self_contained(m);
    if (++m->steps > MOST_STEPS)
        return false;
    bindings before = m->bound;
    if (g->product ? match_product(m, g) : match_value(m, g))
        return true;
    m->bound = before;
    tn_value *inner = g->product ? NULL : tn_unexpanded(g->value, m->root->outputs[0]);
    if (inner != g->value && add_part(m, g->value->producer) &&
        solve(m, &(goal){g->term, inner, NULL, g->next}))
        return true;
    m->bound = before;
    return false;
}

/* ---- Making the whole ---- */

static double number_of(const matcher *m, const tn_term *term)
{
    return term->kind == TN_TERM_NUMBER ? term->number : m->bound.numbers[term->variable];
}

static tn_value *make_input(tn_builder *b, const matcher *m, const tn_term *term)
{
    tn_value *x = m->bound.values[TN_VAR_X];
    if (is_numeric(term))
        return tn_scalar_like(b, x, number_of(m, term));
    tn_value *value = m->bound.values[term->variable];
    if (!value && term->variable == TN_VAR_SCALE) {
        tn_value *size = tn_int_list(b, TN_INTS(tn_fixed_size(b, x, -1)));
        return tn_binary(b, "Expand", tn_scalar_like(b, x, 1), size);
    }
    bool is_row = value && is_variable(term, TN_VAR_SCALE, TN_VAR_BIAS);
    return is_row && value->tensor.rank > 1 ? tn_reshape(b, value, TN_INTS(-1)) : value;
}

static tn_value *make_whole(tn_builder *b, const matcher *m, const tn_term *whole, bool reduces)
{
    tn_value *inputs[TN_MOST_OPERANDS] = {0};
    tn_attr attrs[TN_MOST_OPERANDS] = {0};
    int64_t axis = (int64_t)m->bound.numbers[TN_VAR_AXIS];
    bool takes_axis = reduces;
    for (int i = 0; i < whole->count; i++) {
        const tn_term *term = whole->operands[i].term;
        const char *name = whole->operands[i].attribute;
        bool is_axis = is_variable(term, TN_VAR_AXIS, TN_VAR_AXIS);
        takes_axis |= is_axis;
        if (!name)
            inputs[i] = make_input(b, m, term);
        else
            attrs[i] = term->kind == TN_TERM_TEXT ? tn_str(name, term->text)
                       : is_axis                  ? tn_int(name, axis)
                                                  : tn_float(name, (float)number_of(m, term));
    }
    if (axis < -1 && !takes_axis)
        return NULL;
    return reduces ? tn_reduce(b, whole->text, inputs[0], &axis, 1, TN_KEEP_DIMS)
                   : tn_emit(b, whole->text, (tn_inputs){inputs, whole->count},
                             (tn_attrs){attrs, whole->count});
}

/* ---- The pass ---- */

typedef struct raising {
    tn_spelling spellings[MOST_SPELLINGS];
    int count;
    tn_wants_whole wants;
    void *context;
} raising;

static void raise_at(tn_builder *b, const tn_node *node)
{
    const raising *r = b->context;
    if (!tn_has_trait(node, TN_ELEMENTWISE) || node->input_count > 3 ||
        !tn_is_usual_float(node->outputs[0]) || node->outputs[0]->is_constant)
        return;
    const tn_tensor *result = &node->outputs[0]->tensor;
    for (const tn_spelling *s = r->spellings; s < r->spellings + r->count; s++) {
        matcher m = {.root = node};
        if (!solve(&m, &(goal){.term = s->parts, .value = node->outputs[0]}))
            continue;
        const tn_op *op = tn_find_op(b->module->ops, "", s->whole->text, TN_NEWEST_OPSET);
        bool reduces = op->traits & TN_REDUCES;
        if (!reduces && !tn_shape_same(&m.bound.values[TN_VAR_X]->tensor, result))
            continue;
        m.parts.count = m.bound.part_count;
        tn_value *whole = make_whole(b, &m, s->whole, reduces);
        if (whole && b->status == TN_OK && tn_shape_same(&whole->tensor, result) &&
            r->wants(r->context, whole->producer, &m.parts)) {
            tn_set_output(b, 0, whole);
            return;
        }
        if (tn_is_fatal(b->status))
            return;
        tn_builder_discard(b);
        b->status = TN_OK;
    }
}

static int by_falling_size(const void *a, const void *b)
{
    const tn_spelling *left = a, *right = b;
    return left->size != right->size ? right->size - left->size
                                     : strcmp(left->whole->text, right->whole->text);
}

/* Most spellings cannot occur, for want of some operator in the graph. */
static bool may_occur(const tn_term *term, const tn_map *present)
{
    bool may = term->kind != TN_TERM_CALL || tn_map_get(present, term->text) ||
               is_variable(term->operands[term->count - 1].term, TN_VAR_BIAS, TN_VAR_BIAS);
    for (int i = 0; i < term->count; i++)
        may = may && may_occur(term->operands[i].term, present);
    return may;
}

/* A spelling may need what another raises, so this goes on until it finds no more. */
static tn_status gather_spellings(const tn_graph *graph, tn_arena *arena, raising *r, tn_error *err)
{
    const tn_op_table *table = graph->module->ops;
    tn_map present = {.arena = arena};
    int total = 0;
    for (const tn_node *node = graph->first; node; node = node->next)
        if (!tn_map_put(&present, node->type, r))
            return tn_out_of_memory(err);
    for (size_t i = 0; i < table->count; i++)
        for (const char *const *text = table->ops[i]->spellings;
             text && *text && total < MOST_SPELLINGS; text++)
            TN_TRY(tn_parse_spelling(arena, *text, &r->spellings[total++], err));
    for (int i = 0; i < total; i++) {
        tn_spelling found = r->spellings[i];
        if (!may_occur(found.parts, &present))
            continue;
        if (!tn_map_put(&present, found.whole->text, r))
            return tn_out_of_memory(err);
        r->spellings[i] = r->spellings[r->count];
        r->spellings[r->count] = found;
        i = r->count++;
    }
    qsort(r->spellings, (size_t)r->count, sizeof *r->spellings, by_falling_size);
    return TN_OK;
}

tn_status tn_raise_formulas(tn_graph *graph, tn_wants_whole wants, void *context, tn_error *err)
{
    static const tn_rule_fn rule = raise_at;
    tn_arena arena = {0};
    raising r = {.wants = wants, .context = context};
    tn_status status = gather_spellings(graph, &arena, &r, err);
    if (status == TN_OK && r.count > 0)
        status = tn_run_sweep(graph, &(tn_sweep){&rule, 1, true, .context = &r}, err);
    tn_arena_free(&arena);
    return status;
}
