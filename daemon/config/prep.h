#pragma once

/* The prep file: `tables`, compiled against the sources' catalogues. */

#include <systemd/sd-id128.h>

#include "change/position.h"
#include "change/table.h"
#include "config/config.h"

/* A definition that a table had, for as long as the log may hold changes from then. */
typedef struct EarlierTable {
        Table *table;
        Position at;
} EarlierTable;

typedef struct PrepTable {
        Table *table;
        TableRule rule;
        Position since;        /* its changes are in the ring from here on, so a copy from before is of no use */
        char *gap_cause;       /* why `since` was last moved, such as "it was rewritten"; NULL if unknown */
        bool is_new;           /* it has joined by a change at the source, not by one of `tables` */
        Position at;           /* it has had this definition from some time before here */
        char *fingerprint;     /* see SourceTable */
        EarlierTable *earlier; /* oldest first */
        size_t n_earlier;
        Position dropped; /* if not 0, it was dropped at some time before here */
} PrepTable;

/* A table that a pattern matches, but that cannot be replicated as it is. */
typedef struct LeftOut {
        char *label;
        char *reason;
} LeftOut;

typedef struct PrepServer {
        char *name;
        char *database;
        uint64_t time_usec;
        uint64_t init_usec;  /* the time in the master status file, which tells one initialisation from another */
        Position position;   /* the end of the source's log once the definitions were read */
        uint64_t rules_hash; /* config_rules_hash() at the time */
        PrepTable *tables;   /* by ascending id */
        size_t n_tables;
        PrepTable *dropped; /* for as long as the log or the ring may hold their changes */
        size_t n_dropped;
        TableRule *rules; /* the entries of `tables` that were compiled */
        size_t n_rules;
        LeftOut *left_out;
        size_t n_left_out;
        uint64_t *excluded; /* the ids of the tables that an entry keeps back */
        size_t n_excluded;
} PrepServer;

typedef struct Prep {
        uint64_t stamp; /* file_stamp() of what was loaded */
        PrepServer *servers;
        size_t n_servers;
} Prep;

char *prep_path(const Config *config);
/* Fails with MSG_PREP_MISSING if there is none (-ENOENT) or it is damaged. */
int prep_load(const Config *config, Prep **ret, Error *error);
int prep_save(const Config *config, const Prep *prep, Error *error);
Prep *prep_free(Prep *prep);
DEFINE_CLEANUP(Prep *, prep_free)
/* Whether the file is no longer the one that was loaded. One stat(). */
bool prep_is_outdated(const Config *config, const Prep *prep);

/* STATEDIR/SERVER/prep: a second copy of that server's part, for the ring of this id. What a prep file knows of the
 * tables' past cannot be had from the source again. */
int prep_copy_save(const ServerConfig *server, sd_id128_t ring_id, const PrepServer *tables, Error *error);
/* Returns false if there is no sound one. */
bool prep_copy_load(const ServerConfig *server, sd_id128_t ring_id, PrepServer *ret);

/* NULL if there is none. */
const PrepServer *prep_server(const Prep *prep, const char *name);
const PrepTable *prep_table(const PrepServer *server, uint64_t id);
const PrepTable *prep_table_or_dropped(const PrepServer *server, uint64_t id);
bool prep_excludes(const PrepServer *server, uint64_t id);
const LeftOut *prep_left_out(const PrepServer *server, const char *label);

/* Takes SERVER over, in place of any of the same name. */
void prep_put_server(Prep *prep, PrepServer *server);
void prep_remove_server(Prep *prep, const char *name);
void prep_server_done(PrepServer *server);
