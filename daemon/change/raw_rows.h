#pragma once

/* Rows in a database's own format. If the source and the destination have the same format, and the columns have the
 * same types on both sides, a copy passes its rows on unread. That spares both databases the conversion to text and
 * back. */

#include "base/buffer.h"
#include "base/error.h"

typedef struct RawRows {
        const char *data; /* whole rows */
        size_t size, n_rows;
} RawRows;

/* ROWS is valid only during the call. An error ends the scan. */
typedef int (*RawRowsHandler)(void *userdata, const RawRows *rows, Error *error);
