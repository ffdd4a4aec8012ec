/* Seals and keys, which the library without a compiler has too. */
#include <string.h>

#include "package/keys.h"
#include "tools/job.h"

tn_status tn_verify(const tn_source *package, const tn_options *options, tn_report **out,
                    tn_error *err)
{
    return tn_run_tool(&tn_verify_tool, (tn_job){options, package, .source_count = 1}, out, err);
}

tn_status tn_keygen(const char *private_path, const char *public_path, tn_error *err)
{
    if (!private_path || !public_path || !strcmp(private_path, public_path))
        return tn_fail(err, TN_INVALID_ARGUMENT, "the two keys need two different paths");
    return tn_write_key_pair(private_path, public_path, err);
}
