/* Reading a package's body so that only bytes that were hashed can be used. */
#pragma once

#include "package/format.h"

/* Gives the content digest of a file that is at least a header long, and in `body` the file that
 * has that digest. A file that is in memory or mapped is its own body. Otherwise, with `keeps` the
 * body is a copy in the arena; without, it stays on the disk and is hashed again as it is read. */
tn_status tn_read_body(tn_arena *arena, const tn_file *file, const tn_header *header, bool keeps,
                       tn_file *body, tn_digest *content, tn_error *err);
