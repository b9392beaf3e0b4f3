#pragma once

/* The origin of a change: the databases that it passed through before it reached the one where it was read. A sender
 * adds its own source to that list and has the destination write the list to its log, where the next extractor finds
 * it. This is how a sender recognises a change that is about to return to where it has been; see apply/loop_guard.h.
 * It has nothing to do with the `origin` setting, which names a column.
 *
 * An origin is UTF-8 text with one line for each database, the earliest first:
 *
 *   16 hexadecimal digits  the database's id
 *   a space
 *   up to 63 bytes         the database's name, which only serves messages
 *   a newline
 *
 * A change that an application made has no origin, which is NULL. Origins are stored in logs and queue files, so
 * neither this form nor origin_database_id() may change. */

#include "base/buffer.h"

#define ORIGIN_DATABASES_MAX 32

/* Never 0. For PostgreSQL, CLUSTER and DATABASE are the system identifier and the database's OID, which stay the same
 * through a restart, a failover and a rename.
 *
 * A physical clone has them too, and nothing in it tells whether it has replaced its original or lives beside it. So
 * the operator says the latter by giving the clone a name, in the clone itself, where every source and sink driver
 * finds it. CLONE_ID comes from that name. It forms the id's low 24 bits, and the other bits are shared by all clones.
 */
uint64_t origin_database_id(uint64_t cluster, uint64_t database, uint64_t clone_id);
/* Returns 0 if NAME is NULL, and only then. */
uint64_t origin_clone_id(const char *name);

/* For bytes that cannot be trusted. The functions below take only an origin that has passed this, or NULL. */
bool origin_is_valid(const char *data, size_t size);
size_t origin_length(const char *origin);
/* Returns a copy of the name that ORIGIN has for the database ID, or NULL if it does not list that database. An ID
 * without a clone id matches all clones too, because it may have been read before the database got its name. */
char *origin_find(const char *origin, uint64_t id);
/* Returns a new origin: ORIGIN, followed by this database. */
char *origin_append(const char *origin, uint64_t id, const char *name);
/* Returns the names for a message, as in "shop -> warehouse". */
char *origin_describe(const char *origin);

/* Reads an origin that buffer_put_string() wrote, and returns a copy. Marks the cursor bad if it is not valid. */
char *origin_decode(Cursor *c);
