#pragma once

/* Edits the text of a CREATE TABLE, which is all that SQLite keeps of a table's definition. What is not edited stays as
 * its author wrote it. The text is one that SQLite has accepted. Each edit returns whether it has changed anything. */

#include "base/buffer.h"

typedef struct SqliteToken {
        char *text;     /* with the white space and comments before it; NULL once it is removed */
        size_t start;   /* where the token itself begins in that */
        unsigned depth; /* of the brackets around it; a bracket is outside itself */
} SqliteToken;

typedef struct SqliteDefinition {
        SqliteToken *tokens; /* from the first opening bracket on */
        size_t n_tokens;
} SqliteDefinition;

void sqlite_definition_parse(SqliteDefinition *d, const char *sql);
void sqlite_definition_done(SqliteDefinition *d);
/* What follows the table's name. */
char *sqlite_definition_body(const SqliteDefinition *d);
/* Skips to the first opening bracket of a CREATE TABLE or CREATE INDEX. */
const char *sqlite_definition_skip_head(const char *sql);
/* Gives each CHECK, UNIQUE, REFERENCES and DEFAULT, after its column's name if it has one. */
char **sqlite_definition_constraints(const SqliteDefinition *d);
/* Gives the generated columns whose expressions read COLUMN. */
char **sqlite_definition_readers(const SqliteDefinition *d, const char *column);

/* Makes the generated column READER read the column HEIR in place of OLD. With SWAP, also the other way round. */
bool sqlite_definition_redirect(SqliteDefinition *d, const char *reader, const char *old, const char *heir, bool swap);
/* Drops the column's default, and every CHECK and key that uses the column. Adds them to REMOVED. */
bool sqlite_definition_unconstrain(SqliteDefinition *d, const char *column, char ***removed);
/* Drops NOT NULL, and the expression of a generated column. */
bool sqlite_definition_relax(SqliteDefinition *d, const char *column);
bool sqlite_definition_require(SqliteDefinition *d, const char *column);
bool sqlite_definition_retype(SqliteDefinition *d, const char *column, const char *type);

bool sqlite_definition_has_primary_key(const SqliteDefinition *d);
/* These find or drop a PRIMARY KEY or UNIQUE constraint on exactly these columns. */
bool sqlite_definition_has_key(const SqliteDefinition *d, char *const *columns);
bool sqlite_definition_drop_key(SqliteDefinition *d, char *const *columns);
/* Adds a key on COLUMNS, unless that is NULL. This must be the last edit. A table that is left without a primary key
 * loses WITHOUT ROWID. */
void sqlite_definition_add_key(SqliteDefinition *d, char *const *columns, bool primary);
