/* Parses a condition, and checks its names and the kinds of its values. The grammar is a subset of
 * Python's expressions. */
#include <string.h>
#include <strings.h>

#include "base/number.h"
#include "target/names.h"
#include "target/scanner.h"

typedef struct parser {
    tn_scanner s;
    tn_arena *arena;
    const char *source;
    const tn_scope *scope;
    int nesting;
    tn_expr placeholder; /* stands for any tree after a failure */
} parser;

typedef struct spelling {
    const char *text;
    tn_expr_op op;
} spelling;

static tn_expr *parse_expression(parser *p);
static tn_expr *parse_or(parser *p);

/* ---- Building the tree ---- */

static bool failed(const parser *p)
{
    return p->s.status != TN_OK;
}

static void *or_fail(parser *p, void *allocated)
{
    if (!allocated)
        tn_scanner_check(&p->s, p->s.end, tn_out_of_memory(p->s.err));
    return allocated;
}

static const char *copy(parser *p, const char *text, size_t length)
{
    const char *copied = or_fail(p, tn_arena_string(p->arena, text, length));
    return copied ? copied : "";
}

/* An expression whose text runs from `start` to the last token taken. */
static tn_expr *make(parser *p, tn_expr_op op, tn_kind kind, const char *start)
{
    tn_expr *expr = failed(p) ? NULL : or_fail(p, TN_NEW(p->arena, tn_expr, 1));
    if (!expr)
        return &p->placeholder;
    *expr = (tn_expr){.op = op, .kind = kind, .text = start, .length = (size_t)(p->s.end - start)};
    return expr;
}

static tn_expr *close_text(parser *p, tn_expr *expr)
{
    if (!failed(p))
        expr->length = (size_t)(p->s.end - expr->text);
    return expr;
}

static void fail_too_deep(parser *p, const char *place)
{
    tn_scanner_fail(&p->s, place, "the expression is more than %d levels deep", TN_EXPR_MAX_DEPTH);
}

static void want_kind(parser *p, const tn_expr *expr, tn_kind kind)
{
    if (failed(p) || kind == TN_KIND_ANY || expr->kind == TN_KIND_ANY || expr->kind == kind)
        return;
    const char *hint = expr->kind == TN_KIND_TENSOR ? "; use its .shape, .value or .values" : "";
    tn_scanner_fail(&p->s, expr->text, "'%.*s' is %s, but %s is needed here%s",
                    (int)TN_MIN(expr->length, 80), expr->text, tn_kind_name(expr->kind),
                    tn_kind_name(kind), hint);
}

static tn_expr *add_arg(parser *p, tn_expr *expr, const tn_expr *arg, tn_kind kind)
{
    want_kind(p, arg, kind);
    if (failed(p))
        return expr;
    const tn_expr **args =
        or_fail(p, tn_arena_grow(p->arena, (void *)expr->args, expr->arg_count, sizeof(tn_expr *)));
    if (!args)
        return expr;
    args[expr->arg_count++] = arg;
    expr->args = args;
    expr->reads_position |= arg->reads_position;
    expr->depth = TN_MAX(expr->depth, arg->depth + 1);
    if (expr->depth > TN_EXPR_MAX_DEPTH)
        fail_too_deep(p, expr->text);
    return expr;
}

static tn_expr *make_pair(parser *p, tn_expr_op op, tn_kind result, const tn_expr *left,
                          const tn_expr *right, tn_kind operands)
{
    tn_expr *expr = add_arg(p, make(p, op, result, left->text), left, operands);
    return add_arg(p, expr, right, operands);
}

static tn_expr *make_number(parser *p, tn_kind kind, double number, const char *start)
{
    tn_expr *expr = make(p, TN_EXPR_LITERAL, kind, start);
    expr->number = number;
    return expr;
}

static tn_expr *negation(parser *p, const tn_expr *operand, const char *start)
{
    return add_arg(p, make(p, TN_EXPR_NOT, TN_KIND_BOOL, start), operand, TN_KIND_BOOL);
}

static const spelling *accept_one_of(parser *p, const spelling *choices, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (tn_scanner_accept(&p->s, choices[i].text))
            return &choices[i];
    return NULL;
}

static const char *parse_word(parser *p, const char *wanted)
{
    if (p->s.token.kind != TN_TOKEN_WORD)
        tn_scanner_want(&p->s, wanted);
    tn_token word = tn_scanner_take(&p->s);
    return copy(p, word.text, word.length);
}

/* Takes a word of `choices`, and gives its position among them; 0 after a failure. */
static int parse_choice(parser *p, const char *choices, const char *what)
{
    const char *start = p->s.token.text, *word = parse_word(p, "a name");
    int index;
    tn_scanner_check(&p->s, start, tn_choose_word(word, choices, what, &index, p->s.err));
    return failed(p) ? 0 : index;
}

/* ---- Operands ---- */

/* After `item for`. The variable is declared behind its uses, so they are bound by name later. */
static tn_expr *parse_for(parser *p, const tn_expr *item)
{
    tn_expr *loop = add_arg(p, make(p, TN_EXPR_FOR, TN_KIND_LIST, item->text), item, TN_KIND_ANY);
    loop->name = parse_word(p, "a name");
    tn_scanner_expect(&p->s, "in");
    add_arg(p, loop, parse_or(p), TN_KIND_LIST);
    if (tn_scanner_accept(&p->s, "if"))
        add_arg(p, loop, parse_or(p), TN_KIND_BOOL);
    return close_text(p, loop);
}

/* What follows an opening bracket. Between parentheses, one item without a comma is no list. */
static tn_expr *parse_items(parser *p, const char *start, const char *close)
{
    tn_expr *list = make(p, TN_EXPR_LIST, TN_KIND_LIST, start);
    while (!failed(p) && !tn_token_is(p->s.token, close)) {
        tn_expr *item = parse_expression(p);
        if (list->arg_count == 0 && tn_scanner_accept(&p->s, "for")) {
            list = parse_for(p, item);
            break;
        }
        if (list->arg_count == 0 && *close == ')' && !tn_token_is(p->s.token, ",")) {
            tn_scanner_expect(&p->s, close);
            item->text = start;
            return close_text(p, item);
        }
        add_arg(p, list, item, TN_KIND_ANY);
        if (!tn_scanner_accept(&p->s, ","))
            break;
    }
    tn_scanner_expect(&p->s, close);
    list->text = start;
    return close_text(p, list);
}

static tn_expr *parse_call(parser *p)
{
    const char *start = p->s.token.text;
    int function = parse_choice(p, "abs len all any min max sum product", "function");
    tn_expr_op op = (tn_expr_op)(TN_EXPR_ABS + function);
    const char *open = tn_scanner_take(&p->s).text;
    tn_expr *argument = parse_items(p, open, ")");
    if (!failed(p)) { /* the parentheses are the call's */
        argument->text++;
        argument->length -= 2;
    }
    tn_kind result = op == TN_EXPR_ALL || op == TN_EXPR_ANY ? TN_KIND_BOOL : TN_KIND_NUMBER;
    return add_arg(p, make(p, op, result, start), argument,
                   op == TN_EXPR_ABS ? TN_KIND_NUMBER : TN_KIND_LIST);
}

static tn_expr *parse_node_property(parser *p, const char *start)
{
    static const tn_kind kinds[] = {TN_KIND_STRING, TN_KIND_NUMBER, TN_KIND_BOOL, TN_KIND_LIST,
                                    TN_KIND_LIST,   TN_KIND_LIST,   TN_KIND_BOOL, TN_KIND_BOOL,
                                    TN_KIND_LIST,   TN_KIND_LIST};
    tn_scanner_expect(&p->s, ".");
    int which = parse_choice(
        p, "op opset quantized axes attributes graph_ops first last producers consumers",
        "property of a node");
    tn_expr *expr = make(p, (tn_expr_op)(TN_EXPR_OP + which), kinds[which], start);
    expr->reads_position = expr->op >= TN_EXPR_FIRST;
    return expr;
}

/* Whether some `for` in the text declares the name. */
static bool is_variable(const parser *p, const char *name)
{
    tn_scanner ahead = tn_scan(p->source, NULL);
    while (ahead.token.kind != TN_TOKEN_END)
        if (tn_token_is(tn_scanner_take(&ahead), "for") && tn_token_is(ahead.token, name))
            return true;
    return false;
}

static tn_expr *parse_name(parser *p)
{
    const char *start = p->s.token.text, *name = parse_word(p, "a name");
    if (!strcmp(name, "node"))
        return parse_node_property(p, start);
    if (!strcmp(name, "inputs") || !strcmp(name, "outputs"))
        return make(p, *name == 'i' ? TN_EXPR_INPUTS : TN_EXPR_OUTPUTS, TN_KIND_LIST, start);
    if (!strcasecmp(name, "true") || !strcasecmp(name, "false"))
        return make_number(p, TN_KIND_BOOL, !strcasecmp(name, "true"), start);

    tn_expr *expr = make(p, TN_EXPR_VARIABLE, TN_KIND_ANY, start);
    expr->name = name;
    if (failed(p) || is_variable(p, name))
        return expr;
    for (const tn_definition *each = p->scope->definitions; each; each = each->previous)
        if (!strcmp(each->name, name)) {
            expr->op = TN_EXPR_DEFINED;
            expr->kind = each->value->kind;
            return add_arg(p, expr, each->value, TN_KIND_ANY);
        }
    expr->op = TN_EXPR_NAME;
    tn_scanner_check(&p->s, start, tn_kind_of_name(p->scope->op, name, &expr->kind, p->s.err));
    return expr;
}

static tn_expr *parse_literal(parser *p)
{
    tn_token token = tn_scanner_take(&p->s);
    if (token.kind == TN_TOKEN_STRING) {
        tn_expr *expr = make(p, TN_EXPR_LITERAL, TN_KIND_STRING, token.text);
        expr->name = copy(p, token.text + 1, token.length - 2);
        return expr;
    }
    double number = 0;
    if (!tn_parse_double(token.text, token.length, &number))
        tn_scanner_fail(&p->s, token.text, "'%.*s' is not a number", (int)token.length, token.text);
    return make_number(p, TN_KIND_NUMBER, number, token.text);
}

static tn_expr *parse_primary(parser *p)
{
    tn_token token = p->s.token;
    if (token.kind == TN_TOKEN_NUMBER || token.kind == TN_TOKEN_STRING)
        return parse_literal(p);
    if (token.kind == TN_TOKEN_WORD) {
        tn_scanner ahead = tn_scan(token.text + token.length, NULL);
        return tn_token_is(ahead.token, "(") ? parse_call(p) : parse_name(p);
    }
    if (tn_scanner_accept(&p->s, "("))
        return parse_items(p, token.text, ")");
    if (tn_scanner_accept(&p->s, "["))
        return parse_items(p, token.text, "]");
    tn_scanner_want(&p->s, "a value");
    return &p->placeholder;
}

static tn_expr *parse_property(parser *p, const tn_expr *tensor)
{
    static const tn_kind kinds[] = {TN_KIND_LIST,   TN_KIND_NUMBER, TN_KIND_NUMBER, TN_KIND_STRING,
                                    TN_KIND_BOOL,   TN_KIND_BOOL,   TN_KIND_LIST,   TN_KIND_TENSOR,
                                    TN_KIND_TENSOR, TN_KIND_TENSOR, TN_KIND_NUMBER, TN_KIND_LIST};
    int which = parse_choice(p,
                             "shape rank size dtype constant literal device_shape quantized scale "
                             "zero_point value values",
                             "tensor property");
    tn_expr *expr = make(p, (tn_expr_op)(TN_EXPR_SHAPE + which), kinds[which], tensor->text);
    return add_arg(p, expr, tensor, TN_KIND_TENSOR);
}

static tn_expr *parse_bound(parser *p, const char *unless_next, double fallback)
{
    bool is_omitted = tn_token_is(p->s.token, unless_next);
    return is_omitted ? make_number(p, TN_KIND_NUMBER, fallback, p->s.end) : parse_expression(p);
}

static tn_expr *parse_subscript(parser *p, const tn_expr *list)
{
    const tn_expr *first = parse_bound(p, ":", 0);
    const tn_expr *end = tn_scanner_accept(&p->s, ":") ? parse_bound(p, "]", INT32_MAX) : NULL;
    tn_scanner_expect(&p->s, "]");

    bool of_tensors = list->op == TN_EXPR_INPUTS || list->op == TN_EXPR_OUTPUTS;
    tn_kind item = of_tensors ? TN_KIND_TENSOR : list->op == TN_EXPR_SHAPE ? TN_KIND_NUMBER : 0;
    tn_expr *expr = end ? make(p, TN_EXPR_SLICE, TN_KIND_LIST, list->text)
                        : make(p, TN_EXPR_INDEX, item, list->text);
    add_arg(p, expr, list, TN_KIND_LIST);
    add_arg(p, expr, first, TN_KIND_NUMBER);
    return end ? add_arg(p, expr, end, TN_KIND_NUMBER) : expr;
}

static tn_expr *parse_operand(parser *p)
{
    const char *start = p->s.token.text;
    bool is_negated = tn_scanner_accept(&p->s, "-");
    tn_expr *expr = parse_primary(p);
    for (;;) {
        if (tn_scanner_accept(&p->s, "."))
            expr = parse_property(p, expr);
        else if (tn_scanner_accept(&p->s, "["))
            expr = parse_subscript(p, expr);
        else
            break;
    }
    if (!is_negated)
        return expr;
    const tn_expr *zero = make_number(p, TN_KIND_NUMBER, 0, start);
    return make_pair(p, TN_EXPR_SUBTRACT, TN_KIND_NUMBER, zero, expr, TN_KIND_NUMBER);
}

/* ---- Operators, from the tightest ---- */

static tn_expr *parse_arithmetic(parser *p, const spelling *signs, size_t count,
                                 tn_expr *(*operand)(parser *))
{
    tn_expr *left = operand(p);
    for (const spelling *sign; (sign = accept_one_of(p, signs, count));)
        left = make_pair(p, sign->op, TN_KIND_NUMBER, left, operand(p), TN_KIND_NUMBER);
    return left;
}

static tn_expr *parse_product(parser *p)
{
    static const spelling signs[] = {{"*", TN_EXPR_MULTIPLY},
                                     {"/", TN_EXPR_DIVIDE},
                                     {"//", TN_EXPR_FLOOR_DIVIDE},
                                     {"%", TN_EXPR_MODULO}};
    return parse_arithmetic(p, signs, TN_COUNT(signs), parse_operand);
}

static tn_expr *parse_sum(parser *p)
{
    static const spelling signs[] = {{"+", TN_EXPR_ADD}, {"-", TN_EXPR_SUBTRACT}};
    return parse_arithmetic(p, signs, TN_COUNT(signs), parse_product);
}

static tn_expr *parse_presence(parser *p, const tn_expr *subject)
{
    bool is_negated = tn_scanner_accept(&p->s, "not");
    is_negated ^= parse_choice(p, "absent present", "state");
    tn_expr *test = make(p, TN_EXPR_ABSENT, TN_KIND_BOOL, subject->text);
    add_arg(p, test, subject, TN_KIND_ANY);
    return is_negated ? negation(p, test, subject->text) : test;
}

static tn_expr *parse_membership(parser *p, const tn_expr *item)
{
    bool is_negated = tn_scanner_accept(&p->s, "not");
    tn_scanner_expect(&p->s, "in");
    const tn_expr *list = parse_sum(p);
    want_kind(p, list, TN_KIND_LIST);
    for (size_t i = 0; list->op == TN_EXPR_LIST && i < list->arg_count; i++)
        want_kind(p, item, list->args[i]->kind);
    tn_expr *test = make_pair(p, TN_EXPR_IN, TN_KIND_BOOL, item, list, TN_KIND_ANY);
    return is_negated ? negation(p, test, item->text) : test;
}

/* `a < b < c` means `a < b and b < c`. */
static tn_expr *parse_comparison(parser *p)
{
    static const spelling signs[] = {{"==", TN_EXPR_EQUAL},  {"!=", TN_EXPR_UNEQUAL},
                                     {"<", TN_EXPR_LESS},    {"<=", TN_EXPR_AT_MOST},
                                     {">", TN_EXPR_GREATER}, {">=", TN_EXPR_AT_LEAST}};
    tn_expr *left = parse_sum(p), *whole = NULL;
    if (tn_scanner_accept(&p->s, "is"))
        return parse_presence(p, left);
    if (tn_token_is(p->s.token, "in") || tn_token_is(p->s.token, "not"))
        return parse_membership(p, left);
    for (const spelling *sign; (sign = accept_one_of(p, signs, TN_COUNT(signs)));) {
        tn_expr *right = parse_sum(p);
        tn_kind operands = sign->op >= TN_EXPR_LESS        ? TN_KIND_NUMBER
                           : right->kind == TN_KIND_TENSOR ? left->kind
                                                           : right->kind;
        tn_expr *test = make_pair(p, sign->op, TN_KIND_BOOL, left, right, operands);
        whole = whole ? make_pair(p, TN_EXPR_AND, TN_KIND_BOOL, whole, test, TN_KIND_BOOL) : test;
        left = right;
    }
    return whole ? whole : left;
}

static tn_expr *parse_not(parser *p)
{
    const char *start = p->s.token.text;
    bool is_negated = false;
    while (tn_scanner_accept(&p->s, "not"))
        is_negated = !is_negated;
    tn_expr *operand = parse_comparison(p);
    return is_negated ? negation(p, operand, start) : operand;
}

static tn_expr *parse_series(parser *p, spelling word, tn_expr *(*operand)(parser *))
{
    tn_expr *first = operand(p);
    if (!tn_token_is(p->s.token, word.text))
        return first;
    tn_expr *series = add_arg(p, make(p, word.op, TN_KIND_BOOL, first->text), first, TN_KIND_BOOL);
    while (tn_scanner_accept(&p->s, word.text))
        add_arg(p, series, operand(p), TN_KIND_BOOL);
    return close_text(p, series);
}

static tn_expr *parse_and(parser *p)
{
    return parse_series(p, (spelling){"and", TN_EXPR_AND}, parse_not);
}

/* Every recursion of the grammar passes through here or through parse_expression(). */
static tn_expr *parse_or(parser *p)
{
    if (++p->nesting > TN_EXPR_MAX_DEPTH)
        fail_too_deep(p, p->s.token.text);
    tn_expr *expr = parse_series(p, (spelling){"or", TN_EXPR_OR}, parse_and);
    p->nesting--;
    return expr;
}

static tn_expr *parse_expression(parser *p)
{
    tn_expr *then = parse_or(p);
    if (!tn_scanner_accept(&p->s, "if"))
        return then;
    const tn_expr *condition = parse_or(p);
    tn_scanner_expect(&p->s, "else");
    p->nesting++;
    const tn_expr *otherwise = parse_expression(p);
    p->nesting--;
    tn_expr *choice = add_arg(p, make(p, TN_EXPR_IF, then->kind, then->text), then, TN_KIND_ANY);
    add_arg(p, choice, condition, TN_KIND_BOOL);
    return add_arg(p, choice, otherwise, then->kind);
}

tn_status tn_expr_parse(tn_arena *arena, const char *text, const tn_scope *scope, bool is_condition,
                        const tn_expr **out, size_t *offset, tn_error *err)
{
    parser p = {.s = tn_scan(text, err), .arena = arena, .scope = scope, .source = text};
    p.placeholder.text = text;
    if (strlen(text) > TN_EXPR_MAX_LENGTH)
        tn_scanner_fail(&p.s, text, "the expression is longer than %d bytes", TN_EXPR_MAX_LENGTH);
    const tn_expr *expr = parse_expression(&p);
    if (p.s.token.kind != TN_TOKEN_END)
        tn_scanner_want(&p.s, "an operator or the end");
    want_kind(&p, expr, is_condition ? TN_KIND_BOOL : TN_KIND_ANY);
    *out = failed(&p) ? NULL : expr;
    *offset = failed(&p) ? (size_t)(p.s.fault - text) : 0;
    return p.s.status;
}

void tn_expr_print(tn_text *text, const tn_expr *expr)
{
    bool after_space = false;
    for (size_t i = 0; i < expr->length; i++) {
        bool is_space = strchr(" \t\r\n", expr->text[i]) != NULL;
        if (!is_space || !after_space)
            tn_text_append(text, is_space ? " " : expr->text + i, 1);
        after_space = is_space;
    }
}

bool tn_expr_is_false(const tn_expr *expr)
{
    return expr && expr->op == TN_EXPR_LITERAL && expr->number == 0;
}

bool tn_expr_reads_position(const tn_expr *expr)
{
    return expr && expr->reads_position;
}
