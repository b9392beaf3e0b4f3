#pragma once

/* The position table. For each hdeid, server and destination it has a main row, and one row for each table's
 * checkpoint:
 *
 *   destination  init_id         position  tables                      fence
 *   edge         INIT_ID:STAMP   27439048  format 2                    FENCE
 *   edge/16384   NULL            27438112  streaming public.item DATA  ''
 *
 * The table may belong to another user, who has granted only SELECT, INSERT and UPDATE. So both kinds of row must fit
 * the columns that release 0.1.0 created, and a user who may not delete a checkpoint's row sets its `tables` to NULL.
 * The name of a destination has no slash, so the keys cannot collide.
 *
 * A sender claims the main row by storing a new random fence. It moves the position only while fence and position are
 * as it left them. A connection that has joined the claim writes only checkpoints, and only while the fence is
 * unchanged. init_id is NULL until the first commit. A position is stored as the signed number with the same bits. */

#include "sink/sink.h"

#define SQL_POSITION_CREATE(table)                                                                                    \
        "CREATE TABLE IF NOT EXISTS " table " (hdeid text NOT NULL, server text NOT NULL, destination text NOT NULL," \
        " init_id text, \"position\" bigint NOT NULL, tables text, fence text NOT NULL,"                              \
        " PRIMARY KEY (hdeid, server, destination))"

#define SQL_POSITION_ROW " WHERE hdeid = $1 AND server = $2 AND destination = $3"
#define SQL_POSITION_INSERT(table) "INSERT INTO " table " (hdeid, server, destination, \"position\", tables, fence)"
#define SQL_POSITION_OR_UPDATE " ON CONFLICT (hdeid, server, destination) DO UPDATE SET "

/* These take sql_position_parameters() without a claim, and give rows for sql_position_parse_row(). */
#define SQL_POSITION_SELECT(table) "SELECT destination, init_id, \"position\", tables FROM " table
#define SQL_POSITION_READ_MAIN(table) SQL_POSITION_SELECT(table) SQL_POSITION_ROW
#define SQL_POSITION_READ_ALL(table)        \
        SQL_POSITION_SELECT(table)          \
        " WHERE hdeid = $1 AND server = $2" \
        " AND (destination = $3 OR substr(destination, 1, length($3) + 1) = $3 || '/')"
#define SQL_POSITION_FIELDS 4

/* These take sql_position_parameters() with a claim. FROM ends a SELECT that gives exactly one row. */
#define SQL_POSITION_CLAIM(table, from) \
        SQL_POSITION_INSERT(table)      \
        " SELECT $1, $2, $3, 0, NULL, $4 " from SQL_POSITION_OR_UPDATE "fence = excluded.fence"
#define SQL_POSITION_FIND_CLAIM(table) "SELECT 1 FROM " table SQL_POSITION_ROW " AND fence = $4"

/* This takes sql_position_parameters() with a claim and a progress. */
#define SQL_POSITION_ADVANCE(table)                                                                            \
        "UPDATE " table " SET init_id = $6, \"position\" = $7, tables = coalesce($8, tables)" SQL_POSITION_ROW \
        " AND fence = $4 AND \"position\" = $5"
#define SQL_POSITION_PARAMETERS_MAX 8

/* These take sql_checkpoint_parameters(). */
#define SQL_CHECKPOINT_STORE(table)                               \
        SQL_POSITION_INSERT(table)                                \
        " VALUES ($1, $2, $3, $4, $5, '')" SQL_POSITION_OR_UPDATE \
        "\"position\" = excluded.\"position\", tables = excluded.tables"
#define SQL_CHECKPOINT_DELETE(table) "DELETE FROM " table SQL_POSITION_ROW

typedef struct SqlClaim {
        char fence[SD_ID128_STRING_MAX];
        Position position; /* as this connection last stored it */
        bool joined;       /* another connection has made the claim, and moves the position */
} SqlClaim;

/* The parameters of one of the statements above, as text. The struct points into itself. */
typedef struct SqlPositionParameters {
        const char *values[SQL_POSITION_PARAMETERS_MAX + 1];
        size_t n_values;
        char init_id[SD_ID128_STRING_MAX + sizeof ":0123456789abcdef"];
        char key[NAME_LENGTH_MAX + sizeof "/18446744073709551615"];
        ShortText previous, next;
} SqlPositionParameters;

/* Draws a new claim_id for S. */
int sql_claim_new(Sink *s, SqlClaim *ret, Error *error);
SqlClaim sql_claim_joined(sd_id128_t claim_id);

/* CLAIM and PROGRESS may be NULL. */
void sql_position_parameters(const Sink *s, const SqlClaim *claim, const Progress *progress,
                             SqlPositionParameters *ret);
/* For SQL_CHECKPOINT_DELETE if DELETES, else for SQL_CHECKPOINT_STORE. */
void sql_checkpoint_parameters(const Sink *s, const StoredCheckpoint *checkpoint, bool deletes,
                               SqlPositionParameters *ret);
/* Adds one row, given as text, to PROGRESS. After the last row, the caller sorts progress->tables. */
int sql_position_parse_row(const Sink *s, const char *const row[SQL_POSITION_FIELDS], Progress *progress, Error *error);

int sql_refuse_fenced(const Sink *s, Error *error);
/* For a caller that goes on after an error without rolling back. */
int sql_refuse_failed(const Sink *s, Error *error);
