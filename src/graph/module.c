/* A model in memory. */
#include "graph/module.h"

#include <stdlib.h>
#include <string.h>

#include "base/options.h"
#include "base/pages.h"
#include "base/reads.h"
#include "base/sanitizer.h"

#define MOST_BYTES_IN_MEMORY ((uint64_t)512 << 20)
#define LEAST_BYTES_ON_DISK ((size_t)1 << 20)

tn_status tn_module_create(const tn_options *options, tn_module **out, tn_error *err)
{
    *out = NULL;
    tn_limits limits = tn_default_limits();
    TN_TRY(tn_limits_read(options, &limits, err));
    tn_module *module = calloc(1, sizeof *module);
    if (!module || !tn_watch_reads(&module->arena, options) ||
        !(limits.stop = TN_NEW(&module->arena, tn_stop, 1))) {
        tn_module_free(module);
        return tn_out_of_memory(err);
    }
    if (options)
        *limits.stop = (tn_stop){.poll = options->poll, .poll_context = options->poll_context};
    tn_stop_begin(limits.stop, "loading", limits.timeout);
    module->dims.interned.arena = &module->arena;
    module->limits = limits;
    module->options = options;
    module->verifies = TN_IS_SANITIZED || getenv("TENON_VERIFY");
    *out = module;
    return TN_OK;
}

void tn_module_free(tn_module *module)
{
    if (module)
        tn_arena_free(&module->arena);
    free(module);
}

static tn_opset *find_opset(const tn_module *module, const char *domain)
{
    for (size_t i = 0; i < module->opset_count; i++)
        if (!strcmp(module->opsets[i].domain, domain))
            return &module->opsets[i];
    return NULL;
}

int tn_module_opset(const tn_module *module, const char *domain)
{
    const tn_opset *opset = find_opset(module, domain);
    return opset ? opset->version : 0;
}

bool tn_module_set_opset(tn_module *module, const char *domain, int version)
{
    tn_opset *opset = find_opset(module, domain);
    if (!opset) {
        tn_opset *opsets =
            tn_arena_grow(&module->arena, module->opsets, module->opset_count, sizeof *opsets);
        if (!opsets)
            return false;
        module->opsets = opsets;
        opset = &opsets[module->opset_count++];
    }
    *opset = (tn_opset){domain, version};
    return true;
}

bool tn_module_set_metadata(tn_module *module, const char *key, const char *value)
{
    for (size_t i = 0; i < module->metadata_count; i++)
        if (!strcmp(module->metadata[i].key, key)) {
            module->metadata[i].value = value;
            return true;
        }
    tn_metadata *entries =
        tn_arena_grow(&module->arena, module->metadata, module->metadata_count, sizeof *entries);
    if (!entries)
        return false;
    module->metadata = entries;
    entries[module->metadata_count++] = (tn_metadata){key, value};
    return true;
}

tn_status tn_module_allocate(tn_module *module, size_t size, void **out, tn_error *err)
{
    *out = NULL;
    TN_TRY(tn_stop_check(module->limits.stop, err));
    uint64_t total = module->derived_bytes + TN_MIN(size, UINT64_MAX / 2);
    TN_TRY(tn_limit_check(total, module->limits.max_memory, "bytes of memory for weights",
                          "max-memory", err));
    if (module->output_path && total > MOST_BYTES_IN_MEMORY && size >= LEAST_BYTES_ON_DISK)
        *out = tn_pages_on_disk(&module->arena, module->output_path, size);
    if (!*out)
        *out = tn_arena_buffer(&module->arena, size);
    if (!*out)
        return tn_out_of_memory(err);
    module->derived_bytes = total;
    return TN_OK;
}

void tn_module_discard(tn_module *module, void *memory, size_t size)
{
    tn_pages_discard(memory, size);
    module->derived_bytes -= size;
}
