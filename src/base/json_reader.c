/* JSON events, over yajl. */
#include "base/json_reader.h"

#include <setjmp.h>
#include <string.h>
#include <yajl/yajl_parse.h>

enum { PIECE_SIZE = 1 << 20 };

typedef struct stream {
    tn_json_input input; /* UTF-8, past any byte-order mark */
    tn_json_event_fn on_event;
    void *context;
    tn_error *err;
    tn_status status;
    tn_arena arena;
    jmp_buf out_of_memory;
    yajl_handle parser;
    int depth;
    const char *bare_word; /* while set, yajl is given `null` in its place */
    size_t position;       /* of the first byte that has not been parsed */
    size_t fetched;        /* the end of what is in memory */
} stream;

static size_t place_in_file(const stream *s, size_t position)
{
    return (size_t)((const char *)s->input.bytes - (const char *)s->input.file->bytes) + position;
}

static tn_status fetch(const stream *s, size_t start, size_t end, tn_error *err)
{
    const tn_file *file = s->input.file;
    return file ? tn_file_fetch(file, place_in_file(s, start), end - start, err) : TN_OK;
}

static tn_status fetch_more(stream *s, size_t size)
{
    size_t start = s->fetched;
    s->fetched += TN_MIN(size, s->input.size - start);
    return fetch(s, start, s->fetched, s->err);
}

static void release(const stream *s, size_t start, size_t end)
{
    if (s->input.file)
        tn_file_release(s->input.file, place_in_file(s, start), end - start);
}

const char *tn_json_kind_name(tn_json_kind kind)
{
    static const char *const names[] = {"null",   "false",     "true",  "a number", "a string",
                                        "a list", "an object", "a key", "an end"};
    return names[kind];
}

/* ---- Encodings ------------------------------------------------------------------------------- */

typedef enum encoding { UTF8, UTF16_LITTLE, UTF16_BIG } encoding;

static encoding detect_encoding(const uint8_t *bytes, size_t size, size_t *mark_size)
{
    *mark_size = 0;
    if (size >= 3 && memcmp(bytes, "\xEF\xBB\xBF", 3) == 0) {
        *mark_size = 3;
        return UTF8;
    }
    if (size < 2 || (memcmp(bytes, "\xFF\xFE", 2) != 0 && memcmp(bytes, "\xFE\xFF", 2) != 0))
        return UTF8;
    *mark_size = 2;
    return bytes[0] == 0xFF ? UTF16_LITTLE : UTF16_BIG;
}

static uint32_t unit_at(const uint8_t *bytes, encoding form)
{
    if (form == UTF8)
        return bytes[0];
    return form == UTF16_LITTLE ? bytes[0] | (uint32_t)bytes[1] << 8
                                : bytes[1] | (uint32_t)bytes[0] << 8;
}

char tn_json_first_character(const void *bytes, size_t size)
{
    size_t at;
    encoding form = detect_encoding(bytes, size, &at);
    for (size_t step = form == UTF8 ? 1 : 2; at + step <= size; at += step) {
        uint32_t unit = unit_at((const uint8_t *)bytes + at, form);
        if (unit != ' ' && unit != '\t' && unit != '\r' && unit != '\n')
            return (char)(unit < 0x80 ? unit : '?');
    }
    return 0;
}

static size_t put_utf8(uint8_t *out, uint32_t code)
{
    static const uint8_t lead[] = {0, 0, 0xC0, 0xE0, 0xF0};
    size_t length = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    for (size_t i = length - 1; i > 0; i--, code >>= 6)
        out[i] = 0x80 | (code & 0x3F);
    out[0] = (uint8_t)(lead[length] | code);
    return length;
}

static tn_status convert_utf16(stream *s, encoding form)
{
    const uint8_t *in = s->input.bytes;
    size_t units = s->input.size / 2, length = 0;
    TN_TRY(fetch(s, 0, s->input.size, s->err));
    uint8_t *out = tn_arena_buffer(&s->arena, 3 * units);
    if (!out)
        return tn_out_of_memory(s->err);
    for (size_t i = 0; i < units; i++) {
        uint32_t code = unit_at(in + 2 * i, form);
        uint32_t next = i + 1 < units ? unit_at(in + 2 * i + 2, form) : 0;
        if (code >> 10 == 0x36 && next >> 10 == 0x37) {
            code = 0x10000 + ((code & 0x3FF) << 10) + (next & 0x3FF);
            i++;
        } else if (code == 0 || code >> 11 == 0x1B) {
            return tn_fail(s->err, s->input.fault,
                           "the text is not valid UTF-16; save it as UTF-8");
        }
        length += put_utf8(out + length, code);
    }
    s->input = (tn_json_input){out, length, s->input.fault, NULL};
    return TN_OK;
}

static tn_status make_utf8(stream *s)
{
    size_t mark_size;
    encoding form = detect_encoding(s->input.bytes, s->input.size, &mark_size);
    if (mark_size)
        s->input.bytes = (const char *)s->input.bytes + mark_size;
    s->input.size -= mark_size;
    return form == UTF8 ? TN_OK : convert_utf16(s, form);
}

/* ---- yajl's memory. It does not check allocations, so a failure jumps out of it. --------------
 */

static void *yajl_resize(void *context, void *old, size_t size)
{
    stream *s = context;
    size_t *block = tn_arena_buffer(&s->arena, size + sizeof(max_align_t));
    if (!block)
        longjmp(s->out_of_memory, 1);
    *block = size;
    char *bytes = (char *)block + sizeof(max_align_t);
    if (old) {
        size_t old_size;
        memcpy(&old_size, (char *)old - sizeof(max_align_t), sizeof old_size);
        memcpy(bytes, old, TN_MIN(old_size, size));
    }
    return bytes;
}

static void *yajl_take(void *context, size_t size)
{
    return yajl_resize(context, NULL, size);
}

static void yajl_release(void *context, void *bytes)
{
    (void)context;
    (void)bytes;
}

/* ---- yajl's callbacks ------------------------------------------------------------------------ */

static int emit(stream *s, tn_json_kind kind, const void *text, size_t length)
{
    tn_json_event event = {kind, text, length, s->depth};
    s->status = s->on_event(s->context, &event, s->err);
    return s->status == TN_OK;
}

static int on_null(void *context)
{
    stream *s = context;
    if (s->bare_word)
        return emit(s, TN_JSON_NUMBER, s->bare_word, strlen(s->bare_word));
    return emit(s, TN_JSON_NULL, "", 0);
}

static int on_boolean(void *context, int value)
{
    return emit(context, value ? TN_JSON_TRUE : TN_JSON_FALSE, "", 0);
}

static int on_number(void *context, const char *text, size_t length)
{
    return emit(context, TN_JSON_NUMBER, text, length);
}

static int on_string(void *context, const unsigned char *text, size_t length)
{
    return emit(context, TN_JSON_STRING, text, length);
}

static int on_key(void *context, const unsigned char *text, size_t length)
{
    return emit(context, TN_JSON_KEY, text, length);
}

static int open_container(stream *s, tn_json_kind kind)
{
    if (s->depth == TN_JSON_MAX_DEPTH) {
        s->status = tn_fail(s->err, s->input.fault, "lists and objects nest more than %d deep",
                            TN_JSON_MAX_DEPTH);
        return 0;
    }
    int go_on = emit(s, kind, "", 0);
    s->depth++;
    return go_on;
}

static int on_object(void *context)
{
    return open_container(context, TN_JSON_OBJECT);
}

static int on_array(void *context)
{
    return open_container(context, TN_JSON_ARRAY);
}

static int on_end(void *context)
{
    stream *s = context;
    s->depth--;
    return emit(s, TN_JSON_END, "", 0);
}

static const yajl_callbacks callbacks = {
    .yajl_null = on_null,
    .yajl_boolean = on_boolean,
    .yajl_number = on_number,
    .yajl_string = on_string,
    .yajl_start_map = on_object,
    .yajl_map_key = on_key,
    .yajl_end_map = on_end,
    .yajl_start_array = on_array,
    .yajl_end_array = on_end,
};

/* ---- Feeding --------------------------------------------------------------------------------- */

static tn_status add_place(const stream *s, tn_status status)
{
    const char *text = s->input.bytes;
    size_t line = 1, column = 0;
    for (size_t start = 0; start < s->position; start += PIECE_SIZE) {
        size_t end = TN_MIN(start + PIECE_SIZE, s->position);
        TN_TRY(fetch(s, start, end, s->err));
        for (size_t i = start; i < end; i++) {
            bool breaks = text[i] == '\n' && i + 1 < s->position;
            line += breaks;
            column = breaks ? 0 : column + ((text[i] & 0xC0) != 0x80);
        }
        release(s, start, end);
    }
    return tn_wrap(s->err, status, "line %zu, column %zu", line, TN_MAX(column, 1));
}

static tn_status syntax_error(const stream *s)
{
    const char *message = (const char *)yajl_get_error(s->parser, 0, NULL, 0);
    const char *cause = strstr(message, ": ");
    cause = cause ? cause + 2 : message;
    int length = (int)strcspn(cause, "\n");
    length -= length > 0 && cause[length - 1] == '.';
    return tn_fail(s->err, s->input.fault, "not valid JSON: %.*s", length, cause);
}

/* Parses `text`, which stands for the next `covered` bytes of the input. */
static tn_status feed(stream *s, const char *text, size_t length, size_t covered)
{
    yajl_status result = yajl_parse(s->parser, (const unsigned char *)text, length);
    if (result == yajl_status_ok) {
        s->position += covered;
        return TN_OK;
    }
    s->position += TN_MIN(yajl_get_bytes_consumed(s->parser), covered);
    return add_place(s, result == yajl_status_client_canceled ? s->status : syntax_error(s));
}

static const char *bare_word_at(const char *text, size_t available)
{
    static const char *const words[] = {"NaN", "Infinity", "-Infinity"};
    for (size_t i = 0; i < TN_COUNT(words); i++)
        if (strlen(words[i]) <= available && memcmp(text, words[i], strlen(words[i])) == 0)
            return words[i];
    return NULL;
}

/* The length of the next piece for yajl: up to a bare word, which goes to `*word`, or up to a comma
 * once it is long enough. So no token straddles two pieces. */
static size_t next_piece(const char *text, size_t available, const char **word)
{
    *word = NULL;
    for (size_t i = 0; i < available; i++) {
        char c = text[i];
        if (c == '"') {
            for (i++; i < available && text[i] != '"'; i++)
                i += text[i] == '\\';
        } else if (c == 'N' || c == 'I') {
            size_t start = i - (c == 'I' && i > 0 && text[i - 1] == '-');
            *word = bare_word_at(text + start, available - start);
            if (*word)
                return start;
        } else if (i >= PIECE_SIZE && c == ',') {
            return i + 1;
        }
    }
    return available;
}

static tn_status finish(stream *s)
{
    /* Only a number that is the whole document still waits for its end. */
    yajl_status result = s->depth ? yajl_status_error : yajl_complete_parse(s->parser);
    if (result == yajl_status_ok)
        return TN_OK;
    if (result == yajl_status_client_canceled)
        return add_place(s, s->status);
    return add_place(
        s, tn_fail(s->err, s->input.fault, "the JSON ends early; the file may be truncated"));
}

static tn_status feed_all(stream *s)
{
    const char *text = s->input.bytes;
    size_t released = 0;
    while (s->position < s->input.size) {
        const char *word;
        size_t available = s->fetched - s->position;
        size_t length = next_piece(text + s->position, available, &word);
        if (length == available && s->fetched < s->input.size) {
            TN_TRY(fetch_more(s, TN_MAX(available, (size_t)8 * PIECE_SIZE)));
            continue;
        }
        TN_TRY(feed(s, text + s->position, length, length));
        s->bare_word = word;
        if (word)
            TN_TRY(feed(s, "null", 4, strlen(word)));
        s->bare_word = NULL;
        if (s->position - released >= PIECE_SIZE) {
            release(s, released, s->position);
            released = s->position;
        }
    }
    return finish(s);
}

static tn_status parse(stream *s)
{
    if (setjmp(s->out_of_memory))
        return tn_out_of_memory(s->err);
    yajl_alloc_funcs memory = {yajl_take, yajl_resize, yajl_release, s};
    s->parser = yajl_alloc(&callbacks, &memory, s);
    return feed_all(s);
}

tn_status tn_json_stream(const tn_json_input *input, tn_json_event_fn on_event, void *context,
                         tn_error *err)
{
    stream s = {.input = *input, .on_event = on_event, .context = context, .err = err};
    TN_TRY(fetch(&s, 0, TN_MIN(input->size, TN_FILE_HEAD), err));
    tn_status status = make_utf8(&s);
    if (status == TN_OK && !tn_json_first_character(s.input.bytes, s.input.size))
        status = tn_fail(err, input->fault, "expected JSON, but the text is empty");
    if (status == TN_OK)
        status = parse(&s);
    tn_arena_free(&s.arena);
    return status;
}
