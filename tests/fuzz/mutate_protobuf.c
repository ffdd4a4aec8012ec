/* Mutates one field deep inside a Protocol Buffers message and repairs the lengths around it, which
 * changing bytes at random almost never does. */
#include <string.h>

#include "base/map.h"
#include "base/text.h"
#include "ops/table.h"

#define MOST_FIELDS 256
#define MOST_DEPTH 12

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *other,
                                 size_t other_size, uint8_t *out, size_t capacity, unsigned seed);

typedef struct field {
    uint64_t tag, number;
    tn_string whole, content;
} field;

static uint64_t below(uint64_t *random, uint64_t bound)
{
    *random = tn_hash(NULL, 0, *random);
    return *random % bound;
}

static bool take_varint(tn_string bytes, size_t *at, uint64_t *out)
{
    *out = 0;
    for (int shift = 0; shift < 64 && *at < bytes.length; shift += 7) {
        uint8_t byte = (uint8_t)bytes.bytes[(*at)++];
        *out |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

static void put_varint(tn_text *out, uint64_t value)
{
    do
        tn_text_append(out, &(uint8_t){(value & 0x7f) | (value > 0x7f ? 0x80 : 0)}, 1);
    while (value >>= 7);
}

/* The number of fields; 0 if the bytes are no message of ONNX's kind. */
static size_t split(tn_string bytes, field fields[MOST_FIELDS])
{
    size_t count = 0;
    for (size_t at = 0; at < bytes.length; count++) {
        size_t start = at;
        field f = {0};
        if (count == MOST_FIELDS || !take_varint(bytes, &at, &f.tag) || f.tag < 8 || f.tag > 207)
            return 0;
        uint64_t type = f.tag & 7;
        if (type != 5 && ((type != 0 && type != 2) || !take_varint(bytes, &at, &f.number)))
            return 0;
        uint64_t length = type == 2 ? f.number : type == 5 ? 4 : 0;
        if (length > bytes.length - at)
            return 0;
        f.content = (tn_string){bytes.bytes + at, length};
        at += length;
        f.whole = (tn_string){bytes.bytes + start, at - start};
        fields[count] = f;
    }
    return count;
}

static uint64_t near_or_extreme(uint64_t *random, uint64_t number)
{
    static const int64_t extremes[] = {INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN,
                                       1LL << 32, 1LL << 62, 65536,     1000};
    switch (below(random, 5)) {
    case 0:
        return (uint64_t)extremes[below(random, TN_COUNT(extremes))];
    case 1:
        return below(random, 28);
    case 2:
        return number + below(random, 5) - 2;
    default:
        return below(random, 7) - 2;
    }
}

static void mutate_leaf(uint64_t *random, const field *f, tn_text *out)
{
    size_t count;
    const tn_signature *signatures = tn_all_signatures(&count);
    tn_text_append(out, f->content.bytes, f->content.length);
    if (f->tag >> 3 == 4 && below(random, 2)) { /* a node's operator */
        out->length = 0;
        tn_text_add(out, signatures[below(random, count)].name);
    } else if (out->length >= 8 && out->length % 8 == 0 && below(random, 3)) {
        uint64_t number;
        char *place = out->bytes + 8 * below(random, out->length / 8);
        memcpy(&number, place, sizeof number);
        number = near_or_extreme(random, number);
        memcpy(place, &number, sizeof number);
    } else {
        size_t room = (f->tag & 7) == 5 ? 0 : 16;
        tn_text_append(out, (char[16]){0}, room);
        size_t length = LLVMFuzzerMutate((uint8_t *)out->bytes, f->content.length, out->length);
        out->length = room ? length : out->length;
    }
}

static const field *same_field(uint64_t *random, const field *fields, size_t count, uint64_t tag)
{
    for (size_t i = 0, start = count ? below(random, count) : 0; i < count; i++)
        if (fields[(start + i) % count].tag == tag)
            return &fields[(start + i) % count];
    return NULL;
}

static bool mutate(uint64_t *random, tn_string bytes, tn_string donor, int depth, tn_text *out);

static void change_value(uint64_t *random, const field *f, tn_string donor, int depth, tn_text *out)
{
    put_varint(out, f->tag);
    if ((f->tag & 7) == 0) {
        put_varint(out, near_or_extreme(random, f->number));
        return;
    }
    tn_text content = {0};
    if ((f->tag & 7) != 2 || !mutate(random, f->content, donor, depth + 1, &content))
        mutate_leaf(random, f, &content);
    if ((f->tag & 7) == 2)
        put_varint(out, content.length);
    tn_text_append(out, tn_text_string(&content), content.length);
    tn_text_free(&content);
}

/* `donor` is a message of the same type to take fields from. False if `bytes` is no message. */
static bool mutate(uint64_t *random, tn_string bytes, tn_string donor, int depth, tn_text *out)
{
    field fields[MOST_FIELDS], others[MOST_FIELDS];
    size_t count = depth < MOST_DEPTH ? split(bytes, fields) : 0,
           other_count = split(donor, others);
    if (count == 0)
        return false;
    /* The larger of two draws, since nested messages are where most of the meaning is. */
    const field *f = &fields[below(random, count)], *rival = &fields[below(random, count)];
    if (depth == 0 && below(random, 8))
        rival = same_field(random, fields, count, 7 << 3 | 2);
    f = rival && rival->whole.length > f->whole.length ? rival : f;
    const field *twin = same_field(random, others, other_count, f->tag);
    const char *after = f->whole.bytes + f->whole.length;

    tn_text_append(out, bytes.bytes, (size_t)(f->whole.bytes - bytes.bytes));
    uint64_t action = depth == 0 ? 15 : below(random, 16);
    if (action == 1 && other_count > 0) {
        twin = &others[below(random, other_count)];
        tn_text_append(out, f->whole.bytes, f->whole.length);
    }
    if (action >= 1 && action <= 2 && twin)
        tn_text_append(out, twin->whole.bytes, twin->whole.length);
    else if (action != 0) /* 0 drops the field */
        change_value(random, f, twin ? twin->content : (tn_string){0}, depth, out);
    tn_text_append(out, after, (size_t)(bytes.bytes + bytes.length - after));
    return true;
}

/* 0 if it made nothing that fits. */
static size_t mutate_into(tn_string bytes, tn_string donor, uint64_t random, uint8_t *out,
                          size_t capacity)
{
    tn_text text = {0};
    size_t size =
        mutate(&random, bytes, donor, 0, &text) && text.length <= capacity ? text.length : 0;
    memcpy(out, tn_text_string(&text), size);
    tn_text_free(&text);
    return size;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    tn_string bytes = {(const char *)data, size};
    size_t made = seed % 16 ? mutate_into(bytes, bytes, seed, data, capacity) : 0;
    return made ? made : LLVMFuzzerMutate(data, size, capacity);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *other,
                                 size_t other_size, uint8_t *out, size_t capacity, unsigned seed)
{
    return mutate_into((tn_string){(const char *)data, size},
                       (tn_string){(const char *)other, other_size}, seed, out, capacity);
}
