/* NumPy's .npy format, from and to bytes. */
#include "data/npy.h"

#include <ctype.h>
#include <string.h>

#include "data/array.h"
#include "util/text.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "arrays in memory are little-endian");

enum { MAGIC_SIZE = 6, LONGEST_HEADER = 65536, ALIGNMENT = 64 };

static const struct {
    char kind;
    tn_dtype dtype;
} numeric_types[] = {{'f', TN_FLOAT16},   {'f', TN_FLOAT32},   {'f', TN_FLOAT64}, {'i', TN_INT8},
                     {'i', TN_INT16},     {'i', TN_INT32},     {'i', TN_INT64},   {'u', TN_UINT8},
                     {'u', TN_UINT16},    {'u', TN_UINT32},    {'u', TN_UINT64},  {'b', TN_BOOL},
                     {'c', TN_COMPLEX64}, {'c', TN_COMPLEX128}};

tn_status cli_npy_header_size(cli_bytes file, size_t *out, tn_error *err)
{
    const uint8_t *bytes = file.data;
    if (!cli_starts_with(file, CLI_NPY_MAGIC))
        return cli_bad_input(err, "this is no .npy file; numpy.save() writes one");
    if (file.size < CLI_NPY_PREFIX)
        return cli_bad_input(err, "the file is cut short in its header");
    int version = bytes[MAGIC_SIZE];
    if (version < 1 || version > 3)
        return cli_bad_input(err, "the .npy format has version %d; expected 1 to 3", version);
    uint32_t length = 0;
    memcpy(&length, bytes + MAGIC_SIZE + 2, version == 1 ? 2 : 4);
    if (length < 2 || length > LONGEST_HEADER)
        return cli_bad_input(err, "the .npy header claims to have %" PRIu32 " bytes", length);
    *out = (version == 1 ? CLI_NPY_PREFIX - 2 : CLI_NPY_PREFIX) + length;
    return TN_OK;
}

/* The header is a Python dictionary. Each of these moves `*at` past what it reads. */

static bool take(const char **at, const char *token)
{
    *at += strspn(*at, " \t\r\n");
    bool found = !strncmp(*at, token, strlen(token));
    *at += found ? strlen(token) : 0;
    return found;
}

static bool take_quote(const char **at)
{
    return take(at, "'") || take(at, "\"");
}

static bool take_number(const char **at, int64_t *out)
{
    *at += strspn(*at, " ");
    const char *start = *at;
    for (*out = 0; isdigit((uint8_t) * *at); ++*at)
        if (__builtin_mul_overflow(*out, 10, out) || __builtin_add_overflow(*out, **at - '0', out))
            return false;
    return *at > start;
}

static bool take_key(const char **at, const char *key)
{
    const char *after = *at;
    if (!take_quote(&after) || !take(&after, key) || !take_quote(&after) || !take(&after, ":"))
        return false;
    *at = after;
    return true;
}

static bool take_shape(const char **at, cli_npy_header *header)
{
    if (!take(at, "("))
        return false;
    for (header->rank = 0; !take(at, ")"); header->rank++) {
        if (header->rank == CLI_NPY_MAX_RANK || !take_number(at, &header->shape[header->rank]))
            return false;
        take(at, "L"); /* as Python 2 wrote it */
        if (!take(at, ",") && **at != ')')
            return false;
    }
    return true;
}

static tn_dtype dtype_of(char kind, size_t size)
{
    if (kind == 'U' || kind == 'S')
        return TN_STRING;
    if (kind == 'V' && size == 2) /* how NumPy saves the bfloat16 of ml_dtypes */
        return TN_BFLOAT16;
    for (size_t i = 0; i < CLI_COUNT(numeric_types); i++)
        if (numeric_types[i].kind == kind && tn_dtype_size(numeric_types[i].dtype) == size)
            return numeric_types[i].dtype;
    return TN_UNDEFINED;
}

static tn_status take_type(const char **at, cli_npy_header *header, tn_error *err)
{
    if (!take_quote(at))
        return cli_bad_input(err,
                             "the array has named fields; save one plain array for each input");
    const char *name = *at;
    header->is_big_endian = **at == '>';
    *at += **at && strchr("<>|=", **at);
    header->kind = **at;
    if (header->kind == 'O')
        return cli_bad_input(err, "the array holds pickled Python objects; convert it first, with "
                                  "astype(str) for text or astype('float32') for numbers");
    *at += header->kind != '\0';
    int64_t size = 0;
    bool is_whole = take_number(at, &size) && size <= INT32_MAX && take_quote(at);
    header->item_size = (size_t)size * (header->kind == 'U' ? 4 : 1);
    header->dtype = dtype_of(header->kind, header->item_size);
    if (!is_whole || header->dtype == TN_UNDEFINED)
        return cli_bad_input(err, "the NumPy type '%.*s' is no ONNX type; save it as float32",
                             (int)CLI_MIN(strcspn(name, "'\""), 16), name);
    return TN_OK;
}

static tn_status parse_dictionary(const char *at, cli_npy_header *header, tn_error *err)
{
    bool has_type = false, has_order = false, has_shape = false;
    for (bool more = take(&at, "{"); more; more = take(&at, ",")) {
        if (!has_type && take_key(&at, "descr")) {
            CLI_TRY(take_type(&at, header, err));
            has_type = true;
        } else if (!has_order && take_key(&at, "fortran_order")) {
            header->is_fortran = take(&at, "True");
            has_order = header->is_fortran || take(&at, "False");
        } else if (!has_shape && take_key(&at, "shape")) {
            has_shape = take_shape(&at, header);
        }
    }
    if (!has_type || !has_order || !has_shape || !take(&at, "}"))
        return cli_bad_input(err,
                             "the .npy header is damaged; expected a type, an order and a shape");
    return TN_OK;
}

static tn_status measure(cli_npy_header *header, tn_error *err)
{
    const size_t most_empty_strings = 1 << 20; /* they take no room in the file */
    size_t nonzero = CLI_MAX(header->item_size, 1);
    bool is_empty = false;
    for (int i = 0; i < header->rank; i++) {
        is_empty |= header->shape[i] == 0;
        if (__builtin_mul_overflow(nonzero, CLI_MAX(header->shape[i], 1), &nonzero) ||
            (header->item_size == 0 && nonzero > most_empty_strings))
            return cli_bad_input(err, "the shape in the .npy header is too large");
    }
    header->data_size = is_empty || header->item_size == 0 ? 0 : nonzero;
    return TN_OK;
}

tn_status cli_npy_read_header(cli_bytes file, cli_npy_header *out, tn_error *err)
{
    size_t end;
    CLI_TRY(cli_npy_header_size(file, &end, err));
    if (end > file.size)
        return cli_bad_input(err, "the file is cut short in its header");
    const char *bytes = file.data;
    size_t start = bytes[MAGIC_SIZE] == 1 ? CLI_NPY_PREFIX - 2 : CLI_NPY_PREFIX;
    cli_arena arena = {0};
    *out = (cli_npy_header){0};
    tn_status status =
        parse_dictionary(cli_format(&arena, "%.*s", (int)(end - start), bytes + start), out, err);
    cli_arena_free(&arena);
    return status == TN_OK ? measure(out, err) : status;
}

void cli_npy_to_row_order(const cli_npy_header *header, const char *from, char *to)
{
    size_t size = header->item_size, strides[CLI_NPY_MAX_RANK] = {0};
    int64_t index[CLI_NPY_MAX_RANK] = {0};
    for (int i = 0; i < header->rank; i++)
        strides[i] = i == 0 ? size : strides[i - 1] * (size_t)header->shape[i - 1];
    for (size_t done = 0, source = 0; done < header->data_size; done += size) {
        memcpy(to + done, from + source, size);
        for (int axis = header->rank - 1; axis >= 0; axis--) {
            source += strides[axis];
            if (++index[axis] < header->shape[axis])
                break;
            source -= strides[axis] * (size_t)index[axis];
            index[axis] = 0;
        }
    }
}

/* The bytes that are ordered, and aligned, together. */
static size_t word_size(const cli_npy_header *header)
{
    if (header->dtype == TN_STRING)
        return header->kind == 'U' ? 4 : 1;
    return header->kind == 'c' ? header->item_size / 2 : header->item_size;
}

static void swap_bytes(char *bytes, size_t size, size_t word)
{
    for (char *at = bytes; at < bytes + size; at += word) {
        for (size_t i = 0; i < word / 2; i++) {
            char first = at[i];
            at[i] = at[word - 1 - i];
            at[word - 1 - i] = first;
        }
    }
}

/* Strings have a fixed width and are padded with zeros. UTF-8 never needs more room than that. */
static tn_status read_strings(cli_arena *arena, const cli_npy_header *header, tn_array *array,
                              tn_error *err)
{
    size_t count = tn_array_count(array), size = header->item_size;
    tn_string *strings = CLI_NEW(arena, tn_string, count);
    char *text = cli_copy(arena, array->data, header->data_size, 1);
    for (size_t i = 0; i < count; i++, text += size) {
        size_t length = header->kind == 'U' ? 0 : size;
        for (size_t at = 0; header->kind == 'U' && at < size; at += 4) {
            uint32_t code;
            memcpy(&code, text + at, 4);
            size_t added = cli_utf8_encode(code, text + length);
            if (added == 0)
                return cli_bad_input(err, "string %zu holds %#" PRIx32 ", no character", i, code);
            length += added;
        }
        while (length > 0 && text[length - 1] == '\0')
            length--;
        strings[i] = (tn_string){text, length};
    }
    array->data = strings;
    return TN_OK;
}

tn_status cli_npy_read_data(cli_arena *arena, const cli_npy_header *header, cli_bytes data,
                            tn_array *out, tn_error *err)
{
    size_t size = header->data_size, word = word_size(header);
    if (data.size != size)
        return cli_bad_input(err, "the file %s: its shape %s needs %zu bytes, but it holds %zu",
                             data.size < size ? "is cut short" : "holds more than one array",
                             cli_describe_shape(arena, header->rank, header->shape), size,
                             data.size);
    char *bytes = (char *)data.data;
    if (header->is_fortran) {
        bytes = cli_alloc(arena, size, 1);
        cli_npy_to_row_order(header, data.data, bytes);
    } else if (header->is_big_endian || header->dtype == TN_BOOL || (uintptr_t)bytes % word != 0) {
        bytes = cli_copy(arena, bytes, size, 1);
    }
    if (header->is_big_endian)
        swap_bytes(bytes, size, word);
    for (size_t i = 0; header->dtype == TN_BOOL && i < size; i++)
        bytes[i] = (char)(bytes[i] != 0);

    const int64_t *shape = cli_copy(arena, header->shape, (size_t)header->rank, sizeof *shape);
    *out = (tn_array){header->dtype, header->rank, shape, bytes, TN_ARRAY_TENSOR};
    return header->dtype == TN_STRING ? read_strings(arena, header, out, err) : TN_OK;
}

tn_status cli_npy_decode(cli_arena *arena, cli_bytes file, tn_array *out, tn_error *err)
{
    cli_npy_header header;
    size_t start;
    CLI_TRY(cli_npy_header_size(file, &start, err));
    CLI_TRY(cli_npy_read_header(file, &header, err));
    cli_bytes data = {(const char *)file.data + start, file.size - start};
    return cli_npy_read_data(arena, &header, data, out, err);
}

/* 0 for a type that NumPy lacks. */
static char kind_of(tn_dtype dtype)
{
    for (size_t i = 0; i < CLI_COUNT(numeric_types); i++)
        if (numeric_types[i].dtype == dtype)
            return numeric_types[i].kind;
    return 0;
}

tn_dtype cli_npy_dtype(tn_dtype dtype)
{
    if (kind_of(dtype) || !cli_is_real(dtype))
        return dtype;
    if (cli_is_float(dtype))
        return TN_FLOAT32;
    return tn_dtype_name(dtype)[0] == 'u' ? TN_UINT8 : TN_INT8;
}

/* The number of characters, which go to `codes` unless that is NULL; SIZE_MAX if not UTF-8. */
static size_t widen(tn_string string, uint32_t *codes)
{
    size_t count = 0;
    for (size_t at = 0, length; at < string.length; at += length, count++) {
        uint32_t code;
        if ((length = cli_utf8_decode(string.bytes + at, string.length - at, &code)) == 0)
            return SIZE_MAX;
        if (codes)
            codes[count] = code;
    }
    return count;
}

/* Writes text as NumPy's str, and anything else as its bytes. Gives the name of the type. */
static const char *encode_strings(cli_arena *arena, const tn_array *tensor, cli_bytes *out)
{
    const tn_string *strings = tensor->data;
    size_t count = tn_array_count(tensor), most_characters = 1, most_bytes = 1;
    for (size_t i = 0; i < count; i++) {
        size_t characters = widen(strings[i], NULL);
        most_characters = CLI_MAX(most_characters, characters);
        most_bytes = CLI_MAX(most_bytes, strings[i].length);
    }
    bool is_text = most_characters != SIZE_MAX;
    size_t size = is_text ? most_characters * 4 : most_bytes;
    char *data = cli_alloc(arena, count, size);
    for (size_t i = 0; i < count; i++) {
        if (is_text)
            widen(strings[i], (uint32_t *)(data + i * size));
        else if (strings[i].length > 0)
            memcpy(data + i * size, strings[i].bytes, strings[i].length);
    }
    *out = (cli_bytes){data, count * size};
    return cli_format(arena, "%s%zu", is_text ? "<U" : "|S", is_text ? size / 4 : size);
}

static cli_bytes encode_header(cli_arena *arena, const char *type, const tn_array *tensor)
{
    const char *shape = "";
    for (int i = 0; i < tensor->rank; i++)
        shape = cli_format(arena, "%s%" PRId64 ", ", shape, tensor->shape[i]);
    const char *dictionary =
        cli_format(arena, "{'descr': '%s', 'fortran_order': False, 'shape': (%s), }", type, shape);
    const size_t start = CLI_NPY_PREFIX - 2;
    size_t size = (start + strlen(dictionary) + ALIGNMENT) / ALIGNMENT * ALIGNMENT;
    int length = (int)(size - start);
    return (cli_bytes){cli_format(arena, "%s%c%c%c%c%-*s\n", CLI_NPY_MAGIC, 1, 0, length & 0xff,
                                  length >> 8, length - 1, dictionary),
                       size};
}

tn_status cli_npy_encode(cli_arena *arena, const tn_array *tensor, cli_bytes out[2], tn_error *err)
{
    const char *type;
    if (tensor->dtype == TN_STRING) {
        type = encode_strings(arena, tensor, &out[1]);
    } else {
        tn_array stored;
        CLI_TRY(cli_array_as(arena, tensor, cli_npy_dtype(tensor->dtype), &stored, err));
        size_t size = tn_dtype_size(stored.dtype);
        type = cli_format(arena, "%c%c%zu", size == 1 ? '|' : '<', kind_of(stored.dtype), size);
        out[1] = (cli_bytes){stored.data, cli_array_bytes(&stored)};
    }
    out[0] = encode_header(arena, type, tensor);
    return TN_OK;
}
