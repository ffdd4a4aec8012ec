/* The table of MLX's primitives, and their entries in the operator table. */
#include "mlx/primitives.h"

#include <limits.h>
#include <string.h>

#include "ops/builder.h"

static const tn_mlx_primitive primitives[] = {
#define PRIMITIVE(...) {__VA_ARGS__},
#include "mlx/primitives.def"
};

/* In the same order, so that a node's entry leads to its primitive. */
static const tn_op entries[] = {
#define PRIMITIVE(name_, inputs, outputs, arguments, infer_, rule, listed, becomes)                \
    {TN_MLX_DOMAIN, name_, .since = 1, .infer = (infer_), .rules = {TN_RULE(tn_mlx_lower_node)}},
#include "mlx/primitives.def"
};

static TN_OP_FAMILY(family, entries);
const tn_op_family *const tn_mlx_families[] = {&family, NULL};

const tn_mlx_primitive *tn_mlx_primitives(size_t *count)
{
    *count = TN_COUNT(primitives);
    return primitives;
}

const tn_mlx_primitive *tn_mlx_find(const char *name)
{
    for (size_t i = 0; i < TN_COUNT(primitives); i++)
        if (strcmp(primitives[i].name, name) == 0)
            return &primitives[i];
    return NULL;
}

const tn_mlx_primitive *tn_mlx_primitive_of(const tn_node *node)
{
    if (!node || strcmp(node->domain, TN_MLX_DOMAIN) != 0)
        return NULL;
    return node->op ? &primitives[node->op - entries] : tn_mlx_find(node->type);
}

bool tn_mlx_is(const tn_node *node, const char *name)
{
    return node && strcmp(node->type, name) == 0 && strcmp(node->domain, TN_MLX_DOMAIN) == 0;
}

tn_node *tn_mlx_made_by(const tn_value *value, const char *name)
{
    return value && tn_mlx_is(value->producer, name) ? value->producer : NULL;
}

bool tn_mlx_is_elementwise(const tn_node *node)
{
    const tn_mlx_primitive *primitive = tn_mlx_primitive_of(node);
    return primitive && primitive->infer == tn_mlx_infer_elementwise &&
           primitive->rule != tn_mlx_refuse;
}

void tn_mlx_operand_range(const char *pattern, int *least, int *most)
{
    bool repeats = strchr(pattern, '*');
    *least = (int)strcspn(pattern, "|") - (repeats ? 2 : 0);
    *most = repeats ? INT_MAX : (int)strlen(pattern) - (strchr(pattern, '|') != NULL);
}

char tn_mlx_operand_letter(const char *pattern, int count, int index)
{
    const char *star = strchr(pattern, '*');
    if (!star)
        return pattern[index + (index >= (int)strcspn(pattern, "|"))];
    int from_end = count - index, after_star = (int)strlen(star + 1);
    if (from_end <= after_star)
        return star[1 + after_star - from_end];
    return pattern[TN_MIN(index, star - pattern - 1)];
}

bool tn_mlx_follows_unknown(const tn_node *node)
{
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i]->tensor.dtype == TN_UNDEFINED || node->inputs[i]->tensor.rank < 0)
            return true;
    return false;
}

static bool has_input_of_type(const tn_node *node, tn_dtype dtype)
{
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i]->tensor.dtype == dtype)
            return true;
    return false;
}

void tn_mlx_lower_node(tn_builder *b, const tn_node *node)
{
    const tn_mlx_primitive *primitive = tn_mlx_primitive_of(node);
    if (!primitive)
        return;
    if (primitive->rule == tn_mlx_refuse)
        tn_mlx_refuse(b, node);
    else if (tn_attr_given(node, TN_MLX_REFUSAL))
        tn_builder_fail(b, TN_UNSUPPORTED, "%s", tn_attr_string(node, TN_MLX_REFUSAL));
    else if (has_input_of_type(node, TN_UNDEFINED))
        tn_builder_fail(b, TN_UNSUPPORTED, "an earlier node leaves the type of an input unknown");
    else if (has_input_of_type(node, TN_COMPLEX64) || tn_attr_int(node, "dtype") == TN_COMPLEX64)
        tn_mlx_complex(b, node);
    else
        primitive->rule(b, node);
}
