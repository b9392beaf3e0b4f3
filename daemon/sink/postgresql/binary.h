#pragma once

/* Encodes values in COPY's binary format, so that the destination need not parse their text. */

#include "change/row.h"

/* Appends a field: its length, then its bytes. An encoder accepts only the usual formats that a source prints, and
 * produces exactly what the type's input function would. For any other text it returns false, and the caller sends the
 * value as text. */
typedef bool (*PgEncoder)(const Value *v, Buffer *out);

/* Finds the encoder by the name that format_type() gives the type. NULL if there is none. */
PgEncoder pg_encoder_find(const char *type);
