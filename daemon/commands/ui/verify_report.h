#pragma once

/* The output of hdectl verify, as text or as JSON. It is streamed, so the number of keys is not limited by memory. */

#include "base/terminal.h"
#include "mirror/report.h"
#include "verify/tables.h"

typedef struct VerifyReport {
        bool json;
        bool lists_explained; /* also list the keys of differences that a table's settings explain */

        size_t n_destinations;
        bool in_repair;
        size_t n_listed; /* the number of tables in the current JSON list */
} VerifyReport;

void verify_report_begin(VerifyReport *r);
void verify_report_destination(VerifyReport *r, const CatchUp *p, const LeftOut *const *left_out, size_t n_left_out);
int verify_report_table(VerifyReport *r, const CatchUp *p, const TableOutcome *outcome, Error *error);
/* Marks the start of the tables that were compared again after a repair. */
void verify_report_repair(VerifyReport *r);
/* SUMMARY is for people. OBJECTS, the differences of a mirror, and FAILURE may be NULL; the caller logs it. */
void verify_report_verdict(VerifyReport *r, const CatchUp *p, const char *state, Colour colour, const char *summary,
                           const MirrorReport *objects, const Error *failure);
void verify_report_end(VerifyReport *r, bool equal);
