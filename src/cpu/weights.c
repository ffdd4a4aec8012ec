/* Packs weights for the kernels, unless their package already has. */
#include "cpu/weights.h"

#include <string.h>

#include "base/file.h"
#include "ops/constant.h"

bool tn_is_float_weight(const tn_value *value)
{
    return value && value->is_constant && value->tensor.dtype == TN_FLOAT32 &&
           tn_shape_is_known(&value->tensor) && tn_count(&value->tensor) > 0;
}

/* The row-major bytes, at any alignment. Those in a file are not copied. */
static const void *plain_bytes(tn_builder *b, tn_value *value)
{
    const tn_stored *stored = &value->stored;
    if (stored->bytes && stored->layout.id == TN_LAYOUT_RAW &&
        stored->size == tn_byte_size(&value->tensor) && tn_dtype_bits(value->tensor.dtype) >= 8)
        return stored->bytes;
    return tn_constant_data(b, value);
}

/* Whether all its readers are the same input of the same operator, and so will pack it. */
static bool has_one_role(const tn_value *value)
{
    for (const tn_use *use = value->uses; use && use->next; use = use->next)
        if (use->index != use->next->index || use->node->op != use->next->node->op)
            return false;
    return true;
}

const void *tn_packed_weight(tn_builder *b, tn_value *value, tn_weight_layout layout)
{
    const tn_stored *stored = &value->stored;
    if (b->status != TN_OK)
        return NULL;
    if (stored->bytes && stored->layout.id == layout.id && stored->layout.groups == layout.groups &&
        (uintptr_t)stored->bytes % sizeof(float) == 0)
        return stored->bytes;

    const tn_tensor *t = &value->tensor;
    size_t element_size = tn_element_size(t), size;
    if (!tn_layout_size(layout.id, layout.groups, element_size, t->rank, t->dims, &size)) {
        tn_builder_fail(b, TN_INVALID_MODEL, "weights of %s cannot be packed in %" PRIu32 " groups",
                        tn_tensor_label(NULL, t).text, layout.groups);
        return NULL;
    }
    const void *plain = plain_bytes(b, value);
    void *packed = NULL;
    if (plain)
        b->status = tn_module_allocate(b->module, size, &packed, b->err);
    if (!plain || b->status != TN_OK)
        return NULL;
    tn_layout_pack(layout.id, layout.groups, element_size, t->rank, t->dims, plain, 0, size,
                   packed);
    tn_release_if_mapped(&b->module->arena, plain, tn_byte_size(t));

    /* The next to ask finds it here. A reader of the plain form would have to unpack it. */
    if (tn_dtype_bits(t->dtype) >= 8 && (t->data || has_one_role(value)))
        value->stored = (tn_stored){packed, size, layout};
    return packed;
}
