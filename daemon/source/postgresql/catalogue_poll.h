#pragma once

/* Polls the catalogue for DDL, which the WAL shows late or never. */

#include "source/source.h"

typedef struct PgSource PgSource;

typedef struct CataloguePoll {
        /* The end of the WAL when it was last asked for, and the text of pg_current_snapshot() at that time. */
        Position head;
        char *head_snapshot;
        /* The same from before the last poll, which has seen the DDL of the transactions that both include. */
        Position covers;
        char *covers_snapshot;

        bool has_sum;
        uint64_t sum; /* of the catalogue that the caller was last given */
        uint64_t due_usec;
        uint64_t alert_until_usec;
} CataloguePoll;

void catalogue_poll_done(CataloguePoll *poll);
/* Whether TRANSACTION had committed when pg_current_snapshot() gave SNAPSHOT, which may be NULL. */
bool pg_snapshot_sees(const char *snapshot, const Transaction *transaction);
/* Whether the last poll has seen any DDL that TRANSACTION has. */
bool catalogue_poll_covers(const CataloguePoll *poll, const Transaction *transaction);

/* See SourceOps.poll. */
int pg_poll(Source *s, Catalogue *ret, Error *error);
/* Describes the table of CHANGE, once the DDL of the change's transaction is visible. RET is empty if the table is
 * gone. */
int pg_poll_table(PgSource *p, const Change *change, Catalogue *ret, Error *error);
/* A commit is in the WAL a moment before other sessions see it, or much longer while it waits for a standby. */
int pg_wait_until_visible(PgSource *p, const Transaction *transaction, Error *error);
