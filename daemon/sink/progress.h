#pragma once

/* What a destination stores about one server, together with the rows: a position, and a checkpoint for each table. A
 * sink only stores the checkpoints. apply/table_checkpoints.c gives them their meaning. */

#include <systemd/sd-id128.h>

#include "base/buffer.h"
#include "change/position.h"

typedef struct StoredCheckpoint {
        uint64_t id;       /* of the source's table */
        Position position; /* only shown to people who read the destination */
        char *text;        /* in a list of changes, NULL removes the checkpoint */
} StoredCheckpoint;

/* Either all of a destination's checkpoints, or the changes that one commit makes to them. */
typedef struct StoredCheckpoints {
        char *format;              /* says how to read the entries; NULL if none is stored, or if it does not change */
        StoredCheckpoint *entries; /* in ascending order of id */
        size_t n_entries;
} StoredCheckpoints;

void stored_checkpoints_done(StoredCheckpoints *c);
/* Appends an entry, and takes ownership of TEXT. Unless the ids ascend, call stored_checkpoints_sort() afterwards. */
void stored_checkpoints_add(StoredCheckpoints *c, uint64_t id, Position position, char *text);
void stored_checkpoints_sort(StoredCheckpoints *c);
/* NULL if there is none. */
const StoredCheckpoint *stored_checkpoints_find(const StoredCheckpoints *c, uint64_t id);
/* Does to ALL what a commit of CHANGES does at the destination. */
void stored_checkpoints_apply(StoredCheckpoints *all, const StoredCheckpoints *changes);

/* The entries without the format, for a checkpoint file and for a receiver. The decoder distrusts its input. */
void stored_checkpoints_encode_entries(const StoredCheckpoints *c, Buffer *out);
void stored_checkpoints_decode_entries(Cursor *in, StoredCheckpoints *c);

/* How far a destination has durably got with one server. It is stored under hdeid, server and destination. */
typedef struct Progress {
        sd_id128_t init_id; /* null if nothing is stored */
        Position position;
        StoredCheckpoints tables;
        uint64_t stamp; /* identifies the source's history that the position belongs to; 0 if none is stored */
} Progress;

static inline void progress_done(Progress *p) {
        stored_checkpoints_done(&p->tables);
        *p = (Progress){};
}
