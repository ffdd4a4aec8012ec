/* Puts weights into the panels of compact.h. */
#include <math.h>
#include <string.h>

#include "kernels/compact.h"

tn_compact tn_compact_blocks(const tn_block_source *s)
{
    return (tn_compact){.format = TN_COMPACT_BLOCKS,
                        .depth = s->depth,
                        .columns = s->columns,
                        .block_size = s->block_size,
                        .planes = s->bits == 8 ? 2 : 1,
                        .has_zeros = s->zero_codes || s->zeros,
                        .zero = (float)(1 << (s->bits - 1))};
}

static uint32_t field(const uint8_t *bytes, size_t index, int bits)
{
    size_t at = index * (size_t)bits;
    return (uint32_t)bytes[at / 8] >> at % 8 & ((1U << bits) - 1);
}

/* Four codes of four bits, each moved to a byte of its own. */
static uint32_t spread(uint32_t codes)
{
    codes = (codes | codes << 8) & 0x00ff00ff;
    return (codes | codes << 4) & 0x0f0f0f0f;
}

/* Of the eight codes from `first` on. */
static uint32_t word_of(const uint8_t *codes, size_t first, int bits, size_t shift)
{
    uint32_t word = 0;
    if (bits == 4) {
        memcpy(&word, codes + first / 2, sizeof word);
        return spread(word & 0xffff) | spread(word >> 16) << 4;
    }
    for (size_t i = 0; i < 8; i++)
        word |= (field(codes, first + i, bits) >> shift & 15) << (i % 4 * 8 + i / 4 * 4);
    return word;
}

static void pack_column(const tn_block_source *s, const tn_compact *w, size_t column, uint32_t *to)
{
    size_t blocks = tn_ceil_div(s->depth, s->block_size);
    size_t zero_bytes = tn_ceil_div(blocks * (size_t)s->bits, 8);
    for (size_t block = 0, at = column * blocks; block < blocks; block++, at++) {
        memcpy(to, (const char *)s->scales + at * sizeof(float), sizeof(float));
        to += TN_PANEL;
        if (s->zeros)
            memcpy(to, (const char *)s->zeros + at * sizeof(float), sizeof(float));
        if (s->zero_codes)
            memcpy(to, &(float){(float)field(s->zero_codes + column * zero_bytes, block, s->bits)},
                   sizeof(float));
        to += w->has_zeros ? TN_PANEL : 0;
        for (size_t plane = w->planes; plane-- > 0;)
            for (size_t k = 0; k < s->block_size; k += 8, to += TN_PANEL)
                *to = word_of(s->codes, at * s->block_size + k, s->bits, 4 * plane);
    }
}

void tn_pack_blocks(const tn_block_source *s, uint32_t *panels)
{
    tn_compact w = tn_compact_blocks(s);
    size_t size = tn_compact_panel_size(&w), whole = s->columns / TN_PANEL * size;
    memset(panels + whole, 0, tn_compact_bytes(&w) - whole * sizeof *panels);
    for (size_t column = 0; column < s->columns; column++)
        pack_column(s, &w, column, panels + column / TN_PANEL * size + column % TN_PANEL);
}

static bool narrow_to_bfloat16(const char *floats, size_t count, uint16_t *out)
{
    uint64_t lost = 0;
    for (size_t i = 0; i < count; i += 2) {
        uint64_t pair;
        memcpy(&pair, floats + i * sizeof(float), sizeof pair);
        lost |= pair & 0xffff0000ffff;
        out[i] = (uint16_t)(pair >> 16);
        out[i + 1] = (uint16_t)(pair >> 48);
    }
    return !lost;
}

static bool narrow_to_float16(const char *floats, size_t count, uint16_t *out)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t bits;
        float size;
        memcpy(&bits, floats + i * sizeof bits, sizeof bits);
        memcpy(&size, &(uint32_t){bits & INT32_MAX}, sizeof size);
        if (!(size <= 65504) || bits & 0x1fff)
            return false;
        uint32_t code = ((bits & INT32_MAX) >> 13) - (112 << 10);
        if (size < 0x1p-14F) {
            code = (uint32_t)(size * 0x1p24F);
            if ((float)code != size * 0x1p24F)
                return false;
        }
        out[i] = (uint16_t)(code | (bits >> 16 & 0x8000));
    }
    return true;
}

bool tn_narrow_floats(tn_compact_format format, const void *floats, size_t count, uint16_t *out)
{
    if (format == TN_COMPACT_FLOAT16)
        return narrow_to_float16(floats, count, out);
    uint32_t last = 0;
    if (count % 2) {
        memcpy(&last, (const char *)floats + --count * sizeof last, sizeof last);
        out[count] = (uint16_t)(last >> 16);
    }
    return narrow_to_bfloat16(floats, count, out) && !(last & 0xffff);
}

void tn_pair_rows(const tn_compact *w, void *panels)
{
    size_t size = tn_packed_count(w->depth, w->columns) * sizeof(uint16_t);
    memset((char *)panels + size, 0, tn_compact_bytes(w) - size);
    uint16_t rows[2][TN_PANEL], pairs[TN_PANEL][2];
    for (size_t at = 0; at < size && w->format == TN_COMPACT_BFLOAT16; at += sizeof rows) {
        memcpy(rows, (char *)panels + at, sizeof rows);
        for (size_t j = 0; j < TN_PANEL; j++) {
            pairs[j][0] = rows[0][j];
            pairs[j][1] = rows[1][j];
        }
        memcpy((char *)panels + at, pairs, sizeof pairs);
    }
}
