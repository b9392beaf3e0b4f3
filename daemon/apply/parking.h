#pragma once

/* The sender's side of rejected = "park": sets refused changes aside, so that the rest of their batch can be
 * committed.
 *
 * At a database, a parked row stays as it is until it is retried. Later changes to its key are held back, since they
 * would find no row or a stale one, and the retry takes the row from the source anyway. In a table without a key
 * those changes cannot be recognised, so each one that meets a conflict is parked too. A change log (JSON Lines,
 * Kafka) gets later changes as usual. */

#include "apply/parked_rows.h"
#include "schema/mapping.h"

typedef struct TableWriter TableWriter;
typedef struct Parking Parking;

/* What send/copy/reconcile.c needs to know of a change that was parked since the last commit. */
typedef struct ParkedChange {
        Operation op;
        uint64_t seq;
} ParkedChange;

/* Loads the parked rows for a claimed SINK, which has stored CHECKPOINTS and the position STORED. Discards rows that
 * were parked for a commit that the destination does not have. Borrows SINK. */
int parking_open(const Sink *sink, sd_id128_t init_id, const TableCheckpoints *checkpoints, Position stored,
                 Parking **ret, Error *error);
Parking *parking_free(Parking *p);

/* In the functions below, CHANGE has been through the writer's mapping, or is one that the mapping has refused. */

/* Returns 1 if CHANGE must not be written, because it is parked or held back; else 0. */
int parking_holds(Parking *p, const TableWriter *writer, const Change *change, Error *error);
/* Handles a CHANGE that has failed with ERROR. Returns 1, with ERROR cleared, if it is parked, and 0 if it must stop
 * the sender. IS_REPLAYED says that the batch is about to be written again. parking_holds() then parks the change
 * without trying it. */
int parking_add(Parking *p, const TableWriter *writer, const Change *change, bool is_replayed, Error *error);

/* Whether the next commit needs parking_before_commit() and parking_after_commit(). P may be NULL. */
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

/* Whether ROW, in the columns of TABLE, has a key that is parked. Without a key, all its values count. TABLE is
 * mapping->source or mapping->table. */
bool parking_has_key(const Parking *p, const Mapping *mapping, const Table *table, const Value *row);
/* Whether all parked rows of MAPPING's table can be recognised by the table's present key. */
bool parking_knows_keys(const Parking *p, const Mapping *mapping);
