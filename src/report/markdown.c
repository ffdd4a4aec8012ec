/* Putting text from a user's file into Markdown. */
#include "report/markdown.h"

#include "report/prose.h"

/* Of the code span that starts at `at`, or 0. Renderers disagree on a backslash in a table's code,
 * and pair longer runs of backticks in other ways, so those are no spans here. */
static size_t span_length(const char *at)
{
    size_t inside = *at == '`' ? strcspn(at + 1, "`\\") : 0;
    return inside > 0 && at[inside + 1] == '`' && at[inside + 2] != '`' ? inside + 2 : 0;
}

static bool is_letter_or_digit(char c)
{
    return isdigit(c) || tolower(c) != toupper(c);
}

static bool is_markup(const char *start, const char *at)
{
    if (*at == '_')
        return at == start || !is_letter_or_digit(at[-1]) || !is_letter_or_digit(at[1]);
    return strchr("\\`*[]<>&|~#$", *at) != NULL;
}

void tn_markdown_text(tn_text *out, const char *text, bool is_in_table)
{
    tn_text safe = {0};
    tn_text_name(&safe, text);
    const char *start = tn_text_string(&safe), *span_end = start;
    for (const char *at = start; *at; at++) {
        if (at >= span_end)
            span_end = at + span_length(at);
        if (at < span_end ? is_in_table && *at == '|' : is_markup(start, at))
            tn_text_add(out, "\\");
        tn_text_append(out, at, 1);
    }
    tn_text_absorb(out, &safe);
}
