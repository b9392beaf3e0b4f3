#pragma once

/* A checked record wraps a small piece of state on disk with a magic string, a version and a checksum. It can be a
 * whole file or one sector of a file.
 *
 *   offset  size  field
 *        0     8  magic
 *        8     8  format version
 *       16     8  n, the length of the payload
 *       24     n  payload
 *     24+n     8  checksum of all preceding bytes */

#include "base/buffer.h"
#include "base/error.h"

#define CHECKED_RECORD_OVERHEAD 32
#define CHECKED_FILE_MAX (256 * MIB)
#define FORMAT_VERSION 2

/* Appends a checked record with PAYLOAD to OUT. MAGIC has eight characters. */
void checked_record_encode(Buffer *out, const char *magic, const void *payload, size_t size);
/* Points RET at the payload. Returns -EBADMSG if DATA does not begin with an intact record that has MAGIC, and
 * -EPROTONOSUPPORT if the record has a newer format version. */
int checked_record_decode(const void *data, size_t size, const char *magic, Cursor *ret);
/* The format version of a record that checked_record_decode() has accepted. */
uint64_t checked_record_version(const void *data);
/* Fills ERROR for a file that checked_record_decode() or the payload's decoder rejected with R. For -EBADMSG the hint
 * is generic, and the caller should replace it with a specific one. */
int checked_record_error(Error *error, int r, const char *path);

/* Write and read a file that is one checked record. Writing replaces the file atomically. Reading returns -ENOENT if
 * the file does not exist; RET points into STORAGE. */
int checked_file_write(const char *path, const char *magic, const Buffer *payload, unsigned mode, Error *error);
int checked_file_read(const char *path, const char *magic, Buffer *storage, Cursor *ret, Error *error);
