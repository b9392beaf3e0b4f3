#pragma once

/* The records in a frame. Each begins with one byte.
 *
 *   'B'    the transaction's position (8 bytes; 0 if it ends in a later frame), its id and its time (varints)
 *   'C'    the transaction ends
 *   'O'    the origin (a string; see change/origin.h) of the transaction's changes from here on. Until the first such
 *          record they have none.
 *   'S'    a schema event: its kind and the table's id (varints). Then the table, as table_encode() writes it, if the
 *          kind has one, and otherwise `since` (8 bytes) and the cause (a string).
 *   other  a change: the operation in bits 0 to 2, bit 3 if a row before follows and bit 4 if a row after does; then
 *          the table's number (varint) and those rows (change/row.h)
 *
 * Format 1 has no 'S'. In place of SCHEMA_WITHHELD it has the byte 5, followed by the table's number. */

#include "change/change.h"

#define RECORD_BEGIN 'B'
#define RECORD_COMMIT 'C'
#define RECORD_ORIGIN 'O'
#define RECORD_SCHEMA 'S'
#define RECORD_FORMAT_1_WITHHELD 5

void record_put_begin(Buffer *out, const Transaction *transaction);
/* BEGIN points to the record's first byte. */
void record_set_position(char *begin, Position position);
void record_put_origin(Buffer *out, const char *origin);
void record_put_change(Buffer *out, uint32_t table_number, const Change *change);
void record_put_schema(Buffer *out, const SchemaChange *schema);

/* These go on after the first byte, TAG, and mark the cursor bad if the record is malformed. */
Transaction record_get_begin(Cursor *c);
/* TABLES is indexed by number. VALUES has room for two rows of any of them. */
void record_get_change(Cursor *c, uint8_t tag, const Table *const *tables, size_t n_tables, Value *values, Change *ret);
/* The caller frees the result's table and cause, even if the cursor is bad. */
SchemaChange record_get_schema(Cursor *c);
SchemaChange record_get_format_1_withheld(Cursor *c, const Table *const *tables, size_t n_tables);
