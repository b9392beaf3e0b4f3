#pragma once

/* STATEDIR/SERVER/linkage: what passes between the source and the extractor, which alone writes it after init. */

#include "state/server_status.h"

typedef struct Linkage {
        uint64_t source_id; /* these three are the source's identity; see SourceIdentity */
        uint64_t database_id;
        uint64_t timeline;
        Position head;      /* how far the source has written its log */
        uint64_t head_usec; /* when it last said so */
        Position retained;  /* it keeps its log from here on for hde */
        Position read;
        Position released;
        uint64_t prep_usec; /* the time of the latest prep file that the extractor has gone by */
        uint64_t restored;  /* only read: a release that kept no stamps has found the source restored */
} Linkage;

typedef struct LinkageFile LinkageFile;

int linkage_create(const ServerConfig *server, sd_id128_t init_id, const Linkage *linkage, Error *error);
int linkage_open(const ServerConfig *server, sd_id128_t init_id, bool writable, LinkageFile **ret, Error *error);
LinkageFile *linkage_free(LinkageFile *f);
DEFINE_CLEANUP(LinkageFile *, linkage_free)
char *linkage_path(const ServerConfig *server);

/* Its prep_usec; 0 if that cannot be read. */
uint64_t linkage_prep_usec(const ServerConfig *server);

/* The slot that init made. */
const char *linkage_slot(const LinkageFile *f);
int linkage_read(LinkageFile *f, Linkage *ret, Error *error);
int linkage_write(LinkageFile *f, const Linkage *linkage, Durability durability, Error *error);
