/* Saying in words what a condition asks for. */
#include "target/wording.h"

#include "target/expr.h"

static void print_thing(tn_text *text, const tn_expr *expr)
{
    static const struct {
        tn_expr_op op;
        const char *words;
    } measures[] = {{TN_EXPR_SHAPE, "the shape of "},
                    {TN_EXPR_RANK, "the number of axes of "},
                    {TN_EXPR_SIZE, "the number of elements of "},
                    {TN_EXPR_DTYPE, "the type of "},
                    {TN_EXPR_LEN, "the length of "},
                    {TN_EXPR_MAX, "the largest of "},
                    {TN_EXPR_MIN, "the smallest of "},
                    {TN_EXPR_VALUE, ""},
                    {TN_EXPR_VALUES, ""}};
    for (size_t i = 0; i < TN_COUNT(measures); i++)
        if (expr->op == measures[i].op && expr->arg_count == 1) {
            tn_text_add(text, measures[i].words);
            print_thing(text, expr->args[0]);
            return;
        }
    if (expr->op == TN_EXPR_INDEX && expr->args[0]->op == TN_EXPR_SHAPE) {
        tn_text_add(text, "the size of axis ");
        tn_expr_print(text, expr->args[1]);
        tn_text_add(text, " of ");
        expr = expr->args[0]->args[0];
    }
    tn_expr_print(text, expr);
}

static bool print_comparison(tn_text *text, const tn_expr *expr, bool holds)
{
    /* For each comparison from TN_EXPR_IN on: when it must fail, and when it must hold. */
    static const char *const verbs[][2] = {{"none of ", "one of "}, {"other than ", ""},
                                           {"", "other than "},     {"at least ", "below "},
                                           {"above ", "at most "},  {"at most ", "above "},
                                           {"below ", "at least "}};
    bool compares = expr->op >= TN_EXPR_IN && expr->op <= TN_EXPR_AT_LEAST;
    if (!compares && expr->op != TN_EXPR_ABSENT && expr->op != TN_EXPR_CONSTANT)
        return false;
    print_thing(text, expr->args[0]);
    tn_text_add(text, " must be ");
    if (compares) {
        tn_text_add(text, verbs[expr->op - TN_EXPR_IN][holds]);
        print_thing(text, expr->args[1]);
    } else if (expr->op == TN_EXPR_ABSENT) {
        tn_text_add(text, holds ? "left out" : "given");
    } else {
        tn_text_add(text, holds ? "constant" : "computed");
    }
    return true;
}

/* Without a subject, as inside a `for`, it cannot tell which parts fail, and prints them all. */
static void print_series(tn_text *text, const tn_expr *expr, tn_subject *subject)
{
    for (size_t i = 0; i < expr->arg_count; i++) {
        bool picks = subject && expr->op == TN_EXPR_AND;
        if (picks && i + 1 < expr->arg_count &&
            tn_condition_test(expr->args[i], subject) == TN_TRUE)
            continue;
        tn_text_add(text, picks || i == 0 ? "" : expr->op == TN_EXPR_AND ? " and " : ", or ");
        tn_print_requirement(text, expr->args[i], subject);
        if (picks)
            return;
    }
}

void tn_print_requirement(tn_text *text, const tn_expr *condition, tn_subject *subject)
{
    const tn_expr *const *args = condition->args;
    if (condition->op == TN_EXPR_DEFINED) {
        tn_print_requirement(text, args[0], subject);
    } else if (condition->op == TN_EXPR_AND || condition->op == TN_EXPR_OR) {
        print_series(text, condition, subject);
    } else if (condition->op == TN_EXPR_IF && subject) {
        tn_print_requirement(text, args[tn_condition_test(args[1], subject) == TN_TRUE ? 0 : 2],
                             subject);
    } else if (condition->op == TN_EXPR_ALL && args[0]->op == TN_EXPR_FOR &&
               args[0]->arg_count == 2) {
        tn_text_format(text, "for each %s of ", args[0]->name);
        print_thing(text, args[0]->args[1]);
        tn_text_add(text, ", ");
        tn_print_requirement(text, args[0]->args[0], NULL);
    } else if (!(condition->op == TN_EXPR_NOT ? print_comparison(text, args[0], false)
                                              : print_comparison(text, condition, true))) {
        tn_text_add(text, "`");
        tn_expr_print(text, condition);
        tn_text_add(text, "` must hold");
    }
}
