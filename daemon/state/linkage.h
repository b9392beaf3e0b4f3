#pragma once

/* The linkage file, STATEDIR/SERVER/linkage, records the source's identity and how far its WAL is written, read and
 * released. After init, only the extractor writes it. */

#include "state/server_status.h"

typedef struct Linkage {
        uint64_t source_id; /* this and the next two fields identify the source; see SourceIdentity */
        uint64_t database_id;
        uint64_t timeline;
        Position head;      /* the end of the source's WAL */
        uint64_t head_usec; /* when the source last reported `head` */
        uint64_t unused;
        Position read;
        Position released;
        uint64_t prep_usec; /* the time of the latest prep file that the extractor has used */
        uint64_t restored;  /* set only by a release without transaction stamps, when it found the source restored */
        uint64_t unread_bytes, retained_bytes; /* as of `head`; see SourceLog */
        uint64_t clone_id;                     /* likewise */
} Linkage;

typedef struct LinkageFile LinkageFile;

int linkage_create(const ServerConfig *server, sd_id128_t init_id, const Linkage *linkage, Error *error);
int linkage_open(const ServerConfig *server, sd_id128_t init_id, bool writable, LinkageFile **ret, Error *error);
LinkageFile *linkage_free(LinkageFile *f);
DEFINE_CLEANUP(LinkageFile *, linkage_free)
char *linkage_path(const ServerConfig *server);

/* Returns prep_usec from the server's linkage file, or 0 if the file cannot be read. */
uint64_t linkage_prep_usec(const ServerConfig *server);

/* Returns the name of the replication slot that init recorded. */
const char *linkage_slot(const LinkageFile *f);
int linkage_read(LinkageFile *f, Linkage *ret, Error *error);
int linkage_write(LinkageFile *f, const Linkage *linkage, Durability durability, Error *error);
