#pragma once

/* The status file, STATEDIR/SERVER/status, has one record for the extractor and one for each destination. Any process
 * may read the records at any time. Only the holder of a record's lock writes it: the worker, or a command while the
 * worker is not running. */

#include <systemd/sd-id128.h>

#include "change/stamp.h"
#include "config/config.h"
#include "state/atomic_record.h"

/* The state that a worker last reported. The values are stored in files, so they must never change. */
typedef enum WorkerState {
        WORKER_STOPPED,
        WORKER_CONNECTING,
        WORKER_RUNNING,
        WORKER_FAILED,
        WORKER_QUEUE_FULL,
        WORKER_COPYING,
        WORKER_WAITING, /* under sendmst, no pooled sender is serving the destination, and its lock is free */
        WORKER_NEEDS_RESYNC,
} WorkerState;

/* Records contain only uint64_t fields, and new fields go at the end. An address is a count of the bytes written to the
 * ring since init. */
typedef struct ExtractorRecord {
        uint64_t state;
        uint64_t exit_status; /* if it has failed */
        uint64_t generation;  /* incremented before data that readers may have seen is overwritten */
        uint64_t address;     /* the end of the last complete transaction */
        Position position;    /* the ring has all that the source committed up to here */
        Position last_commit; /* the position of the last transaction in the ring */
        uint64_t n_changes;
        uint64_t complete_usec;  /* the ring has all that the source committed until this time */
        uint64_t current_file;   /* the queue file that the extractor last switched to, from 1 */
        uint64_t overflow_bytes; /* the size of the overflow files */
        uint64_t full;           /* HDE01001-W was logged, and HDE01002-I not yet */
        /* If not 0, the ring is full or nearly full, and waits for destinations before this position. */
        Position awaited;
        uint64_t segment;      /* the base of the segment that `address` is in */
        uint64_t behind;       /* the extractor is reading a backlog, so more changes are about to arrive */
        uint64_t segment_file; /* the file that `segment` is in; see Segment */
        uint64_t kept;         /* no segment from this address on has been released */

        /* The extractor uses these fields to recognise the source's history; see server/history_replay.h. */
        uint64_t stamp;       /* of the last transaction with rows that the source has sent, or 0 if none is known */
        Position replay_from; /* the source has sent no other transaction with rows between here and `position` */
        HistoryMark unsynced; /* the position and stamp that senders could see when the extractor was last killed */

        uint64_t token_sum; /* identifies the resume token; see state/resume_token.h */
        /* The ring has the schema events up to this PrepServer.revision, and the last of them is at schema_position. */
        uint64_t schema_revision;
        Position schema_position;
        uint64_t log_is_unreadable; /* if it has failed: see the member of Source with this name */

        /* While a destination is a mirror: SourceObjectOps.stamp(), as of the log's head at objects_position. */
        uint64_t objects_stamp;
        Position objects_position;
} ExtractorRecord;

typedef struct DestinationRecord {
        uint64_t state;
        uint64_t exit_status;
        uint64_t holding; /* the ring keeps all changes after `position`; 0 once the destination is detached */
        /* A copy is running, or the destination has not yet caught up after one; this allows overflow files. */
        uint64_t catching_up;
        Position position; /* the destination needs no changes up to this position */
        Position stored;   /* the position stored at the destination, which advances only with changes for it */
        Position start;    /* the position at which the destination joined the ring */
        uint64_t address;  /* where the sender resumes reading; only a hint, which readers verify */
        uint64_t n_changes;
        uint64_t prep_usec; /* the time of the prep file whose tables are all copied; 0 while any is missing */
        uint64_t turn_usec; /* when a sender last started to serve the destination */

        /* The progress of a running first copy. */
        uint64_t copy_tables_done, copy_tables;
        uint64_t copy_rows_done, copy_rows; /* the total is the source's estimate */
        uint64_t copy_elapsed_usec;

        uint64_t n_conflicts; /* conflicts that the setting `conflict` has resolved */
        uint64_t n_skipped;   /* rows that hdectl skip has skipped */

        Position snapshot; /* the latest snapshot that rows were copied from; may be ahead of the ring */
        uint64_t snapshot_timeline;

        uint64_t n_parked;    /* rows parked under rejected = "park" that the destination still lacks */
        uint64_t n_withdrawn; /* tables that are no longer sent, but still have rows at the destination */

        /* Marks that were written to the source's WAL after a snapshot: the oldest that the ring had not reached, and
         * the latest. */
        HistoryMark snapshot_marks[2];
        /* The furthest position without a transaction that the destination may have stored; see
         * send/session/provenance.c. */
        Position announced;

        /* While not `holding`: a full ring has detached the destination, and its sender repairs it once it is back. */
        uint64_t heals;
        uint64_t n_detachments; /* how often `heals` has been set */

        /* If not 0, the ring is held from here, for ranges that are being copied while `position` moves on. */
        Position copy_floor;

        /* For schema = "mirror". The objects have been mirrored for this stamp and this prep file; 0 if they are due.
         */
        uint64_t is_mirror;
        uint64_t mirrored_stamp, mirrored_prep_usec;
        uint64_t n_failed_objects, n_left_out_objects; /* mirror/report.h has the lists */
        uint64_t drops_leftovers; /* it has none from before it was a mirror, or the operator has given them up */
} DestinationRecord;

static inline bool record_is_mirrored(const DestinationRecord *record, const ExtractorRecord *ring,
                                      uint64_t prep_usec) {
        return record->mirrored_prep_usec == prep_usec && record->mirrored_stamp == ring->objects_stamp;
}

typedef struct DestinationEntry {
        size_t index;
        char name[NAME_LENGTH_MAX + 1];
        DestinationRecord record;
} DestinationEntry;

typedef struct ServerStatus ServerStatus;

/* The name of the file in the server's folder that lists a mirror's failed objects begins with this. */
#define MIRROR_REPORT_PREFIX "mirror."

/* Stands for the extractor's record where an index is asked for. */
#define STATUS_EXTRACTOR ((size_t) 0)

char *server_status_path(const ServerConfig *server);
int server_status_create(const ServerConfig *server, sd_id128_t init_id, const ExtractorRecord *record, Error *error);
/* Returns -ENOENT if the file does not exist. The error is then MSG_NOT_INITIALISED, unless the server has other state
 * files, in which case the file is reported as missing. */
int server_status_open(const ServerConfig *server, bool writable, ServerStatus **ret, Error *error);
ServerStatus *server_status_free(ServerStatus *s);
DEFINE_CLEANUP(ServerStatus *, server_status_free)
sd_id128_t server_status_init_id(const ServerStatus *s);

/* Locks a record. Returns -EBUSY, with MSG_ALREADY_RUNNING, if it is already locked. Freeing S also releases the
 * lock. */
int server_status_lock(ServerStatus *s, size_t index, Error *error);
/* Locks the records of the extractor and of every destination. */
int server_status_lock_all(ServerStatus *s, Error *error);
void server_status_unlock(ServerStatus *s, size_t index);
/* Whether the record is locked, other than through S. This is the only reliable sign that a worker is alive. */
bool server_status_is_locked(const ServerStatus *s, size_t index);

/* Takes a lock that tells senders they may read frames which are written but not yet synced, up to the extractor's
 * newest record. When the extractor exits, senders read only up to the last synced position. */
int server_status_allow_unsynced_reads(ServerStatus *s, Error *error);
bool server_status_allows_unsynced_reads(const ServerStatus *s);

/* RET gets the newest record, and RET_SYNCED the last durable one. Either may be NULL. */
int server_status_read_extractor(ServerStatus *s, ExtractorRecord *ret, ExtractorRecord *ret_synced, Error *error);
int server_status_write_extractor(ServerStatus *s, const ExtractorRecord *record, Durability durability, Error *error);

/* For the extractor. From now on, each write of its record through S wakes the senders; see state/wakeup.h. */
void server_status_enable_wakeups(ServerStatus *s);
/* Waits until the extractor has written its record since the last call, or until the deadline. May return early. Read
 * the record after this call, so that no write is missed. */
int server_status_wait(ServerStatus *s, uint64_t until_usec);
/* For a caller that waits for something else too. Returns a descriptor that is readable while server_status_wait()
 * would return at once, or -1. May lower *UNTIL_USEC. After its wait, the caller calls server_status_wait() with 0. */
int server_status_wakeup_fd(ServerStatus *s, uint64_t *until_usec);

/* Lists all destinations in the status file, including those removed from the configuration. The caller frees the
 * array. */
int server_status_list(ServerStatus *s, DestinationEntry **ret, size_t *ret_n, Error *error);
/* Returns 1 if the status file has a destination NAME, and 0 otherwise. */
int server_status_find(ServerStatus *s, const char *name, DestinationEntry *ret, Error *error);
/* Like server_status_find(), but checks only the record at INDEX, where the destination was last seen. */
int server_status_find_at(ServerStatus *s, size_t index, const char *name, DestinationEntry *ret, Error *error);
int server_status_read_destination(ServerStatus *s, size_t index, DestinationRecord *ret, Error *error);
int server_status_write_destination(ServerStatus *s, size_t index, const DestinationRecord *record,
                                    Durability durability, Error *error);

/* Durably adds a record for each of NAMES that has none. The new destinations hold the ring from its current end. The
 * caller needs no record's lock. */
int server_status_add(ServerStatus *s, char *const *names, Error *error);
/* Durably writes ENTRIES at their indices. No other process may have the file open. */
int server_status_put(ServerStatus *s, const DestinationEntry *entries, size_t n, Error *error);
int server_status_remove(ServerStatus *s, size_t index, Error *error);

/* Read and write a record's last error, as one line without row values, or NULL for none. The error is not synced, and
 * a very long one is truncated. */
char *server_status_read_error(ServerStatus *s, size_t index);
void server_status_write_error(ServerStatus *s, size_t index, const Error *error);
