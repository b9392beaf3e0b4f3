/* The catalogue shows DDL only after the fact, and the WAL shows only that a table is described again. The two are
 * brought into order in four ways.
 *
 * - Each change gets the definition that it was made under; see relation_cache.h. If the WAL has described its table
 *   again since the last poll, the change is held back until the caller has seen the table as it is now.
 * - A change of a table whose rows were rewritten must not reach a destination before the news of that. So until the
 *   stream has passed the rewrite, each transaction that changes the table begins with a SCHEMA_GAP. So does the first
 *   one after that, unless the announcement has come before it.
 * - A partition's changes must not reach a destination before the news of that partition, nor after the news that it
 *   has left. So a table's latest partitions are given before its next change, however far behind the stream is, and
 * the remaining changes of those that have left are dropped. Only an insertonly table, which keeps their rows, gets
 * them.
 * - Everything else follows in an announcement, once the caller has passed a new revision to pg_expect(). It gives the
 *   gaps, drops, partitions and whole definitions that are new. It must come after all that any destination may already
 * have, even from an extractor that lost the end of its ring. So the driver commits an empty message at the source, and
 * puts the announcement into the first transaction after that, which is usually the message's own. */

#include "source/postgresql/schema_events.h"

#include "base/strv.h"
#include "source/postgresql/driver.h"

void pg_expect(Source *s, const PrepServer *known) {
        PgSource *p = pg_source(s);

        if (!p->known || p->known->revision != known->revision) {
                p->events.marked = 0;
                p->events.announcing = false;
        }
        p->known = known;
        p->poll.has_sum = false;
        partition_index_fill(&p->partitions, known);
        relation_cache_clear(&p->relations);
}

int pg_start(Source *s, ResumeToken *token, SourceStart *start, Error *error) {
        PgSource *p = pg_source(s);

        /* Nothing tells which definitions an earlier stream has given with its changes. */
        p->events = (SchemaEvents){.replay_end = start->after,
                                   .announced = start->schema_revision,
                                   .announce_all = p->known && p->known->revision > start->schema_revision};
        relation_cache_clear(&p->relations);
        return pg_stream_start(p, token, start, error);
}

void pg_stop(Source *s) {
        PgSource *p = pg_source(s);

        pg_stream_stop(p);
        catalogue_done(&p->events.polled_table);
}

static int give_schema_change(const SchemaEvents *events, SchemaChange schema, SourceEvent *ret) {
        *ret = (SourceEvent){.event = {EVENT_SCHEMA, .change.transaction = events->transaction, .schema = schema}};
        return 1;
}

static int give_gap(const SchemaEvents *events, const PrepTable *t, SourceEvent *ret) {
        return give_schema_change(
                events, (SchemaChange){SCHEMA_GAP, t->table->id, .since = t->since, .cause = t->gap_cause}, ret);
}

static bool has_new_partitions(const SchemaEvents *events, const PrepTable *t) {
        return t->table->partitions && t->table->partitions->revision > events->announced;
}

static int give_partitions(const SchemaEvents *events, const PrepTable *t, SourceEvent *ret) {
        return give_schema_change(events, (SchemaChange){SCHEMA_PARTITIONS, t->table->id, t->table}, ret);
}

static bool announcement_is_due(const PgSource *p) {
        return p->known && (p->known->revision > p->events.announced || p->events.announce_all);
}

static int make_room_for_announcement(PgSource *p, Error *error) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        int r;

        r = pg_query(p->control, "SELECT pg_logical_emit_message(true, '" PG_MESSAGE_PREFIX "', '')", "mark the log",
                     &result, error);
        if (r >= 0)
                p->events.marked = pg_parse_position(PQgetvalue(result, 0, 0));
        return r;
}

/* Gives the announcement's next event, or returns 0 at its end. The gaps come first, so that no destination alters a
 * table that it is about to copy again. The drops come before another table can take a dropped one's name. */
static int continue_announcement(PgSource *p, SourceEvent *ret) {
        const PrepServer *known = p->known;
        SchemaEvents *events = &p->events;
        size_t first_drop = known->n_tables, first_definition = first_drop + known->n_dropped,
               first_tree = first_definition + known->n_tables;

        while (events->n_considered < first_tree) {
                size_t i = events->n_considered++;
                const PrepTable *t = i < first_drop         ? &known->tables[i]
                                     : i < first_definition ? &known->dropped[i - first_drop]
                                                            : &known->tables[i - first_definition];
                bool is_new = t->table->revision > events->announced;

                if (i < first_drop && is_new && t->since > 0)
                        return give_gap(events, t, ret);
                if (i >= first_drop && i < first_definition && is_new)
                        return give_schema_change(events, (SchemaChange){SCHEMA_DROPPED, t->table->id}, ret);
                if (i >= first_definition && (is_new || events->announce_all))
                        return give_schema_change(events, (SchemaChange){SCHEMA_DEFINED, t->table->id, t->table}, ret);
        }
        while (events->n_considered < first_tree + known->n_tables) {
                const PrepTable *t = &known->tables[events->n_considered++ - first_tree];

                if (has_new_partitions(events, t))
                        return give_partitions(events, t, ret);
        }

        events->announced = known->revision;
        events->marked = 0;
        events->announcing = events->announce_all = false;
        events->ends_with_commit = true;
        return 0;
}

static int give_doubt(const SchemaEvents *events, Doubt doubt, SourceEvent *ret) {
        *ret = (SourceEvent){.event = {EVENT_DOUBT, .change = events->held.change}, .doubt = doubt};
        return 1;
}

static int give_withheld(const SchemaEvents *events, const char *cause, SourceEvent *ret) {
        (void) give_schema_change(events,
                                  (SchemaChange){SCHEMA_WITHHELD, events->held.change.table->id, .cause = cause}, ret);
        ret->event.change.origin = events->held.change.origin;
        return 1;
}

/* Returns NULL unless the held change is in a known partition of its table. */
static const KnownPartition *find_partition(const PgSource *p) {
        const Change *change = &p->events.held.change;
        const KnownPartition *known =
                p->partition > 0 ? partition_index_find(&p->partitions, p->partition, change->transaction->position)
                                 : NULL;

        return known && known->root->table->id == change->table->id ? known : NULL;
}

static bool fits_types(const CachedRelation *relation, const Change *change) {
        return !relation->typed || typed_columns_fit(relation->typed, change, relation->from);
}

/* Returns 1 if the change may have been written under a form of its types that the prep file lacks. */
static int may_have_other_types(PgSource *p, const Change *change, Error *error) {
        CachedRelation *relation = relation_cache_find(&p->relations, p->known, change);
        int r;

        if (relation->types_polled == change->transaction->position)
                return 0;

        r = !fits_types(relation, change) ? 0
            : relation->asks_for_types
                    ? type_guard_check(&p->relations.types, p->control, p->known, change->transaction, error)
                    : 1;
        if (r == 0)
                relation->types_polled = change->transaction->position;
        return r < 0 ? r : r == 0;
}

/* The WAL describes a table again after any DDL on it, even DDL that leaves its columns as they were. A TRUNCATE of
 * several tables describes them all before its first change. */
static int poll_table(PgSource *p, SourceEvent *ret, Error *error) {
        SchemaEvents *events = &p->events;
        const Change *change = &events->held.change;
        const PrepTable *t = prep_table(p->known, change->table->id);
        int r;

        if (!t || catalogue_poll_covers(&p->poll, change->transaction))
                return 0;
        /* The prep file has seen all DDL before its position, except that of a commit which was not visible yet. Such a
         * commit may also have left another partition's bounds to the default one. */
        const KnownPartition *partition = find_partition(p);
        if (change->transaction->position <= p->known->position && !pg_fingerprint_is_being_altered(t->fingerprint) &&
            !(partition && partition->member && partition->member->bound.is_default))
                return 0;

        r = events->held_was_described || change->op == OP_TRUNCATE ? 1 : may_have_other_types(p, change, error);
        if (r <= 0)
                return r;

        catalogue_done(&events->polled_table);
        r = pg_poll_table(p, change, &events->polled_table, error);
        if (r < 0)
                return r;

        (void) give_doubt(events, DOUBT_ALTERED, ret);
        ret->present = catalogue_find(&events->polled_table, change->table->id);
        return 1;
}

/* If the change's partition is not known, it was created and dropped between two polls, and its rows with it. An
 * insertonly table keeps those rows. */
static int check_partition(PgSource *p, SourceEvent *ret, Error *error) {
        _cleanup_(catalogue_done) Catalogue present = {};
        const SchemaEvents *events = &p->events;
        const PrepTable *t = events->held_was_described && p->partition > 0
                                     ? prep_table(p->known, events->held.change.table->id)
                                     : NULL;

        if (!t || find_partition(p) || pg_fingerprint_has_partition(t->fingerprint, p->partition))
                return 0;

        int r = t->rule.insert_only ? pg_describe_table(p, p->partition, &present, error) : 0;
        if (r < 0 || (t->rule.insert_only && (present.n_tables == 0 || !present.tables[0].parent)))
                return r;
        return give_withheld(events, "a partition was created and dropped again", ret);
}

/* Returns why the change cannot be delivered as it is, or NULL. */
static const char *find_withholding_cause(const SchemaEvents *events, const CachedRelation *relation,
                                          const KnownPartition *partition, bool finds_row) {
        const Event *held = &events->held;

        if (held->type == EVENT_SCHEMA)
                return held->schema.cause;
        if (relation->has_condition)
                return "it has changed, and only the source can tell its extension's rows from the user's";
        if (relation->ambiguous || (partition && events->held_was_described && relation->known->dropped == 0 &&
                                    !partition_order_holds(partition, relation)))
                return "rows were written between two changes of its definition, which cannot be told apart";
        if (!fits_types(relation, &held->change))
                return "rows were written under an earlier form of one of its types";
        return relation->unfindable && finds_row ? "a column that identified its rows was dropped" : NULL;
}

/* One gap after `since` is enough: a destination that starts past that transaction has a usable copy. */
static bool gap_is_due(const SchemaEvents *events, const CachedRelation *relation, Position position) {
        const PrepTable *t = relation->known;

        if (t->since == 0 || t->dropped > 0)
                return false;
        if (position <= t->since)
                return relation->gap_given != position;
        return t->table->revision > events->announced && relation->gap_given <= t->since;
}

/* A destination may be past the transaction that first gave the partitions, if the extractor has lost the end of its
 * ring. So each transaction repeats their revision until they have been announced. Returns 0 if nothing is due. */
static int give_partitions_if_due(SchemaEvents *events, CachedRelation *relation, SourceEvent *ret) {
        Position position = events->transaction->position;
        const PrepTable *t = relation->known;
        bool is_first = relation->partitions_given == 0;

        if (!has_new_partitions(events, t) || relation->partitions_given == position)
                return 0;

        relation->partitions_given = position;
        if (is_first)
                return give_partitions(events, t, ret);
        return give_schema_change(
                events, (SchemaChange){SCHEMA_PARTITIONS_AGAIN, t->table->id, .since = t->table->partitions->revision},
                ret);
}

/* Gives the held change, or an event that has to come first. Returns 0 if the change is dropped. */
static int complete_change(PgSource *p, SourceEvent *ret) {
        SchemaEvents *events = &p->events;
        Change *change = &events->held.change;
        Position position = change->transaction->position;
        CachedRelation *relation = relation_cache_find(&p->relations, p->known, change);
        bool finds_row = change->op == OP_UPDATE || change->op == OP_DELETE;
        const KnownPartition *partition = find_partition(p);
        const PrepTable *t = relation->known;

        if (partition && !partition->member && !t->rule.insert_only) {
                events->step = STEP_NONE;
                return 0;
        }
        if (relation->difference) {
                (void) give_doubt(events, DOUBT_UNKNOWN_DEFINITION, ret);
                ret->difference = relation->difference;
                return 1;
        }

        bool wanted = t && !(t->rule.insert_only && finds_row);
        if (!wanted && !events->doubted_unwanted) {
                events->doubted_unwanted = true;
                return give_doubt(events, DOUBT_UNWANTED, ret);
        }
        if (wanted && gap_is_due(events, relation, position)) {
                relation->gap_given = position;
                return give_gap(events, t, ret);
        }
        if (wanted && give_partitions_if_due(events, relation, ret))
                return 1;

        events->step = STEP_NONE;
        if (!wanted)
                return 0;

        const char *cause = find_withholding_cause(events, relation, partition, finds_row);
        if (cause && relation->withheld_given == position)
                return 0;
        if (cause) {
                relation->withheld_given = position;
                return give_withheld(events, cause, ret);
        }

        /* The announcement of the table's own revision puts such a definition right, unless the table has had another
         * name, which a destination may have had to take away from a third table. */
        if (relation->is_outdated &&
            (t->table->revision <= events->announced || !streq(relation->table->label, t->table->label)))
                events->announce_all = true;

        relation_cache_complete(&p->relations, relation, change);
        *ret = (SourceEvent){.event = events->held};
        return 1;
}

static int advance_held_change(PgSource *p, SourceEvent *ret, Error *error) {
        switch (p->events.step) {
        case STEP_POLL_TABLE:
                p->events.step = STEP_CHECK_PARTITION;
                return poll_table(p, ret, error);
        case STEP_CHECK_PARTITION:
                p->events.step = STEP_COMPLETE;
                return check_partition(p, ret, error);
        default:
                return complete_change(p, ret);
        }
}

static bool has_types_to_guard(PgSource *p, const Change *change) {
        const CachedRelation *relation = relation_cache_find(&p->relations, p->known, change);

        return relation->typed || relation->asks_for_types;
}

/* Takes an event of the WAL. Returns 1 if the caller gets it as it is, and 0 if it is held. */
static int take_event(PgSource *p, SourceEvent *ret) {
        SchemaEvents *events = &p->events;
        const Event *event = &ret->event;

        switch (event->type) {
        case EVENT_BEGIN:
                events->transaction = event->change.transaction;
                events->replaying = events->transaction->position <= events->replay_end;
                events->announcing = events->marked > 0 && events->transaction->position > events->marked;
                events->n_considered = 0;
                events->doubted_unwanted = events->ends_with_commit = false;
                return 1;
        case EVENT_COMMIT:
                ret->schema_revision = events->ends_with_commit ? events->announced : 0;
                return 1;
        case EVENT_CHANGE:
        case EVENT_SCHEMA:
                if (!p->known || events->replaying)
                        return 1;
                events->held = *event;
                if (event->change.op != OP_TRUNCATE)
                        partition_index_attribute(&p->partitions, &p->definitions, &events->held.change, &p->partition);
                events->held_was_described = p->has_described;
                events->step =
                        p->has_described || event->change.op == OP_TRUNCATE || has_types_to_guard(p, &event->change)
                                ? STEP_POLL_TABLE
                                : STEP_COMPLETE;
                p->has_described = false;
                return 0;
        default:
                return 1;
        }
}

int pg_next(Source *s, uint64_t until_usec, SourceEvent *ret, Error *error) {
        PgSource *p = pg_source(s);
        SchemaEvents *events = &p->events;
        int r = events->marked == 0 && announcement_is_due(p) ? make_room_for_announcement(p, error) : 0;

        while (r == 0) {
                if (events->announcing)
                        r = continue_announcement(p, ret);
                else if (events->step != STEP_NONE)
                        r = advance_held_change(p, ret, error);
                else {
                        ret->token = NULL;
                        r = pg_stream_next(p, until_usec, &ret->event, error);
                        if (r <= 0)
                                return r;
                        r = take_event(p, ret);
                }
        }
        return r;
}
