#pragma once

/* A change as JSON: Debezium's envelope without the schema part. docs/json.md describes it. */

#include "change/change.h"

/* Every envelope begins with this. */
#define ENVELOPE_PREFIX "{\"before\":"

typedef struct EnvelopeSource {
        const char *server;
        const char *database;
        PositionFormat format_position;
} EnvelopeSource;

/* Adds one object, on one line, and a line break. */
void envelope_put(Buffer *out, const EnvelopeSource *source, const Change *change);
