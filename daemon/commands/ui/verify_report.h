#pragma once

/* What hdectl verify prints, as text or as JSON. It is written as it comes, so that any number of keys fits. */

#include "base/terminal.h"
#include "verify/tables.h"

typedef struct VerifyReport {
        bool json;
        bool lists_explained; /* the keys of differences that a table's settings allow */

        size_t n_destinations;
        bool in_repair;
        size_t n_listed; /* tables in the open list */
} VerifyReport;

void verify_report_begin(VerifyReport *r);
void verify_report_destination(VerifyReport *r, const CatchUp *p, const LeftOut *const *left_out, size_t n_left_out);
int verify_report_table(VerifyReport *r, const CatchUp *p, const TableOutcome *outcome, Error *error);
/* The tables from here on are as they are after a repair. */
void verify_report_repair(VerifyReport *r);
/* SUMMARY is for people. FAILURE may be NULL; the caller logs it. */
void verify_report_verdict(VerifyReport *r, const CatchUp *p, const char *state, Colour colour, const char *summary,
                           const Error *failure);
void verify_report_end(VerifyReport *r, bool equal);
