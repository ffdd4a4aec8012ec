/* Reading a tn_options. Every function accepts NULL for no options. */
#pragma once

#include "base/arena.h"

typedef struct tn_option {
    const char *name, *value;
} tn_option;

typedef struct tn_custom_operator {
    const char *domain, *name;
    tn_custom_fn shape, kernel;
    void *context;
} tn_custom_operator;

typedef struct tn_samples {
    size_t count;
    tn_sample_fn get;
    void *context;
} tn_samples;

struct tn_options {
    tn_arena arena;
    tn_option *items; /* in the order set */
    size_t count;
    tn_custom_operator *operators;
    size_t operator_count;
    tn_custom_fn core_executor;
    void *core_context;
    tn_samples samples;
    tn_note_fn on_note;
    void *note_context;
    tn_read_fn on_read;
    void *read_context;
    tn_poll_fn poll;
    void *poll_context;
};

/* The position of `word` in a list separated by spaces, or -1. */
int tn_word_index(const char *list, const char *word);

/* Refuses any name that is not a word of `known`, a list separated by spaces. */
tn_status tn_options_allow(const tn_options *options, const char *known, tn_error *err);

/* The last value set, or `fallback`. */
const char *tn_option_text(const tn_options *options, const char *name, const char *fallback);
/* Each value of a list option in turn, then NULL. `*cursor` starts at 0. */
const char *tn_option_next(const tn_options *options, const char *name, size_t *cursor);

/* These leave `*value` alone when the option is not set. */
tn_status tn_option_bool(const tn_options *options, const char *name, bool *value, tn_error *err);
tn_status tn_option_int(const tn_options *options, const char *name, int64_t least, int64_t most,
                        int64_t *value, tn_error *err);
tn_status tn_option_number(const tn_options *options, const char *name, double least, double most,
                           double *value, tn_error *err);
/* `choices` is a list separated by spaces; `*index` gets the position of the value in it. */
tn_status tn_option_choice(const tn_options *options, const char *name, const char *choices,
                           int *index, tn_error *err);

/* The application's operator of that name, or else its "*", or else NULL. */
const tn_custom_operator *tn_options_find_operator(const tn_options *options, const char *domain,
                                                   const char *name);

/* A copy with the callbacks and only the settings named in `kept`; NULL when out of memory. */
tn_options *tn_options_select(const tn_options *options, const char *kept);

void tn_note(const tn_options *options, const char *format, ...) TN_PRINTF(2, 3);
