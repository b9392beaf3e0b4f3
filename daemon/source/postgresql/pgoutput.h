#pragma once

/* Turns the messages of pgoutput, protocol version 1, into events. */

#include "db/postgresql/charset.h"
#include "db/postgresql/money.h"
#include "source/postgresql/driver.h"

typedef struct Relation {
        const Table *table; /* a partition has the id and name of its root */
        uint64_t part;      /* a partition's own id; else 0 */
        PgMoney *money;
        char *types, *modifiers; /* the texts of two arrays; NULL unless a column has a user type */
        uint64_t revision;       /* of the prep file when those types were looked up */
} Relation;

typedef struct Decoder {
        PgSource *source;
        PgCharset *charset;
        Map relations;
        Value *values;
        size_t n_values;

        Position position; /* all events up to here have been returned */
        bool with_marks;   /* the messages of pg_mark() give events */
        bool in_transaction;
        Transaction transaction;
        char *origin; /* of the transaction's next changes, or NULL */

        Event *queued; /* the rest of a TRUNCATE of several tables */
        size_t n_queued;
} Decoder;

void decoder_done(Decoder *d);
/* Returns 1 if MESSAGE gives an event, which borrows from it, and else 0. */
int decoder_decode(Decoder *d, Cursor message, Event *ret, Error *error);
/* Returns 1 for a further event of the last message, and else 0. */
int decoder_next_queued(Decoder *d, Event *ret);
int decoder_malformed(const Decoder *d, Error *error);
