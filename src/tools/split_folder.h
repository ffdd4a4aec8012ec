/* The folder that split writes: which of its files are split's own, and may be replaced. */
#pragma once

#include "base/json_writer.h"
#include "base/outfile.h"

#define TN_SPLIT_FORMAT "tenon_split_v1"
#define TN_SPLIT_MANIFEST "manifest.json"

/* Call this for each name that a split may have, once `files` has all that the new split writes
 * under it. If the new split has that file, its name and hash go into `listing`; if not, the old
 * one is to be removed. It refuses a file that the folder's manifest does not vouch for. */
tn_status tn_split_claim(tn_outfiles *files, const char *folder, const char *name, tn_json *listing,
                         tn_error *err);

/* Removes the numbered parts that the earlier split wrote and the new one lacks. */
tn_status tn_split_remove_numbered(tn_outfiles *files, const char *folder, tn_error *err);

/* Refuses a folder with a manifest that no split wrote. */
tn_status tn_split_check_manifest(const char *folder, tn_error *err);
