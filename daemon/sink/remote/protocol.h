#pragma once

/* The messages between the remote sink and a receiver, which runs the real driver: the calls of SinkOps.
 *
 * A message is a byte for its type and then its fields, in the forms of base/buffer.h. The receiver works through the
 * requests in their order. It answers each with ANSWER_DONE or ANSWER_FAILED, but for those marked as streamed. When
 * one of those or a commit fails, it says so at once, and from then on fails all requests in the same way until a
 * rollback, a flush that comes straight after the failed write, or a rollback to a savepoint from before it.
 *
 * The numbers of all that is enumerated in a message are a part of the protocol; tests/unit/wire/test_protocol.c pins
 * them.
 *
 * Each decoder takes bytes that cannot be trusted. It marks the cursor bad unless a driver can take the result. */

#include "sink/sink.h"

#define HELLO_BYTES_MAX (4 * KIB)
#define DEFINITION_BYTES_MAX (4 * MIB)
/* The sender gives each open table a free handle below this. */
#define OPEN_TABLES_MAX 200000

typedef enum CallType {
        CALL_HELLO = 1, /* Hello; ANSWER_WELCOME comes at once -> the result is SinkFeatures; hash_kind, database_id */
        CALL_GOODBYE,
        CALL_CHECK,
        CALL_PROGRESS,    /* mode -> progress, claim_id */
        CALL_INSPECT,     /* spec, init_id */
        CALL_OPEN_TABLE,  /* handle, spec, create -> exact, ordered, was_created, has_other_unique */
        CALL_CLOSE_TABLE, /* handle, also one that failed to open; streamed */
        CALL_WRITE,       /* handle, change; streamed */
        CALL_WRITE_SET,   /* handle, set; streamed */
        CALL_FLUSH,
        CALL_COMMIT, /* progress, with the checkpoints that change */
        CALL_ROLLBACK,
        CALL_ALTER,         /* alteration, the number of the sender's servers -> warnings, objects */
        CALL_CLEAR,         /* spec, keep_readers */
        CALL_SET_SAVEPOINT, /* streamed */
        CALL_ROLLBACK_TO_SAVEPOINT,
        CALL_FIND_SEQUENCE,    /* place -> sequence, if it is found */
        CALL_SET_SEQUENCE,     /* place, value, used */
        CALL_SCAN,             /* handle, key range, any hash ranges -> an Equivalence for each column */
        CALL_SCAN_NEXT,        /* -> the result is their number; whether they are the last, rows */
        CALL_SUM_BEGIN,        /* handle, key range, hash ranges */
        CALL_SUM_END,          /* -> a count and a sum for each range */
        CALL_OPEN_TABLE_AHEAD, /* handle, spec; streamed */
        CALL_INSTANCE,         /* -> its text */
        CALL_SET_ORIGIN,       /* origin; streamed */
        CALL_JOIN,             /* claim_id */
        CALL_HAS_ROWS,         /* handle, key range */
        CALL_LIST_OBJECTS,     /* schemas, refusal -> objects */
        CALL_APPLY_OBJECT,     /* action, then the source's and the destination's object, as far as it needs them */
        CALL_OWN_OBJECTS,      /* objects */
        CALL_REMEDY,           /* requirements -> statements */
        N_CALLS,
} CallType;

typedef enum AnswerType {
        ANSWER_WELCOME = 1, /* the receiver's timeout and maxrow */
        ANSWER_DONE,        /* the call's result, and what follows -> above */
        ANSWER_FAILED,      /* failure */
        ANSWER_SPOILED,     /* failure, of a streamed request; unasked */
        ANSWER_DISMISSED,   /* failure; unasked, and the last */
} AnswerType;

/* The features of the receiver's driver that matter to the sender. */
#define RELAYED_FEATURES                                                                                 \
        (SINK_TABLES | SINK_SAVEPOINTS | SINK_SEQUENCES | SINK_ORIGIN | SINK_SETS | SINK_AT_LEAST_ONCE | \
         SINK_PARALLEL | SINK_INHERITANCE | SINK_USER_TYPES | SINK_IGNORES_CASE | SINK_CASTS | SINK_ALL_OBJECTS)

/* Whether all of a message was taken, and was good. */
static inline bool cursor_is_done(const Cursor *c) {
        return !c->bad && cursor_left(c) == 0;
}

typedef struct Hello {
        char *target;                       /* the destination, by the receiver's name for it */
        char *hdeid, *server, *destination; /* the sender's own, under which the position is stored */
        char *source_scheme, *database;
        bool read_only;
        uint64_t patience_usec;
        size_t n_servers;
        Position floor;
        bool mirror; /* this byte is left out unless it is set */
} Hello;

void hello_done(Hello *h);
void hello_encode(const char *target, const SinkSpec *spec, Buffer *out);
/* Passes over the fields that a later version has added at the end. */
void hello_decode(Cursor *c, Hello *ret);

void failure_encode(int r, const Error *error, Buffer *out);
/* Returns the negative errno. */
int failure_decode(Cursor *c, Error *ret);

void id_encode(sd_id128_t id, Buffer *out);
sd_id128_t id_decode(Cursor *c);

void progress_encode(const Progress *p, Buffer *out);
void progress_decode(Cursor *c, Progress *ret);

/* A SinkTableSpec that owns what it points to. */
typedef struct OwnedSpec {
        SinkTableSpec spec;
        Table *table;
        char *origin;
} OwnedSpec;

void owned_spec_done(OwnedSpec *s);
void spec_encode(const SinkTableSpec *spec, Buffer *out);
void spec_decode(Cursor *c, OwnedSpec *ret);

typedef struct OwnedAlteration {
        Alteration alteration;
        OwnedSpec spec;
        Table *parts; /* the table's old name, `column` as it is and as it was, and `derived` */
        char *old_name, *name;
        char **old_key;
        char **objects, **found_objects;
} OwnedAlteration;

void owned_alteration_done(OwnedAlteration *a);
void alteration_encode(const Alteration *a, Buffer *out);
void alteration_decode(Cursor *c, OwnedAlteration *ret);

typedef struct OwnedPlace {
        SequencePlace place;
        char *schema, *name, *column;
} OwnedPlace;

void owned_place_done(OwnedPlace *p);
void place_encode(const SequencePlace *place, Buffer *out);
void place_decode(Cursor *c, OwnedPlace *ret);
void sequence_encode(const SinkSequence *s, Buffer *out);
void sequence_decode(Cursor *c, SinkSequence *ret);

typedef struct OwnedKeyRange {
        KeyRange range;
        char *column, *low, *high;
} OwnedKeyRange;

void owned_key_range_done(OwnedKeyRange *r);
/* RANGE may be NULL. The driver checks that the column and the bounds suit the table. */
void key_range_encode(const KeyRange *range, Buffer *out);
void key_range_decode(Cursor *c, OwnedKeyRange *ret);

void ranges_encode(const HashRanges *ranges, Buffer *out);
/* The result borrows from the message. */
void ranges_decode(Cursor *c, HashRanges *ret);

/* The results borrow from the message, and from VALUES, which has room for two rows. */
void change_encode(const Table *table, const Change *change, Buffer *out);
void change_decode(Cursor *c, const Table *table, Value *values, Transaction *transaction, Change *ret);
void set_encode(const RowSet *set, Buffer *out);
/* Returns the array ret->rows, for the caller to free. */
Cursor *set_decode(Cursor *c, const Table *table, Value *values, RowSet *ret);
