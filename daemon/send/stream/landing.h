#pragma once

/* The stream goes on while a job copies a range, and leaves out that range's changes. Landing reads that stretch of the
 * ring again and writes them. From then on the stream can take the range over. */

#include "send/session/session.h"

/* Writes the changes after FROM and up to the record's position to the ranges that have is_landing set. ADDRESS is a
 * hint for ring_reader_seek(). The caller commits. Fails with -ERESTART if the ring does not reach that far yet. */
int landing_write_changes(Session *s, Position from, uint64_t address, Error *error);
