#pragma once

/* Puts the schema into the stream of changes, since PostgreSQL's WAL has no DDL. */

#include "source/postgresql/relation_cache.h"
#include "source/source.h"

/* The steps that a change takes on its way to the caller. Each may give an event before the change. */
typedef enum ChangeStep {
        STEP_NONE, /* no change is held */
        STEP_POLL_TABLE,
        STEP_CHECK_PARTITION,
        STEP_COMPLETE,
} ChangeStep;

/* Lasts as long as one stream. */
typedef struct SchemaEvents {
        Position replay_end; /* the transactions up to here are given as the WAL has them */
        bool replaying;
        const Transaction *transaction;
        bool doubted_unwanted; /* this transaction has had a DOUBT_UNWANTED */

        Event held;
        ChangeStep step;
        bool held_was_described; /* the WAL has described a table just before the held change */
        Catalogue polled_table;

        uint64_t announced;    /* the revision up to which the definitions have been given */
        bool announce_all;     /* the next announcement must have the unchanged tables too */
        Position marked;       /* the position of the message that makes room for the next announcement, or 0 */
        bool announcing;       /* the open transaction is getting that announcement */
        size_t n_considered;   /* how many of the known tables that announcement has gone through */
        bool ends_with_commit; /* the open transaction has a complete announcement */
} SchemaEvents;

/* See SourceOps.expect, start, next and stop. */
void pg_expect(Source *s, const PrepServer *known);
int pg_start(Source *s, ResumeToken *token, SourceStart *start, Error *error);
int pg_next(Source *s, uint64_t until_usec, SourceEvent *ret, Error *error);
void pg_stop(Source *s);
