/* Packs weights for the kernels, unless their package already has. */
#include "cpu/weights.h"

#include <stdlib.h>

#include "graph/stored.h"
#include "ops/constant.h"

#define BAND_SIZE ((size_t)256 << 10)

bool tn_is_float_weight(const tn_value *value)
{
    return value && value->is_constant && value->tensor.dtype == TN_FLOAT32 &&
           tn_shape_is_known(&value->tensor) && tn_count(&value->tensor) > 0;
}

static bool is_stored_plain(const tn_value *value)
{
    const tn_stored *stored = &value->stored;
    return tn_is_stored(stored) && stored->layout.id == TN_LAYOUT_RAW &&
           stored->size == tn_byte_size(&value->tensor) && tn_dtype_bits(value->tensor.dtype) >= 8;
}

const void *tn_borrow_weight(tn_builder *b, tn_value *value, tn_arena *scratch)
{
    if (b->status != TN_OK || value->tensor.data || !is_stored_plain(value))
        return tn_constant_data(b, value);
    const void *bytes;
    b->status = tn_borrow_stored(&value->stored, scratch, &bytes, b->err);
    return b->status == TN_OK ? bytes : NULL;
}

/* A band at a time, so that the plain weight is never in memory. */
static tn_status pack_from_file(const tn_value *value, tn_weight_layout layout, void *packed,
                                tn_error *err)
{
    const tn_tensor *t = &value->tensor;
    size_t element_size = tn_element_size(t);
    tn_status status = TN_OK;
    char *band = NULL;
    for (size_t at = 0, size; at < value->stored.size && status == TN_OK; at += size) {
        size =
            tn_layout_band(layout.id, layout.groups, element_size, t->rank, t->dims, at, BAND_SIZE);
        band = band ? band : malloc(size); /* the first is the largest */
        status = band ? tn_read_stored(&value->stored, at, size, band, err) : tn_out_of_memory(err);
        if (status == TN_OK)
            tn_layout_pack_band(layout.id, layout.groups, element_size, t->rank, t->dims, band, at,
                                size, packed);
    }
    free(band);
    return status;
}

static void pack(tn_builder *b, tn_value *value, tn_weight_layout layout, size_t size, void *packed)
{
    const tn_tensor *t = &value->tensor;
    if (!t->data && value->stored.store && is_stored_plain(value)) {
        b->status = pack_from_file(value, layout, packed, b->err);
        return;
    }
    tn_arena scratch = {0};
    const void *plain = tn_borrow_weight(b, value, &scratch);
    if (plain) {
        tn_layout_pack(layout.id, layout.groups, tn_element_size(t), t->rank, t->dims, plain, 0,
                       size, packed);
        tn_release_if_mapped(&b->module->arena, plain, tn_byte_size(t));
    }
    tn_arena_free(&scratch);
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
    bool is_packed = stored->layout.id == layout.id && stored->layout.groups == layout.groups;
    if (is_packed && stored->bytes && (uintptr_t)stored->bytes % sizeof(float) == 0)
        return stored->bytes;

    const tn_tensor *t = &value->tensor;
    size_t size;
    if (!tn_layout_size(layout.id, layout.groups, tn_element_size(t), t->rank, t->dims, &size)) {
        tn_builder_fail(b, TN_INVALID_MODEL, "weights of %s cannot be packed in %" PRIu32 " groups",
                        tn_tensor_label(NULL, t).text, layout.groups);
        return NULL;
    }
    void *packed;
    b->status = tn_module_allocate(b->module, size, &packed, b->err);
    if (b->status == TN_OK && is_packed && tn_is_stored(stored))
        b->status = tn_read_stored(stored, 0, size, packed, b->err);
    else if (b->status == TN_OK)
        pack(b, value, layout, size, packed);
    if (b->status != TN_OK)
        return NULL;

    /* The next to ask finds it here. A reader of the plain form would have to unpack it. */
    if (tn_dtype_bits(t->dtype) >= 8 && (t->data || has_one_role(value)))
        value->stored = (tn_stored){.bytes = packed, .size = size, .layout = layout};
    return packed;
}
