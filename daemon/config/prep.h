#pragma once

/* The prep file: the setting `tables`, resolved against the sources' catalogues. */

#include <systemd/sd-id128.h>

#include "change/position.h"
#include "change/table.h"
#include "config/config.h"

/* An earlier definition of a table. It is kept for as long as the WAL may contain changes made under it. */
typedef struct EarlierTable {
        Table *table;
        Position at;
} EarlierTable;

/* The gap_cause of a table that has joined later, and has had no gap since. */
#define GAP_BEFORE_JOINING "it was not replicated for a while"

typedef struct PrepTable {
        Table *table;
        TableRule rule;
        bool inherits_rule; /* it has got that rule from a table that it inherits from, or once did */
        Position since;     /* the ring has the table's changes from this position on, so an older copy is unusable */
        Position rewritten; /* the last `since` at which rows may have got other values, and were not only missed */
        char *gap_cause;    /* why `since` was last moved, such as "it was rewritten"; NULL if unknown */
        bool is_new;        /* the table was added by a change at the source, not by an edit of `tables` */
        bool took_entry;    /* a renaming gave it another entry or `where` column; `tables` was not edited since */
        Position at;        /* the table got this definition at or before this position */
        char *fingerprint;  /* see SourceTable */
        EarlierTable *earlier; /* oldest first */
        size_t n_earlier;
        Position dropped;        /* if not 0, the table was dropped at or before this position */
        Position drop_announced; /* if not 0, the ring has the event of that drop at or before this position */
} PrepTable;

/* A table that a pattern matches, but that cannot be replicated as it is. */
typedef struct LeftOut {
        char *label;
        char *reason;
        bool is_postponed; /* it is only held up, as by a lock, and the extractor keeps trying */
} LeftOut;

/* A present or former partition of a table that is not sent whole; see schema/former_partitions.h. */
typedef struct WithheldPartition {
        uint64_t id;
        uint64_t restriction; /* a hash of that table's `columns` and `send`, or 0 if the table is excluded */
} WithheldPartition;

typedef struct PrepServer {
        char *name;
        char *database;
        uint64_t time_usec;
        uint64_t init_usec; /* the time in the master status file, which tells one initialisation from another */
        Position position;  /* the end of the source's WAL just after the definitions were read */
        /* The source's driver announces each revision in the stream. It is time_usec, and grows by one whenever
         * the extractor notes other partitions or parents. In the first prep file of a new server it is 0, since no
         * destination can have older definitions. */
        uint64_t revision;
        uint64_t rules_hash; /* config_rules_hash() at the time */
        PrepTable *tables;   /* by ascending id */
        size_t n_tables;
        PrepTable *dropped; /* dropped tables, kept while the WAL or the ring may hold their changes */
        size_t n_dropped;
        TableRule *rules; /* the entries of `tables` that were resolved */
        size_t n_rules;
        LeftOut *left_out;
        size_t n_left_out;
        uint64_t *excluded; /* the ids of the tables that an entry excludes */
        size_t n_excluded;
        WithheldPartition *withheld;
        size_t n_withheld;
} PrepServer;

typedef struct Prep {
        uint64_t stamp; /* file_stamp() of the file when it was loaded */
        PrepServer *servers;
        size_t n_servers;
} Prep;

char *prep_path(const Config *config);
/* Fails with MSG_PREP_MISSING if the file is missing (-ENOENT) or damaged. */
int prep_load(const Config *config, Prep **ret, Error *error);
int prep_save(const Config *config, const Prep *prep, Error *error);
Prep *prep_free(Prep *prep);
DEFINE_CLEANUP(Prep *, prep_free)
/* Whether the file has changed since PREP was loaded. Costs one stat(). */
bool prep_is_outdated(const Config *config, const Prep *prep);

/* Writes STATEDIR/SERVER/prep, a backup of that server's part of the prep file, for the ring RING_ID. The backup is
 * needed because the tables' earlier definitions cannot be read from the source again. */
int prep_copy_save(const ServerConfig *server, sd_id128_t ring_id, const PrepServer *tables, Error *error);
/* Returns false if the backup is missing or damaged, or belongs to another ring. */
bool prep_copy_load(const ServerConfig *server, sd_id128_t ring_id, PrepServer *ret);

/* NULL if there is none. */
const PrepServer *prep_server(const Prep *prep, const char *name);
const PrepTable *prep_table(const PrepServer *server, uint64_t id);
const PrepTable *prep_table_or_dropped(const PrepServer *server, uint64_t id);
bool prep_excludes(const PrepServer *server, uint64_t id);
const LeftOut *prep_left_out(const PrepServer *server, const char *label);
/* Adds the schemas of SERVER's rules and tables to the list, unless it has them. */
void prep_add_schemas(const PrepServer *server, char ***schemas);

/* Takes ownership of SERVER's contents, and replaces any server of the same name. */
void prep_put_server(Prep *prep, PrepServer *server);
void prep_remove_server(Prep *prep, const char *name);
void prep_server_done(PrepServer *server);
