/* Checking a node against its operator's signatures. */
#include <string.h>

#include "ops/handled.h"
#include "ops/table.h"

/* More groups than any signature has. */
#define GROUPS 16

static bool is_variadic(const tn_formal *formal)
{
    return formal->arity == TN_VARIADIC || formal->arity == TN_VARIADIC_MIXED;
}

/* The formal that stands at `index`, or NULL if there are too few. */
static const tn_formal *formal_at(const tn_formal *formals, int index)
{
    for (; formals->name && index > 0 && !is_variadic(formals); index--)
        formals++;
    return formals->name ? formals : NULL;
}

static tn_status check_counts(const tn_node *node, const tn_signature *signature, tn_error *err)
{
    for (int i = 0;; i++) {
        const tn_formal *formal = formal_at(signature->inputs, i);
        if (!formal && tn_input(node, i))
            return tn_fail(err, TN_INVALID_MODEL,
                           "has %d inputs, but the operator takes at most %d", node->input_count,
                           i);
        bool repeats = formal && formal - signature->inputs < i;
        if (i >= node->input_count && (!formal || repeats))
            break;
        bool may_lack = !formal || formal->arity == TN_OPTIONAL || formal->arity == TN_UNHANDLED ||
                        (formal->arity == TN_VARIADIC_MIXED && i >= node->input_count);
        if (!tn_input(node, i) && !may_lack)
            return tn_fail(err, TN_INVALID_MODEL, "lacks input %d (%s), which is required", i,
                           formal->name);
    }
    if (node->output_count == 0)
        return tn_fail(err, TN_INVALID_MODEL, "has no output");
    if (!formal_at(signature->outputs, node->output_count - 1))
        return tn_fail(err, TN_INVALID_MODEL, "has %d outputs, more than the operator gives",
                       node->output_count);
    const tn_formal *next = formal_at(signature->outputs, node->output_count);
    if (next && next->arity == TN_REQUIRED)
        return tn_fail(err, TN_INVALID_MODEL, "lacks output %d (%s), which is required",
                       node->output_count, next->name);
    return TN_OK;
}

static const char *kind_name(tn_attr_kind kind)
{
    static const char *const names[] = {
        "nothing", "a float",          "an integer",         "a string",         "a tensor",
        "a graph", "a list of floats", "a list of integers", "a list of strings"};
    return kind < TN_COUNT(names) ? names[kind]
           : kind == TN_ATTR_TYPE ? "a type"
                                  : "something else";
}

static tn_status check_required_attrs(const tn_node *node, const tn_signature *signature,
                                      tn_error *err)
{
    for (const tn_attr_spec *spec = signature->attrs; spec && spec->attr.name; spec++)
        if (spec->need == TN_MUST_BE_GIVEN && !tn_attr_given(node, spec->attr.name))
            return tn_fail(err, TN_INVALID_MODEL, "lacks the attribute '%s', which is required",
                           spec->attr.name);
    return TN_OK;
}

/* An attribute of a later version with the same meaning is let through: its intent is clear. */
static tn_status check_attrs(const tn_node *node, tn_error *err)
{
    for (int i = 0; i < node->attr_count; i++) {
        const tn_attr *attr = &node->attrs[i];
        const tn_attr_spec *spec = tn_signature_attr(node->signature, attr->name);
        if (!spec)
            spec = tn_signature_attr(node->newest_signature, attr->name);
        if (!spec)
            return tn_fail(err, TN_INVALID_MODEL,
                           "has the attribute '%s', which the operator does not define at opset %d",
                           attr->name, node->opset);
        if (spec->attr.kind != attr->kind)
            return tn_fail(err, TN_INVALID_MODEL, "the attribute '%s' is %s, but must be %s",
                           attr->name, kind_name(attr->kind), kind_name(spec->attr.kind));
    }
    return check_required_attrs(node, node->signature, err);
}

/* A withdrawn operator keeps its last signature. */
static const tn_signature *last_signature(const tn_op *op, int opset)
{
    const tn_signature *signature = op->signature;
    for (; !signature && !op->domain && opset >= op->since; opset--)
        signature = tn_find_signature(op->name, opset);
    return signature;
}

tn_status tn_resolve(const tn_module *module, tn_node *node, tn_error *err)
{
    const tn_op *op = tn_find_op(module->ops, node->domain, node->type, node->opset);
    if (!op)
        return TN_OK;
    node->signature = last_signature(op, TN_MIN(node->opset, TN_NEWEST_OPSET));
    node->newest_signature = last_signature(op, tn_op_until(module->ops, op));
    if (node->signature) {
        if (node->opset < 6)
            tn_node_remove_attr(node, "consumed_inputs"); /* a hint with no effect on results */
        tn_status handled = tn_check_handled(node, NULL);
        if (handled != TN_OK)
            return handled == TN_UNSUPPORTED ? TN_OK : tn_check_handled(node, err);
        if (check_counts(node, node->newest_signature, NULL) != TN_OK)
            TN_TRY(check_counts(node, node->signature, err));
        TN_TRY(check_attrs(node, err));
    }
    node->op = op;
    return TN_OK;
}

static bool admits(const tn_formal *formal, const tn_tensor *tensor)
{
    const tn_types wrappers = TN_TAKES_TENSOR | TN_TAKES_SEQUENCE | TN_TAKES_OPTIONAL;
    tn_types takes = formal->types & wrappers ? formal->types : formal->types | TN_TAKES_TENSOR;
    tn_types needs = tensor->is_optional   ? TN_TAKES_OPTIONAL
                     : tensor->is_sequence ? TN_TAKES_SEQUENCE
                                           : TN_TAKES_TENSOR;
    return tensor->dtype == TN_UNDEFINED || ((takes & needs) && tn_dtype_in(tensor->dtype, takes));
}

static tn_status refuse_type(const tn_formal *formal, const tn_tensor *tensor, tn_error *err)
{
    tn_text allowed = {0};
    for (tn_dtype dtype = TN_FLOAT32; dtype < TN_DTYPE_COUNT; dtype++)
        if (tn_dtype_in(dtype, formal->types))
            tn_text_format(&allowed, "%s%s", allowed.length ? ", " : "", tn_dtype_name(dtype));
    bool wants_sequence = (formal->types & TN_TAKES_SEQUENCE) && !(formal->types & TN_TAKES_TENSOR);
    tn_error_set(err, TN_INVALID_MODEL, "input %s is %s, but must be a %s of %s", formal->name,
                 tn_tensor_label(NULL, tensor).text, wants_sequence ? "sequence" : "tensor",
                 tn_text_string(&allowed));
    tn_text_free(&allowed);
    return TN_INVALID_MODEL;
}

/* Fills `groups` with the element type that the inputs give each. */
static tn_status check_input_types(const tn_node *node, const tn_signature *signature,
                                   tn_dtype *groups, tn_error *err)
{
    memset(groups, 0, GROUPS * sizeof *groups);
    for (int i = 0; i < node->input_count; i++) {
        if (!node->inputs[i])
            continue;
        const tn_formal *formal = formal_at(signature->inputs, i);
        const tn_tensor *tensor = &node->inputs[i]->tensor;
        if (!formal)
            return tn_fail(err, TN_INVALID_MODEL, "has too many inputs");
        if (!admits(formal, tensor))
            return refuse_type(formal, tensor, err);
        tn_dtype *group = &groups[formal->group];
        if (formal->group == 0 || tensor->dtype == TN_UNDEFINED)
            continue;
        if (*group != TN_UNDEFINED && *group != tensor->dtype)
            return tn_fail(err, TN_INVALID_MODEL,
                           "input %d (%s) is %s, but must have the type of an earlier one, %s", i,
                           formal->name, tn_dtype_name(tensor->dtype), tn_dtype_name(*group));
        *group = tensor->dtype;
    }
    return TN_OK;
}

tn_status tn_apply_signature(const tn_node *node, tn_error *err)
{
    const tn_signature *signature = node->newest_signature;
    tn_dtype groups[GROUPS];
    if (!signature)
        return TN_OK;
    if (check_input_types(node, signature, groups, NULL) != TN_OK) {
        signature = node->signature;
        TN_TRY(check_input_types(node, signature, groups, err));
    }
    for (int i = 0; i < node->output_count; i++) {
        const tn_formal *formal = formal_at(signature->outputs, i);
        tn_types types = formal ? formal->types & TN_TYPES_ANY : 0;
        if (types && (types & (types - 1)) == 0)
            node->outputs[i]->tensor.dtype = (tn_dtype)__builtin_ctz(types);
        else if (formal)
            node->outputs[i]->tensor.dtype = groups[formal->group];
    }
    return TN_OK;
}

static const tn_attr *default_of(const tn_signature *signature, const char *name)
{
    const tn_attr_spec *spec = tn_signature_attr(signature, name);
    return spec && spec->need == TN_HAS_DEFAULT ? &spec->attr : NULL;
}

static bool attrs_carry_over(const tn_node *node, const tn_signature *signature)
{
    for (int i = 0; i < node->attr_count; i++) {
        const tn_attr *attr = &node->attrs[i];
        const tn_attr_spec *spec = tn_signature_attr(signature, attr->name);
        const tn_attr *usual = default_of(node->signature, attr->name);
        if (!usual)
            usual = default_of(node->newest_signature, attr->name);
        if (spec ? spec->attr.kind != attr->kind : !usual || !tn_attr_equal(attr, usual))
            return false;
    }
    for (const tn_attr_spec *spec = signature->attrs; spec && spec->attr.name; spec++) {
        const tn_attr *now = tn_attr_find(node, spec->attr.name);
        if (now && spec->need == TN_HAS_DEFAULT && !tn_attr_given(node, spec->attr.name) &&
            !tn_attr_equal(now, &spec->attr))
            return false;
    }
    return check_required_attrs(node, signature, NULL) == TN_OK;
}

static bool outputs_carry_over(const tn_node *node, const tn_signature *signature,
                               const tn_dtype *groups)
{
    for (int i = 0; i < node->output_count; i++) {
        const tn_formal *formal = formal_at(signature->outputs, i);
        const tn_tensor *tensor = &node->outputs[i]->tensor;
        tn_dtype implied = groups[formal->group];
        if (!admits(formal, tensor) || (implied && tensor->dtype && implied != tensor->dtype))
            return false;
    }
    return true;
}

bool tn_fits_opset(const tn_module *module, const tn_node *node, int opset)
{
    const tn_op *op = node->op;
    if (node->domain[0])
        return true;
    const tn_signature *signature = tn_find_signature(node->type, opset);
    if (!op) /* all that is known is whether the standard has changed it */
        return signature == tn_find_signature(node->type, node->opset);
    tn_dtype groups[GROUPS];
    return signature && op == tn_find_op(module->ops, "", node->type, opset) &&
           (!op->first_opset || op->first_opset(node) <= opset) &&
           check_counts(node, signature, NULL) == TN_OK && attrs_carry_over(node, signature) &&
           check_input_types(node, signature, groups, NULL) == TN_OK &&
           outputs_carry_over(node, signature, groups);
}

bool tn_opset_has_attr(const tn_node *node, int opset, const char *name)
{
    const tn_signature *signature =
        node->op && !node->domain[0] ? tn_find_signature(node->type, opset) : NULL;
    return !signature || tn_signature_attr(signature, name);
}
