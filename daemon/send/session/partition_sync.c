#include "send/session/partition_sync.h"

#include "apply/safety_checks.h"
#include "base/strv.h"
#include "change/identifier.h"
#include "change/partition.h"
#include "send/session/schema_sync.h"
#include "send/session/transaction.h"

#define NAMES_SHOWN_MAX 5

/* What becomes of the rows of a partition that has left the table. */
typedef enum Removal {
        REMOVAL_NONE,     /* they stay */
        REMOVAL_OWN_ROWS, /* other servers' rows may be among them */
        REMOVAL_ALL,
} Removal;

typedef struct PartitionSync {
        Session *session;
        const Table *table; /* as the destination has it */
        const char *name;   /* of the destination's table */
        const char *origin;
        Removal removal;
        const PartitionTree *before, *now;
        Buffer report;
        bool frees_table; /* a partition that has left, or its name, is replicated as a table of its own */
} PartitionSync;

static void partition_sync_done(PartitionSync *x) {
        buffer_done(&x->report);
}

static const PrepTable *find_sent_table(const Session *s, uint64_t id) {
        const PrepTable *t = prep_table(s->tables, id);

        return t && rule_send_to(&t->rule, s->destination) ? t : NULL;
}

static int choose_removal(Session *s, const PrepTable *t, const Table *table, Removal *ret, Error *error) {
        const Mapping mapping = {.table = (Table *) table, .spec = {table, t->rule.origin}};

        *ret = REMOVAL_NONE;
        if (!sink_has(s->applier.sink, SINK_TABLES) || !schema_sync_may_replace_rows(s, t) ||
            safety_check_may_empty(s->config, s->prep, s->server, s->destination, &mapping, NULL) < 0)
                return 0;

        /* At a destination that is a source too, the rows that the filter excludes may be its own. */
        int r = rule_send_to(&t->rule, s->destination)->where && !t->rule.origin
                        ? safety_check_has_readers(s->applier.sink, error)
                        : 0;
        if (r == 0)
                *ret = t->rule.origin ? REMOVAL_OWN_ROWS : REMOVAL_ALL;
        return MIN(r, 0);
}

static bool has_name_of(const Partition *p, const Table *table) {
        return streq(p->name, table->name) && streq(p->schema, table->schema);
}

/* Whether a replicated table now has the name that P had. */
static bool name_is_needed(const Session *s, const Partition *p) {
        FOREACH_ARRAY(t, s->tables->tables, s->tables->n_tables)
                if (has_name_of(p, t->table) && rule_send_to(&t->rule, s->destination))
                        return true;
        return false;
}

static void set_fate_of_lost(PartitionSync *x, Partition *p) {
        const FormerPartition *former = partition_tree_find_former(x->now, p->id);
        const PrepTable *own = find_sent_table(x->session, p->id);
        bool is_detached = former && former->is_detached, gives_name = name_is_needed(x->session, p);

        if (x->removal == REMOVAL_OWN_ROWS)
                p->fate = FATE_DELETE;
        else if (x->removal == REMOVAL_ALL && own)
                p->fate = FATE_DETACH_AND_EMPTY;
        else if (x->removal == REMOVAL_ALL)
                p->fate = is_detached && !gives_name ? FATE_DETACH : FATE_DROP;
        else if (own || is_detached || gives_name) {
                /* The partition stays, and the table that it has become at the source needs the name. */
                p->fate = FATE_RENAME;
                p->new_name = identifier_substitute(p->name, p->id);
        }
}

static void report_fates(PartitionSync *x, const PartitionTree *tree, bool removed, const char *what) {
        size_t n = 0;

        FOREACH_ARRAY(p, tree->members, tree->n_members)
                if ((removed ? partition_fate_removes_rows(p->fate) : p->fate == FATE_CREATE) && n++ < NAMES_SHOWN_MAX)
                        buffer_printf(&x->report, "%spartition %s %s", x->report.size > 0 ? ", " : "", p->name, what);
        if (n > NAMES_SHOWN_MAX)
                buffer_printf(&x->report, " (and %zu more)", n - NAMES_SHOWN_MAX);
}

/* The labels that the replicated tables have at the destination. */
static char **list_sent_tables(const Session *s) {
        char **labels = NULL;
        size_t n = 0;

        FOREACH_ARRAY(t, s->tables->tables, s->tables->n_tables) {
                const SendRule *send = rule_send_to(&t->rule, s->destination);

                /* With "as", the operator may have chosen a partition on purpose. */
                if (send && !send->as_schema && !send->as_name)
                        *ARRAY_ADD(labels, n) = xstrdup(t->table->label);
        }
        *ARRAY_ADD(labels, n) = NULL;
        return labels;
}

/* The checkpoints of release 0.1.0 lack the columns' kinds, which decide how a sink compares a bound. */
static void complete_kinds(Table *table, const Table *prepared) {
        FOREACH_ARRAY(column, table->columns, table->n_columns) {
                const Column *known = column->id > 0 ? table_column_by_id(prepared, column->id) : NULL;

                if (known && streq(known->type, column->type)) {
                        column->kind = known->kind;
                        column->details = known->details;
                }
        }
}

/* Returns a PartitionsOutcome. */
static int meet_fates(PartitionSync *x, const PartitionTree *tree, Error *error) {
        _cleanup_(table_freep) Table *table = table_copy(x->table);
        Session *s = x->session;
        Sink *sink = s->applier.sink;
        bool any = !x->before;
        int r;

        FOREACH_ARRAY(p, tree->members, tree->n_members)
                any = any || p->fate != FATE_NONE;
        if (!any || !sink_has(sink, SINK_TABLES))
                return 0;

        _cleanup_(strv_freep) char **own_tables = x->before ? NULL : list_sent_tables(s);
        table_rename(table, table->schema, x->name);
        table->partitions = partition_tree_copy(tree);
        complete_kinds(table, prep_table_or_dropped(s->tables, table->id)->table);

        r = session_close_writers(s, error);
        if (r >= 0)
                r = loop_guard_begin_copy(&s->applier, error);
        if (r >= 0)
                r = sink->ops->ddl->alter(
                        sink,
                        &(Alteration){ALTER_PARTITIONS, &(SinkTableSpec){table, x->origin}, .objects = own_tables},
                        error);
        if (r >= 0 && !(r & PARTITIONS_IN_DOUBT))
                report_fates(x, tree, /* removed= */ true, "removed");
        if (r >= 0 && (r & PARTITIONS_ALTERED) && x->before)
                report_fates(x, tree, /* removed= */ false, "added");
        else if (r >= 0 && (r & PARTITIONS_ALTERED))
                buffer_puts(&x->report, "it got the source's partitions");
        return r;
}

static int remove_and_rename(PartitionSync *x, Error *error) {
        _cleanup_(partition_tree_freep) PartitionTree *tree = partition_tree_copy(x->before);
        _cleanup_free_ const Partition **matches = partition_tree_match(tree, x->now);

        for (size_t i = 1; i < tree->n_members; i++) {
                Partition *p = &tree->members[i];

                if (!matches[i] || !streq(p->name, matches[i]->name))
                        x->frees_table =
                                x->frees_table || find_sent_table(x->session, p->id) || name_is_needed(x->session, p);
                if (!matches[i] && matches[p->parent])
                        set_fate_of_lost(x, p);
                else if (matches[i] && !streq(p->name, matches[i]->name)) {
                        p->fate = FATE_RENAME;
                        p->new_name = xstrdup(matches[i]->name);
                }
        }
        return meet_fates(x, tree, error);
}

static int create_new(PartitionSync *x, Error *error) {
        _cleanup_(partition_tree_freep) PartitionTree *tree = partition_tree_copy(x->now);
        _cleanup_free_ const Partition **matches = partition_tree_match(tree, x->before);

        for (size_t i = 1; i < tree->n_members; i++)
                tree->members[i].fate = matches[i] ? FATE_NONE : FATE_CREATE;
        return meet_fates(x, tree, error);
}

/* Returns a PartitionsOutcome. */
static int follow_tree(PartitionSync *x, Error *error) {
        int removed = x->before ? remove_and_rename(x, error) : 0;
        int created = removed < 0 ? removed : create_new(x, error);

        return created < 0 ? created : removed | created;
}

static PartitionSync sync_of_entry(Session *s, const TableCheckpoint *entry, const PartitionTree *now) {
        const char *origin = prep_table_or_dropped(s->tables, entry->id)->rule.origin;

        return (PartitionSync){
                .session = s,
                .table = entry->table,
                .name = table_checkpoint_place(entry),
                .origin = origin && table_find_column(entry->table, origin) >= 0 ? origin : NULL,
                .before = entry->partitions,
                .now = now,
        };
}

static void record_tree(Session *s, TableCheckpoint *entry, const PartitionTree *tree) {
        partition_tree_free(checkpoints_change(&s->checkpoints, entry->id)->partitions);
        entry->partitions = partition_tree_copy(tree);
}

/* Whether, at POSITION in the stream, the rows within a lost partition's bounds are exactly those that it gave. That is
 * so because no change of a partition is sent before the tree that has it, and none of a lost one afterwards. But a
 * default partition can take over bounds without being new:
 *
 * - The destination may have got its tree early, and then has rows that the default partition has yet to give up.
 * - The extractor notices that a default partition has been affected only if the log has changes of that very one. */
static bool bounds_prove_rows(const PartitionTree *before, const PartitionTree *now, Position position) {
        _cleanup_free_ const Partition **matches = partition_tree_match(before, now);

        for (size_t i = 1; i < before->n_members; i++) {
                const Partition *p = &before->members[i], *fallback;

                if (p->bound.is_default && position < before->since)
                        return false;
                fallback = matches[i] ? NULL : partition_tree_default_of(before, p->parent);
                if (fallback && fallback->key.method != PARTITION_NONE && matches[fallback - before->members])
                        return false;
        }
        return true;
}

static bool has_lost_since(const PartitionTree *tree, const TableCheckpoint *entry, Position start) {
        return tree->departed_at > (entry->partitions ? entry->partitions->since : MAX(entry->copied, start));
}

static int copy_again(Session *s, const PrepTable *t, TableCheckpoint *entry, Error *error) {
        _cleanup_free_ char *why = schema_sync_describe_gap(t, "a partition was detached or dropped");

        return schema_sync_copy_again(s, entry, why, error);
}

int partition_sync_event(Session *s, const PrepTable *t, TableCheckpoint *entry, const Event *event, Error *error) {
        const Table *given = event->schema.table;
        /* If the destination has missed the tree, the prep file has that one or a later one. */
        const PartitionTree *now = (given ?: t->table)->partitions;
        uint64_t revision = given ? now->revision : event->schema.since;
        int r = 0;

        if (!now || (entry->partitions && entry->partitions->revision >= revision))
                return 0;

        _cleanup_(partition_sync_done) PartitionSync x = sync_of_entry(s, entry, now);
        bool is_in_order = x.before && now->revision == revision;
        bool has_lost =
                is_in_order ? partition_tree_has_lost(x.before, now) : has_lost_since(now, entry, s->record.start);

        /* A change log that is about to get a new copy first gets all the changes that the ring has. */
        if (has_lost && !t->rule.insert_only && entry->state != TABLE_TO_RECOPY) {
                r = session_close_writers(s, error);
                if (r >= 0 && is_in_order && bounds_prove_rows(x.before, now, MAX(event->position, entry->copied)))
                        r = choose_removal(s, t, entry->table, &x.removal, error);
                if (r < 0 || x.removal == REMOVAL_NONE)
                        return r < 0 ? r : copy_again(s, t, entry, error);
        }

        r = follow_tree(&x, error);
        if (r < 0)
                return r;

        schema_sync_report(s, entry->table, &x.report);
        record_tree(s, entry, now);
        if (x.frees_table) {
                s->snapshot_done = false;
                s->record.prep_usec = 0;
        }
        return r & PARTITIONS_IN_DOUBT ? copy_again(s, t, entry, error) : 0;
}

int partition_sync_before_copy(Session *s, const PrepTable *t, const TableCheckpoint *entry, const Mapping *mapping,
                               Error *error) {
        _cleanup_(partition_sync_done) PartitionSync x = {
                .session = s,
                .table = mapping->table,
                .name = mapping->table->name,
                .origin = mapping->spec.origin,
                .before = entry ? entry->partitions : NULL,
                .now = t->table->partitions,
        };
        int r;

        if (!x.now)
                return 0;

        r = partition_tree_has_lost(x.before, x.now) ? choose_removal(s, t, mapping->table, &x.removal, error) : 0;
        if (r >= 0)
                r = follow_tree(&x, error);
        if (r < 0)
                return r;

        schema_sync_report(s, mapping->table, &x.report);
        return x.frees_table;
}

void partition_sync_record(const Session *s, const PrepTable *t, TableCheckpoint *entry, Position copied) {
        const PartitionTree *tree = t->table->partitions;

        /* A table that is not copied may still get the changes of a partition that the prep file no longer has. */
        entry->partitions = partition_tree_free(entry->partitions);
        if (tree && !has_lost_since(tree, entry, MAX(copied, s->record.start)))
                entry->partitions = partition_tree_copy(tree);
}

bool partition_sync_has_lost(const PrepTable *t, const TableCheckpoint *entry) {
        return t->table->partitions && !t->rule.insert_only && has_lost_since(t->table->partitions, entry, 0);
}

bool partition_sync_is_behind(const PrepTable *t, const TableCheckpoint *entry) {
        const PartitionTree *now = t->table->partitions;

        return now && (!entry->partitions || entry->partitions->revision < now->revision);
}

int partition_sync_during_copy(Session *s, const PrepTable *t, TableCheckpoint *entry, Error *error) {
        const PartitionTree *now = t->table->partitions;

        if (!partition_sync_is_behind(t, entry))
                return 0;

        _cleanup_(partition_sync_done) PartitionSync x = sync_of_entry(s, entry, now);
        int r = follow_tree(&x, error);
        if (r < 0)
                return r;

        schema_sync_report(s, entry->table, &x.report);
        record_tree(s, entry, now);
        return 0;
}

bool partition_sync_holds(const Session *s, const PrepTable *t) {
        size_t i = 0;

        if (!sink_has(s->applier.sink, SINK_TABLES))
                return false;

        for (const TableCheckpoint *entry; (entry = checkpoints_next(&s->checkpoints, &i));) {
                const PrepTable *root = entry->partitions && !table_state_is_unsent(entry->state)
                                                ? find_sent_table(s, entry->id)
                                                : NULL;

                if (!root || root == t || !root->table->partitions ||
                    root->table->partitions->revision <= entry->partitions->revision)
                        continue;
                FOREACH_ARRAY(p, entry->partitions->members + 1, entry->partitions->n_members - 1)
                        if (p->id == t->table->id || has_name_of(p, t->table))
                                return true;
        }
        return false;
}

int partition_sync_create_missing(Session *s, uint64_t table_id, Error *error) {
        const TableCheckpoint *entry = checkpoints_find(&s->checkpoints, table_id);

        if (!entry || !entry->partitions || !prep_table_or_dropped(s->tables, table_id))
                return 0;

        _cleanup_(partition_sync_done) PartitionSync x = sync_of_entry(s, entry, entry->partitions);
        x.before = NULL;
        int r = create_new(&x, error);
        if (r < 0 || !(r & PARTITIONS_ALTERED)) {
                session_rollback(s);
                return MIN(r, 0);
        }

        s->checkpoints.dirty = true;
        r = session_commit(s, error);
        return r < 0 ? r : 1;
}
