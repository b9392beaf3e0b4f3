#pragma once

/* The rows on which a sender has stopped, and which of them the operator has agreed to skip. Only the sender writes
 * this record, to a file beside the requests. The operator agrees through a request that holds a checksum of the
 * rows shown, so that the agreement can never apply to another failure. */

#include "change/change.h"
#include "config/config.h"

/* One stop reports at most this many rows. */
#define REFUSED_ROWS_MAX 1000

typedef struct RejectedRow {
        uint64_t print; /* change_print() */
        char *what;     /* "insert into public.item (id) = (7)" */
        char *why;
} RejectedRow;

typedef struct RejectedRows {
        Position position; /* of the transaction; 0 for a table's first copy */
        uint64_t table_id; /* for a first copy */
        char *scope;       /* "transaction 0/1A2B3C8" or "the copy of public.item" */
        char *message;     /* the error that the sender stopped with, as status shows it */
        char *why;         /* that error with its detail, and without its hint */
        char *path;        /* of the dead-letter file */

        RejectedRow *rows; /* none if it is the commit that fails */
        size_t n_rows;
        size_t n_agreed;    /* the operator has agreed to skip this many rows, from the first on */
        bool whole;         /* the operator has agreed to skip the whole transaction */
        bool partial;       /* the sender has not tried all that follows the last of the rows */
        uint64_t n_changes; /* the changes that the sender has tried */

        /* These are set just before the commit that leaves the rows out. */
        uint64_t n_kept;
        uint64_t n_skipped_before; /* the destination's count of skipped rows before this skip */
        char *kept_rows;           /* the first few skipped rows, for the message */
} RejectedRows;

void rejected_rows_done(RejectedRows *f);
/* Forgets all rows from the Nth on. */
void rejected_rows_cut(RejectedRows *f, size_t n);
/* Adds CHANGE, which has failed with ERROR. */
void rejected_rows_add(RejectedRows *f, const Change *change, const Error *error);
/* ERROR is what the sender stops with. */
void rejected_rows_set_error(RejectedRows *f, const Error *error);

/* A fingerprint that tells a change from the others of its transaction, and a copied row from rows with other
 * values. */
uint64_t change_print(const Change *change);
char *change_describe(const Change *change);

/* Returns 1 if the destination has such a record, else 0. */
int rejected_rows_load(const ServerConfig *server, const char *destination, RejectedRows *ret, Error *error);
int rejected_rows_save(const ServerConfig *server, const char *destination, const RejectedRows *f, Error *error);
int rejected_rows_remove(const ServerConfig *server, const char *destination, Error *error);

/* For hdectl skip: loads the record of the failure that the sender is stopped on now. Fails if there is none, or if
 * skipping its rows (with WHOLE, its transaction) would not help. */
int rejected_rows_present(const ServerConfig *server, const char *destination, bool whole, RejectedRows *ret,
                          Error *error);
/* Asks the sender to skip the rows of F, or with WHOLE their transaction. */
int rejected_rows_request_skip(const ServerConfig *server, const char *destination, const RejectedRows *f, bool whole,
                               Error *error);
/* For the sender: applies the ARGUMENTS of skip requests to F. Returns whether any of them was about F. */
bool rejected_rows_agree(RejectedRows *f, char *const *arguments);
