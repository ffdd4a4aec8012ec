/* Checked access to the fields of Graph IR. */
#include <string.h>

#include "mlx/document.h"

static bool has_word(const char *words, const char *word)
{
    while (*words) {
        size_t length = strcspn(words, " ");
        if (length == strlen(word) && strncmp(words, word, length) == 0)
            return true;
        words += length + (words[length] == ' ');
    }
    return false;
}

tn_status tn_mlx_check_fields(const tn_json_value *object, const char *known, tn_error *err)
{
    if (object->kind != TN_JSON_OBJECT)
        return tn_mlx_malformed(err, "expected an object, but found %s",
                                tn_json_kind_name(object->kind));
    for (const tn_json_value *member = object->first; member; member = member->next)
        if (!has_word(known, member->key))
            return tn_mlx_malformed(err, "unknown field '%s'; the fields here are: %s", member->key,
                                    known);
    return TN_OK;
}

tn_status tn_mlx_field(const tn_json_value *object, const char *name, tn_json_kind kind,
                       const tn_json_value **out, tn_error *err)
{
    *out = tn_json_member(object, name);
    if (!*out)
        return tn_mlx_malformed(err, "the field '%s' is missing", name);
    if ((*out)->kind != kind && !(kind == TN_JSON_TRUE && (*out)->kind == TN_JSON_FALSE))
        return tn_mlx_malformed(err, "the field '%s' is %s, but must be %s", name,
                                tn_json_kind_name((*out)->kind),
                                kind == TN_JSON_TRUE ? "true or false" : tn_json_kind_name(kind));
    return TN_OK;
}

tn_status tn_mlx_check_name(const tn_json_value *name, tn_error *err)
{
    if (name->kind != TN_JSON_STRING)
        return tn_mlx_malformed(err, "a name is %s, but must be a string",
                                tn_json_kind_name(name->kind));
    if (name->length == 0 || strlen(name->text) != name->length)
        return tn_mlx_malformed(err, "a name is empty or holds a NUL character");
    return TN_OK;
}

tn_status tn_mlx_read_dtype(const tn_json_value *name, tn_dtype *out, tn_error *err)
{
    static const char known[] = "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 "
                                "float32 float64 bfloat16 complex64";
    if (name->kind != TN_JSON_STRING)
        return tn_mlx_malformed(err, "a dtype is %s, but must be a string",
                                tn_json_kind_name(name->kind));
    const char *text = strcmp(name->text, "bool_") == 0 ? "bool" : name->text;
    if (!has_word(known, text) || strlen(name->text) != name->length)
        return tn_mlx_malformed(err, "unknown dtype '%s'; the dtypes are: %s", text, known);
    *out = tn_dtype_from_name(text);
    return TN_OK;
}

tn_status tn_mlx_read_type(const tn_json_value *object, tn_tensor *out, tn_error *err)
{
    const tn_json_value *shape, *dtype;
    *out = (tn_tensor){0};
    TN_TRY(tn_mlx_field(object, "shape", TN_JSON_ARRAY, &shape, err));
    TN_TRY(tn_mlx_field(object, "dtype", TN_JSON_STRING, &dtype, err));
    TN_TRY(tn_mlx_read_dtype(dtype, &out->dtype, err));
    TN_TRY(tn_limit_check(shape->count, TN_MAX_RANK, "axes in one tensor", "max-rank", err));
    for (const tn_json_value *size = shape->first; size; size = size->next) {
        tn_dim *dim = &out->dims[out->rank++];
        if (size->kind != TN_JSON_NUMBER || !tn_json_to_int(size->text, size->length, dim))
            return tn_mlx_malformed(err, "the shape holds %.40s, but sizes are whole numbers",
                                    size->kind == TN_JSON_NUMBER ? size->text
                                                                 : tn_json_kind_name(size->kind));
        if (*dim < 0)
            return tn_mlx_malformed(err, "the shape holds the negative size %" PRId64, *dim);
    }
    return tn_shape_check(out, err);
}
