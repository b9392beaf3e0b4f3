#include "schema/prepare.h"

#include "base/strv.h"
#include "base/wait.h"
#include "change/partition.h"
#include "log/message.h"
#include "schema/diff.h"
#include "schema/mapping.h"
#include "schema/open_writers.h"
#include "schema/partition_history.h"
#include "server/provision.h"
#include "state/corruption_errors.h"
#include "state/linkage.h"
#include "state/retention.h"

void preparation_done(Preparation *p) {
        p->source = source_free(p->source);
        catalogue_done(&p->catalogue);
        prep_server_done(&p->tables);
}

bool prepare_wants_slot(const Config *config, const PrepServer *tables) {
        FOREACH_ARRAY(rule, tables->rules, tables->n_rules)
                if (config->follow_schema && !rule->exclude)
                        return true;
        return tables->n_tables > 0;
}

bool prepare_needs_workers(const Config *config, const ServerConfig *server, const PrepServer *tables) {
        return tables->n_tables > 0 || (prepare_wants_slot(config, tables) && provision_exists(server));
}

int prepare_load(const Config *config, Prep **ret, Error *error) {
        int r = prep_load(config, ret, error);

        if (r != -ENOENT && r != -EBADMSG)
                return r;
        *ret = xnew0(Prep, 1);
        return 0;
}

static bool load_copy(const ServerConfig *server, PrepServer *ret) {
        _cleanup_(server_status_freep) ServerStatus *status = NULL;

        return server_status_open(server, false, &status, NULL) >= 0 &&
               prep_copy_load(server, server_status_init_id(status), ret);
}

int prepare_compile(Preparation *p, const Config *config, const ServerConfig *server, PrepareMode mode,
                    ErrorList *problems) {
        _cleanup_(error_done) Error error = {};
        size_t first = problems->n_errors;
        int r;

        r = source_open(server, &p->source, &error);
        if (r >= 0 && mode >= PREPARE_CHECK)
                r = p->source->ops->check(p->source, problems, &error);
        if (r >= 0)
                r = table_selection_describe(config, p->source, NULL, &p->catalogue, &error);
        if (r < 0) {
                if (r != -ECANCELED)
                        error_move(error_list_add(problems), &error);
                return r;
        }

        _cleanup_(prep_server_done) PrepServer earlier = {};
        SelectionOptions options = {.need_rights = mode != PREPARE_SCRIPT,
                                    .earlier = p->has_same_ids && load_copy(server, &earlier) ? &earlier : NULL};
        if (mode != PREPARE_CHECK_ONLY)
                r = table_selection_compile(config, p->source, &p->catalogue, &options, &p->tables, problems);
        for (size_t i = first; i < problems->n_errors; i++)
                if (message_get(problems->errors[i].code)->exit_status != 0)
                        r = -EINVAL;
        return r;
}

bool prepare_makes_full(const Preparation *p, const PrepTable *t) {
        const SourceTable *now = catalogue_find(&p->catalogue, t->table->id);

        return now && now->can_become_full && t->table->identity == IDENTITY_FULL;
}

int prepare_publish_tables(Preparation *p, const PrepServer *wanted, bool keep_others, Buffer *script, Error *error) {
        _cleanup_free_ PublishedTable *tables = xnew0(PublishedTable, wanted->n_tables + p->catalogue.n_tables);
        size_t n = 0;

        FOREACH_ARRAY(t, wanted->tables, wanted->n_tables)
                tables[n++] = (PublishedTable){t->table, publication_of(&t->rule), prepare_makes_full(p, t)};
        FOREACH_ARRAY(t, p->catalogue.tables, p->catalogue.n_tables)
                if (keep_others && t->published != PUBLISH_NOTHING && !prep_table(wanted, t->table->id))
                        tables[n++] = (PublishedTable){t->table, t->published};
        return source_publish(p->source, tables, n, script, error);
}

int prepare_publish(Preparation *p, Buffer *script, Error *error) {
        return prepare_publish_tables(p, &p->tables, /* keep_others= */ false, script, error);
}

/* Reads the ring's synced end, and how far all destinations have been sent it. Zero where that is not known. */
static void find_passed(const ServerConfig *server, ExtractorRecord *ret_ring, Position *ret_sent) {
        _cleanup_(server_status_freep) ServerStatus *status = NULL;
        _cleanup_(retention_done) Retention holds = {};

        *ret_ring = (ExtractorRecord){};
        if (server_status_open(server, false, &status, NULL) >= 0 &&
            server_status_read_extractor(status, NULL, ret_ring, NULL) >= 0)
                (void) retention_read(&holds, server, status, NULL);
        *ret_sent = MIN(holds.oldest, ret_ring->position);
}

/* Takes over from BEFORE the definitions that the extractor may still need. */
static void keep_earlier_definitions(const Source *source, PrepTable *t, PrepTable *before, Position head,
                                     Position extracted) {
        _cleanup_free_ char *difference = schema_diff_describe(before->table, t->table);
        bool same = !difference && before->table->last_id == t->table->last_id;

        t->at = same ? before->at : head;
        if (same && t->since < head)
                t->table->revision = before->table->revision;

        /* If BEFORE was read while DDL was being committed, the log up to before->at may already have a later
         * definition. Those changes are then read between the definition before that and T's. */
        if (!same && !(before->n_earlier > 0 && extracted < before->at &&
                       source->ops->compare_fingerprints(before->fingerprint, t->fingerprint).was_being_altered))
                *ARRAY_ADD(before->earlier, before->n_earlier) = (EarlierTable){table_copy(before->table), before->at};

        for (size_t i = 0; i < before->n_earlier; i++)
                if (extracted < (i + 1 < before->n_earlier ? before->earlier[i + 1].at : t->at))
                        *ARRAY_ADD(t->earlier, t->n_earlier) = TAKE_STRUCT(before->earlier[i]);
}

/* Returns why an earlier copy of T lacks changes that the log will not deliver, or NULL if it lacks none. */
static const char *find_gap_cause(const Preparation *p, const PrepTable *t, const PrepServer *old) {
        const SourceTable *now = catalogue_find(&p->catalogue, t->table->id);
        const PrepTable *before = old ? prep_table(old, t->table->id) : NULL;

        /* Without OLD this is the first prep file, and a table that others have published has been in the log all
         * along. */
        if (!before && old)
                return GAP_BEFORE_JOINING;
        if (before && before->rule.insert_only && !t->rule.insert_only)
                return "its updates and deletes were left out while it was insertonly";
        if (now->published < publication_of(&t->rule))
                return "it was not published for a while";
        return before ? schema_diff_needs_copy(p->source, before, now) : NULL;
}

/* Given that the log lacks some of T's changes: whether those cannot have included a rewrite of its values. */
static bool has_kept_its_values(const Preparation *p, const PrepTable *t, const PrepTable *before) {
        const SourceTable *now = catalogue_find(&p->catalogue, t->table->id);
        HiddenChanges hidden = p->source->ops->compare_fingerprints(before->fingerprint, now->fingerprint);

        return before->rule.insert_only == t->rule.insert_only && !hidden.may_have_other_values &&
               streq_ptr(schema_diff_needs_copy(p->source, before, now), hidden.copy_cause);
}

/* A dropped table is kept until all destinations have had the event of its drop, since they need its rule. */
static void keep_dropped(Preparation *p, PrepServer *old, const ExtractorRecord *ring, Position sent) {
        FOREACH_ARRAY(t, old->dropped, old->n_dropped) {
                if (t->drop_announced == 0 && t->table->revision <= ring->schema_revision)
                        t->drop_announced = ring->schema_position;
                if (t->drop_announced == 0 || sent < t->drop_announced)
                        *ARRAY_ADD(p->tables.dropped, p->tables.n_dropped) = TAKE_STRUCT(*t);
        }

        FOREACH_ARRAY(t, old->tables, old->n_tables)
                if (!catalogue_find(&p->catalogue, t->table->id)) {
                        t->dropped = p->tables.position;
                        t->table->revision = p->tables.revision;
                        *ARRAY_ADD(p->tables.dropped, p->tables.n_dropped) = TAKE_STRUCT(*t);
                }
}

/* Returns whether the definitions are still those that were compiled. Updates the fingerprints of the unchanged
 * tables, which now show them published. With AFRESH no destination has rows yet, so changes that would only need a
 * new copy do not count. */
static int definitions_still_hold(Preparation *p, bool afresh, Error *error) {
        _cleanup_(catalogue_done) Catalogue later = {};
        bool all = true;
        int r;

        r = table_selection_describe(NULL, p->source, &p->tables, &later, error);
        if (r < 0)
                return r;

        FOREACH_ARRAY(t, p->tables.tables, p->tables.n_tables) {
                SourceTable *compiled = (SourceTable *) catalogue_find(&p->catalogue, t->table->id);
                const SourceTable *now = catalogue_find(&later, t->table->id);
                _cleanup_free_ char *difference = now ? schema_diff_describe(t->table, now->table) : NULL;

                if (!now || difference || now->table->last_id != t->table->last_id ||
                    (!afresh &&
                     (schema_diff_needs_copy(p->source, t, now) || !table_same_parents(t->table, now->table) ||
                      partition_tree_has_lost(t->table->partitions, now->table->partitions)))) {
                        all = false;
                        continue;
                }
                partition_tree_free(t->table->partitions);
                t->table->partitions = partition_tree_copy(now->table->partitions);
                string_replace(&t->fingerprint, xstrdup(now->fingerprint));
                string_replace(&compiled->fingerprint, xstrdup(now->fingerprint));
        }
        return all;
}

static int refuse_changing_tables(const Preparation *p, Error *error) {
        error_fill(error, -EAGAIN, MSG_COMMAND_FAILED, "The tables of %s keep changing while they are being prepared.",
                   p->source->server->name);
        error_hint(error, "Run hdeprep again once the migration has ended.");
        return -EAGAIN;
}

static bool has_other_entry(const PrepTable *before, const PrepTable *now) {
        return now->rule.name && !now->inherits_rule &&
               !(streq_ptr(before->rule.name, now->rule.name) && streq(before->rule.schema, now->rule.schema));
}

/* Whether a name in a `where` has passed to another column. */
static bool filters_other_column(const PrepTable *before, const PrepTable *now) {
        FOREACH_ARRAY(send, now->rule.sends, now->rule.n_sends) {
                _cleanup_(strv_freep) char **tested = NULL;

                if (send->where)
                        (void) filter_parse(send->where, &tested, NULL, NULL);
                STRV_FOREACH(name, tested) {
                        int i = table_find_column(before->table, *name), k = table_find_column(now->table, *name);

                        if (i >= 0 && k >= 0 && before->table->columns[i].id != now->table->columns[k].id)
                                return true;
                }
        }
        return false;
}

/* Sets the positions of T from what the earlier prep file OLD, which may be NULL, knows of it. LOST says that there
 * was such a file and it is gone, so that anything may have happened to the rows. */
static void set_table_positions(const Preparation *p, PrepTable *t, PrepServer *old, bool lost, Position extracted) {
        PrepTable *before = old ? (PrepTable *) prep_table(old, t->table->id) : NULL;
        const char *gap_cause = lost ? "the prep file was lost or put back" : find_gap_cause(p, t, old);
        Position head = p->tables.position;

        t->at = head;
        t->rewritten = before ? before->rewritten : 0;
        if (gap_cause && !(before && has_kept_its_values(p, t, before)))
                t->rewritten = head;
        if (gap_cause) {
                t->since = head;
                string_replace(&t->gap_cause, xstrdup(gap_cause));
                t->is_new = before ? before->is_new : old && old->rules_hash == p->tables.rules_hash;
        } else if (before) {
                t->since = before->since;
                string_replace(&t->gap_cause, xstrdup(before->gap_cause));
                t->is_new = before->is_new;
                schema_diff_keep_fills(t->table, before->table);
        }
        if (before && old->rules_hash == p->tables.rules_hash)
                t->took_entry = before->took_entry || has_other_entry(before, t) || filters_other_column(before, t);
        if (before)
                keep_earlier_definitions(p->source, t, before, head, extracted);
}

int prepare_keep_copy(const ServerConfig *server, const PrepServer *tables, Error *error) {
        _cleanup_(server_status_freep) ServerStatus *status = NULL;

        if (server_status_open(server, false, &status, NULL) < 0)
                return 0;
        return prep_copy_save(server, server_status_init_id(status), tables, error);
}

int prepare_finish(Preparation *p, Prep *prep, bool afresh, uint64_t init_usec, Error *error) {
        PrepServer *old = (PrepServer *) prep_server(prep, p->tables.name);
        _cleanup_(prep_server_done) PrepServer copy = {};
        const ServerConfig *server = p->source->server;
        ExtractorRecord ring;
        Position sent;
        SourceLog log;
        int r;

        /* With AFRESH, creating the new slot has already waited for all open transactions. */
        r = afresh ? 0 : open_writers_wait(p->source, &p->catalogue, &p->tables, old, error);
        if (r >= 0)
                r = p->source->ops->head(p->source, /* settled= */ true, 0, &log, error);
        if (r >= 0)
                r = definitions_still_hold(p, afresh, error);
        if (r < 0)
                return r;
        /* Changes up to the head will be read against these definitions. */
        if (r == 0 && !afresh)
                return refuse_changing_tables(p, error);

        uint64_t used_usec = linkage_prep_usec(server), old_usec = old ? MAX(old->time_usec, old->revision) : 0;

        /* A prep file of another initialisation describes another ring, and one that was restored from a backup is
         * out of date. Use the server's second copy instead. */
        if (afresh)
                old = NULL;
        else if (!old || old->init_usec != init_usec || old->time_usec < used_usec)
                old = load_copy(server, &copy) && copy.time_usec >= used_usec ? &copy : NULL;

        /* The times must say which came first even if the clock was set back. */
        p->tables.position = log.head;
        p->tables.init_usec = init_usec;
        p->tables.time_usec = wall_usec();
        p->tables.time_usec = MAX(p->tables.time_usec, MAX(used_usec + 1, init_usec));
        p->tables.time_usec = MAX(p->tables.time_usec, MAX(old_usec, MAX(copy.time_usec, copy.revision)) + 1);

        /* After a reattach, destinations may still have older definitions. */
        p->tables.revision = afresh && !provision_is_reattaching(server) ? 0 : p->tables.time_usec;

        find_passed(server, &ring, &sent);
        FOREACH_ARRAY(t, p->tables.tables, p->tables.n_tables) {
                const PrepTable *before = old ? prep_table(old, t->table->id) : NULL;

                if (before)
                        partition_history_prune(before->table, &ring);
                partition_history_continue(t->table, before ? before->table : NULL, &p->catalogue, p->tables.revision,
                                           log.head);
                t->table->revision = p->tables.revision;
                if (!afresh)
                        set_table_positions(p, t, old, !old && used_usec > 0, ring.position);
        }
        if (old)
                keep_dropped(p, old, &ring, sent);

        r = prepare_keep_copy(server, &p->tables, error);
        if (r >= 0)
                prep_put_server(prep, &p->tables);
        return r;
}

/* Refuses to create a ring for a server that has had one. The old ring may only be unmounted, and a new one would
 * silently skip the changes in between. */
static int check_never_had_ring(const ServerConfig *server, const Prep *prep, Error *error) {
        const PrepServer *before = prep_server(prep, server->name);
        _cleanup_free_ char *path = server_status_path(server);

        if (!provision_has_remains(server) && !(before && before->n_tables > 0))
                return 0;
        return server_file_damaged(server->name, path, "is missing", error);
}

static int provision_new_server(Preparation *p, const Config *config, Error *error) {
        _cleanup_(source_freep) Source *again = NULL;
        const ServerConfig *server = p->source->server;
        int r;

        r = server->borrows_slot ? 0 : source_has_slot(p->source, error);
        if (r > 0) {
                r = error_set(error, -EEXIST, MSG_NOT_INITIALISED,
                              "Source %s already has a slot %s, but %s holds no state for it.", server->name,
                              server->slot, server->folder);
                error_hint(error,
                           "If another installation uses it, give this server another name. If it is left over, "
                           "replace it with: hdectl reattach %s",
                           server->name);
        }
        if (r < 0)
                return r;

        r = provision_create(config, p->source, error);
        if (r < 0) {
                wait_resume();
                (void) source_open(server, &again, NULL);
                (void) provision_remove(server, again, NULL);
        }
        return r;
}

int prepare_stage(Preparation *p, const Config *config, Prep *prep, uint64_t init_usec, bool keep_others,
                  Error *error) {
        bool exists = provision_exists(p->source->server), afresh = !exists && prepare_wants_slot(config, &p->tables);
        int r;

        r = exists ? 0 : check_never_had_ring(p->source->server, prep, error);
        if (r >= 0 && (exists || afresh))
                r = prepare_publish_tables(p, &p->tables, keep_others, NULL, error);
        if (r == -EIO && definitions_still_hold(p, false, NULL) == 0)
                return refuse_changing_tables(p, error);
        if (r >= 0 && afresh)
                r = provision_new_server(p, config, error);
        return r < 0 ? r : prepare_finish(p, prep, afresh, init_usec, error);
}

int prepare_save(Preparation *p, const Config *config, uint64_t init_usec, bool keep_others, Error *error) {
        _cleanup_(prep_freep) Prep *prep = NULL;
        int r;

        r = prepare_load(config, &prep, error);
        if (r >= 0)
                r = prepare_stage(p, config, prep, init_usec, keep_others, error);
        return r < 0 ? r : prep_save(config, prep, error);
}
