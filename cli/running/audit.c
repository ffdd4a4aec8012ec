/* run --audit: JSON Lines that record what ran, on what, and with what result. */
#include "running/audit.h"

#include <math.h>
#include <openssl/evp.h>
#include <sys/stat.h>
#include <time.h>

#include "data/array.h"
#include "util/text.h"

static EVP_MD_CTX *begin_hash(void)
{
    EVP_MD_CTX *hash = EVP_MD_CTX_new();
    if (!hash || !EVP_DigestInit_ex(hash, EVP_sha256(), NULL))
        cli_out_of_memory();
    return hash;
}

static void put_hash(FILE *out, const char *key, EVP_MD_CTX *hash)
{
    uint8_t digest[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    EVP_DigestFinal_ex(hash, digest, &size);
    EVP_MD_CTX_free(hash);
    fprintf(out, ", \"%s\": \"", key);
    for (unsigned i = 0; i < size; i++)
        fprintf(out, "%02x", digest[i]);
    fputc('"', out);
}

/* Numbers are hashed as they lie in memory; a string is its 64-bit length and then its bytes. */
static void hash_array(EVP_MD_CTX *hash, const tn_array *array)
{
    size_t count = tn_array_count(array);
    if (array->kind == TN_ARRAY_SEQUENCE) {
        for (size_t i = 0; i < count; i++)
            hash_array(hash, (const tn_array *)array->data + i);
    } else if (array->dtype == TN_STRING) {
        for (size_t i = 0; i < count; i++) {
            const tn_string *string = (const tn_string *)array->data + i;
            EVP_DigestUpdate(hash, &(uint64_t){string->length}, sizeof(uint64_t));
            EVP_DigestUpdate(hash, string->bytes, string->length);
        }
    } else {
        EVP_DigestUpdate(hash, array->data, cli_array_bytes(array));
    }
}

static void put_text(FILE *out, const char *key, const char *text)
{
    fprintf(out, ", \"%s\": ", key);
    cli_put_json(out, text);
}

static void put_array(FILE *out, const char *name, const tn_array *array)
{
    fputs("\"name\": ", out);
    cli_put_json(out, name);
    fputs(", ", out);
    cli_put_json_type(out, array);
    EVP_MD_CTX *hash = begin_hash();
    hash_array(hash, array);
    put_hash(out, "sha256", hash);
    if (array->kind != TN_ARRAY_TENSOR || !cli_is_real(array->dtype))
        return;
    cli_statistics found = cli_array_statistics(array);
    if (isnan(found.least))
        fputs(", \"min\": null, \"max\": null", out);
    else
        fprintf(out, ", \"min\": %.17g, \"max\": %.17g", found.least, found.most);
    fprintf(out, ", \"nans\": %zu, \"infinities\": %zu", found.nans, found.infinities);
}

static void put_port(FILE *out, const char *event, const tn_port *port, const tn_array *array)
{
    fprintf(out, "{\"event\": \"%s\", ", event);
    put_array(out, port->name, array);
    fputs("}\n", out);
}

/* What sha256sum prints. A package's seal is a hash of hashes, and so another number. */
static void put_file_hash(FILE *out, const char *path)
{
    struct stat info;
    FILE *file = stat(path, &info) == 0 && S_ISREG(info.st_mode) ? fopen(path, "rb") : NULL;
    if (!file)
        return;
    EVP_MD_CTX *hash = begin_hash();
    char block[65536];
    for (size_t size; (size = fread(block, 1, sizeof block, file)) > 0;)
        EVP_DigestUpdate(hash, block, size);
    fclose(file);
    put_hash(out, "file_sha256", hash);
}

void cli_audit_begin(cli_draft *log, const char *model_path, const cli_runner *runner)
{
    static const char *const properties[] = {"sha256", "target", "pipe", "isa"};
    char now[32];
    struct tm parts;
    strftime(now, sizeof now, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&(time_t){time(NULL)}, &parts));

    cli_draft_open(log);
    FILE *out = log->stream;
    fputs("{\"event\": \"model\", \"format\": \"tenon_audit_v1\"", out);
    put_text(out, "time", now);
    put_text(out, "tenon", tn_version());
    put_text(out, "path", model_path);
    put_text(out, "kind", tn_model_property(runner->model, "format"));
    for (size_t i = 0; i < CLI_COUNT(properties); i++)
        put_text(out, properties[i], tn_model_property(runner->model, properties[i]));
    put_file_hash(out, model_path);
    fputs("}\n", out);
    for (size_t i = 0; i < runner->inputs.total; i++)
        if (i < runner->inputs.count || runner->inputs.is_given[i])
            put_port(out, "input", cli_input_port(runner->model, i), &runner->inputs.arrays[i]);
}

void cli_audit_step(cli_draft *log, size_t index, const tn_step *step)
{
    FILE *out = log->stream;
    fprintf(out, "{\"event\": \"step\", \"index\": %zu", index);
    put_text(out, "name", step->name);
    put_text(out, "op", step->op);
    put_text(out, "part", step->part);
    fputs(", \"outputs\": [", out);
    for (size_t i = 0; i < step->output_count; i++) {
        fputs(i > 0 ? ", {" : "{", out);
        put_array(out, step->output_names[i], &step->outputs[i]);
        fputc('}', out);
    }
    fputs("]}\n", out);
}

tn_status cli_audit_end(cli_draft *log, tn_outfiles *files, const char *path,
                        const cli_runner *runner, const tn_error *failure, tn_error *err)
{
    FILE *out = log->stream;
    for (size_t i = 0; !failure && i < tn_model_output_count(runner->model); i++)
        put_port(out, "output", tn_model_output(runner->model, i),
                 tn_session_output(runner->session, i));
    fprintf(out, "{\"event\": \"end\", \"ok\": %s", failure ? "false" : "true");
    if (failure)
        put_text(out, "error", failure->message);
    fputs("}\n", out);
    return cli_draft_save(log, files, path, err);
}
