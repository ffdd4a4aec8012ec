/* From a node's positional arguments to named attributes. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/number.h"
#include "mlx/trace.h"

/* Far beyond any size, and small enough for sums of them not to overflow. */
#define MOST_INTEGER (INT64_C(1) << 40)
#define MOST_EXACT_DOUBLE 0x1p53

typedef struct parameter {
    char name[24], kind[8];
    char fallback; /* a digit; ' ' to leave the attribute out; 0 if it must be given */
} parameter;

static bool next_parameter(const char **list, parameter *out)
{
    int length;
    if (sscanf(*list, " %23[a-z_]:%7[a-z]%n", out->name, out->kind, &length) != 2)
        return false;
    const char *rest = *list + length;
    out->fallback = (char)(rest[0] != '=' ? 0 : rest[1] ? rest[1] : ' ');
    *list = rest + strcspn(rest, " ");
    return true;
}

static bool has_kind(const parameter *p, const char *kind)
{
    return strcmp(p->kind, kind) == 0;
}

bool tn_mlx_is_size_argument(const tn_mlx_primitive *primitive, const char *name)
{
    parameter p;
    for (const char *list = primitive->arguments; next_parameter(&list, &p);)
        if (strcmp(p.name, name) == 0)
            return has_kind(&p, "sizes") || has_kind(&p, "size") || has_kind(&p, "exact");
    return false;
}

/* Takes -1 and 2^64 - 1 alike. */
static tn_status read_integer(const tn_json_value *value, int64_t *out, tn_error *err)
{
    bool is_number = value->kind == TN_JSON_NUMBER;
    if (!is_number || !(tn_json_to_int(value->text, value->length, out) ||
                        tn_json_to_uint(value->text, value->length, (uint64_t *)out)))
        return tn_mlx_malformed(err, "expected a 64-bit whole number, but found %.40s",
                                is_number ? value->text : tn_json_kind_name(value->kind));
    *out = TN_MAX(TN_MIN(*out, MOST_INTEGER), -MOST_INTEGER);
    return TN_OK;
}

static tn_status read_list(const tn_json_value *list, tn_arena *scratch, tn_attr *out,
                           tn_error *err)
{
    if (list->kind != TN_JSON_ARRAY)
        return tn_mlx_malformed(err, "expected a list, but found %s",
                                tn_json_kind_name(list->kind));
    int64_t *items = TN_NEW(scratch, int64_t, list->count);
    if (!items)
        return tn_out_of_memory(err);
    *out = tn_ints(out->name, items, list->count);
    for (const tn_json_value *item = list->first; item; item = item->next)
        TN_TRY(read_integer(item, items++, err));
    return TN_OK;
}

/* A float attribute has only 32 bits, so an exact number is an integer, or else its text. */
static tn_status read_real(const tn_json_value *value, bool is_exact, tn_attr *out, tn_error *err)
{
    double number;
    if (value->kind != TN_JSON_NUMBER || !tn_json_to_double(value->text, value->length, &number))
        return tn_mlx_malformed(err, "expected a number, but found %s",
                                tn_json_kind_name(value->kind));
    if (!is_exact)
        *out = tn_float(out->name, number);
    else if (!isfinite(number))
        return tn_mlx_malformed(err, "expected a finite number, but found %.40s", value->text);
    else if (number == floor(number) && fabs(number) <= MOST_EXACT_DOUBLE)
        *out = tn_int(out->name, (int64_t)number);
    else
        *out = tn_str(out->name, value->text);
    return TN_OK;
}

static tn_status read_flag(const tn_json_value *value, int64_t *out, tn_error *err)
{
    *out = value->kind == TN_JSON_TRUE;
    if (value->kind == TN_JSON_TRUE || value->kind == TN_JSON_FALSE ||
        (read_integer(value, out, NULL) == TN_OK && (*out == 0 || *out == 1)))
        return TN_OK;
    return tn_mlx_malformed(err, "expected true or false, but found %s",
                            tn_json_kind_name(value->kind));
}

static tn_status read_argument(const parameter *p, const tn_json_value *value, tn_arena *scratch,
                               tn_attr *out, tn_error *err)
{
    *out = tn_int(p->name, 0);
    if (has_kind(p, "list") || has_kind(p, "sizes"))
        return read_list(value, scratch, out, err);
    if (has_kind(p, "float") || has_kind(p, "exact"))
        return read_real(value, has_kind(p, "exact"), out, err);
    if (has_kind(p, "bool"))
        return read_flag(value, &out->i, err);
    if (has_kind(p, "text")) {
        *out = tn_str(p->name, value->text);
        return TN_OK;
    }
    if (!has_kind(p, "dtype"))
        return read_integer(value, &out->i, err);
    tn_dtype dtype;
    TN_TRY(tn_mlx_read_dtype(value, &dtype, err));
    out->i = dtype;
    return TN_OK;
}

static tn_attr fallback_of(const parameter *p)
{
    if (p->fallback == ' ')
        return (tn_attr){.name = p->name};
    return has_kind(p, "float") ? tn_float(p->name, p->fallback - '0')
                                : tn_int(p->name, p->fallback - '0');
}

tn_status tn_mlx_read_arguments(tn_module *module, tn_node *node, const tn_json_value *arguments,
                                tn_arena *scratch, tn_error *err)
{
    const tn_json_value *value = arguments ? arguments->first : NULL;
    /* MLX 0.31.2 put the mode in front. */
    bool skips_one = tn_mlx_is(node, "SliceUpdate") && value && value->kind == TN_JSON_ARRAY;
    const char *list = tn_mlx_primitive_of(node)->arguments;
    for (parameter p; next_parameter(&list, &p); skips_one = false) {
        tn_attr attr;
        if (value && !skips_one) {
            tn_status status = read_argument(&p, value, scratch, &attr, err);
            if (status != TN_OK)
                return tn_wrap(err, status, "the argument '%s'", p.name);
            value = value->next;
        } else if (p.fallback) {
            attr = fallback_of(&p);
        } else {
            return tn_mlx_malformed(err, "the argument '%s' is missing from 'arguments'", p.name);
        }
        if (!tn_node_set_attr(module, node, attr))
            return tn_out_of_memory(err);
    }
    /* A later MLX may have added one that changes the meaning. */
    tn_attr refusal = tn_str(TN_MLX_REFUSAL, "it has more arguments than any MLX that tenon knows");
    return !value || tn_node_set_attr(module, node, refusal) ? TN_OK : tn_out_of_memory(err);
}
