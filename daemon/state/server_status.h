#pragma once

/* STATEDIR/SERVER/status: one record for the extractor and one for each destination. Anyone may read them at any
 * time. A record is written only by who holds its lock: its worker, or a command while that is not running. */

#include <systemd/sd-id128.h>

#include "change/stamp.h"
#include "config/config.h"
#include "state/atomic_record.h"

/* What a worker last said of itself. Stored, so the numbers never change. */
typedef enum WorkerState {
        WORKER_STOPPED,
        WORKER_CONNECTING,
        WORKER_RUNNING,
        WORKER_FAILED,
        WORKER_QUEUE_FULL,
        WORKER_COPYING,
        WORKER_WAITING, /* for its turn under sendmst; nobody holds the lock then */
        WORKER_NEEDS_RESYNC,
} WorkerState;

/* Records hold nothing but uint64_t, and new fields go at the end. An address counts the bytes that the ring has
 * taken since init. */
typedef struct ExtractorRecord {
        uint64_t state;
        uint64_t exit_status; /* if it has failed */
        uint64_t generation;  /* goes up before anything that readers may have seen is written over */
        uint64_t address;     /* the end of the last whole transaction */
        Position position;    /* the ring has all that the source committed up to here */
        Position last_commit; /* the position of the last transaction in the ring */
        uint64_t n_changes;
        uint64_t complete_usec;  /* the ring has all that the source committed until this time */
        uint64_t current_file;   /* from 1: the queue file that was swapped to last */
        uint64_t overflow_bytes; /* disk borrowed beyond the ring */
        uint64_t full;           /* HDE01001-W was logged, and HDE01002-I not yet */
        Position awaited;        /* if not 0, the ring is full or nearly so, and held by those who are before this */
        uint64_t segment;        /* the base of the segment that `address` is in */
        uint64_t behind;         /* it is working through a backlog, so more is about to come */
        uint64_t segment_file;   /* the file that `segment` is in; see Segment */
        uint64_t kept;           /* no segment from this address on has been given up */

        /* By these the extractor recognises the source's history; see server/history_replay.h. */
        uint64_t stamp;       /* of the last transaction with rows that the source has sent, or 0 if none is known */
        Position replay_from; /* the source has sent no other transaction with rows between here and `position` */
        HistoryMark unsynced; /* the position and stamp that senders could see when the extractor was last killed */
} ExtractorRecord;

typedef struct DestinationRecord {
        uint64_t state;
        uint64_t exit_status;
        uint64_t holding;     /* the ring keeps all that is after `position` for it; 0 once it needs a resync */
        uint64_t catching_up; /* it is being copied, or has not yet caught up after that: see the ring's overflow */
        Position position;    /* it needs nothing up to here any more */
        Position stored;      /* the position at the destination itself, which moves only with changes for it */
        Position start;       /* where it joined the ring */
        uint64_t address;     /* where it goes on reading; a hint that readers verify */
        uint64_t n_changes;
        uint64_t prep_usec; /* the time of the prep file whose tables it has all copied; 0 while any is missing */
        uint64_t turn_usec; /* when a sender last took it on */

        /* The first copy, while there is one. */
        uint64_t copy_tables_done, copy_tables;
        uint64_t copy_rows_done, copy_rows; /* the total is the source's estimate */
        uint64_t copy_elapsed_usec;

        uint64_t n_conflicts; /* that its conflict setting has resolved */
        uint64_t n_skipped;   /* rows that hdectl skip has set aside */

        Position snapshot; /* the latest that it has taken rows from, which may be ahead of the ring */
        uint64_t snapshot_timeline;

        uint64_t n_parked;    /* rows that it has refused under rejected = "park", and still lacks */
        uint64_t n_withdrawn; /* tables that it no longer gets, but still has the rows of */

        /* Written to the source's log after a snapshot: the oldest that the ring had not reached, and the latest. */
        HistoryMark snapshot_marks[2];
        Position announced; /* the furthest position without a transaction that it may have stored; see
                               send/provenance.c */
} DestinationRecord;

typedef struct DestinationEntry {
        size_t index;
        char name[NAME_LENGTH_MAX + 1];
        DestinationRecord record;
} DestinationEntry;

typedef struct ServerStatus ServerStatus;

/* Stands for the extractor's record where an index is asked for. */
#define STATUS_EXTRACTOR ((size_t) 0)

char *server_status_path(const ServerConfig *server);
int server_status_create(const ServerConfig *server, sd_id128_t init_id, const ExtractorRecord *record, Error *error);
/* -ENOENT if there is none: with MSG_NOT_INITIALISED, unless the server has other state. */
int server_status_open(const ServerConfig *server, bool writable, ServerStatus **ret, Error *error);
ServerStatus *server_status_free(ServerStatus *s);
DEFINE_CLEANUP(ServerStatus *, server_status_free)
sd_id128_t server_status_init_id(const ServerStatus *s);

/* -EBUSY, with MSG_ALREADY_RUNNING, if it is taken. Freeing S lets go of it too. */
int server_status_lock(ServerStatus *s, size_t index, Error *error);
/* Those of the extractor and of every destination. */
int server_status_lock_all(ServerStatus *s, Error *error);
void server_status_unlock(ServerStatus *s, size_t index);
/* Whether a live process holds it, other than through S. This alone tells that a worker is alive. */
bool server_status_is_locked(const ServerStatus *s, size_t index);

/* The extractor's word, for as long as it lives, that the frames up to its gauge are whole though not synced. */
int server_status_vouch(ServerStatus *s, Error *error);
bool server_status_is_vouched(const ServerStatus *s);

/* RET is the newest and RET_SYNCED the last durable one; either may be NULL. */
int server_status_read_extractor(ServerStatus *s, ExtractorRecord *ret, ExtractorRecord *ret_synced, Error *error);
/* Also wakes all who are in server_status_wait(). */
int server_status_write_extractor(ServerStatus *s, const ExtractorRecord *record, Durability durability, Error *error);
/* Until the extractor's record is written after the last read of it through S, or the deadline. */
int server_status_wait(ServerStatus *s, uint64_t until_usec);

/* All destinations that the ring knows, including those gone from the configuration. The caller frees the array. */
int server_status_list(ServerStatus *s, DestinationEntry **ret, size_t *ret_n, Error *error);
/* 0 if the ring does not know it, else 1. */
int server_status_find(ServerStatus *s, const char *name, DestinationEntry *ret, Error *error);
/* The same, but looks at INDEX alone, where it was last seen. */
int server_status_find_at(ServerStatus *s, size_t index, const char *name, DestinationEntry *ret, Error *error);
int server_status_read_destination(ServerStatus *s, size_t index, DestinationRecord *ret, Error *error);
int server_status_write_destination(ServerStatus *s, size_t index, const DestinationRecord *record,
                                    Durability durability, Error *error);

/* Durably adds those of NAMES that are new. They hold the ring from its present end. Needs no record's lock. */
int server_status_add(ServerStatus *s, char *const *names, Error *error);
/* Durably writes ENTRIES at their indices, for a file that nobody else has open. */
int server_status_put(ServerStatus *s, const DestinationEntry *entries, size_t n, Error *error);
int server_status_remove(ServerStatus *s, size_t index, Error *error);

/* A record's last error, as one line without row values; NULL for none. It is a gauge, and cut if it is very long. */
char *server_status_read_error(ServerStatus *s, size_t index);
void server_status_write_error(ServerStatus *s, size_t index, const Error *error);
