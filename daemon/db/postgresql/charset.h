#pragma once

/* Converts text from a database's encoding to UTF-8, by the database's own tables. The server could do that as it
 * sends, but it gives up the whole stream, for ever, at a character that has no place in Unicode. Here such a character
 * becomes the byte 0xFF and its own bytes, which is no UTF-8, and so stops only the senders that get that value. */

#include "change/row.h"
#include "db/postgresql/connection.h"

typedef struct PgCharset PgCharset;

/* NULL if the database's text needs no converting. CONTROL is borrowed, and asked once about each character that is not
 * ASCII; it must not be in a transaction then. The functions below accept NULL, and then change nothing. */
PgCharset *pg_charset_new(PgConnection *control);
PgCharset *pg_charset_free(PgCharset *charset);

/* In place. The values are valid until the next call. */
int pg_charset_convert(PgCharset *charset, Value *values, size_t n_values, Error *error);
int pg_charset_convert_name(PgCharset *charset, const char *name, char **ret, Error *error);

/* From now on, C speaks the database's encoding both ways. SQL is converted to it, to be sent on C. */
int pg_charset_leave_unconverted(PgCharset *charset, PgConnection *c, Buffer *sql, Error *error);
/* Adds the option that leaves the rows of one COPY TO unconverted. */
void pg_charset_put_copy_option(const PgCharset *charset, Buffer *sql);
