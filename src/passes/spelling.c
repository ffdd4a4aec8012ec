/* Reading a spelling. */
#include "passes/spelling.h"

#include <math.h>
#include <string.h>

#include "base/number.h"
#include "base/options.h"

#define VARIABLES "x scale bias slope axis n fraction alpha beta epsilon low high"
#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_"
#define MOST_TERMS 64

/* After a failure it gives `spare`, so that no caller needs a check. */
typedef struct parser {
    tn_arena *arena;
    const char *at;
    int size;
    tn_status status;
    tn_term spare;
} parser;

static tn_term *fail(parser *p, tn_status status)
{
    p->status = p->status == TN_OK ? status : p->status;
    return &p->spare;
}

static tn_term *make(parser *p, tn_term term)
{
    if (++p->size > MOST_TERMS)
        return fail(p, TN_INVALID_ARGUMENT);
    tn_term *made = tn_arena_copy(p->arena, &term, sizeof term);
    return made ? made : fail(p, TN_NO_MEMORY);
}

static bool take(parser *p, const char *symbol)
{
    p->at += strspn(p->at, " ");
    bool is_there = p->status == TN_OK && !strncmp(p->at, symbol, strlen(symbol));
    p->at += is_there ? strlen(symbol) : 0;
    return is_there;
}

static void expect(parser *p, const char *symbol)
{
    if (!take(p, symbol))
        fail(p, TN_INVALID_ARGUMENT);
}

static const char *take_word(parser *p)
{
    p->at += strspn(p->at, " ");
    size_t length = strspn(p->at, LETTERS);
    const char *word = tn_arena_string(p->arena, p->at, length);
    p->at += length;
    if (!word)
        fail(p, TN_NO_MEMORY);
    return word ? word : "";
}

static double take_number(parser *p)
{
    double number = 0;
    size_t length = strspn(p->at, "0123456789.");
    if (!tn_parse_double(p->at, length, &number))
        fail(p, TN_INVALID_ARGUMENT);
    p->at += length;
    return number;
}

static void add_operand(parser *p, tn_term *term, struct tn_operand operand)
{
    if (term->count < TN_MOST_OPERANDS)
        term->operands[term->count++] = operand;
    else
        fail(p, TN_INVALID_ARGUMENT);
}

static const tn_term *parse_sum(parser *p);

static const tn_term *parse_call(parser *p, const char *op)
{
    tn_term *call = make(p, (tn_term){TN_TERM_CALL, .text = op});
    do {
        const char *start = p->at, *name = take_word(p);
        bool is_attribute = name[0] && take(p, "=");
        p->at = is_attribute ? p->at : start;
        add_operand(p, call, (struct tn_operand){parse_sum(p), is_attribute ? name : NULL, 1});
    } while (take(p, ","));
    expect(p, ")");
    return call;
}

static const tn_term *parse_atom(parser *p)
{
    if (take(p, "(")) {
        const tn_term *inner = parse_sum(p);
        expect(p, ")");
        return inner;
    }
    bool is_text = take(p, "'");
    const char *word = take_word(p);
    if (is_text) {
        expect(p, "'");
        return make(p, (tn_term){TN_TERM_TEXT, .text = word});
    }
    if (!word[0])
        return make(p, (tn_term){TN_TERM_NUMBER, .number = take_number(p)});
    if (take(p, "("))
        return parse_call(p, word);
    int variable = tn_word_index(VARIABLES, word);
    return variable < 0 ? fail(p, TN_INVALID_ARGUMENT)
                        : make(p, (tn_term){TN_TERM_VARIABLE, .variable = (tn_variable)variable});
}

static void parse_factor(parser *p, tn_term *product, double power)
{
    product->number *= take(p, "-") ? -1 : 1;
    const tn_term *factor = parse_atom(p);
    power *= take(p, "**") ? take_number(p) : 1;
    if (factor->kind == TN_TERM_NUMBER)
        product->number *= pow(factor->number, power);
    else if (factor->kind == TN_TERM_CALL && factor->count == 1 && !strcmp(factor->text, "Sqrt"))
        add_operand(p, product, (struct tn_operand){factor->operands[0].term, NULL, power / 2});
    else
        add_operand(p, product, (struct tn_operand){factor, NULL, power});
}

static const tn_term *parse_product(parser *p)
{
    tn_term *product = make(p, (tn_term){TN_TERM_PRODUCT, .number = 1});
    double power = 1;
    do
        parse_factor(p, product, power);
    while ((power = take(p, "*") ? 1 : take(p, "/") ? -1 : 0) != 0);
    if (product->count == 0)
        product->kind = TN_TERM_NUMBER;
    bool is_plain = product->count == 1 && product->number == 1 && product->operands[0].power == 1;
    return is_plain ? product->operands[0].term : product;
}

static const tn_term *parse_sum(parser *p)
{
    const tn_term *sum = parse_product(p);
    for (bool adds; (adds = take(p, "+")) || take(p, "-");) {
        const tn_term *next = parse_product(p);
        sum = make(p, (tn_term){TN_TERM_CALL, adds ? "Add" : "Sub",
                                .operands = {{.term = sum}, {.term = next}}, .count = 2});
    }
    return sum;
}

tn_status tn_parse_spelling(tn_arena *arena, const char *text, tn_spelling *out, tn_error *err)
{
    parser p = {.arena = arena, .at = text};
    const tn_term *whole = parse_atom(&p);
    expect(&p, "=");
    const tn_term *parts = parse_sum(&p);
    if (p.status == TN_NO_MEMORY)
        return tn_out_of_memory(err);
    if (p.status != TN_OK || *p.at || whole->kind != TN_TERM_CALL)
        return tn_fail(err, TN_INVALID_ARGUMENT, "the spelling \"%s\" cannot be read at column %td",
                       text, p.at - text + 1);
    *out = (tn_spelling){whole, parts, p.size};
    return TN_OK;
}
