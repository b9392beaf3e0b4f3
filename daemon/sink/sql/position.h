#pragma once

/* The table of positions: one row for each hdeid, server and destination.
 *
 * A sender claims its row by storing a new random fence, and moves the position only while fence and position are as
 * it left them. init_id is NULL until the first commit. If the position has a stamp, init_id also holds that, after a
 * colon and in hexadecimal, so that hde never has to alter a table that another user may own. A position is stored as
 * the signed number of the same bits. */

#include "sink/sink.h"

#define SQL_POSITION_CREATE(table)                                                                                    \
        "CREATE TABLE IF NOT EXISTS " table " (hdeid text NOT NULL, server text NOT NULL, destination text NOT NULL," \
        " init_id text, \"position\" bigint NOT NULL, tables text, fence text NOT NULL,"                              \
        " PRIMARY KEY (hdeid, server, destination))"

#define SQL_POSITION_ROW " WHERE hdeid = $1 AND server = $2 AND destination = $3"
#define SQL_POSITION_FIELDS "init_id, \"position\", tables"

#define SQL_POSITION_READ(table) "SELECT " SQL_POSITION_FIELDS " FROM " table SQL_POSITION_ROW

#define SQL_POSITION_CLAIM(table)                                                                            \
        "INSERT INTO " table " (hdeid, server, destination, \"position\", fence) VALUES ($1, $2, $3, 0, $4)" \
        " ON CONFLICT (hdeid, server, destination) DO UPDATE SET fence = excluded.fence"                     \
        " RETURNING " SQL_POSITION_FIELDS

#define SQL_POSITION_ADVANCE(table)                                                                            \
        "UPDATE " table " SET init_id = $6, \"position\" = $7, tables = coalesce($8, tables)" SQL_POSITION_ROW \
        " AND fence = $4 AND \"position\" = $5"
#define SQL_POSITION_ADVANCE_PARAMETERS 8

/* What a sender last stored. */
typedef struct SqlClaim {
        char fence[SD_ID128_STRING_MAX];
        Position position;
} SqlClaim;

/* The parameters of one of the statements above, as text. It points into itself. */
typedef struct SqlPositionParameters {
        const char *values[SQL_POSITION_ADVANCE_PARAMETERS + 1]; /* NULL after the last */
        char init_id[SD_ID128_STRING_MAX + sizeof ":0123456789abcdef"];
        ShortText previous, next;
} SqlPositionParameters;

int sql_claim_draw(SqlClaim *ret, Error *error);
/* For reading, CLAIM and PROGRESS are NULL; for claiming, PROGRESS is. */
void sql_position_parameters(const Sink *s, const SqlClaim *claim, const Progress *progress,
                             SqlPositionParameters *ret);
/* Takes SQL_POSITION_FIELDS as text. CLAIM may be NULL. */
int sql_position_parse(const Sink *s, const char *init_id, const char *position, const char *tables, SqlClaim *claim,
                       Progress *ret, Error *error);

int sql_refuse_fenced(const Sink *s, Error *error);
/* For a caller that goes on after an error without rolling back. */
int sql_refuse_failed(const Sink *s, Error *error);
