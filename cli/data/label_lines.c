/* The right class of each sample, from text as people, spreadsheets, NumPy and pandas write it. */
#include "data/label_lines.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "util/file.h"
#include "util/text.h"

#define SEPARATORS " \t,;|"
#define PADDING SEPARATORS "\"'"
#define MOST_COLUMNS 64 /* that are searched for a title */

typedef struct row {
    size_t number;    /* of its line, from 1 */
    const char *text; /* for messages */
    bool has_class;
    int64_t label;
    const char *file;   /* "" if it has only the class */
    const char *sample; /* that took its class from here */
} row;

typedef struct table {
    cli_arena *arena;
    row *rows;
    size_t count;
    char separator;                /* 0 until a heading names the column of classes */
    int class_column, file_column; /* the latter is -1 if there is none */
} table;

/* ---- Rows ---- */

static char *trimmed(cli_arena *arena, const char *start, const char *end)
{
    while (start < end && strchr(PADDING, *start))
        start++;
    while (end > start && strchr(PADDING, end[-1]))
        end--;
    return memcpy(cli_alloc(arena, (size_t)(end - start) + 1, 1), start, (size_t)(end - start));
}

/* A whole number in any notation, as numpy.savetxt() writes 3.000000000000000000e+00. As in an
 * array of labels, -1 is a sample whose class is unknown. */
static bool read_class(const char *word, int64_t *label)
{
    char *end;
    double value = strtod(word, &end);
    if (!*word || *end || word[strspn(word, "0123456789+-.eE")] ||
        !(value >= -1 && value < 0x1p53) || value != floor(value))
        return false;
    *label = (int64_t)value;
    return true;
}

/* NULL if the line has no such column. */
static char *cell(const table *t, const char *line, int column)
{
    bool is_quoted = false;
    for (const char *start = line, *at = line;; at++) {
        is_quoted ^= *at == '"';
        if (*at && (is_quoted || *at != t->separator))
            continue;
        if (column-- == 0)
            return trimmed(t->arena, start, at);
        if (!*at)
            return NULL;
        start = at + 1;
    }
}

/* The column with the earliest of the `titles`, or -1. */
static int find_column(const table *t, const char *heading, const char *const *titles)
{
    for (const char *found; *titles; titles++)
        for (int column = 0; column < MOST_COLUMNS && (found = cell(t, heading, column)); column++)
            if (!strcasecmp(found, *titles))
                return column;
    return -1;
}

static void read_heading(table *t, const char *line)
{
    static const char *const classes[] = {"label", "labels", "class_id", "class", "target", NULL};
    static const char *const files[] = {"path", "file", "filename", "image", "name", "id", NULL};
    table headed = *t;
    headed.separator = line[strcspn(line, "\t,;|")];
    headed.class_column = headed.separator ? find_column(&headed, line, classes) : -1;
    if (headed.class_column < 0)
        return;
    headed.file_column = find_column(&headed, line, files);
    const char *title; /* pandas leaves that of its row numbers empty */
    for (int i = 0; i < MOST_COLUMNS && headed.file_column < 0 && (title = cell(&headed, line, i));
         i++)
        if (*title && i != headed.class_column)
            headed.file_column = i;
    *t = headed;
}

/* These two give the row's file, or NULL if it has no class. */
static char *read_columns(const table *t, const char *line, int64_t *label)
{
    const char *word = cell(t, line, t->class_column);
    if (!word || !read_class(word, label))
        return NULL;
    return t->file_column < 0 ? trimmed(t->arena, line, line) : cell(t, line, t->file_column);
}

/* The class is the last field or, before a file name, the first. */
static char *read_pair(cli_arena *arena, const char *text, int64_t *label)
{
    const char *end = text + strlen(text), *last = end;
    const char *first_end = text + strcspn(text, SEPARATORS);
    while (last > text && !strchr(SEPARATORS, last[-1]))
        last--;
    if (read_class(trimmed(arena, last, end), label))
        return trimmed(arena, text, last);
    if (strchr(first_end, '.') && read_class(trimmed(arena, text, first_end), label))
        return trimmed(arena, first_end, end);
    return NULL;
}

static void add_row(table *t, size_t number, const char *line)
{
    row r = {number, .text = trimmed(t->arena, line, line + strlen(line))};
    if (!*r.text)
        return;
    char *file =
        t->separator ? read_columns(t, line, &r.label) : read_pair(t->arena, r.text, &r.label);
    if (!file && !t->separator)
        read_heading(t, line);
    for (char *at = file; at && (at = strchr(at, '\\'));)
        *at = '/';
    r.has_class = file != NULL;
    r.file = file ? file + (strncmp(file, "./", 2) ? 0 : 2) : "";
    t->rows = cli_grow(t->arena, t->rows, t->count, sizeof r);
    t->rows[t->count++] = r;
}

/* Classes in one line, as ndarray.tofile() writes them, or in brackets as JSON and Python do. */
static bool is_list(const char *text)
{
    text += strspn(text, " \t\r\n");
    size_t line = strcspn(text, "\r\n");
    bool is_one_line = !text[line + strspn(text + line, " \t\r\n")];
    return (is_one_line || *text == '[') && !text[strspn(text, "0123456789+-.eE[]\r\n" PADDING)];
}

static void read_rows(table *t, char *text)
{
    text += strncmp(text, "\xef\xbb\xbf", 3) ? 0 : 3;
    const char *between = is_list(text) ? SEPARATORS "[]" : "";
    size_t line_count;
    char **lines = cli_split_lines(t->arena, text, &line_count);
    for (size_t i = 0; i < line_count; i++)
        for (const char *at = lines[i]; *at; at += strspn(at, between)) {
            const char *end = at + strcspn(at, between);
            add_row(t, i + 1, cli_format(t->arena, "%.*s", (int)(end - at), at));
            at = end;
        }
}

static tn_status refuse_row(const row *r, const char *fault, tn_error *err)
{
    return cli_bad_input(err, "line %zu is '%.100s'; %s", r->number, r->text, fault);
}

/* ---- Classes in the order of the samples ---- */

static bool is_bare(const row *r)
{
    return r->has_class && !*r->file;
}

static tn_status take_in_order(const table *t, size_t count, int64_t *labels, tn_error *err)
{
    size_t found = 0;
    for (size_t i = 0; i < t->count; i++) {
        const row *r = &t->rows[i];
        bool is_heading = found == 0 && i + 1 < t->count;
        if (!is_bare(r) && !is_heading && *r->text != '#')
            return refuse_row(found ? r : &t->rows[t->separator && t->count > 1],
                              "expected a class number from 0, or a file name and one", err);
        if (is_bare(r) && found++ < count)
            labels[found - 1] = r->label;
    }
    if (found == count)
        return TN_OK;
    return cli_bad_input(err, "there are %zu labels for %zu samples%s", found, count,
                         found == count + 1 ? "; if the first is a heading, remove it" : "");
}

/* ---- Classes by the name of the file ---- */

static int by_base_name(const void *left, const void *right)
{
    const row *a = left, *b = right;
    int order = strcmp(cli_base_name(a->file), cli_base_name(b->file));
    return order ? order : (a->number > b->number) - (a->number < b->number);
}

/* The length of the shorter path if it is a tail of the other, and otherwise 0. */
static size_t common_tail(const char *a, const char *b)
{
    if (strlen(a) < strlen(b))
        return common_tail(b, a);
    const char *tail = a + strlen(a) - strlen(b);
    return !strcmp(tail, b) && (tail == a || tail[-1] == '/') ? strlen(b) : 0;
}

/* The row with the longest tail in common with `path`, or NULL. */
static tn_status look_up(const table *sorted, const char *path, row **best, tn_error *err)
{
    const row key = {.file = path};
    size_t at = 0, longest = 0;
    for (size_t end = sorted->count; at < end;) {
        size_t middle = at + (end - at) / 2;
        if (by_base_name(&sorted->rows[middle], &key) < 0)
            at = middle + 1;
        else
            end = middle;
    }
    const row *rival = NULL;
    *best = NULL;
    for (; at < sorted->count; at++) {
        row *r = &sorted->rows[at];
        if (strcmp(cli_base_name(r->file), cli_base_name(path)) != 0)
            break;
        size_t length = common_tail(path, r->file);
        if (length > longest) {
            longest = length;
            *best = r;
            rival = NULL;
        } else if (*best && length == longest && r->label != (*best)->label) {
            rival = r;
        }
    }
    return rival ? cli_bad_input(err, "lines %zu and %zu give %s different classes",
                                 (*best)->number, rival->number, path)
                 : TN_OK;
}

static tn_status refuse_unnamed(const table *t, const char *path, tn_error *err)
{
    for (size_t i = 0; i < t->count; i++)
        if (strstr(t->rows[i].text, cli_base_name(path)) && !t->rows[i].has_class)
            return refuse_row(&t->rows[i], "expected a file name and a class number from 0", err);
    return cli_bad_input(err, "no line gives the class of %s", path);
}

static tn_status take_by_name(table *t, const char *const *files, size_t count, int64_t *labels,
                              tn_error *err)
{
    /* Without a heading for each column, "3,0" may be 3 with a decimal comma. */
    bool knows_stems = t->separator != 0;
    qsort(t->rows, t->count, sizeof *t->rows, by_base_name);
    for (size_t i = 0; i < count; i++) {
        const char *path = files[i] + (strncmp(files[i], "./", 2) ? 0 : 2);
        const char *dot = strrchr(cli_base_name(path), '.');
        row *found;
        CLI_TRY(look_up(t, path, &found, err));
        if (!found && dot && knows_stems)
            CLI_TRY(look_up(t, cli_format(t->arena, "%.*s", (int)(dot - path), path), &found, err));
        if (!found)
            return refuse_unnamed(t, path, err);
        if (found->sample)
            return cli_bad_input(err, "line %zu could mean %s or %s; give more of the path",
                                 found->number, found->sample, path);
        found->sample = path;
        labels[i] = found->label;
    }
    return TN_OK;
}

tn_status cli_parse_labels(cli_arena *arena, char *text, const char *const *files, size_t count,
                           int64_t *labels, bool *is_by_name, tn_error *err)
{
    table t = {.arena = arena};
    read_rows(&t, text);
    size_t bare = 0, named = 0;
    for (size_t i = 0; i < t.count; i++) {
        bare += is_bare(&t.rows[i]);
        named += *t.rows[i].file != '\0';
    }
    *is_by_name = named > bare;
    if (!*is_by_name)
        return take_in_order(&t, count, labels, err);
    if (!files)
        return refuse_row(&t.rows[t.count - 1],
                          "the samples are not in a folder, so each line must have a class number "
                          "alone",
                          err);
    return take_by_name(&t, files, count, labels, err);
}
