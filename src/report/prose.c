/* Text for a terminal: wrapped paragraphs and a little colour. */
#include "report/prose.h"

#include <string.h>

#define WIDTH 100

static void wrap(tn_text *out, const char *rest, int indent, int hang)
{
    for (int margin = indent; *rest; margin = hang) {
        size_t room = (size_t)(WIDTH - margin), length = strlen(rest);
        if (length > room) {
            const char *space = NULL;
            for (size_t i = 0; i <= room; i++)
                space = rest[i] == ' ' ? rest + i : space;
            length =
                space && space > rest ? (size_t)(space - rest) : room + strcspn(rest + room, " ");
        }
        tn_text_format(out, "%*s%.*s", margin, "", (int)length, rest);
        rest += length + strspn(rest + length, " ");
        tn_text_add(out, *rest ? "\n" : "");
    }
}

static void end_between(tn_prose *p, const char *before, const char *after, int indent, int hang)
{
    tn_text safe = {0};
    tn_text_name(&safe, tn_text_string(&p->line));
    tn_text_add(p->out, before);
    wrap(p->out, tn_text_string(&safe), indent, hang);
    tn_text_format(p->out, "%s\n", after);
    p->line.length = 0;
    tn_text_absorb(p->out, &safe);
}

void tn_prose_end(tn_prose *p, int indent, int hang)
{
    end_between(p, "", "", indent, hang);
}

void tn_prose_end_styled(tn_prose *p, tn_style style, int indent, int hang)
{
    static const char *const codes[] = {"\x1b[1m", "\x1b[1;32m", "\x1b[33m", "\x1b[1;31m",
                                        "\x1b[2m"};
    end_between(p, p->color ? codes[style] : "", p->color ? "\x1b[0m" : "", indent, hang);
}

void tn_prose_heading(tn_prose *p, const char *title)
{
    tn_text_add(p->out, "\n");
    tn_text_add(&p->line, title);
    tn_prose_end_styled(p, TN_BOLD, 0, 0);
}

void tn_prose_finish(tn_prose *p)
{
    tn_text_absorb(p->out, &p->line);
}
