/* Tests a condition on a node. Logic has three values: a size that is not fixed leaves a comparison
 * open, unless its bounds or the rest of the condition decide. */
#include <math.h>
#include <string.h>

#include "target/datum.h"

#define MOST_STEPS 100000 /* definitions and loops can multiply a short text's work */
#define MOST_FACTS 6
#define LARGEST_EXACT 9e15

typedef struct binding {
    const char *name;
    tn_datum value;
    const struct binding *outer;
} binding;

typedef struct evaluator {
    tn_subject *subject;
    tn_dims *dims;
    const binding *variables;
    size_t steps;
    int muted; /* facts are of whole readings such as W.shape[2], not of their parts */
    int fact_count;
} evaluator;

static tn_datum evaluate(evaluator *e, const tn_expr *expr);

static bool is_undefined(const tn_datum *datum)
{
    return datum->kind <= TN_DATUM_ABSENT;
}

static bool is_truth(const tn_datum *datum, bool truth)
{
    return datum->kind == TN_DATUM_BOOL && (datum->number != 0) == truth;
}

static bool is_numeric(const tn_datum *datum)
{
    return datum->kind == TN_DATUM_NUMBER || datum->kind == TN_DATUM_SIZE;
}

/* What comes of an operation on an operand that it cannot use. */
static tn_datum unusable(tn_datum operand)
{
    if (operand.kind == TN_DATUM_ABSENT)
        return tn_datum_fault("is absent");
    if (operand.kind == TN_DATUM_SIZE)
        return tn_datum_open(operand.dim);
    return is_undefined(&operand) ? operand : tn_datum_fault("is of the wrong kind");
}

/* ---- Logic ---- */

/* Takes one more term into `result`, where a term that is `decisive` settles it. True if so. */
static bool combine(tn_datum *result, tn_datum term, bool decisive)
{
    if (is_truth(&term, decisive)) {
        *result = term;
        return true;
    }
    if (term.kind == TN_DATUM_BOOL)
        return false;
    term = unusable(term);
    /* A fault counts as false in the end, so it outweighs an open term in `and` but not in `or`. */
    if (result->kind == TN_DATUM_BOOL || (result->kind == TN_DATUM_FAULT) == decisive)
        *result = term;
    return false;
}

static tn_datum evaluate_series(evaluator *e, const tn_expr *expr, bool decisive)
{
    tn_datum result = tn_datum_bool(!decisive);
    for (size_t i = 0; i < expr->arg_count; i++)
        if (combine(&result, evaluate(e, expr->args[i]), decisive))
            break;
    return result;
}

static tn_datum negate(tn_datum truth)
{
    return truth.kind == TN_DATUM_BOOL ? tn_datum_bool(truth.number == 0) : unusable(truth);
}

/* ---- Comparisons ---- */

typedef struct range {
    double least, most;
} range;

/* A decimal that a file writes means its nearest float32 when the model's number is one. */
static range range_of(const evaluator *e, const tn_datum *datum, const tn_datum *other)
{
    if (datum->kind == TN_DATUM_SIZE)
        return (range){(double)tn_dim_least(e->dims, datum->dim),
                       (double)tn_dim_most(e->dims, datum->dim)};
    bool narrows = other->is_single && fabs(datum->number) <= tn_dtype_highest(TN_FLOAT32);
    double number = narrows ? (double)(float)datum->number : datum->number;
    return (range){number, number};
}

static tn_datum is_less(const evaluator *e, const tn_datum *a, const tn_datum *b, bool or_equal)
{
    if (!is_numeric(a) || !is_numeric(b))
        return unusable(is_numeric(a) ? *b : *a);
    if (a->kind == TN_DATUM_SIZE && b->kind == TN_DATUM_SIZE && tn_dim_same(a->dim, b->dim))
        return tn_datum_bool(or_equal);
    range left = range_of(e, a, b), right = range_of(e, b, a);
    if (or_equal ? left.most <= right.least : left.most < right.least)
        return tn_datum_bool(true);
    if (or_equal ? left.least <= right.most : left.least < right.most)
        return tn_datum_open(a->kind == TN_DATUM_SIZE ? a->dim : b->dim);
    return tn_datum_bool(false);
}

static tn_datum is_equal(evaluator *e, const tn_datum *a, const tn_datum *b)
{
    if (++e->steps > MOST_STEPS)
        return tn_datum_fault("takes too long to evaluate");
    if (is_undefined(a) || is_undefined(b))
        return unusable(is_undefined(a) ? *a : *b);
    tn_datum result = tn_datum_bool(true);
    if (is_numeric(a) && is_numeric(b)) {
        if (!combine(&result, is_less(e, a, b, true), false))
            combine(&result, is_less(e, b, a, true), false);
        return result;
    }
    if (a->kind != b->kind)
        return tn_datum_fault("compares values of different kinds");
    if (a->kind == TN_DATUM_BOOL)
        return tn_datum_bool(a->number == b->number);
    if (a->kind == TN_DATUM_STRING)
        return tn_datum_bool(!strcmp(a->text, b->text));
    if (a->kind == TN_DATUM_TENSOR)
        return tn_datum_bool(a->tensor == b->tensor);
    if (a->count != b->count)
        return tn_datum_bool(false);
    for (size_t i = 0; i < a->count && e->steps <= MOST_STEPS; i++)
        if (combine(&result, is_equal(e, &a->items[i], &b->items[i]), false))
            break;
    return result;
}

static tn_datum is_member(evaluator *e, const tn_datum *item, const tn_datum *list)
{
    if (list->kind != TN_DATUM_LIST)
        return unusable(*list);
    tn_datum result = tn_datum_bool(false);
    for (size_t i = 0; i < list->count; i++)
        if (combine(&result, is_equal(e, item, &list->items[i]), true))
            break;
    return result;
}

/* ---- Arithmetic ---- */

static tn_dim dim_of(const tn_datum *datum)
{
    if (datum->kind == TN_DATUM_SIZE)
        return datum->dim;
    bool is_whole = fabs(datum->number) < LARGEST_EXACT && datum->number == floor(datum->number);
    return is_whole ? (tn_dim)datum->number : TN_DIM_UNKNOWN;
}

static tn_dim calculate_dims(tn_dims *dims, tn_expr_op op, tn_dim a, tn_dim b)
{
    switch (op) {
    case TN_EXPR_ADD:
        return tn_dim_add(dims, a, b);
    case TN_EXPR_SUBTRACT:
        return tn_dim_sub(dims, a, b);
    case TN_EXPR_MULTIPLY:
        return tn_dim_mul(dims, a, b);
    case TN_EXPR_FLOOR_DIVIDE:
        return tn_dim_div(dims, a, b);
    case TN_EXPR_MODULO:
        return tn_dim_sub(dims, a, tn_dim_mul(dims, tn_dim_div(dims, a, b), b));
    case TN_EXPR_MIN:
        return tn_dim_min(dims, a, b);
    case TN_EXPR_MAX:
        return tn_dim_max(dims, a, b);
    default:
        return TN_DIM_UNKNOWN;
    }
}

static double calculate_numbers(tn_expr_op op, double a, double b)
{
    switch (op) {
    case TN_EXPR_ADD:
        return a + b;
    case TN_EXPR_SUBTRACT:
        return a - b;
    case TN_EXPR_MULTIPLY:
        return a * b;
    case TN_EXPR_DIVIDE:
        return a / b;
    case TN_EXPR_FLOOR_DIVIDE:
        return floor(a / b);
    case TN_EXPR_MODULO:
        return a - floor(a / b) * b;
    case TN_EXPR_MIN:
        return fmin(a, b);
    default:
        return fmax(a, b);
    }
}

static tn_datum calculate(const evaluator *e, tn_expr_op op, tn_datum a, tn_datum b)
{
    if (!is_numeric(&a) || !is_numeric(&b))
        return unusable(is_numeric(&a) ? b : a);
    bool divides = op >= TN_EXPR_DIVIDE && op <= TN_EXPR_MODULO;
    if (divides && b.kind == TN_DATUM_NUMBER && b.number == 0)
        return tn_datum_fault("divides by zero");
    if (a.kind == TN_DATUM_NUMBER && b.kind == TN_DATUM_NUMBER)
        return tn_datum_number(calculate_numbers(op, a.number, b.number));
    tn_dim result = calculate_dims(e->dims, op, dim_of(&a), dim_of(&b));
    if (result == TN_DIM_UNKNOWN || result == TN_DIM_INVALID)
        return tn_datum_open(a.kind == TN_DATUM_SIZE ? a.dim : b.dim);
    return tn_datum_size(result);
}

static tn_datum absolute(const evaluator *e, tn_datum x)
{
    return calculate(e, TN_EXPR_MAX, x, calculate(e, TN_EXPR_SUBTRACT, tn_datum_number(0), x));
}

/* ---- Lists ---- */

static tn_datum evaluate_list(evaluator *e, const tn_expr *expr)
{
    tn_datum list = tn_datum_list(e->subject, expr->arg_count);
    for (size_t i = 0; i < list.count; i++)
        list.items[i] = evaluate(e, expr->args[i]);
    return list;
}

/* Omitted inputs and outputs are skipped. */
static tn_datum evaluate_for(evaluator *e, const tn_expr *expr)
{
    tn_datum source = evaluate(e, expr->args[1]);
    if (source.kind != TN_DATUM_LIST)
        return unusable(source);
    tn_datum result = tn_datum_list(e->subject, source.count);
    result.count = 0;
    binding variable = {.name = expr->name, .outer = e->variables};
    e->variables = &variable;
    for (size_t i = 0; i < source.count && result.kind == TN_DATUM_LIST; i++) {
        variable.value = source.items[i];
        if (variable.value.kind == TN_DATUM_ABSENT)
            continue;
        tn_datum keeps = expr->arg_count > 2 ? evaluate(e, expr->args[2]) : tn_datum_bool(true);
        if (keeps.kind != TN_DATUM_BOOL)
            result = unusable(keeps);
        else if (keeps.number != 0)
            result.items[result.count++] = evaluate(e, expr->args[0]);
    }
    e->variables = variable.outer;
    e->steps += source.count;
    return result;
}

static tn_datum summarize(evaluator *e, tn_expr_op function, tn_datum list)
{
    if (list.kind != TN_DATUM_LIST)
        return unusable(list);
    if (function == TN_EXPR_LEN)
        return tn_datum_number((double)list.count);
    e->steps += list.count;
    if (function == TN_EXPR_ALL || function == TN_EXPR_ANY) {
        tn_datum result = tn_datum_bool(function == TN_EXPR_ALL);
        for (size_t i = 0; i < list.count; i++)
            if (combine(&result, list.items[i], function == TN_EXPR_ANY))
                break;
        return result;
    }
    tn_expr_op op = function == TN_EXPR_SUM       ? TN_EXPR_ADD
                    : function == TN_EXPR_PRODUCT ? TN_EXPR_MULTIPLY
                                                  : function;
    if (list.count == 0)
        return op == function ? tn_datum_fault("is of an empty list")
                              : tn_datum_number(op == TN_EXPR_MULTIPLY);
    tn_datum result = list.items[0];
    for (size_t i = 1; i < list.count; i++)
        result = calculate(e, op, result, list.items[i]);
    return result;
}

static double from_front(const tn_datum *list, double index)
{
    return index < 0 ? index + (double)list->count : index;
}

static tn_datum item_at(const tn_expr *expr, tn_datum list, tn_datum index)
{
    if (list.kind != TN_DATUM_LIST || index.kind != TN_DATUM_NUMBER)
        return unusable(list.kind != TN_DATUM_LIST ? list : index);
    double place = from_front(&list, index.number);
    if (place >= 0 && place < (double)list.count && place == floor(place))
        return list.items[(size_t)place];
    tn_expr_op whole = expr->args[0]->op;
    bool is_omitted = whole == TN_EXPR_INPUTS || whole == TN_EXPR_OUTPUTS;
    return is_omitted ? (tn_datum){.kind = TN_DATUM_ABSENT} : tn_datum_fault("is out of range");
}

static tn_datum evaluate_slice(evaluator *e, const tn_expr *expr)
{
    tn_datum list = evaluate(e, expr->args[0]);
    if (list.kind != TN_DATUM_LIST)
        return unusable(list);
    size_t bounds[2];
    for (int i = 0; i < 2; i++) {
        tn_datum bound = evaluate(e, expr->args[i + 1]);
        if (bound.kind != TN_DATUM_NUMBER)
            return unusable(bound);
        bounds[i] = (size_t)fmin(fmax(from_front(&list, bound.number), 0), (double)list.count);
    }
    list.items += bounds[0];
    list.count = TN_MAX(bounds[1], bounds[0]) - bounds[0];
    return list;
}

/* ---- The tree ---- */

static tn_datum evaluate_variable(evaluator *e, const char *name)
{
    for (const binding *each = e->variables; each; each = each->outer)
        if (!strcmp(each->name, name))
            return each->value;
    return tn_read_name(e->subject, name, true);
}

static tn_datum evaluate_if(evaluator *e, const tn_expr *expr)
{
    tn_datum truth = evaluate(e, expr->args[1]);
    if (truth.kind != TN_DATUM_BOOL)
        return unusable(truth);
    return evaluate(e, expr->args[truth.number != 0 ? 0 : 2]);
}

static tn_datum evaluate_unary(evaluator *e, const tn_expr *expr)
{
    const tn_expr *operand = expr->args[0];
    tn_datum x = evaluate(e, operand);
    if (expr->op == TN_EXPR_ABSENT && operand->op == TN_EXPR_NAME)
        x = tn_read_name(e->subject, operand->name, false);
    switch (expr->op) {
    case TN_EXPR_DEFINED:
        return x;
    case TN_EXPR_NOT:
        return negate(x);
    case TN_EXPR_ABSENT:
        return tn_datum_bool(x.kind == TN_DATUM_ABSENT);
    case TN_EXPR_ABS:
        return absolute(e, x);
    default:
        if (expr->op < TN_EXPR_SHAPE)
            return summarize(e, expr->op, x);
        return x.kind == TN_DATUM_TENSOR ? tn_read_tensor(e->subject, expr->op, x.tensor)
                                         : unusable(x);
    }
}

static tn_datum evaluate_binary(evaluator *e, const tn_expr *expr)
{
    tn_datum a = evaluate(e, expr->args[0]);
    tn_datum b = evaluate(e, expr->args[1]);
    switch (expr->op) {
    case TN_EXPR_INDEX:
        return item_at(expr, a, b);
    case TN_EXPR_IN:
        return is_member(e, &a, &b);
    case TN_EXPR_EQUAL:
        return is_equal(e, &a, &b);
    case TN_EXPR_UNEQUAL:
        return negate(is_equal(e, &a, &b));
    case TN_EXPR_LESS:
    case TN_EXPR_AT_MOST:
        return is_less(e, &a, &b, expr->op == TN_EXPR_AT_MOST);
    case TN_EXPR_GREATER:
    case TN_EXPR_AT_LEAST:
        return is_less(e, &b, &a, expr->op == TN_EXPR_AT_LEAST);
    default:
        return calculate(e, expr->op, a, b);
    }
}

static tn_datum dispatch(evaluator *e, const tn_expr *expr)
{
    switch (expr->op) {
    case TN_EXPR_LITERAL:
        return expr->kind == TN_KIND_STRING ? tn_datum_string(expr->name)
               : expr->kind == TN_KIND_BOOL ? tn_datum_bool(expr->number != 0)
                                            : tn_datum_number(expr->number);
    case TN_EXPR_NAME:
        return tn_read_name(e->subject, expr->name, true);
    case TN_EXPR_VARIABLE:
        return evaluate_variable(e, expr->name);
    case TN_EXPR_LIST:
        return evaluate_list(e, expr);
    case TN_EXPR_FOR:
        return evaluate_for(e, expr);
    case TN_EXPR_IF:
        return evaluate_if(e, expr);
    case TN_EXPR_SLICE:
        return evaluate_slice(e, expr);
    case TN_EXPR_AND:
    case TN_EXPR_OR:
        return evaluate_series(e, expr, expr->op == TN_EXPR_OR);
    default:
        if (expr->arg_count == 0)
            return tn_read_node(e->subject, expr->op);
        return expr->arg_count == 1 ? evaluate_unary(e, expr) : evaluate_binary(e, expr);
    }
}

/* Whether the expression only fetches something from the node, and so is worth showing. */
static bool is_reading(const tn_expr *expr)
{
    bool is_property = expr->op >= TN_EXPR_SHAPE && expr->op <= TN_EXPR_VALUES;
    if (is_property || expr->op == TN_EXPR_INDEX)
        return is_reading(expr->args[0]);
    return expr->op == TN_EXPR_NAME || expr->op == TN_EXPR_DEFINED || expr->op >= TN_EXPR_INPUTS;
}

static void record_fact(evaluator *e, const tn_expr *expr, const tn_datum *value)
{
    tn_text fact = {0}, *facts = e->subject->facts;
    bool of_tensor = expr->op >= TN_EXPR_SHAPE && expr->op <= TN_EXPR_VALUES;
    bool is_fault = value->kind == TN_DATUM_FAULT;
    tn_expr_print(&fact, is_fault && of_tensor ? expr->args[0] : expr);
    if (is_fault || value->kind == TN_DATUM_ABSENT) {
        tn_text_format(&fact, " %s", is_fault ? value->text : "is absent");
    } else {
        tn_text_add(&fact, " = ");
        tn_datum_print(&fact, e->dims, value);
    }
    if (!strstr(tn_text_string(facts), tn_text_string(&fact)) && e->fact_count++ < MOST_FACTS)
        tn_text_format(facts, "%s%s", facts->length ? ", " : "", tn_text_string(&fact));
    facts->failed |= fact.failed;
    tn_text_free(&fact);
}

static tn_datum evaluate(evaluator *e, const tn_expr *expr)
{
    if (++e->steps > MOST_STEPS)
        return tn_datum_fault("takes too long to evaluate");
    if (!e->subject->facts || e->muted > 0 || !is_reading(expr))
        return dispatch(e, expr);
    e->muted++;
    tn_datum value = dispatch(e, expr);
    e->muted--;
    record_fact(e, expr, &value);
    return value;
}

tn_truth tn_condition_test(const tn_expr *condition, tn_subject *subject)
{
    if (!condition)
        return TN_TRUE;
    evaluator e = {.subject = subject, .dims = &subject->module->dims};
    tn_datum result = evaluate(&e, condition);
    if (e.steps > MOST_STEPS)
        return TN_FALSE;
    if (result.kind != TN_DATUM_OPEN)
        return is_truth(&result, true) ? TN_TRUE : TN_FALSE;
    subject->undecided = result.dim;
    return TN_DEPENDS;
}
