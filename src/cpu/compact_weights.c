/* Packs weights straight from their file, so that no other form of them stays in memory. */
#include "cpu/compact_weights.h"

#include <string.h>

#include "cpu/weights.h"
#include "graph/stored.h"
#include "ops/network/low_bit.h"

/* Smaller weights stay in the cache, where floats are quicker. */
#define LEAST_NARROWED 65536
#define BAND_SIZE ((size_t)128 << 10)
#define SAMPLE 256

/* ---- Blocks of integers ---- */

enum { IN_X, IN_CODES, IN_SCALES, IN_ZEROS, IN_GROUPS, IN_BIAS };

static bool is_absent_or_constant(const tn_value *value, tn_types types)
{
    return !value || (value->is_constant && tn_dtype_in(value->tensor.dtype, types));
}

bool tn_has_block_weights(const tn_node *node)
{
    if (strcmp(node->type, "MatMulNBits") != 0 || strcmp(node->domain, "com.microsoft") != 0)
        return false;
    const tn_types floats = TN_TYPE(TN_FLOAT32), bytes = TN_TYPE(TN_UINT8);
    int64_t bits = tn_attr_int(node, "bits"), block = tn_attr_int(node, "block_size");
    const tn_tensor *x = &node->inputs[IN_X]->tensor, *codes = &node->inputs[IN_CODES]->tensor;
    return (bits == 2 || bits == 4 || bits == 8) && (block == 16 || block % TN_RUN_LENGTH == 0) &&
           x->dtype == TN_FLOAT32 && x->rank >= 1 && !tn_input(node, IN_GROUPS) &&
           is_absent_or_constant(node->inputs[IN_CODES], bytes) && tn_count(codes) > 0 &&
           is_absent_or_constant(node->inputs[IN_SCALES], floats) &&
           is_absent_or_constant(tn_input(node, IN_ZEROS), floats | bytes) &&
           is_absent_or_constant(tn_input(node, IN_BIAS), floats);
}

tn_compact tn_block_weights(tn_builder *b, const tn_node *node)
{
    tn_arena scratch = {0};
    tn_block_source source = {.depth = (size_t)tn_attr_int(node, "K"),
                              .columns = (size_t)tn_attr_int(node, "N"),
                              .block_size = (size_t)tn_attr_int(node, "block_size"),
                              .bits = (int)tn_attr_int(node, "bits")};
    source.codes = tn_borrow_weight(b, node->inputs[IN_CODES], &scratch);
    source.scales = tn_borrow_weight(b, node->inputs[IN_SCALES], &scratch);
    tn_value *zeros = tn_input(node, IN_ZEROS);
    if (zeros && zeros->tensor.dtype == TN_UINT8)
        source.zero_codes = tn_borrow_weight(b, zeros, &scratch);
    else if (zeros)
        source.zeros = tn_borrow_weight(b, zeros, &scratch);

    tn_compact w = tn_compact_blocks(&source);
    void *panels = NULL;
    if (b->status == TN_OK)
        b->status = tn_module_allocate(b->module, tn_compact_bytes(&w), &panels, b->err);
    if (b->status == TN_OK)
        tn_pack_blocks(&source, panels);
    tn_arena_free(&scratch);
    w.panels = panels;
    w.rounds_inputs = tn_nbits_rounds_activations(node);
    return w;
}

/* ---- Floats of 16 bits ---- */

typedef struct source {
    const tn_tensor *tensor;
    tn_stored bytes; /* plain, or packed in `layout` */
    uint32_t layout;
    tn_arena scratch;
    void *wide;
    uint16_t *narrow;
} source;

/* Gives false if a number would change. */
static bool read_band(tn_builder *b, source *s, tn_compact_format format, size_t first,
                      size_t count)
{
    size_t size = tn_element_size(s->tensor);
    bool is_wide = size == sizeof(float);
    b->status = tn_read_stored(&s->bytes, first * size, count * size, is_wide ? s->wide : s->narrow,
                               b->err);
    return b->status == TN_OK && (!is_wide || tn_narrow_floats(format, s->wide, count, s->narrow));
}

static size_t band_length(const source *s, size_t first)
{
    size_t half = sizeof(uint16_t);
    if (s->bytes.layout.id != TN_LAYOUT_RAW)
        return TN_MIN(s->bytes.size / tn_element_size(s->tensor) - first, BAND_SIZE);
    return tn_layout_band(s->layout, 1, half, 2, s->tensor->dims, first * half, BAND_SIZE) / half;
}

static bool pack_halves(tn_builder *b, source *s, tn_compact *w)
{
    size_t total = s->bytes.size / tn_element_size(s->tensor), half = sizeof(uint16_t);
    if (!read_band(b, s, w->format, 0, TN_MIN(SAMPLE, band_length(s, 0))))
        return false;
    void *panels;
    b->status = tn_module_allocate(b->module, tn_compact_bytes(w), &panels, b->err);
    for (size_t at = 0, count; at < total && b->status == TN_OK; at += count) {
        count = band_length(s, at);
        if (!read_band(b, s, w->format, at, count)) {
            tn_module_discard(b->module, panels, tn_compact_bytes(w));
            return false;
        }
        if (s->bytes.layout.id != TN_LAYOUT_RAW)
            memcpy((char *)panels + at * half, s->narrow, count * half);
        else
            tn_layout_pack_band(s->layout, 1, half, 2, s->tensor->dims, s->narrow, at * half,
                                count * half, panels);
    }
    if (b->status != TN_OK)
        return false;
    tn_pair_rows(w, panels);
    w->panels = panels;
    return true;
}

/* Each reader would pack its own copy of a shared matrix. */
static bool gains_from_narrowing(const tn_builder *b, const tn_value *matrix, size_t depth)
{
    bool is_mapped = matrix->stored.bytes && matrix->stored.layout.id != TN_LAYOUT_RAW;
    return b->status == TN_OK && tn_count(&matrix->tensor) >= LEAST_NARROWED && depth % 2 == 0 &&
           !matrix->uses->next && !is_mapped;
}

tn_compact tn_half_weights(tn_builder *b, tn_value *matrix, uint32_t layout)
{
    const tn_tensor *t = &matrix->tensor;
    bool transposed = layout == TN_LAYOUT_TRANSPOSED, is_wide = t->dtype == TN_FLOAT32;
    tn_compact w = {.depth = (size_t)t->dims[transposed], .columns = (size_t)t->dims[!transposed]};
    if (is_wide && !gains_from_narrowing(b, matrix, w.depth))
        return w;
    source s = {t, matrix->stored, .layout = layout};
    bool is_packed = s.bytes.layout.id == layout && s.bytes.layout.groups == 1;
    if (t->data || !tn_is_stored(&s.bytes) || (s.bytes.layout.id != TN_LAYOUT_RAW && !is_packed))
        s.bytes = (tn_stored){.bytes = tn_constant_data(b, matrix), .size = tn_byte_size(t)};
    size_t most = band_length(&s, 0);
    s.wide = tn_arena_buffer(&s.scratch, most * sizeof(float));
    s.narrow = tn_arena_buffer(&s.scratch, most * sizeof(uint16_t));
    if (b->status == TN_OK && (!s.wide || !s.narrow))
        b->status = tn_out_of_memory(b->err);

    w.format = TN_COMPACT_BFLOAT16;
    if (b->status == TN_OK && (t->dtype == TN_FLOAT16 || !pack_halves(b, &s, &w))) {
        w.format = TN_COMPACT_FLOAT16;
        if (b->status == TN_OK)
            pack_halves(b, &s, &w);
    }
    tn_arena_free(&s.scratch);
    return w;
}
