#pragma once

/* Converts text from a database's encoding to UTF-8, using the database's own conversion tables. The server could do
 * that as it sends, but a character that Unicode lacks would then stop the whole stream for ever. Here such a character
 * becomes the byte 0xFF followed by its own bytes. That is not valid UTF-8, so it stops only the senders that get the
 * value. */

#include "change/row.h"
#include "db/postgresql/connection.h"

typedef struct PgCharset PgCharset;

/* Returns NULL if the database's text needs no converting. The functions below accept NULL, and then change nothing.
 * CONTROL is borrowed, and is queried once for each character that is not ASCII; it must not be in a transaction
 * then. */
PgCharset *pg_charset_new(PgConnection *control);
PgCharset *pg_charset_free(PgCharset *charset);

/* Converts the values in place. They are valid until the next call. */
int pg_charset_convert(PgCharset *charset, Value *values, size_t n_values, Error *error);
int pg_charset_convert_name(PgCharset *charset, const char *name, char **ret, Error *error);

/* Switches C to the database's encoding in both directions, and converts SQL to that encoding so that it can be sent on
 * C. */
int pg_charset_leave_unconverted(PgCharset *charset, PgConnection *c, Buffer *sql, Error *error);
/* Adds the option that leaves the rows of one COPY TO unconverted. */
void pg_charset_put_copy_option(const PgCharset *charset, Buffer *sql);
