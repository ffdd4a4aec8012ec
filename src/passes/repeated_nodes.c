/* Finding nodes that repeat an earlier one. */
#include "passes/repeated_nodes.h"

#include <string.h>

#include "ops/op.h"

#define MOST_COMPARED_BYTES 256

/* Equal small constants count as one input. They are not merged themselves, so each keeps its name.
 */
static const tn_value *representative(tn_merger *merger, tn_value *value)
{
    const tn_tensor *tensor = value ? &value->tensor : NULL;
    if (!tensor || !tensor->data || tensor->dtype == TN_STRING ||
        tn_byte_size(tensor) > MOST_COMPARED_BYTES)
        return value;
    int64_t key[2 + TN_MAX_RANK + MOST_COMPARED_BYTES / 8] = {tensor->dtype, tensor->rank};
    memcpy(key + 2, tensor->dims, (size_t)tensor->rank * sizeof(tn_dim));
    memcpy(key + 2 + tensor->rank, tensor->data, tn_byte_size(tensor));
    size_t size = (2 + (size_t)tensor->rank) * sizeof(int64_t) + tn_byte_size(tensor);
    const tn_value *first = tn_map_find(&merger->constants, key, size);
    if (!first && !tn_map_store(&merger->constants, key, size, value))
        merger->failed = true;
    return first ? first : value;
}

static uint64_t hash_attr(const tn_attr *attr)
{
    uint64_t hash = tn_hash(attr->name, strlen(attr->name), 0);
    if (attr->kind == TN_ATTR_INTS)
        return tn_hash(attr->ints, attr->count * sizeof(int64_t), hash);
    bool is_number = attr->kind == TN_ATTR_INT || attr->kind == TN_ATTR_FLOAT;
    return is_number ? tn_hash(&attr->i, sizeof attr->i, hash) : hash;
}

static bool same_attrs(const tn_node *a, const tn_node *b)
{
    for (int i = 0; i < a->attr_count; i++) {
        const tn_attr *other = tn_attr_given(b, a->attrs[i].name);
        if (!other || !tn_attr_equal(&a->attrs[i], other))
            return false;
    }
    return a->attr_count == b->attr_count;
}

static void describe(tn_merger *merger, const tn_node *node, tn_text *key)
{
    uint64_t head[] = {(uintptr_t)node->op, (uintptr_t)node->state, (uint64_t)node->output_count,
                       node->only_retypes, 0};
    for (int i = 0; i < node->attr_count; i++)
        head[4] += hash_attr(&node->attrs[i]);
    tn_text_append(key, head, sizeof head);
    for (int i = 0; i < node->input_count; i++) {
        uintptr_t input = (uintptr_t)representative(merger, node->inputs[i]);
        tn_text_append(key, &input, sizeof input);
    }
}

tn_status tn_merge_duplicate(tn_merger *merger, tn_node *node, tn_error *err)
{
    if (node->op->flags & TN_OP_IMPURE || tn_has_subgraphs(node))
        return TN_OK;
    tn_text key = {0};
    describe(merger, node, &key);
    tn_node *earlier = key.failed ? NULL : tn_map_find(&merger->nodes, key.bytes, key.length);
    if (earlier && earlier != node && earlier->graph && same_attrs(earlier, node)) {
        for (int i = 0; i < node->output_count; i++)
            tn_replace_uses(node->outputs[i], earlier->outputs[i]);
        tn_node_remove(node);
    } else if (key.failed || !tn_map_store(&merger->nodes, key.bytes, key.length, node)) {
        merger->failed = true;
    }
    tn_text_free(&key);
    return merger->failed ? tn_out_of_memory(err) : TN_OK;
}
