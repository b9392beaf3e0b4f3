#include "apply/loop_guard.h"

#include "apply/applier.h"
#include "base/strv.h"
#include "change/origin.h"

void loop_guard_done(LoopGuard *guard) {
        linkage_free(guard->linkage);
        free(guard->accepted);
        *guard = (LoopGuard){};
}

static bool is_current_origin(const LoopGuard *guard, const char *origin) {
        return guard->source_id == 0 || (guard->sink_is_told && streq_ptr(guard->accepted, origin));
}

/* A batch may hold transactions of several origins. Their changes are not merged with each other, because a change
 * that took on the origin of another could stop a later sender for a loop that does not exist. */
static int switch_origin(Applier *a, const char *origin, Error *error) {
        LoopGuard *guard = &a->loop_guard;
        _cleanup_free_ char *extended = origin_append(origin, guard->source_id, a->sink->spec.database);
        int r;

        guard->sink_is_told = false;
        r = applier_settle(a, error);
        if (r >= 0)
                r = a->sink->ops->origin->set(a->sink, extended, error);
        if (r < 0)
                return r;

        string_replace(&guard->accepted, xstrdup(origin));
        guard->sink_is_told = true;
        return 0;
}

int loop_guard_refresh(LoopGuard *guard, Error *error) {
        Linkage linkage;
        int r;

        if (!guard->linkage)
                return 0;
        r = linkage_read(guard->linkage, &linkage, error);
        if (r < 0)
                return r;

        uint64_t id = origin_database_id(linkage.source_id, linkage.database_id, linkage.clone_id);
        if (id != guard->source_id)
                guard->sink_is_told = false;
        guard->source_id = id;
        return 0;
}

int loop_guard_open(Applier *a, sd_id128_t init_id, Error *error) {
        int r;

        loop_guard_done(&a->loop_guard);
        if (a->sink->database_id == 0)
                return 0;

        r = linkage_open(a->sink->spec.server, init_id, /* writable= */ false, &a->loop_guard.linkage, error);
        return r < 0 ? r : loop_guard_begin_copy(a, error);
}

int loop_guard_begin_copy(Applier *a, Error *error) {
        int r = loop_guard_refresh(&a->loop_guard, error);

        return r < 0 || is_current_origin(&a->loop_guard, NULL) ? r : switch_origin(a, NULL, error);
}

/* RETURNS_TO is the destination's database, or NULL if the origin is merely too long to take another database. */
static int refuse_change(const Applier *a, const Change *change, const char *returns_to, Error *error) {
        const SinkSpec *spec = &a->sink->spec;
        const char *server = spec->server->name, *destination = spec->destination->name, *table = change->table->label;
        _cleanup_free_ char *path = origin_describe(change->origin);

        if (returns_to)
                error_fill(error, -ELOOP, MSG_REPLICATION_LOOP,
                           "Replication loop: a change to table %s in database %s (server %s) came from database %s, "
                           "and destination %s would write it back there.",
                           table, spec->database, server, returns_to, destination);
        else
                error_fill(error, -ELOOP, MSG_REPLICATION_LOOP,
                           "A change to table %s in database %s (server %s) has passed through more than %d databases, "
                           "so hde cannot rule out a loop by way of destination %s.",
                           table, spec->database, server, ORIGIN_DATABASES_MAX, destination);
        error_detail(
                error,
                "Its path was %s -> %s. It has not been written. If the destination is a separate database that only began as a physical clone, see \"Chains and loops\" in postgresql.md.",
                path, spec->database);
        error_hint(error,
                   "Replicate each row in one direction only. In \"tables\", stop sending %s from %s to %s, or leave "
                   "out such rows with \"where\". Then run: hdeprep && hdectl start %s:%s",
                   table, server, destination, server, destination);
        error_table(error, table);
        return -ELOOP;
}

int loop_guard_admit(Applier *a, const Change *change, Error *error) {
        if (is_current_origin(&a->loop_guard, change->origin))
                return 0;

        _cleanup_free_ char *returns_to = origin_find(change->origin, a->sink->database_id);
        if (returns_to || origin_length(change->origin) >= ORIGIN_DATABASES_MAX)
                return refuse_change(a, change, returns_to, error);
        return switch_origin(a, change->origin, error);
}
