#pragma once

/* What hdeprep does for one server: compile, publish, and fix the position from which the definitions hold. */

#include "schema/table_selection.h"

typedef struct Preparation {
        Source *source;
        Catalogue catalogue;
        PrepServer tables;
        bool has_same_ids; /* the tables have the ids that they were last prepared with, as a new source's need not */
} Preparation;

void preparation_done(Preparation *p);

typedef enum PrepareMode {
        PREPARE_SCRIPT,     /* someone else will publish */
        PREPARE_PUBLISH,    /* hde's user must have the rights */
        PREPARE_CHECK,      /* and the source's settings must be right */
        PREPARE_CHECK_ONLY, /* only those; no tables are compiled */
} PrepareMode;

/* Connects and compiles; changes nothing. Adds all errors and warnings to PROBLEMS. */
int prepare_compile(Preparation *p, const Config *config, const ServerConfig *server, PrepareMode mode,
                    ErrorList *problems);
/* Whether publishing T, a table that P has compiled, gives it a full replica identity. */
bool prepare_makes_full(const Preparation *p, const PrepTable *t);
/* With a SCRIPT, only adds the statements to that. */
int prepare_publish(Preparation *p, Buffer *script, Error *error);
/* Publishes the tables of WANTED. With KEEP_OTHERS, all other tables that were published at compile time stay so. */
int prepare_publish_tables(Preparation *p, const PrepServer *wanted, bool keep_others, Buffer *script, Error *error);
/* After publishing: puts the tables into PREP. INIT_USEC is the master status file's time. What PREP had of this server
 * is kept as far as it still holds, unless AFRESH. */
int prepare_finish(Preparation *p, Prep *prep, bool afresh, uint64_t init_usec, Error *error);

/* Publishes, gives the server its slot and files if it needed none so far, and writes the prep file. The caller holds
 * provision_lock(). -EAGAIN if a table has changed meanwhile: compile again. KEEP_OTHERS is as for
 * prepare_publish_tables(). */
int prepare_save(Preparation *p, const Config *config, uint64_t init_usec, bool keep_others, Error *error);
/* Like prepare_save(), but puts the tables into PREP and does not write the file. */
int prepare_stage(Preparation *p, const Config *config, Prep *prep, uint64_t init_usec, bool keep_others, Error *error);

/* Whether a server with these TABLES gets a slot and a ring. Under "follow" it does before it has any table, since its
 * extractor has to notice the first. */
bool prepare_wants_slot(const Config *config, const PrepServer *tables);
/* Whether the workers of SERVER, which is prepared with TABLES, have anything to do. */
bool prepare_needs_workers(const Config *config, const ServerConfig *server, const PrepServer *tables);

/* The prep file, or an empty one in place of one that is missing or damaged. */
int prepare_load(const Config *config, Prep **ret, Error *error);
/* Saves the server's second copy of its part of the prep file. Call this before each change of the prep file, as
 * prepare_finish() does. Does nothing for a server without a ring. */
int prepare_keep_copy(const ServerConfig *server, const PrepServer *tables, Error *error);
