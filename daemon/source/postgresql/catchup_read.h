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
        uint64_t limit_bytes;   /* if not 0: a call of twice this much log has outgrown its memory */
        Position refused_until; /* the source has refused a call, and this is how far its log reached then */
} CatchupRead;

typedef enum CatchupOccasion {
        BULK_AT_START,
        BULK_AFTER_CALL,
        BULK_WHILE_STREAMING,
} CatchupOccasion;

/* Whether a reader at POSITION is far enough behind HEAD for catchup_plan() to be worth asking. */
bool catchup_may_pay(Position position, Position head);
/* Returns 1 if a call is the better way on from POSITION, and sets b->call up for it; else 0. */
int catchup_plan(CatchupRead *b, PgSource *p, Position position, CatchupOccasion occasion, Error *error);
/* After the last call. A stream would decode all again from the slot's restart_lsn, at several times the cost of
 * advancing the slot to RELEASED, which moves that on. */
int catchup_finish(CatchupRead *b, PgSource *p, PgConnection *c, Position released, Error *error);
/* Sends the call on C, which is good for nothing else afterwards. The slot is first advanced to RELEASED. */
int catchup_start(CatchupRead *b, Decoder *d, PgConnection *c, Position released, Error *error);

typedef enum CatchupStep {
        BULK_WAIT, /* until more has come */
        BULK_ROW,
        BULK_DONE,    /* all up to b->call.end has been given */
        BULK_REFUSED, /* before any row; a smaller call or the stream may still work */
} CatchupStep;

/* Returns a CatchupStep without blocking. With BULK_ROW, *ret_row is for PQfreemem(), and *ret_message lies in it. */
int catchup_read(CatchupRead *b, Decoder *d, PgConnection *c, char **ret_row, Cursor *ret_message, Error *error);
