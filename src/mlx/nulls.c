/* Constants that hold null, which is how Graph IR writes infinity, minus infinity and NaN alike. */
#include <math.h>
#include <string.h>

#include "base/number.h"
#include "base/options.h"
#include "base/shell.h"
#include "mlx/trace.h"

#define MOST_VIEWS 3

static bool is_view(const tn_node *node)
{
    return tn_mlx_is(node, "Flatten") || tn_mlx_is(node, "AsStrided") ||
           tn_mlx_is(node, "Reshape") || tn_mlx_is(node, "Transpose");
}

/* Whether all that happens to `value` is being cut into windows whose maximum is taken. */
static bool is_max_pooled(const tn_value *value, int views)
{
    for (const tn_use *use = value->uses; use; use = use->next) {
        const tn_node *node = use->node;
        bool pools = tn_mlx_is(node, "Reduce") && tn_attr_int(node, "code") == TN_MLX_GREATEST;
        if (pools ? views == 0
                  : views == MOST_VIEWS || !is_view(node) ||
                        !is_max_pooled(node->outputs[0], views + 1))
            return false;
    }
    return value->uses != NULL;
}

/* MLX merges equal scalars, so one such use tells the value for all. */
static bool fills_max_pooling(const tn_value *value, bool may_be_cast)
{
    for (const tn_use *use = value->uses; use; use = use->next) {
        const tn_node *node = use->node;
        if (tn_mlx_is(node, "Pad") && use->index == 1 && is_max_pooled(node->outputs[0], 0))
            return true;
        if (may_be_cast && tn_mlx_is(node, "AsType") && fills_max_pooling(node->outputs[0], false))
            return true;
    }
    return false;
}

typedef struct choice {
    bool is_made, is_by_name;
    double value;
} choice;

/* The option is VALUE for every constant, or NAME=VALUE for one. */
static tn_status read_choice(const tn_options *options, const char *name, choice *out,
                             tn_error *err)
{
    size_t cursor = 0;
    *out = (choice){0};
    for (const char *text; (text = tn_option_next(options, "null-as", &cursor));) {
        const char *equals = strrchr(text, '='), *number = equals ? equals + 1 : text;
        double value;
        if (!tn_parse_double(number, strlen(number), &value))
            return tn_fail(
                err, TN_INVALID_ARGUMENT,
                "--null-as takes inf, -inf, nan or a number, with NAME= in front for one "
                "constant, but got '%s'",
                text);
        if (equals ? strlen(name) == (size_t)(equals - text) && !strncmp(name, text, strlen(name))
                   : !out->is_by_name)
            *out = (choice){true, equals != NULL, value};
    }
    return TN_OK;
}

static void fill(const tn_mlx_constant *constant, double value)
{
    for (size_t i = 0; i < tn_count(&constant->tensor); i++)
        if (constant->nulls[i / 8] >> (i % 8) & 1)
            tn_set_double(&constant->tensor, i, value);
}

/* A compatibility report goes on, and lists the nodes that read the constant. */
static tn_status refuse(tn_module *module, const tn_value *value, tn_error *err)
{
    tn_error why;
    tn_error_set(
        &why, TN_UNSUPPORTED,
        "constant '%s' holds null: the exporter wrote an infinity or NaN that way, and the "
        "file does not say which. If you know, pass --null-as -inf, inf or nan (attention "
        "masks hold -inf), or --null-as %s=VALUE for this constant alone. Exporting with "
        "tenon.mlx keeps the value",
        value->name, tn_shell_word(value->name).text);
    bool is_report = !strcmp(tn_option_text(module->options, "format", ""), "compat-report");
    if (!is_report || tn_is_graph_output(value))
        return tn_fail(err, TN_UNSUPPORTED, "%s", why.message);
    tn_note(module->options, "%s", why.message);
    for (const tn_use *use = value->uses; use; use = use->next)
        if (!tn_node_set_attr(module, use->node, tn_str(TN_MLX_REFUSAL, why.message)))
            return tn_out_of_memory(err);
    return TN_OK;
}

tn_status tn_mlx_fill_nulls(const tn_mlx_document *document, tn_value *const *values,
                            tn_module *module, tn_error *err)
{
    const tn_value *scalar = NULL; /* the last one that took the general choice */
    choice chosen;
    TN_TRY(read_choice(module->options, "", &chosen, err));
    for (size_t i = 0; i < document->constant_count; i++) {
        const tn_mlx_constant *constant = &document->constants[i];
        const tn_value *value = values[i];
        if (!constant->nulls || !value->uses)
            continue;
        TN_TRY(read_choice(module->options, value->name, &chosen, err));
        if (!chosen.is_by_name && fills_max_pooling(value, true)) {
            chosen = (choice){true, true, -INFINITY};
            tn_note(module->options, "constant '%s' is null; it pads a max pooling, so it was -inf",
                    value->name);
        }
        fill(constant, chosen.is_made ? chosen.value : NAN);
        if (!chosen.is_made)
            TN_TRY(refuse(module, value, err));
        if (!chosen.is_made || chosen.is_by_name || value->tensor.rank > 0)
            continue;
        if (scalar && scalar->tensor.dtype == value->tensor.dtype)
            tn_note(
                module->options,
                "--null-as gives '%s' and '%s' one value, but MLX merges equal scalars, so they "
                "probably differed; set each with --null-as NAME=VALUE",
                scalar->name, value->name);
        scalar = value;
    }
    return TN_OK;
}
