/* Bounds on what a model may ask for. */
#include "base/limits.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/machine.h"
#include "base/number.h"
#include "base/options.h"

#define GIB (UINT64_C(1) << 30)

tn_limits tn_default_limits(void)
{
    uint64_t memory = tn_usable_memory() / 4 * 3;
    return (tn_limits){
        .max_memory = memory,
        .max_depth = 32,
        .max_rank = TN_MAX_RANK,
        .max_nodes = 5000000,
        .max_decompressed = memory,
        .max_fold_growth = GIB / 4,
        .max_unroll = 4096,
    };
}

/* "4096", "512M", "1.5 GB" or "2GiB"; the prefixes are powers of 1024. */
static bool parse_bytes(const char *text, uint64_t *out)
{
    static const char prefixes[] = "KMGT";
    size_t digits = strspn(text, "0123456789.");
    double amount;
    if (!tn_parse_double(text, digits, &amount))
        return false;
    const char *unit = text + digits + strspn(text + digits, " ");
    const char *prefix = *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
    if (prefix) {
        amount *= (double)(UINT64_C(1) << (10 * (prefix - prefixes + 1)));
        unit += unit[1] == 'i' ? 2 : 1;
    }
    if ((*unit && strcasecmp(unit, "B") != 0) || amount > 0x1p62)
        return false;
    *out = (uint64_t)amount;
    return true;
}

static tn_status read_bytes(const tn_options *options, const char *name, uint64_t *value,
                            tn_error *err)
{
    const char *text = tn_option_text(options, name, NULL);
    if (text && !parse_bytes(text, value))
        return tn_fail(err, TN_INVALID_ARGUMENT,
                       "%s is '%s', but must be a size such as 4096, 512M or 2G", name, text);
    return TN_OK;
}

static tn_status read_count(const tn_options *options, const char *name, int64_t most,
                            uint64_t *value, tn_error *err)
{
    int64_t number = (int64_t)*value;
    TN_TRY(tn_option_int(options, name, 0, most, &number, err));
    *value = (uint64_t)number;
    return TN_OK;
}

tn_status tn_limits_read(const tn_options *options, tn_limits *limits, tn_error *err)
{
    TN_TRY(read_bytes(options, "max-memory", &limits->max_memory, err));
    TN_TRY(read_bytes(options, "max-decompressed", &limits->max_decompressed, err));
    TN_TRY(read_bytes(options, "max-fold-growth", &limits->max_fold_growth, err));
    /* Nesting recurses, so its ceiling is what a thread's stack can hold. */
    TN_TRY(read_count(options, "max-depth", 256, &limits->max_depth, err));
    TN_TRY(read_count(options, "max-rank", TN_MAX_RANK, &limits->max_rank, err));
    TN_TRY(read_count(options, "max-nodes", 200000000, &limits->max_nodes, err));
    TN_TRY(read_count(options, "max-unroll", 10000000, &limits->max_unroll, err));
    return tn_option_number(options, "timeout", 0, 1e9, &limits->timeout, err);
}

tn_status tn_options_limit(const tn_options *options, const char *name, uint64_t *out,
                           tn_error *err)
{
    tn_limits limits = tn_default_limits();
    TN_TRY(tn_limits_read(options, &limits, err));
    const uint64_t sizes[] = {limits.max_memory, limits.max_decompressed, limits.max_fold_growth};
    int index = name ? tn_word_index("max-memory max-decompressed max-fold-growth", name) : -1;
    if (index < 0 || !out)
        return tn_fail(err, TN_INVALID_ARGUMENT,
                       "a limit needs the name of one that counts bytes, and a place to go");
    *out = sizes[index];
    return TN_OK;
}

tn_status tn_limit_check(uint64_t amount, uint64_t limit, const char *what, const char *option,
                         tn_error *err)
{
    if (amount <= limit)
        return TN_OK;
    return tn_fail(err, TN_LIMIT,
                   "needs %" PRIu64 " %s, but the limit is %" PRIu64
                   "; if the model is trusted, raise --%s",
                   amount, what, limit, option + strspn(option, "-"));
}
