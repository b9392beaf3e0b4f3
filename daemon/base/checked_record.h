#pragma once

/* The wrapping of every small piece of state on disk, be it a whole file or a slot in one.
 *
 *   offset  size  field
 *        0     8  magic
 *        8     8  format version
 *       16     8  n, the length of the payload
 *       24     n  payload
 *     24+n     8  checksum of all before it
 */

#include "base/buffer.h"
#include "base/error.h"

#define CHECKED_RECORD_OVERHEAD 32
#define CHECKED_FILE_MAX (256 * MIB)
#define FORMAT_VERSION 1

/* Adds PAYLOAD, wrapped, to OUT. MAGIC has eight characters. */
void checked_record_encode(Buffer *out, const char *magic, const void *payload, size_t size);
/* -EBADMSG if DATA does not begin with a whole piece of this kind, -EPROTONOSUPPORT if it is of a newer version. */
int checked_record_decode(const void *data, size_t size, const char *magic, Cursor *ret);
/* Fills ERROR for a file that checked_record_decode() or its decoder turned down with R. With -EBADMSG, the caller
 * knows a better hint. */
int checked_record_error(Error *error, int r, const char *path);

/* Whole files, replaced atomically. Reading gives -ENOENT if there is none; RET points into STORAGE. */
int checked_file_write(const char *path, const char *magic, const Buffer *payload, unsigned mode, Error *error);
int checked_file_read(const char *path, const char *magic, Buffer *storage, Cursor *ret, Error *error);
