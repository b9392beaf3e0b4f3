#pragma once

/* Writes JSON values directly into a buffer, because every change takes this path. Text must be valid UTF-8. */

#include "change/row.h"

void json_put_text(Buffer *out, const char *s, size_t size);
void json_put_string(Buffer *out, const char *s); /* NULL gives null */
void json_put_unsigned(Buffer *out, uint64_t number);

/* Writes a column's value without loss; docs/json.md describes the formats. Text that is not valid for KIND is written
 * unchanged as a string. VALUE must not be absent. */
void json_put_value(Buffer *out, ValueKind kind, const Value *value);
