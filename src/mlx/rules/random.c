/* RandomBits, which is Threefry-2x32 with 20 rounds. */
#include "mlx/emit.h"

#define KEY_PARITY UINT32_C(0x1BD11BDA)
#define ROUNDS 20

static const int rotations[] = {13, 15, 26, 6, 17, 29, 16, 24};

static tn_dtype type_of_width(int64_t bytes)
{
    return bytes == 1 ? TN_UINT8 : bytes == 2 ? TN_UINT16 : TN_UINT32;
}

tn_status tn_mlx_infer_random_bits(tn_call *c)
{
    size_t rank;
    const int64_t *shape = tn_attr_ints(c->node, "shape", &rank);
    const tn_tensor *key = c->in[0];
    int64_t bytes = tn_attr_int(c->node, "bytes");
    TN_TRY(tn_check_rank(c, (int64_t)rank));
    if (bytes != 1 && bytes != 2 && bytes != 4)
        return tn_bad_node(c, "the width is %" PRId64 " bytes, but must be 1, 2 or 4", bytes);
    *c->out[0] = (tn_tensor){.dtype = type_of_width(bytes), .rank = (int)rank};
    for (size_t i = 0; i < rank; i++)
        c->out[0]->dims[i] = tn_mlx_current(c->dims, shape[i]);
    bool fits = key->rank != 0 && key->rank <= (int)rank + 1;
    for (int i = 0; fits && i < key->rank; i++)
        fits = !tn_dim_differs(key->dims[i], i + 1 < key->rank ? c->out[0]->dims[i] : 2);
    if (!fits)
        return tn_bad_node(c, "the key is %s, but must have the result's leading axes and then 2",
                           tn_tensor_label(c->dims, key).text);
    return TN_OK;
}

/* ---- A constant key, as weights have that were not evaluated before the export ----------------
 */

static void encrypt(const uint32_t *key, uint32_t *pair)
{
    uint32_t keys[] = {key[0], key[1], key[0] ^ key[1] ^ KEY_PARITY};
    for (uint32_t round = 0; round <= ROUNDS; round++) {
        if (round % 4 == 0) {
            pair[0] += keys[round / 4 % 3];
            pair[1] += keys[(round / 4 + 1) % 3] + round / 4;
        }
        if (round < ROUNDS) {
            int by = rotations[round % 8];
            pair[0] += pair[1];
            pair[1] = (pair[1] << by | pair[1] >> (32 - by)) ^ pair[0];
        }
    }
}

static tn_value *constant_words(tn_builder *b, tn_value *keys, int64_t count)
{
    const uint32_t *key = tn_constant_data(b, keys);
    int64_t key_count = keys->tensor.dims[0], half = (count + 1) / 2;
    tn_value *words = tn_constant(b, TN_UINT32, 2, (int64_t[]){key_count, count}, NULL);
    for (int64_t k = 0; k < key_count && b->status == TN_OK; k++) {
        uint32_t *row = (uint32_t *)words->tensor.data + k * count;
        for (int64_t i = 0; i < half; i++) {
            uint32_t pair[] = {(uint32_t)i, i + half < count ? (uint32_t)(i + half) : 0};
            encrypt(key + 2 * k, pair);
            row[i] = pair[0];
            if (i + half < count)
                row[i + half] = pair[1];
        }
    }
    return words;
}

/* ---- The same in operators ------------------------------------------------------------------- */

static tn_value *rotate_left(tn_builder *b, tn_value *x, int by)
{
    tn_value *high = tn_mlx_shift(b, x, "LEFT", tn_scalar_like(b, x, by));
    return tn_binary(b, "BitwiseOr", high,
                     tn_mlx_shift(b, x, "RIGHT", tn_scalar_like(b, x, 32 - by)));
}

static tn_value *computed_words(tn_builder *b, tn_value *key, tn_dim count)
{
    tn_value *keys[3];
    keys[0] = tn_slice(b, key, 1, 0, 1);
    keys[1] = tn_slice(b, key, 1, 1, 2);
    keys[2] =
        tn_with_number(b, "BitwiseXor", tn_binary(b, "BitwiseXor", keys[0], keys[1]), KEY_PARITY);

    tn_dim half = tn_dim_ceil_div(tn_mlx_dims(b), count, 2);
    tn_value *x = tn_mlx_iota(b, half);
    tn_value *y = tn_add(b, x, tn_size_value(b, half));
    y = tn_cast(b, tn_binary(b, "Mod", y, tn_size_value(b, count)), TN_UINT32);
    x = tn_cast(b, x, TN_UINT32);
    for (int round = 0; round <= ROUNDS; round++) {
        int block = round / 4;
        if (round % 4 == 0) {
            x = tn_add(b, x, keys[block % 3]);
            y = tn_add(b, y, tn_with_number(b, "Add", keys[(block + 1) % 3], block));
        }
        if (round < ROUNDS) {
            x = tn_add(b, x, y);
            y = tn_binary(b, "BitwiseXor", rotate_left(b, y, rotations[round % 8]), x);
        }
    }
    return tn_mlx_slice_axis(b, tn_concat(b, TN_IN(x, y), 1), 1, 0, count, 1);
}

void tn_mlx_random_bits(tn_builder *b, const tn_node *node)
{
    tn_dims *dims = tn_mlx_dims(b);
    const tn_tensor *out = &node->outputs[0]->tensor;
    int leading = tn_rank(b, node->inputs[0]) - 1, bytes = (int)tn_attr_int(node, "bytes");
    if (b->status != TN_OK)
        return;
    tn_dim each = tn_dim_product(dims, out->dims + leading, out->rank - leading);
    tn_dim count = tn_dim_ceil_div(dims, each, 4 / bytes);
    tn_dim rows[] = {tn_dim_product(dims, out->dims, leading), 2};
    tn_value *keys = tn_reshape_sizes(b, node->inputs[0], rows, 2);

    tn_value *words = keys->is_constant && count >= 0 ? constant_words(b, keys, count)
                                                      : computed_words(b, keys, count);
    words = tn_cast(b, tn_mlx_regroup_bits(b, words, 32, 8 * bytes), out->dtype);
    words = tn_mlx_slice_axis(b, words, 1, 0, each, 1);
    tn_set_output(b, 0, tn_reshape_sizes(b, words, out->dims, out->rank));
}
