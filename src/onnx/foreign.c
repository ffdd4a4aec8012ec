/* Recognizing the files that people pass by mistake for a model. */
#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "onnx/decode.h"
#include "onnx/reader.h"

#define SEARCHED_BYTES 4096

#define EXPORT_TORCH "; export the model with torch.onnx.export"
#define UNPACK "; unpack it and pass the model inside"
#define IS_INPUT "; pass it as an input, after the model"

typedef struct mark {
    size_t offset;
    tn_string bytes;
    const char *also; /* text that must come near the start too, or NULL */
    const char *verdict;
} mark;

#define MAGIC(text)                                                                                \
    {                                                                                              \
        (text), sizeof(text) - 1                                                                   \
    }

/* The first match decides. */
static const mark marks[] = {
    {0, MAGIC("version https://git-lfs"), NULL,
     "a Git LFS pointer, not the model itself; run 'git lfs pull', or download the file"},
    {0, MAGIC("/annex/objects/"), NULL, "a git-annex pointer; run 'git annex get'"},
    {0, MAGIC("PK\3\4"), ".pkl", "a PyTorch checkpoint (a zip archive)" EXPORT_TORCH},
    {0, MAGIC("PK\3\4"), ".npy", "a NumPy .npz archive of arrays" IS_INPUT},
    {0, MAGIC("PK\3\4"), "keras_version", "a Keras model; export it to ONNX"},
    {0, MAGIC("PK\3\4"), NULL, "a zip archive" UNPACK},
    {0, MAGIC("\x80\2"), NULL, "a Python pickle, such as a PyTorch checkpoint" EXPORT_TORCH},
    {0, MAGIC("\x80\3"), NULL, "a Python pickle; export the model to ONNX"},
    {0, MAGIC("\x80\4"), NULL, "a Python pickle; export the model to ONNX"},
    {0, MAGIC("\x80\5"), NULL, "a Python pickle; export the model to ONNX"},
    {4, MAGIC("TFL3"), NULL, "a TensorFlow Lite model; convert it to ONNX with tf2onnx"},
    {4, MAGIC("ORTM"), NULL, "in ONNX Runtime's own .ort format; use the ONNX file it came from"},
    {4, MAGIC("ET12"), NULL, "an ExecuTorch program" EXPORT_TORCH},
    {0, MAGIC("GGUF"), NULL, "a GGUF file, which has weights but no graph; use an ONNX export"},
    {0, MAGIC("\x89HDF\r\n"), NULL, "an HDF5 file, such as a Keras model; export it to ONNX"},
    {0, MAGIC("ftrt"), NULL, "a TensorRT engine; use the ONNX file it was built from"},
    {0, MAGIC("7767517"), NULL, "an ncnn model; use the ONNX file it came from"},
    {0, MAGIC("\x93NUMPY"), NULL, "a NumPy array, not a model" IS_INPUT},
    {0, MAGIC("\x89PNG"), NULL, "a PNG picture, not a model" IS_INPUT},
    {0, MAGIC("\xff\xd8\xff"), NULL, "a JPEG picture, not a model" IS_INPUT},
    {0, MAGIC("\x1f\x8b"), NULL, "compressed with gzip" UNPACK},
    {0, MAGIC("\x28\xb5\x2f\xfd"), NULL, "compressed with Zstandard" UNPACK},
    {0, MAGIC("\3757zXZ"), NULL, "compressed with xz" UNPACK},
    {0, MAGIC("BZh"), NULL, "compressed with bzip2" UNPACK},
    {0, MAGIC("7z\xbc\xaf"), NULL, "a 7-Zip archive" UNPACK},
    {0, MAGIC("\177ELF"), NULL, "a program or a library, not a model"},
    {0, MAGIC("%PDF"), NULL, "a PDF document, not a model"},
    {0, MAGIC("-----BEGIN "), NULL, "a PEM key or certificate, not a model"},
    {0, MAGIC("ir_version:"), NULL, "ONNX as text; save it in binary form with onnx.save"},
    {0, MAGIC("<"), "ir_version:", "ONNX as text; save it in binary form with onnx.save"},
    {0, MAGIC("<?xml"), "<net ", "an OpenVINO model; use the ONNX file it came from"},
    {0, MAGIC("<?xml"), "<Error>", "a server's error reply in XML; check the address and access"},
};

/* These could also lie inside a model, so they are tried only on a file that is not one. */
static const mark late_marks[] = {
    {257, MAGIC("ustar"), NULL, "a tar archive" UNPACK},
    {0, MAGIC("\n"), "Placeholder", "a TensorFlow graph; convert it to ONNX with tf2onnx"},
    {0, MAGIC("\0\0\0\0\0\0\0\0"), NULL,
     "filled with zeros at its start, as an unfinished download is; download it again"},
};

static bool mentions(tn_string file, const char *text)
{
    return memmem(file.bytes, TN_MIN(file.length, SEARCHED_BYTES), text, strlen(text)) != NULL;
}

static const char *match(tn_string file, const mark *list, size_t count)
{
    for (const mark *each = list; each < list + count; each++)
        if (file.length >= each->offset + each->bytes.length &&
            !memcmp(file.bytes + each->offset, each->bytes.bytes, each->bytes.length) &&
            (!each->also || mentions(file, each->also)))
            return each->verdict;
    return NULL;
}

static bool is_web_page(tn_string file)
{
    static const char *const openings[] = {"<!doctype html", "<html", "<head", "<body", "<!--"};
    size_t at = file.length >= 3 && !memcmp(file.bytes, "\xef\xbb\xbf", 3) ? 3 : 0;
    while (at < TN_MIN(file.length, SEARCHED_BYTES) && isspace((unsigned char)file.bytes[at]))
        at++;
    for (size_t i = 0; i < TN_COUNT(openings); i++)
        if (file.length - at >= strlen(openings[i]) &&
            !strncasecmp(file.bytes + at, openings[i], strlen(openings[i])))
            return true;
    return false;
}

/* A 64-bit length, and then that much JSON. */
static bool is_safetensors(tn_string file)
{
    return file.length > 10 && !memcmp(file.bytes + 4, "\0\0\0\0{\"", 6);
}

/* A 64-bit length, and then a version such as "0.31.1". */
static bool is_mlx_function(tn_string file)
{
    return file.length > 16 && !memcmp(file.bytes + 1, "\0\0\0\0\0\0\0", 7) &&
           isdigit((unsigned char)file.bytes[8]) && file.bytes[9] == '.';
}

tn_status tn_explain_foreign_file(const void *bytes, size_t size, tn_error *err)
{
    if (size == 0)
        return tn_fail(err, TN_INVALID_MODEL,
                       "the file is empty (0 bytes); download or export it again");
    tn_string file = {bytes, size};
    const char *verdict = match(file, marks, TN_COUNT(marks));
    if (is_safetensors(file))
        verdict = "a safetensors file, which has weights but no graph; export the model to ONNX";
    else if (is_mlx_function(file))
        verdict = "MLX's .mlxfn export, whose layout changes between versions; convert it with "
                  "tenon.mlx.export_onnx(path, mx.import_function(file), *examples)";
    else if (is_web_page(file))
        verdict = "an HTML web page, not a model; download from the address of the raw file";
    return verdict ? tn_fail(err, TN_INVALID_MODEL, "the file is %s", verdict) : TN_OK;
}

static bool is_tensor(tn_string file)
{
    tn_message tensor;
    return tn_message_parse(file, &tn_tensor_schema, &tensor, NULL) == TN_OK &&
           tn_dtype_is_valid((int64_t)tensor.fields[TENSOR_DTYPE].number);
}

static bool is_short_text(tn_string file)
{
    for (size_t i = 0; i < file.length && file.length <= 200; i++)
        if ((file.bytes[i] < ' ' || file.bytes[i] > '~') && !isspace((unsigned char)file.bytes[i]))
            return false;
    return file.length <= 200;
}

tn_status tn_explain_unparsed(tn_string bytes, bool ends_early, tn_error *err)
{
    const tn_status status = TN_INVALID_MODEL;
    TN_TRY(tn_explain_foreign_file(bytes.bytes, bytes.length, err));
    bool starts_as_model = bytes.bytes[0] == (MODEL_IR_VERSION << 3 | TN_WIRE_VARINT);
    if (starts_as_model && ends_early)
        return tn_wrap(err, status,
                       "the file is truncated at %zu bytes, so copy or download it again",
                       bytes.length);
    const char *verdict = match(bytes, late_marks, TN_COUNT(late_marks));
    if (verdict)
        return tn_fail(err, status, "the file is %s", verdict);
    if (is_tensor(bytes))
        return tn_fail(err, status, "the file is an ONNX tensor, not a model" IS_INPUT);
    if (is_short_text(bytes))
        return tn_fail(err, status, "the file is not a model, but only the text '%.*s'",
                       (int)bytes.length - (bytes.bytes[bytes.length - 1] == '\n'), bytes.bytes);
    if (starts_as_model)
        return status;
    return tn_fail(err, status, "the file is not an ONNX model, MLX Graph IR or a tenon package");
}
