/* What `compare` found, as one offline page with a chart and no script. */
#include <math.h>
#include <string.h>

#include "report/comparison.h"

enum { WIDTH = 900, HEIGHT = 280, LEFT = 56, RIGHT = 16, TOP = 14, BOTTOM = 34 };

static const char head[] = "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">"
                           "<meta name=\"viewport\" content=\"width=device-width,initial-scale=1\">"
                           "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src "
                           "'none'; style-src 'unsafe-inline'\">"
                           "<title>tenon compare</title><style>"
                           "body{font:15px/1.5 "
                           "system-ui,sans-serif;color:#1c2430;background:#fff;max-width:940px;"
                           "margin:2em auto;padding:0 1em}"
                           "h1{font-size:1.35em;overflow-wrap:anywhere}h2{font-size:1.1em;margin-"
                           "top:1.8em}p{margin:.25em 0}"
                           "table{border-collapse:collapse;width:100%}td,th{padding:.25em "
                           ".7em;border-bottom:1px solid #e2e6ec;text-align:left}"
                           "td{overflow-wrap:anywhere}.n{text-align:right;white-space:nowrap;font-"
                           "variant-numeric:tabular-nums}"
                           "svg{width:100%;height:auto}svg "
                           "text{font-size:12px;fill:#566070}.miss{color:#b3261e;font-weight:600}"
                           "summary{cursor:pointer;margin-top:1.5em}"
                           "</style></head><body>\n";

static void add_escaped(tn_text *out, const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (strchr("<>&\"'", text[i]))
            tn_text_format(out, "&#%d;", text[i]);
        else
            tn_text_append(out, &text[i], 1);
}

static void add_name(tn_text *out, const char *name)
{
    tn_text printable = {0};
    tn_text_name(&printable, name);
    add_escaped(out, printable.bytes, printable.length);
    out->failed |= printable.failed;
    tn_text_free(&printable);
}

static void add_summary(const tn_comparison *c, tn_text *out)
{
    tn_text summary = {0};
    tn_comparison_summary(c, &summary);
    const char *tag = "h1";
    for (const char *line = tn_text_string(&summary), *end; (end = strchr(line, '\n'));
         line = end + 1) {
        tn_text_format(out, "<%s>", tag);
        add_escaped(out, line, (size_t)(end - line));
        tn_text_format(out, "</%s>\n", tag);
        tag = "p";
    }
    out->failed |= summary.failed;
    tn_text_free(&summary);
    for (size_t i = 0; i < c->miss_count; i++)
        tn_text_format(out, "<p class=\"miss\">%s</p>\n", c->misses[i]);
}

typedef struct chart {
    size_t count;        /* of tensors with a finite ratio */
    int low, high, step; /* decibels */
} chart;

static chart measure(const tn_comparison *c)
{
    chart made = {0, 0, 10, 10};
    for (size_t i = 0; i < c->tensor_count; i++) {
        double snr = tn_snr_db(&c->tensors[i].difference);
        if (!isfinite(snr))
            continue;
        made.count++;
        made.low = TN_MIN(made.low, 10 * (int)floor(snr / 10));
        made.high = TN_MAX(made.high, 10 * (int)ceil(snr / 10));
    }
    made.step = 10 * ((made.high - made.low + 79) / 80);
    return made;
}

static int y_of(const chart *made, double snr)
{
    return TOP +
           (int)lround((made->high - snr) / (made->high - made->low) * (HEIGHT - TOP - BOTTOM));
}

static bool is_among(const tn_compared *tensor, const tn_compared *const *list, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (list[i] == tensor)
            return true;
    return false;
}

static void add_points(const tn_comparison *c, const chart *made, bool as_line, tn_text *out)
{
    const tn_compared *worst[TN_WORST_LAYERS];
    size_t worst_count = tn_worst_layers(c, worst), place = 0;
    for (const tn_compared *tensor = c->tensors; tensor < c->tensors + c->tensor_count; tensor++) {
        double snr = tn_snr_db(&tensor->difference);
        if (!isfinite(snr))
            continue;
        int x = LEFT + (int)((2 * place++ + 1) * (WIDTH - LEFT - RIGHT) / (2 * made->count));
        if (as_line) {
            tn_text_format(out, "%d,%d ", x, y_of(made, snr));
            continue;
        }
        bool is_worst = is_among(tensor, worst, worst_count);
        tn_text_format(out, "<circle cx=\"%d\" cy=\"%d\" r=\"%d\" fill=\"%s\"><title>", x,
                       y_of(made, snr), is_worst ? 5 : 3, is_worst ? "#d9730d" : "#2563c9");
        add_name(out, tensor->node[0] ? tensor->node : tensor->name);
        tn_text_format(out, ": %s</title></circle>\n", tn_snr_label(&tensor->difference).text);
    }
}

static void add_chart(const tn_comparison *c, tn_text *out)
{
    chart made = measure(c);
    if (made.count == 0)
        return;
    tn_text_format(out,
                   "<h2>Signal-to-noise ratio through the model</h2>\n"
                   "<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"Signal-to-noise ratio of "
                   "each tensor\">\n",
                   WIDTH, HEIGHT);
    for (int snr = made.low; snr <= made.high; snr += made.step)
        tn_text_format(out,
                       "<path d=\"M%d %dH%d\" stroke=\"#e2e6ec\"/><text x=\"%d\" y=\"%d\" "
                       "text-anchor=\"end\">%d dB</text>\n",
                       LEFT, y_of(&made, snr), WIDTH - RIGHT, LEFT - 8, y_of(&made, snr) + 4, snr);
    tn_text_add(out, "<polyline fill=\"none\" stroke=\"#9db8e6\" stroke-width=\"1.5\" points=\"");
    add_points(c, &made, true, out);
    tn_text_add(out, "\"/>\n");
    add_points(c, &made, false, out);
    tn_text_format(out,
                   "<text x=\"%d\" y=\"%d\" text-anchor=\"middle\">Tensors from input to output. "
                   "Higher is better; orange "
                   "marks the layers that lose most.</text></svg>\n",
                   (LEFT + WIDTH) / 2, HEIGHT - 8);
}

static const char table_head[] =
    "<table><tr><th>Node</th><th>Operator</th><th>Tensor</th><th class=\"n\">Noise added</th>"
    "<th class=\"n\">SNR after</th><th class=\"n\">Largest error</th></tr>\n";

static void add_row(const tn_compared *tensor, double noise, bool is_marked, tn_text *out)
{
    const char *const names[] = {tensor->node, tensor->op, tensor->name};
    tn_text_add(out, is_marked ? "<tr class=\"miss\">" : "<tr>");
    for (size_t i = 0; i < TN_COUNT(names); i++) {
        tn_text_add(out, "<td>");
        add_name(out, names[i]);
        tn_text_add(out, is_marked && i == 2 ? " (first divergence)</td>" : "</td>");
    }
    tn_text_format(
        out, "<td class=\"n\">%.3f%%</td><td class=\"n\">%s</td><td class=\"n\">%.2g</td></tr>\n",
        100 * fmax(noise, 0), tn_snr_label(&tensor->difference).text,
        tensor->difference.largest_error);
}

void tn_comparison_html(const tn_comparison *c, tn_text *out)
{
    const tn_compared *worst[TN_WORST_LAYERS], *first = c->is_pipes ? NULL : tn_first_divergence(c);
    size_t worst_count = tn_worst_layers(c, worst);
    tn_text_add(out, head);
    add_summary(c, out);
    add_chart(c, out);
    if (worst_count > 0) {
        tn_text_format(out, "<h2>Layers that lose most</h2>\n%s", table_head);
        for (size_t i = 0; i < worst_count; i++)
            add_row(worst[i], tn_noise_at_stake(c, worst[i]), false, out);
        tn_text_add(out, "</table>\n");
    }
    tn_text_format(out, "<details%s><summary>All %zu tensors</summary>\n%s",
                   c->is_pipes ? "" : " open", c->tensor_count, table_head);
    for (size_t i = 0; i < c->tensor_count; i++)
        add_row(&c->tensors[i], tn_noise_at_stake(c, &c->tensors[i]), &c->tensors[i] == first, out);
    tn_text_add(out, "</table></details>\n</body></html>\n");
}
