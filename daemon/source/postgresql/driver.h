#pragma once

/* What the files of this driver share. */

#include "base/map.h"
#include "change/table_pool.h"
#include "db/postgresql/scan.h"
#include "source/postgresql/catalogue_poll.h"
#include "source/postgresql/partitions.h"
#include "source/postgresql/publishing/event_trigger.h"
#include "source/postgresql/schema_events.h"
#include "source/source.h"

typedef struct PgStream PgStream;
typedef struct PgSnapshot PgSnapshot;

typedef struct PgSource {
        Source source;
        PgConnection *control;
        char *insert_publication; /* the second publication; the first has the server's own_name */
        TablePool definitions;
        Map writer_horizons; /* see publishing/writers.c */
        PgStream *stream;
        PgSnapshot *snapshot;

        /* The decoder sets these. */
        bool has_described; /* the WAL has described a table, as it does after any DDL; schema_events.c clears this */
        uint64_t partition; /* the partition that the last change was in, or 0 */

        const PrepServer *known; /* see SourceOps.expect */
        CataloguePoll poll;
        uint64_t objects_stamp;
        char *stamp_moment; /* the head of the log and the snapshot at which that was read */
        RelationCache relations;
        PartitionIndex partitions;
        SchemaEvents events;
} PgSource;

static inline PgSource *pg_source(Source *s) {
        return (PgSource *) s;
}

/* Whether the server has the fixes to logical decoding from the minor releases of May 2025. */
bool pg_has_decoding_fixes(const PgConnection *c);

ShortText pg_format_position(Position position);
/* Returns 0 for a text that is not a position, such as that of an SQL NULL. */
Position pg_parse_position(const char *text);

/* check.c */
int pg_check(Source *s, ErrorList *problems, Error *error);
/* Whether NAME, in any letter case, is a word in the value of a setting that lists standbys or slots. */
bool pg_setting_lists(const char *list, const char *name);
/* Fails with -ENOTCONN if a source with these synchronous_standby_names would make its commits wait for hde. */
int pg_refuse_to_be_standby(PgSource *p, const char *names, Error *error);

/* catalogue.c */
int pg_describe(Source *s, char *const *schemas, Catalogue *ret, Error *error);
int pg_describe_table(PgSource *p, uint64_t id, Catalogue *ret, Error *error);
/* Returns whether R, the result of a query on C, may be due to concurrent DDL. Functions such as format_type() see the
 * present catalogue, not the snapshot's, and fail on an object that was just dropped. */
bool pg_was_overtaken(const PgConnection *c, int r);
#define PG_CATALOGUE_TRIES 10
/* SQL for the OID of the type that TYPE is, or is a domain over. */
#define PG_BASE_TYPE(type)                                                                 \
        "CASE WHEN " type " < 10000 THEN " type " ELSE (WITH RECURSIVE b (oid, base) AS (" \
        " SELECT oid, typbasetype FROM pg_type WHERE oid = " type                          \
        " UNION ALL SELECT y.oid, y.typbasetype FROM pg_type y JOIN b ON y.oid = b.base)"  \
        " SELECT oid FROM b WHERE base = 0) END"
/* SQL for the OIDs of TABLE and of all its partitions. Unlike pg_partition_tree(), it takes no lock. */
#define PG_TREE(table)                                                                  \
        "(WITH RECURSIVE tree (oid) AS (SELECT " table                                  \
        " UNION ALL SELECT inhrelid FROM tree JOIN pg_inherits ON inhparent = tree.oid" \
        " JOIN pg_class k ON k.oid = inhrelid AND k.relispartition) SELECT oid FROM tree)"
ValueKind pg_kind_of(uint64_t base_type);

/* ddl_fingerprint.c: the query gives the fingerprint of each table whose OID is in $1. $2 and $3 are hde's two
 * publications, or both name the DBA's publication. */
extern const char pg_fingerprint_query[];
HiddenChanges pg_compare_fingerprints(const char *before, const char *now);
bool pg_fingerprint_is_being_altered(const char *fingerprint);
bool pg_fingerprint_has_partition(const char *fingerprint, uint64_t partition);
/* For a table of which an extension's condition chooses the rows. */
void pg_fingerprint_add_condition(char **text, uint64_t hash);
bool pg_fingerprint_has_condition(const char *text);

/* identity.c. The resume token is the SourceIdentity, since the position itself tells where to resume. */
void pg_token_of_identity(const SourceIdentity *identity, ResumeToken *ret);
/* Sets the source's identity. *ret_flushed is how far the source has synced its WAL. */
int pg_read_identity(PgSource *p, PgConnection *replication, Position *ret_flushed, Error *error);
/* Does what pg_verify_history() does, except for checking the slot. */
int pg_verify_identity(PgSource *p, PgConnection *replication, const ResumeToken *token, Position after, Error *error);

/* publishing/keyless.c */
/* Fills in which tables keyless = "full" applies to. */
int pg_read_keyless(PgSource *p, PgConnection *c, Catalogue *catalogue, Error *error);
/* Alters the tables that have becomes_full. If SCRIPT is not NULL, only adds the statements to it. */
int pg_set_full(PgSource *p, const PublishedTable *tables, size_t n_tables, Buffer *script, Error *error);

/* extension_tables.c. Marks those of the tables IDS that belong to an extension. */
int pg_read_extension_tables(PgConnection *c, const char *ids, Catalogue *catalogue, Error *error);

/* publishing/publication.c */
/* Runs statements that may fire event triggers, with the user path (see db/postgresql/search_path.h), and then CHECKS
 * with the empty one. NESTED says that the statements are in a function or block of hde's. */
int pg_run_ddl(PgSource *p, const char *statements, const char *checks, bool nested, const char *doing, Error *error);
/* Appends a statement that fails unless the source would accept updates of the tables IDS, which have commas between.
 */
void pg_put_identity_check(const char *ids, Buffer *sql);
/* Fills in how the tables are published. For a DBA's publication, also fills in why a table cannot be replicated. */
int pg_read_published(PgSource *p, PgConnection *c, const char *ids, Catalogue *catalogue, Error *error);
int pg_publish(Source *s, const PublishedTable *tables, size_t n_tables, Buffer *script, Error *error);
/* Appends the names of the publications, in the form that pgoutput's publication_names takes. */
void pg_put_publication_names(const PgSource *p, Buffer *b);
int pg_drop_publications(Source *s, Error *error);

/* sequences.c */
int pg_list_sequences(Source *s, SequenceList *ret, Error *error);
int pg_read_sequence(Source *s, uint64_t id, Sequence *ret, Error *error);

/* slot.c */
int pg_check_borrowed_slot(PgSource *p, Error *error);
/* Warns if the source would invalidate a slot that is idle. */
int pg_check_slot_timeout(PgSource *p, ErrorList *problems, Error *error);
int pg_slot_exists(Source *s, Error *error);
int pg_create_slot(Source *s, Position *ret_position, ResumeToken *ret_token, Error *error);
static inline bool pg_has_failover_slots(const PgConnection *c) {
        return PQserverVersion(c->conn) >= 170000;
}
int pg_continues(Source *s, const ResumeToken *token, Position after, Error *error);
int pg_drop_slot(Source *s, Error *error);
char *pg_drop_slot_statement(const char *slot);
int pg_head(Source *s, bool settled, Position after, SourceLog *ret, Error *error);
/* The prefix of the logical messages that hde writes. */
#define PG_MESSAGE_PREFIX "hde"
int pg_mark(Source *s, HistoryMark *ret, Error *error);
/* Whether the source behind REPLICATION can go on from AFTER; see SourceOps.continues. *ret_confirmed is the slot's
 * position, from which on the source can send its log. */
int pg_verify_history(PgSource *p, PgConnection *replication, const ResumeToken *token, Position after,
                      Position *ret_confirmed, Error *error);

/* standby.c */
int pg_check_standbys(PgSource *p, ErrorList *problems, Error *error);

/* stream.c gives the events as the WAL has them. A change's table has neither column ids nor NOT NULL, a type that was
 * dropped is empty, and there is no key if the identity is full. */
int pg_stream_start(PgSource *p, ResumeToken *token, SourceStart *start, Error *error);
void pg_stream_stop(PgSource *p);
int pg_stream_next(PgSource *p, uint64_t until_usec, Event *ret, Error *error);
int pg_release(Source *s, Position synced, Error *error);

/* snapshot.c */
int pg_snapshot(Source *s, const ResumeToken *token, Position after, Position *ret, Error *error);
PgSnapshot *pg_snapshot_free(PgSnapshot *snapshot);
PgConnection *pg_snapshot_connection(PgSnapshot *snapshot);
int pg_snapshot_share(Source *s, ShortText *ret, Error *error);
int pg_snapshot_join(Source *s, const char *name, Error *error);
int pg_snapshot_expire(Source *s, uint64_t idle_usec, Error *error);
/* Locks the table, and puts the clause that names it in FROM. Returns whether it is partitioned. Until pg_read_end(),
 * the snapshot gives way to DDL that waits for the lock. */
int pg_read_begin(PgSource *p, const Table *table, Buffer *from, Error *error);
int pg_read_end(PgSnapshot *snapshot, Error *error);
/* Turns R into -EAGAIN if the connection was lost by giving way. */
int pg_unless_gave_way(const PgSnapshot *snapshot, int r);
int pg_scan(Source *s, const Table *table, const KeyRange *range, const HashRanges *only, Error *error);
int pg_scan_next(Source *s, const Value **ret, Error *error);
int pg_scan_raw(Source *s, const char *format, const Table *table, const KeyRange *range, RawRowsHandler handler,
                void *userdata, Error *error);
int pg_sum(Source *s, const Table *table, const KeyRange *range, const HashRanges *ranges, RangeSum *ret, Error *error);

/* split.c */
int pg_split(Source *source, const Table *table, uint64_t range_bytes, TableSplit *ret, Error *error);

/* types/describe.c. IDS is the text of an array with the OIDs of the tables in CATALOGUE that have their columns. */
int pg_add_user_types(PgConnection *c, const char *ids, Catalogue *catalogue, Error *error);

/* publishing/writers.c */
int pg_check_writers(Source *s, const uint64_t *ids, size_t n_ids, Error *error);
void pg_forget_writers(PgSource *p);
