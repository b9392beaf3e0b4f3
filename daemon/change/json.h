#pragma once

/* Writes JSON values straight into a buffer, for the path that every change takes. Text must be valid UTF-8. */

#include "change/row.h"

void json_put_text(Buffer *out, const char *s, size_t size);
void json_put_string(Buffer *out, const char *s); /* NULL gives null */
void json_put_unsigned(Buffer *out, uint64_t number);

/* A column's value, without loss; docs/json.md has the forms. Text that does not look as KIND says becomes a string as
 * it is. VALUE is not absent. */
void json_put_value(Buffer *out, ValueKind kind, const Value *value);
