#pragma once

#include "base/buffer.h"
#include "base/text.h"

/* A position in a source's log (the WAL, for PostgreSQL), between two transactions. It gives their order; only the
 * source's driver knows more about its meaning. A transaction's position is the one just after its commit. */
typedef uint64_t Position;

/* Formats a position as the source database's own tools do. */
typedef ShortText (*PositionFormat)(Position position);

/* What a source's driver needs beside a position to resume reading there, and to recognise the database. Only that
 * driver understands the bytes. A token is never empty. */
typedef Buffer ResumeToken;

static inline void resume_token_set(ResumeToken *token, const void *data, size_t size) {
        token->size = 0;
        buffer_put(token, data, size);
}
