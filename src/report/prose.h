/* Text for a terminal: wrapped paragraphs and a little colour. */
#pragma once

#include "base/text.h"

typedef enum tn_style { TN_BOLD, TN_GOOD, TN_CAUTION, TN_BAD, TN_FAINT } tn_style;

/* Write a paragraph into `line`, then end it. Free `line` at the end. */
typedef struct tn_prose {
    tn_text *out;
    bool color;
    tn_text line;
} tn_prose;

/* Moves `line` to `out`, wrapped and made safe for a terminal. Its first line is indented by
 * `indent` and the others by `hang`. */
void tn_prose_end(tn_prose *p, int indent, int hang);
void tn_prose_end_styled(tn_prose *p, tn_style style, int indent, int hang);
/* A blank line and a title. */
void tn_prose_heading(tn_prose *p, const char *title);
void tn_prose_finish(tn_prose *p);

/* Frees a text that has gone into `whole`, which fails if that one did. */
static inline void tn_text_absorb(tn_text *whole, tn_text *part)
{
    whole->failed |= part->failed;
    tn_text_free(part);
}

static inline const char *tn_plural(size_t count)
{
    return count == 1 ? "" : "s";
}
