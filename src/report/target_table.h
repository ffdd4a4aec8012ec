/* A target's operator table, for people and programs. */
#pragma once

#include "base/json_writer.h"
#include "target/target.h"

/* With `opset` above 0, only the rows that hold there. */
void tn_write_target_text(tn_text *text, const tn_target *target, int opset, bool color);
void tn_write_target_markdown(tn_text *text, const tn_target *target, int opset);
/* The members that describe the target as a whole, and then its rows, into an open object. */
void tn_write_target_facts(tn_json *json, const tn_target *target);
void tn_write_target_rows(tn_json *json, const tn_target *target, int opset);

/* The members by which a report names its target: "target", "variant" and "evidence". */
void tn_write_target_used(tn_json *json, const tn_target *target);
void tn_write_evidence(tn_json *json, const tn_evidence *evidence);
/* Appends a sentence that says what a target with that evidence rests on. */
void tn_print_evidence(tn_text *text, const tn_evidence *evidence);

/* Appends "chip: a (default), b", with "; " between groups. */
void tn_print_variants(tn_text *text, const tn_target *target);
/* Appends "14-17" or "13". */
void tn_print_target_opsets(tn_text *text, const tn_target *target);
