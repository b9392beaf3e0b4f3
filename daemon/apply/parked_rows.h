#pragma once

/* The rows that a destination with rejected = "park" has refused and still lacks.
 *
 * Two files hold them. STATEDIR/SERVER.parked/DEST.jsonl is for the operator: it gets a line for each parked change,
 * and keeps it after the row has been brought up to date. The index, beside the requests, says which rows are parked.
 *
 * Both are written before the destination commits the rest of a batch, so they may be one commit ahead of it. What the
 * destination stores decides which entries count: see parked_rows_load(). */

#include <systemd/sd-id128.h>

#include "apply/table_checkpoints.h"
#include "config/config.h"

/* For each destination. One more stops the sender. */
#define PARKED_ROWS_MAX 100000

typedef struct ParkedRow {
        uint64_t table_id;
        Position copied; /* table_checkpoint_copied() of the table. A later copy or repair brings the row up to date. */
        Position position;    /* of the transaction; 0 for a row of a copy */
        uint64_t key_columns; /* a hash of which columns were the key, or of all if there was none; 0 if it is not known
                               */
        uint64_t key;         /* a hash of the table and the key's values */
        uint64_t offset;      /* of its line */
        bool removed;         /* the change deleted the row, or gave it another key */
} ParkedRow;

typedef struct ParkedRows {
        ParkedRow *rows;
        size_t n_rows;
        uint64_t file_inode, file_bytes;
        char *reason; /* why the last row was refused, without values */

        /* The same figures without the rows of the commit that is under way. */
        size_t n_committed;
        uint64_t committed_bytes;
} ParkedRows;

void parked_rows_done(ParkedRows *p);

/* The JSON Lines file. */
char *parked_rows_path(const ServerConfig *server, const char *destination);

/* Loads the rows that are parked at a destination which has stored CHECKPOINTS and the position STORED under
 * INIT_ID. Returns 1 if the index also has entries that no longer count, else 0. */
int parked_rows_load(const ServerConfig *server, const char *destination, sd_id128_t init_id,
                     const TableCheckpoints *checkpoints, Position stored, ParkedRows *ret, Error *error);
/* Removes the rows that are not parked according to CHECKPOINTS and STORED, and returns their number. */
size_t parked_rows_prune(ParkedRows *p, const TableCheckpoints *checkpoints, Position stored);
/* Writes the index, which is durable on return. */
int parked_rows_save(const ServerConfig *server, const char *destination, sd_id128_t init_id, const ParkedRows *p,
                     Error *error);
/* Removes the index, and leaves the JSON Lines file. */
int parked_rows_forget(const ServerConfig *server, const char *destination, Error *error);

size_t parked_rows_count(const ParkedRows *p, uint64_t table_id);
/* Called before a commit. Sets n_parked in each checkpoint to the count that holds once the commit has succeeded. */
void parked_rows_note_counts(const ParkedRows *p, TableCheckpoints *checkpoints);
