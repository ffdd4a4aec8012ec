/* What the ONNX standard says of each operator's interface. */
#include <string.h>

#include "base/words.h"
#include "ops/table.h"

/* clang-format off */
#define FORMALS(...) (const tn_formal[]){__VA_ARGS__ {0}}
#define ONE(name, types, group) {name, types, group, TN_REQUIRED},
#define MAYBE(name, types, group) {name, types, group, TN_OPTIONAL},
#define MANY(name, types, group) {name, types, group, TN_VARIADIC},
#define MIXED(name, types, group) {name, types, group, TN_VARIADIC_MIXED},

#define ATTRS(...) (const tn_attr_spec[]){__VA_ARGS__ {.need = TN_MAY_BE_ABSENT}}
#define NEEDED(name, kind) {{name, TN_ATTR_##kind, .i = 0}, TN_MUST_BE_GIVEN, NULL},
#define FREE(name, kind) {{name, TN_ATTR_##kind, .i = 0}, TN_MAY_BE_ABSENT, NULL},
#define DEFAULT(name, kind, ...) {{name, TN_ATTR_##kind, __VA_ARGS__}, TN_HAS_DEFAULT, NULL},
#define INT(name, value) DEFAULT(name, INT, .i = (value))
#define FLOAT(name, value) DEFAULT(name, FLOAT, .f = (value))
#define STRING(name, value) DEFAULT(name, STRING, sizeof(value) - 1, .s = (value))
#define INTS(name, count, ...) DEFAULT(name, INTS, count, .ints = (const int64_t[]){__VA_ARGS__})
#define STRINGS(name, count, ...) DEFAULT(name, STRINGS, count, .strings = (const tn_string[]){__VA_ARGS__})
#define TEXT(value) {value, sizeof(value) - 1}
/* clang-format on */

static const tn_signature signatures[] = {
#include "ops/signatures.inc"
};

const tn_signature *tn_all_signatures(size_t *count)
{
    *count = TN_COUNT(signatures);
    return signatures;
}

const tn_signature *tn_find_signature(const char *name, int opset)
{
    size_t low = 0, high = TN_COUNT(signatures);
    while (low < high) {
        size_t middle = (low + high) / 2;
        int order = tn_word_order(signatures[middle].name, name);
        if (order < 0 || (order == 0 && signatures[middle].since <= opset))
            low = middle + 1;
        else
            high = middle;
    }
    const tn_signature *found = low > 0 ? &signatures[low - 1] : NULL;
    return found && !strcmp(found->name, name) && found->outputs ? found : NULL;
}
