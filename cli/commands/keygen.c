/* tenon keygen */
#include <string.h>

#include "flags.h"
#include "util/text.h"

static tn_status keygen(cli_call *call, tn_error *err)
{
    const char *output = cli_value(call, "output"), *const *paths = call->operands;
    if (output && call->operand_count > 0)
        return cli_bad_usage(err, "name the private key once, with or without -o");
    if (!output && call->operand_count == 0)
        return cli_bad_usage(err, "keygen needs a path for the private key: tenon keygen key.pem");

    const char *private_path = output ? output : paths[0];
    const char *public_path = call->operand_count > 1 ? paths[1] : NULL;
    if (!public_path) {
        size_t stem = strlen(private_path) - (cli_has_suffix(private_path, ".pem") ? 4 : 0);
        public_path = cli_format(&call->arena, "%.*s.pub.pem", (int)stem, private_path);
    }
    CLI_TRY(tn_keygen(private_path, public_path, err));
    printf("Private key, for 'package --sign'; keep it secret: %s\n", private_path);
    printf("Public key, for 'verify --key' and 'run --key':    %s\n", public_path);
    return TN_OK;
}

/* clang-format off */
const cli_command cli_keygen = {
    "keygen", "KEY.pem [PUBLIC.pem]", 0, 2,
    .summary = "Make a key pair for signing packages",
    .description =
        "Writes a new Ed25519 key pair as PEM, which OpenSSL also reads. The public key goes to "
        "KEY.pub.pem unless it is named. Only you can read the private key, and no file is ever "
        "overwritten.",
    .examples = "tenon keygen key.pem\n",
    .groups = {CLI_FLAGS(
        {"output", "KEY.pem", CLI_OWN, "Another way to name the private key", 'o'})},
    .run = keygen,
};
/* clang-format on */
