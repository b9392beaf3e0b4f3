#pragma once

/* Reads a stretch of the log in one SQL call. The walsender pays a system call for each record and each message; a call
 * pays none, but has costs of its own:
 *
 * - The source gathers the whole result before it sends any: in memory up to work_mem, and beyond that in a temporary
 *   file. Nothing tells the size beforehand, since one transaction or one compressed value can be of any size. So a
 * call runs with temp_file_limit = 0, which makes it fail rather than write that file, and is then tried with less log.
 *   No other setting bounds both disk and memory, so a user who may not set that one makes no calls.
 * - A call gives all from the slot's position on, so the slot is advanced first. Both steps decode again from the
 * slot's restart_lsn, which together costs about a third of what reading that stretch did. So calls are few and large.
 */

#include "source/postgresql/pgoutput.h"

typedef struct CatchupCall {
        Position confirmed; /* where the slot was when the call was planned */
        Position end;
        uint64_t log_bytes;
        uint64_t memory_bytes; /* that the source may use for the result */
        bool copying;
        bool has_header;
        bool has_rows;
} CatchupCall;

typedef struct CatchupRead {
        CatchupCall call;
        Position head;          /* as last seen */
        uint64_t limit_bytes;   /* if not 0, a call for twice this much WAL did not fit in memory */
        Position refused_until; /* the head of the WAL when the source last refused a call */
} CatchupRead;

typedef enum CatchupOccasion {
        BULK_AT_START,
        BULK_AFTER_CALL,
        BULK_WHILE_STREAMING,
} CatchupOccasion;

/* Returns whether a reader at POSITION is far enough behind HEAD to call catchup_plan() at all. */
bool catchup_may_pay(Position position, Position head);
/* If a call is better than the stream for reading on from POSITION, sets up b->call and returns 1. Otherwise returns
 * 0. */
int catchup_plan(CatchupRead *b, PgSource *p, Position position, CatchupOccasion occasion, Error *error);
/* Advances the slot to RELEASED after the last call, which moves its restart_lsn on. Otherwise the stream would decode
 * everything again from the old restart_lsn, at several times the cost. */
int catchup_finish(CatchupRead *b, PgSource *p, PgConnection *c, Position released, Error *error);
/* Advances the slot to RELEASED and sends the call on C. The connection cannot be used for anything else afterwards. */
int catchup_start(CatchupRead *b, Decoder *d, PgConnection *c, Position released, Error *error);

typedef enum CatchupStep {
        BULK_WAIT, /* more data has to arrive */
        BULK_ROW,
        BULK_DONE,    /* all changes up to b->call.end have been returned */
        BULK_REFUSED, /* the call failed before its first row; a smaller call or the stream may still work */
} CatchupStep;

/* Returns a CatchupStep without blocking. With BULK_ROW, *ret_row is for PQfreemem(), and *ret_message lies in it. */
int catchup_read(CatchupRead *b, Decoder *d, PgConnection *c, char **ret_row, Cursor *ret_message, Error *error);
