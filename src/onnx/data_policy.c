/* Telling a file of weights from the other files that lie beside a model. Exporters name data files
 * as they like, often after a tensor, and the bytes have no header, so the others are what we can
 * recognize. The model's author chooses every name and type, so none of those is proof by itself.
 */
#include "onnx/data_policy.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "graph/elements.h"
#include "onnx/weight.h"

#define KEY "a key or a certificate"
#define ARCHIVE "an archive"
#define DATABASE "a database"
#define PROGRAM "a program"
#define DOCUMENT "a document or a picture"
#define PICKLE "a Python pickle"

/* Up to these sizes, numbers often look like text by chance. */
#define SCALAR_BYTES 4
#define SHORT_VECTOR_BYTES 16

/* ---- Names ---- */

static bool is_hidden(const char *path)
{
    for (const char *part = path; *part; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");
        if (part[0] == '.' && length > 1 && (length > 2 || part[1] != '.'))
            return true;
        part += length;
    }
    return false;
}

/* Whether the list has what follows the last dot of the name, or the name if it has no dot. */
static bool ends_in(const char *path, const char *list)
{
    const char *name = tn_path_name(path), *dot = strrchr(name, '.');
    const char *ending = dot ? dot + 1 : name;
    for (size_t length; (length = strcspn(list, " ")) > 0; list += length + (list[length] != 0))
        if (length == strlen(ending) && !strncasecmp(list, ending, length))
            return true;
    return false;
}

static const char *purpose_by_name(const char *path)
{
    static const struct {
        const char *endings, *purpose;
    } kinds[] = {
        {"pem der key pub crt cer p8 pk8 p12 pfx ppk jks jceks keystore keytab kdbx gpg pgp asc "
         "age "
         "id_rsa id_dsa id_ecdsa id_ed25519",
         "named as " KEY},
        {"env secret secrets token password passwd shadow credentials wallet", "named as a secret"},
        {"txt md json yaml yml toml ini cfg conf csv log", "named as text"},
        {"zip tar gz tgz bz2 xz zst lz4 br 7z rar bak", "named as " ARCHIVE},
        {"db sqlite sqlite3 db-wal sqlite-wal mdb ldb rdb ibd", "named as " DATABASE},
        {"pyc pkl pickle", "named as a file of Python's"},
    };
    for (size_t i = 0; i < TN_COUNT(kinds); i++)
        if (ends_in(path, kinds[i].endings))
            return kinds[i].purpose;
    return NULL;
}

static bool is_named_after_tensor(const tn_data_claim *claim)
{
    const tn_value *value = claim->value;
    return value->name && !strcmp(tn_path_name(claim->location), value->name) &&
           claim->file->size == tn_raw_size(&value->tensor);
}

/* As "model.onnx.data" and "model.onnx_data_1" are, which nothing else is called. */
static bool is_named_after_model(const char *path, const char *model_name)
{
    const char *name = tn_path_name(path);
    size_t length = strlen(model_name);
    return ends_in(model_name, "onnx") && !strncmp(name, model_name, length) &&
           (!strcmp(name + length, ".data") || !strncmp(name + length, "_data", strlen("_data")));
}

/* ---- Content ---- */

#define MAGIC(offset, text, purpose)                                                               \
    {                                                                                              \
        (offset), {(text), sizeof(text) - 1}, (purpose)                                            \
    }

/* Shorter marks than these would match weights: the int64 640 starts as a pickle does. */
static const struct {
    size_t offset;
    tn_string bytes;
    const char *purpose;
} marks[] = {
    MAGIC(0, "openssh-key-v1", KEY),
    MAGIC(0, "\xfe\xed\xfe\xed\0\0\0", KEY),
    MAGIC(0, "\x03\xd9\xa2\x9a", KEY),
    MAGIC(0, "kych", KEY),
    MAGIC(8, "KBXf", KEY),
    MAGIC(0, "Salted__", "encrypted"),
    MAGIC(0, "age-encryption", "encrypted"),
    MAGIC(0, "LUKS\xba\xbe", "encrypted"),
    MAGIC(0, "PK\3\4", ARCHIVE),
    MAGIC(0, "\x1f\x8b\x08", ARCHIVE),
    MAGIC(0, "\x28\xb5\x2f\xfd", ARCHIVE),
    MAGIC(0, "\x04\x22\x4d\x18", ARCHIVE),
    MAGIC(0, "\3757zXZ", ARCHIVE),
    MAGIC(4, "1AY&SY", ARCHIVE),
    MAGIC(0, "7z\xbc\xaf", ARCHIVE),
    MAGIC(0, "Rar!\x1a", ARCHIVE),
    MAGIC(0, "!<arch>", ARCHIVE),
    MAGIC(0, "PACK\0\0\0", ARCHIVE),
    MAGIC(257, "ustar", ARCHIVE),
    MAGIC(0, "SQLite format", DATABASE),
    MAGIC(0, "\x37\x7f\x06\x82", DATABASE),
    MAGIC(0, "PGDMP", DATABASE),
    MAGIC(0, "REDIS0", DATABASE),
    MAGIC(0, "PAR1", DATABASE),
    MAGIC(0, "ARROW1", DATABASE),
    MAGIC(0, "bplist0", DATABASE),
    MAGIC(8, "DUCK", DATABASE),
    MAGIC(0, "\177ELF", PROGRAM),
    MAGIC(0, "\xcf\xfa\xed\xfe", PROGRAM),
    MAGIC(0, "\xca\xfe\xba\xbe", PROGRAM),
    MAGIC(0, "MZ\x90\0\3", PROGRAM),
    MAGIC(0, "\x80\2\x8a\x0a", PICKLE),
    MAGIC(0, "\x80\2}q", PICKLE),
    MAGIC(0, "\x80\3}q", PICKLE),
    MAGIC(0, "\x80\4\x95", PICKLE),
    MAGIC(0, "\x80\5\x95", PICKLE),
    MAGIC(0, "%PDF-", DOCUMENT),
    MAGIC(0, "\xd0\xcf\x11\xe0", DOCUMENT),
    MAGIC(0, "\x89PNG", DOCUMENT),
    MAGIC(0, "GIF89a", DOCUMENT),
    MAGIC(6, "JFIF", DOCUMENT),
    MAGIC(6, "Exif", DOCUMENT),
    MAGIC(0, "RIFF", DOCUMENT),
    MAGIC(4, "ftyp", DOCUMENT),
    MAGIC(0, "\x89TENON", "a package"),
};

/* One ASN.1 sequence that is exactly the file, and starts with a number, a name or a sequence. */
static bool is_der(const tn_file *file)
{
    const uint8_t *bytes = file->bytes;
    if (file->size < 32 || bytes[0] != 0x30 || bytes[1] > 0x83)
        return false;
    size_t digits = bytes[1] > 0x80 ? bytes[1] & 3 : 0, length = digits ? 0 : bytes[1];
    for (size_t i = 0; i < digits; i++)
        length = length << 8 | bytes[2 + i];
    uint8_t first = bytes[2 + digits];
    return 2 + digits + length == file->size && (first == 2 || first == 6 || first == 0x30);
}

static const char *purpose_by_content(const tn_file *file, tn_string head)
{
    static const char pem[] = "-----BEGIN ";
    for (size_t i = 0; i < TN_COUNT(marks); i++)
        if (head.length >= marks[i].offset + marks[i].bytes.length &&
            !memcmp(head.bytes + marks[i].offset, marks[i].bytes.bytes, marks[i].bytes.length))
            return marks[i].purpose;
    return is_der(file) || memmem(head.bytes, head.length, pem, sizeof pem - 1) ? KEY : NULL;
}

static bool is_utf16(tn_string head)
{
    if (head.length < 8 ||
        (memcmp(head.bytes, "\xff\xfe", 2) != 0 && memcmp(head.bytes, "\xfe\xff", 2) != 0))
        return false;
    size_t high = head.bytes[0] == '\xff', ascii = 0;
    for (size_t at = 2; at + 1 < head.length; at += 2)
        ascii += !head.bytes[at + high] && head.bytes[at + 1 - high];
    return ascii > head.length / 4;
}

/* UTF-8, or lines with a few letters of some older encoding. */
static bool is_text(tn_string head)
{
    size_t strays = 0;
    for (size_t at = 0; at < head.length;) {
        uint8_t byte = (uint8_t)head.bytes[at];
        if (byte < ' ' && (!byte || !strchr("\t\n\f\r\33", byte)))
            return is_utf16(head);
        size_t length = tn_utf8_length(head.bytes + at, head.length - at);
        strays += length == 0 && at + 4 <= TN_FILE_HEAD; /* the head may end inside a letter */
        at += TN_MAX(length, 1);
    }
    return strays == 0 || (strays <= head.length / 8 && memchr(head.bytes, '\n', head.length));
}

/* Whether every element that is not 0 lies between those magnitudes. Text and random bytes do not,
 * in a type that has an exponent or spare bytes. */
static bool holds_numbers(tn_dtype dtype, tn_string head, double least, double most)
{
    if (tn_dtype_size(dtype) < 2 || tn_dtype_in(dtype, TN_TYPES_COMPLEX))
        return false;
    const tn_tensor view = {.dtype = dtype, .data = (void *)head.bytes};
    size_t count = head.length / tn_dtype_size(dtype);
    for (size_t i = 0; i < count; i++) {
        double magnitude = fabs(tn_get_double(&view, i));
        if (magnitude != 0 && !(magnitude >= least && magnitude <= most))
            return false;
    }
    return count > 0;
}

static bool repeats_one_element(tn_dtype dtype, tn_string head)
{
    size_t size = tn_dtype_size(dtype);
    return head.length >= 2 * size && !memcmp(head.bytes, head.bytes + size, head.length - size);
}

static bool only_looks_like_text(const tn_data_claim *claim, tn_string head)
{
    tn_dtype dtype = claim->value->tensor.dtype;
    if (is_named_after_model(claim->location, claim->model_name) ||
        repeats_one_element(dtype, head) ||
        (dtype != TN_FLOAT16 && holds_numbers(dtype, head, 0x1p-13, 0x1p9)))
        return true;
    bool is_one_line = head.length > 0 && head.bytes[head.length - 1] == '\n';
    bool is_short =
        head.length <= SCALAR_BYTES || (head.length <= SHORT_VECTOR_BYTES && !is_one_line);
    return is_short && (is_named_after_tensor(claim) ||
                        ends_in(claim->location, "data onnx_data bin pb weight weights"));
}

const char *tn_other_purpose(const tn_data_claim *claim)
{
    if (is_hidden(claim->location) || is_hidden(claim->target))
        return "hidden";
    tn_string head = {claim->file->bytes, TN_MIN(claim->file->size, TN_FILE_HEAD)};
    const char *purpose = purpose_by_content(claim->file, head);
    if (purpose || head.length == 0)
        return purpose;

    /* A tensor may well be called "attention.key". */
    if (!is_named_after_tensor(claim) ||
        !holds_numbers(claim->value->tensor.dtype, head, 0x1p-40, 0x1p10)) {
        purpose = purpose_by_name(claim->location);
        purpose = purpose ? purpose : purpose_by_name(claim->target);
    }
    if (purpose)
        return purpose;
    /* The excuses rest on the file's name, so they do not pass through a link to another name. */
    bool is_renamed = strcmp(tn_path_name(claim->location), tn_path_name(claim->target)) != 0 &&
                      !claim->is_in_cache;
    return is_text(head) && (is_renamed || !only_looks_like_text(claim, head)) ? "text" : NULL;
}
