/* run --dump: each intermediate tensor as an .npy file, and an index of their names. */
#include "running/dump.h"

#include <ctype.h>

#include "data/array.h"
#include "data/outputs.h"
#include "util/text.h"

tn_status cli_dump_begin(cli_dump *dump, const char *folder, tn_error *err)
{
    CLI_TRY(cli_make_folder(folder, err));
    *dump = (cli_dump){.folder = folder};
    cli_draft_open(&dump->index);
    fputs("{\"format\": \"tenon_dump_v1\", \"tensors\": [", dump->index.stream);
    return TN_OK;
}

/* The number makes the file's name unique; of the tensor's name, only harmless letters remain. */
static const char *file_name(cli_arena *arena, size_t number, const char *tensor)
{
    char *hint = cli_format(arena, "%.80s", tensor);
    for (char *at = hint; *at; at++)
        if (!isalnum((uint8_t)*at))
            *at = '_';
    return cli_format(arena, "%04zu_%s.npy", number, hint);
}

static tn_status dump_tensor(cli_dump *dump, cli_arena *arena, const tn_step *step, size_t output,
                             tn_error *err)
{
    const char *name = step->output_names[output], *file = file_name(arena, dump->count, name);
    const tn_array *tensor = &step->outputs[output];
    CLI_TRY(cli_write_npy(arena, cli_join_path(arena, dump->folder, file), tensor, err));
    FILE *out = dump->index.stream;
    fprintf(out, "%s\n  {\"file\": \"%s\", \"name\": ", dump->count++ > 0 ? "," : "", file);
    cli_put_json(out, name);
    fputs(", \"node\": ", out);
    cli_put_json(out, step->name);
    fputs(", ", out);
    cli_put_json_type(out, tensor);
    fputc('}', out);
    return TN_OK;
}

tn_status cli_dump_step(cli_dump *dump, const tn_step *step, tn_error *err)
{
    cli_arena arena = {0};
    tn_status status = TN_OK;
    for (size_t i = 0; i < step->output_count && status == TN_OK; i++)
        if (step->output_names[i] && step->outputs[i].kind == TN_ARRAY_TENSOR)
            status = dump_tensor(dump, &arena, step, i, err);
    cli_arena_free(&arena);
    return status;
}

tn_status cli_dump_end(cli_dump *dump, tn_error *err)
{
    cli_arena arena = {0};
    fputs("\n]}\n", dump->index.stream);
    tn_status status =
        cli_draft_save(&dump->index, cli_join_path(&arena, dump->folder, "index.json"), err);
    cli_arena_free(&arena);
    return status;
}
