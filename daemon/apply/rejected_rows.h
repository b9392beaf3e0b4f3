#pragma once

/* The rows on which a sender has stopped, and what the operator has said of them. The sender alone writes this down,
 * in a file beside the requests. The operator's answer is a request that names what was shown, so it can never count
 * for another failure. */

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
        char *message;     /* with which the sender has stopped, as status shows it */
        char *why;         /* the same with its detail, and no hint */
        char *path;        /* of the file that keeps the rows */

        RejectedRow *rows; /* none if it is the commit that fails */
        size_t n_rows;
        size_t n_agreed;    /* the operator has agreed to skip the first so many */
        bool whole;         /* and to skip the whole transaction */
        bool partial;       /* the sender has not tried all that follows the last of the rows */
        uint64_t n_changes; /* that it has tried */

        /* From just before the commit that leaves them out. */
        uint64_t n_kept;
        uint64_t n_skipped_before; /* the destination's count */
        char *kept_rows;           /* the first few, for the log */
} RejectedRows;

void rejected_rows_done(RejectedRows *f);
/* Forgets all rows from the Nth on. */
void rejected_rows_cut(RejectedRows *f, size_t n);
/* Adds CHANGE, which has failed with ERROR. */
void rejected_rows_add(RejectedRows *f, const Change *change, const Error *error);
/* ERROR is what the sender stops with. */
void rejected_rows_set_error(RejectedRows *f, const Error *error);

/* Tells a change from the others of its transaction, and a copied row from those with other values. */
uint64_t change_print(const Change *change);
char *change_describe(const Change *change);

/* Returns 0 if there is none, else 1. */
int rejected_rows_load(const ServerConfig *server, const char *destination, RejectedRows *ret, Error *error);
int rejected_rows_save(const ServerConfig *server, const char *destination, const RejectedRows *f, Error *error);
int rejected_rows_remove(const ServerConfig *server, const char *destination, Error *error);

/* For the operator: the one that the sender is stopped on now. Fails if there is none, or if it cannot be got past by
 * skipping its rows, or with WHOLE its transaction. */
int rejected_rows_present(const ServerConfig *server, const char *destination, bool whole, RejectedRows *ret,
                          Error *error);
/* Asks the sender to skip that. */
int rejected_rows_request_skip(const ServerConfig *server, const char *destination, const RejectedRows *f, bool whole,
                               Error *error);
/* For the sender: takes in the ARGUMENTS of such requests. Returns whether any was about F. */
bool rejected_rows_agree(RejectedRows *f, char *const *arguments);
