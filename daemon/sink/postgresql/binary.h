#pragma once

/* Values in the binary form of COPY, which spares the destination the parsing of their text. */

#include "change/row.h"

/* Adds the field: its length, then its bytes. Takes only the plain spellings that a source prints, and gives just what
 * the type's input function would. For any other text it returns false, and the server is left to judge that. */
typedef bool (*PgEncoder)(const Value *v, Buffer *out);

/* By the name that format_type() gives a type; NULL if there is none. */
PgEncoder pg_encoder_find(const char *type);
