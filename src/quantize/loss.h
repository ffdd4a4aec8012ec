/* Measuring how far a model's answers move from those that it gave in float. */
#pragma once

#include "quantize/watch.h"

/* What one run gave; a bounded share of each large tensor. */
typedef struct tn_answer {
    float *values;
    size_t count;
} tn_answer;

typedef struct tn_jury {
    tn_arena *arena;
    struct tn_juror *jurors;
    int count;
    tn_answer *answers; /* of the sample being run, one for each juror; NULL to ignore it */
    bool records, recorded_nan, ran_out_of_memory;
    size_t agreed, rows;
} tn_jury;

/* Puts a watcher on each tensor to be judged: the float outputs, or what stands before the steps
 * that select from them. With `rounds_all`, those that no weights lead to count too. */
tn_status tn_seat_jury(tn_graph *graph, bool rounds_all, tn_jury *jury, tn_error *err);

/* Samples, with room for the float model's answers to each. */
typedef struct tn_exam {
    tn_sample_set samples;
    tn_answer *answers;
} tn_exam;

/* Makes the next run's answers the right ones for sample `i`. */
void tn_record_answers(tn_jury *jury, const tn_exam *exam, size_t i);

typedef struct tn_loss {
    double noise;     /* the error's power over the signal's, in the tensor where that is largest */
    double agreement; /* of the best classes; NaN unless the first tensor is rows of scores */
} tn_loss;

/* Runs the first `count` samples of the exam. */
tn_status tn_sit_exam(tn_jury *jury, const tn_feeder *feeder, tn_sample_run *run,
                      const tn_exam *exam, size_t count, tn_loss *out, tn_error *err);

double tn_decibels(double noise);
