/* The sorted table of a module's operators. */
#include "ops/table.h"

#include <stdlib.h>
#include <string.h>

#include "base/words.h"

static const char *domain_of(const tn_op *op)
{
    return op->domain ? op->domain : "";
}

static int compare_names(const tn_op *op, const char *domain, const char *name)
{
    int order = tn_word_order(domain_of(op), domain);
    return order ? order : tn_word_order(op->name, name);
}

static int compare_entries(const void *left, const void *right)
{
    const tn_op *a = *(const tn_op *const *)left, *b = *(const tn_op *const *)right;
    int order = compare_names(a, domain_of(b), b->name);
    return order ? order : a->since - b->since;
}

/* Counts the entries, and lists them too if there is a list. */
static size_t list_entries(tn_op_set extra, const tn_op **list)
{
    const tn_op_set sets[] = {tn_tensor_families, tn_network_families, tn_control_families,
                              tn_ml_families, extra};
    size_t count = 0;
    for (size_t i = 0; i < TN_COUNT(sets); i++)
        for (tn_op_set family = sets[i]; family && *family; family++)
            for (size_t j = 0; j < (*family)->count; j++, count++)
                if (list)
                    list[count] = &(*family)->ops[j];
    return count;
}

tn_status tn_module_add_operators(tn_module *module, tn_op_set extra, tn_error *err)
{
    tn_op_table *table = TN_NEW(&module->arena, tn_op_table, 1);
    const tn_op **ops = TN_NEW(&module->arena, const tn_op *, list_entries(extra, NULL));
    if (!table || !ops)
        return tn_out_of_memory(err);
    *table = (tn_op_table){ops, list_entries(extra, ops)};
    qsort((void *)ops, table->count, sizeof(const tn_op *), compare_entries);
    module->ops = table;
    return TN_OK;
}

/* The position of the first entry that sorts after that operator at that opset. */
static size_t position_after(const tn_op_table *table, const char *domain, const char *name,
                             int opset)
{
    size_t low = 0, high = table->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        int order = compare_names(table->ops[middle], domain, name);
        if (order < 0 || (order == 0 && table->ops[middle]->since <= opset))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const tn_op *tn_find_op(const tn_op_table *table, const char *domain, const char *name, int opset)
{
    domain = domain ? domain : "";
    size_t after = position_after(table, domain, name, opset);
    const tn_op *found = after > 0 ? table->ops[after - 1] : NULL;
    return found && compare_names(found, domain, name) == 0 ? found : NULL;
}

int tn_op_until(const tn_op_table *table, const tn_op *op)
{
    size_t after = position_after(table, domain_of(op), op->name, op->since);
    if (after < table->count && compare_names(table->ops[after], domain_of(op), op->name) == 0)
        return table->ops[after]->since - 1;
    return TN_NEWEST_OPSET;
}

bool tn_needs_widening(const tn_node *node)
{
    if (node->op->flags & (TN_OP_ANY_TYPE | TN_OP_VIEW | TN_OP_SHAPE_ONLY))
        return false;
    bool has_half = false;
    for (int i = 0; i < node->input_count; i++) {
        const tn_value *input = node->inputs[i];
        if (input && (input->tensor.is_sequence || input->tensor.is_optional))
            return false;
        has_half |= input && tn_dtype_in(input->tensor.dtype, TN_TYPES_HALF);
    }
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i]->tensor.is_sequence || node->outputs[i]->tensor.is_optional)
            return false;
    return has_half;
}

bool tn_is_primitive(const tn_node *node)
{
    const tn_op *op = node->op;
    return op && op->run && !tn_needs_widening(node) && (!op->can_run || op->can_run(node));
}
