#pragma once

/* The sender's side of rejected = "park": sets refused changes aside, so that the rest of their batch can be committed.
 *
 * At a database, a parked row stays as it is until it is retried. Later changes to its key are held back, since they
 * would find no row or a stale one, and the retry takes the row from the source anyway. A table without a key offers
 * nothing to recognise those changes by, so there each one that meets a conflict is parked too. A log of changes simply
 * gets them. */

#include "apply/parked_rows.h"
#include "schema/mapping.h"

typedef struct TableWriter TableWriter;
typedef struct Parking Parking;

/* What send/reconcile.c needs to know of a change that was parked since the last commit. */
typedef struct ParkedChange {
        Operation op;
        uint64_t seq;
} ParkedChange;

/* For a SINK that has been claimed, and has stored LEDGER and the position STORED. Takes back whatever was parked for a
 * commit that the destination lacks. Borrows SINK. */
int parking_open(const Sink *sink, sd_id128_t init_id, const TableCheckpoints *checkpoints, Position stored,
                 Parking **ret, Error *error);
Parking *parking_free(Parking *p);

/* In these, CHANGE has been through the lane's route, or is one that the route has refused. */

/* Returns 1 if CHANGE must not be written, because it is parked or held back; else 0. */
int parking_holds(Parking *p, const TableWriter *writer, const Change *change, Error *error);
/* CHANGE has failed with ERROR. Returns 1, with ERROR cleared, if it is parked, and 0 if it has to stop the sender.
 * With IS_REPLAYED, the batch is about to be written again, and parking_holds() then parks the change without a try. */
int parking_add(Parking *p, const TableWriter *writer, const Change *change, bool is_replayed, Error *error);

/* Whether the next commit must come between the following two calls. P may be NULL. */
bool parking_is_dirty(const Parking *p);
int parking_before_commit(Parking *p, Error *error);
/* Logs what was parked, and forgets the rows of tables that the commit has copied or repaired. */
void parking_after_commit(Parking *p, const TableCheckpoints *changed_checkpoints, Position stored);
/* P may be NULL. */
void parking_rollback(Parking *p);

const ParkedRows *parking_rows(const Parking *p);
const ParkedChange *parking_uncommitted(const Parking *p, size_t *ret_n);
/* The warning that status shows while rows are parked. */
void parking_describe(const Parking *p, Error *ret);

/* Whether ROW, in the columns of TABLE, has a key that is parked; without a key, all its values count. TABLE is the
 * route's source or its table. */
bool parking_has_key(const Parking *p, const Mapping *mapping, const Table *table, const Value *row);
/* Whether all parked rows of the route's table can be told by their keys. */
bool parking_knows_keys(const Parking *p, const Mapping *mapping);
