/* The objects of both sides are matched by their keys, and each difference is one step. The steps are tried in the
 * order of their kinds, the drops first. A step can fail for want of a later one, so those that have failed are tried
 * again for as long as any succeeds. A step can also have side effects, as when an index goes with its parent. So the
 * destination is then listed again, until no step is left that works. */

#include "mirror/mirror.h"

#include "base/checksum.h"
#include "base/map.h"
#include "base/strv.h"
#include "base/wait.h"
#include "log/trace.h"

#define ROUNDS_MAX 8
/* How often a step is tried in one call while a lock is in its way. */
#define SETBACKS_MAX 4

typedef struct Step {
        ObjectAction action;
        const SchemaObject *object, *old;
        bool is_done;
        unsigned n_setbacks; /* it is given up at SETBACKS_MAX; failing for want of a later step is none */
        char *failure;
} Step;

typedef struct Plan {
        Sink *sink;
        const SchemaObjects *wanted;
        SchemaObjects present;
        Map wanted_by_key, present_by_key;
        Map wanted_tables, wanted_names; /* by their hashes; the names are those that an index could be in the way of */
        Map renamed;                     /* the present objects that a step renames, by their addresses in memory */
        Map made;                        /* the objects that this call has made, by their keys */
        char **requirements, **remedies;
        Map remedy_by_requirement;
        Step *steps;
        size_t n_steps;
} Plan;

static void plan_clear(Plan *p) {
        FOREACH_ARRAY(step, p->steps, p->n_steps)
                free(step->failure);
        p->steps = mfree(p->steps);
        p->n_steps = 0;
        schema_objects_done(&p->present);
        map_done(&p->present_by_key);
        map_done(&p->renamed);
}

static void plan_done(Plan *p) {
        plan_clear(p);
        map_done(&p->wanted_by_key);
        map_done(&p->wanted_tables);
        map_done(&p->wanted_names);
        map_done(&p->made);
        map_done(&p->remedy_by_requirement);
        strv_free(p->requirements);
        strv_free(p->remedies);
}

static uint64_t text_hash(const char *text) {
        return checksum(text, strlen(text), 0);
}

static const SchemaObject *find_by_key(const Map *map, const SchemaObject *like) {
        return map_get(map, text_hash(like->key));
}

int mirror_select(Source *source, const PrepServer *tables, const Sink *sink, Selection *ret, Error *error) {
        return selection_read(source, tables, sink->spec.destination, sink_has(sink, SINK_ALL_OBJECTS), ret, error);
}

int mirror_refuse_change_log(const DestinationConfig *destination, Error *error) {
        error_fill(error, -EINVAL, MSG_CONFIG,
                   "Destination %s is a log of changes, and cannot have schema = \"mirror\".", destination->name);
        error_hint(error, "Remove that setting. It is for databases.");
        return -EINVAL;
}

static int plan_open(Plan *p, Sink *sink, const Selection *selection, Error *error) {
        int r;

        *p = (Plan){sink, &selection->objects};
        FOREACH_ARRAY(object, p->wanted->all, p->wanted->n) {
                map_put(&p->wanted_by_key, text_hash(object->key), object);
                if (object->kind == OBJECT_TABLE && object->relation && !object->left_out)
                        map_put(&p->wanted_tables, text_hash(object->relation), object);
                if (object->name && !object->left_out && object->kind != OBJECT_NOT_NULL &&
                    object->kind != OBJECT_COMMENT)
                        map_put(&p->wanted_names, text_hash(object->name), object);
                STRV_FOREACH(requirement, object->left_out ? NULL : object->requirements)
                        if (!map_get(&p->remedy_by_requirement, text_hash(*requirement))) {
                                map_put(&p->remedy_by_requirement, text_hash(*requirement), "");
                                strv_add(&p->requirements, *requirement);
                        }
        }

        if (!p->requirements)
                return 0;

        r = sink->ops->mirror->remedy(sink, p->requirements, &p->remedies, error);
        for (size_t i = 0; r >= 0 && p->remedies && p->remedies[i] && p->requirements[i]; i++)
                map_put(&p->remedy_by_requirement, text_hash(p->requirements[i]), p->remedies[i]);
        return r;
}

static int list_present(Plan *p, char *const *schemas, const char *refusal, Error *error) {
        int r;

        plan_clear(p);
        r = p->sink->ops->mirror->list(p->sink, schemas, refusal, &p->present, error);
        FOREACH_ARRAY(old, p->present.all, p->present.n)
                map_put(&p->present_by_key, text_hash(old->key), old);
        return r;
}

static const char *find_remedy(const Plan *p, const SchemaObject *object) {
        STRV_FOREACH(requirement, object->requirements) {
                const char *remedy = map_get(&p->remedy_by_requirement, text_hash(*requirement));

                if (!isempty(remedy))
                        return remedy;
        }
        return NULL;
}

/* Another release may print the same object in another way. If an earlier call ended before it had recorded that way,
 * the object may have changed since, as when its table was renamed. */
static bool is_up_to_date(const Plan *p, const SchemaObject *object, const SchemaObject *old) {
        return streq(object->definition, old->definition) ||
               (old->made_from == schema_object_hash(object) &&
                (old->made_as == 0 ? map_get(&p->made, text_hash(object->key)) != NULL
                                   : old->made_as == schema_object_hash(old)));
}

static void add_step(Plan *p, ObjectAction action, const SchemaObject *object, const SchemaObject *old) {
        Step *step = ARRAY_ADD(p->steps, p->n_steps);
        const char *remedy = object && action != OBJECT_ADVANCE ? find_remedy(p, object) : NULL;

        *step = (Step){action, object, old};
        if (object && object->obstacle && action != OBJECT_RENAME)
                step->failure = xstrdup(object->obstacle);
        else if (action == OBJECT_REPLACE && old->other_owner)
                step->failure = xasprintf("it is mirrored from server %s too", old->other_owner);
        else if (remedy)
                step->failure = xasprintf("an administrator has to run this there: %s", remedy);
        step->n_setbacks = step->failure ? SETBACKS_MAX : 0;
}

static bool is_mirrored(const SchemaObject *object) {
        return !object->left_out && object->kind != OBJECT_TABLE;
}

/* Adds the renames. An index or a constraint that only has another name at the source is not built again. */
static void plan_renames(Plan *p, Map *ret_renamed_to) {
        _cleanup_(map_done) Map by_shape = {};

        FOREACH_ARRAY(old, p->present.all, p->present.n) {
                const SchemaObject *namesake = find_by_key(&p->wanted_by_key, old);

                if (old->shape && old->rename &&
                    (!namesake || (!namesake->left_out && !is_up_to_date(p, namesake, old))))
                        map_put(&by_shape, text_hash(old->shape), old);
        }
        FOREACH_ARRAY(object, p->wanted->all, p->wanted->n) {
                const SchemaObject *old =
                        is_mirrored(object) && object->shape ? map_get(&by_shape, text_hash(object->shape)) : NULL;

                if (!old || map_get(&p->renamed, (uintptr_t) old) || find_by_key(&p->present_by_key, object))
                        continue;
                map_put(&p->renamed, (uintptr_t) old, (void *) old);
                map_put(ret_renamed_to, (uintptr_t) object, (void *) old);
        }
}

/* The primary key that hde gives a new table is that of the replica identity, which need not be the source's. */
static bool is_hdes(const SchemaObject *old, const Map *tables_with_keys) {
        return old->made_from != 0 || (old->kind == OBJECT_PRIMARY_KEY && old->relation &&
                                       map_get(tables_with_keys, text_hash(old->relation)));
}

/* A table or a partition can outlast the source's, as in an archive. It keeps its row security and its indexes, and
 * loses only what ties it to other objects or has a name that is needed. */
static bool stays_with_its_table(const Plan *p, const SchemaObject *old) {
        if (!old->table || !old->relation || !sink_has(p->sink, SINK_ALL_OBJECTS) ||
            map_get(&p->wanted_tables, text_hash(old->relation)))
                return false;
        if (old->kind == OBJECT_TRIGGER)
                return startswith(old->key, "policy ");
        /* Dropping a partition's index would drop that of the whole table. */
        if (old->kind == OBJECT_PRIMARY_KEY || old->kind == OBJECT_CONSTRAINT || old->kind == OBJECT_INDEX)
                return !streq(old->relation, old->table) || !map_get(&p->wanted_names, text_hash(old->name ?: ""));
        return old->kind != OBJECT_DEFAULT && old->kind != OBJECT_FOREIGN_KEY;
}

static void plan_drops(Plan *p, bool primary_keys) {
        _cleanup_(map_done) Map tables_with_keys = {};

        FOREACH_ARRAY(object, p->wanted->all, p->wanted->n)
                if (is_mirrored(object) && object->is_unique && object->relation)
                        map_put(&tables_with_keys, text_hash(object->relation), object);

        for (size_t i = p->present.n; i > 0; i--) {
                const SchemaObject *old = &p->present.all[i - 1];

                if ((old->kind == OBJECT_PRIMARY_KEY) == primary_keys && old->drop && is_hdes(old, &tables_with_keys) &&
                    !find_by_key(&p->wanted_by_key, old) && !map_get(&p->renamed, (uintptr_t) old) &&
                    !old->other_owner && !stays_with_its_table(p, old))
                        add_step(p, OBJECT_DROP, NULL, old);
        }
}

static void plan_steps(Plan *p) {
        _cleanup_(map_done) Map renamed_to = {};

        plan_renames(p, &renamed_to);
        plan_drops(p, /* primary_keys= */ false);
        FOREACH_ARRAY(object, p->wanted->all, p->wanted->n)
                if (map_get(&renamed_to, (uintptr_t) object))
                        add_step(p, OBJECT_RENAME, object, map_get(&renamed_to, (uintptr_t) object));

        FOREACH_ARRAY(object, p->wanted->all, p->wanted->n) {
                const SchemaObject *old = find_by_key(&p->present_by_key, object);

                if (!is_mirrored(object) || map_get(&renamed_to, (uintptr_t) object))
                        continue;
                if (!old || map_get(&p->renamed, (uintptr_t) old))
                        add_step(p, OBJECT_CREATE, object, NULL);
                else if (!is_up_to_date(p, object, old))
                        add_step(p, OBJECT_REPLACE, object, old);
        }

        /* The sender finds rows by the key, so that goes only once its successor is there. */
        plan_drops(p, /* primary_keys= */ true);
}

/* The database's message says what is missing. Its detail may quote a row, which status must not show. */
static char *describe_failure(const Error *error) {
        const char *message = error->message ?: "it was refused", *colon = strstr(message, ": ");

        message = colon && startswith(message, "Cannot ") ? colon + 2 : message;
        return xstrndup(message, strlen(message) - (*message && message[strlen(message) - 1] == '.'));
}

/* Returns 1 if the step has succeeded. */
static int try_step(Plan *p, Step *step, Error *error) {
        int r = p->sink->ops->mirror->apply(p->sink, step->action, step->object, step->old, error);

        step->is_done = r >= 0;
        if (r >= 0 && step->object)
                map_put(&p->made, text_hash(step->object->key), "");
        if (r >= 0 || r == -ENOTCONN || r == -ECANCELED)
                return r < 0 ? r : 1;

        /* Building an index or validating a constraint may take hours, so it is not repeated if the rows refuse it. */
        step->n_setbacks += r == -ENOTUNIQ ? SETBACKS_MAX : r == -EBUSY;
        string_replace(&step->failure,
                       r == -EBUSY ? xstrdup("another session has a lock that it needs") : describe_failure(error));
        error_done(error);
        return 0;
}

/* Returns how many steps have succeeded. FAILED has the steps that are not worth another try, by their keys. */
static int take_steps(Plan *p, Map *failed, Error *error) {
        int n_done = 0;

        for (bool has_hope = true; has_hope;) {
                has_hope = false;
                FOREACH_ARRAY(step, p->steps, p->n_steps) {
                        uint64_t key = text_hash((step->object ?: step->old)->key);
                        unsigned n_setbacks = step->n_setbacks;

                        if (!step->failure && map_get(failed, key))
                                step->failure = xstrdup(map_get(failed, key));
                        if (step->is_done || n_setbacks >= SETBACKS_MAX || map_get(failed, key))
                                continue;

                        int r = wait_check();
                        if (r >= 0)
                                r = try_step(p, step, error);
                        if (r < 0)
                                return r;

                        n_done += r;
                        has_hope = has_hope || r > 0 || step->n_setbacks > n_setbacks;
                        if (!step->is_done && step->n_setbacks >= SETBACKS_MAX)
                                map_put(failed, key, xstrdup(step->failure));
                }
        }
        return n_done;
}

/* Indexes that trade names wait for each other. This gives one of them a passing name, from which the next round takes
 * it. Returns 1 if it has. */
static int break_circle_of_renames(Plan *p, Error *error) {
        _cleanup_(map_done) Map wanted_names = {};

        FOREACH_ARRAY(step, p->steps, p->n_steps)
                if (step->action == OBJECT_RENAME && !step->is_done && step->object->name)
                        map_put(&wanted_names, text_hash(step->object->name), step);

        FOREACH_ARRAY(step, p->steps, p->n_steps) {
                if (step->action != OBJECT_RENAME || step->is_done ||
                    !map_get(&wanted_names, text_hash(step->old->name ?: "")))
                        continue;

                _cleanup_free_ char *name = xasprintf("hde_%" PRIx64, text_hash(step->object->key));
                SchemaObject passing = *step->object;
                Step aside = {OBJECT_RENAME, &passing, step->old};

                passing.name = name;
                int r = try_step(p, &aside, error);
                free(aside.failure);
                if (r != 0)
                        return r;
        }
        return 0;
}

static void free_failures(Map *failed) {
        FOREACH_ARRAY(entry, failed->entries, failed->n_entries)
                free(entry->value);
        map_done(failed);
}

/* An object that is equal to the source's is taken over, except an extension that an administrator has made: nothing
 * shows who else uses that. One that differs and has another owner is given up, so that the last owner may change it.
 */
static int record_ownership(Plan *p, Error *error) {
        SchemaObjects owned = {};
        int r;

        FOREACH_ARRAY(old, p->present.all, p->present.n) {
                const SchemaObject *object = find_by_key(&p->wanted_by_key, old);
                bool is_current = object && is_mirrored(object) && is_up_to_date(p, object, old);
                bool may_take_over = old->kind != OBJECT_EXTENSION || old->other_owner;

                if ((is_current && may_take_over) || (old->made_from != 0 && !old->other_owner))
                        *ARRAY_ADD(owned.all, owned.n) = (SchemaObject){
                                .key = old->key,
                                .address = old->address,
                                .definition = "",
                                .made_from = is_current ? schema_object_hash(object) : old->made_from,
                                .made_as = is_current ? schema_object_hash(old) : old->made_as,
                        };
        }
        r = p->sink->ops->mirror->own(p->sink, &owned, error);
        free(owned.all);
        return r;
}

/* A sequence that cannot be advanced is no reason for alarm: the source's value may be a moment too old. */
static int advance_sequences(Plan *p, Error *error) {
        FOREACH_ARRAY(object, p->wanted->all, p->wanted->n) {
                const SchemaObject *old = object->advance ? find_by_key(&p->present_by_key, object) : NULL;
                Step step = {OBJECT_ADVANCE, object};

                if (!old || !is_mirrored(object) || streq_ptr(old->advance, object->advance))
                        continue;

                int r = try_step(p, &step, error);
                free(step.failure);
                if (r < 0)
                        return r;
        }
        return 0;
}

/* Properties are too many to list, and go with their objects anyway. */
static void report_left_out(const Plan *p, MirrorReport *report) {
        FOREACH_ARRAY(object, p->wanted->all, p->wanted->n)
                if (object->left_out && object->kind != OBJECT_NOT_NULL && object->kind != OBJECT_PROPERTY)
                        mirror_report_add(report, /* is_left_out= */ true, object->key, object->left_out);
}

static const char *const differences[N_OBJECT_ACTIONS] = {
        [OBJECT_CREATE] = "it is missing",
        [OBJECT_REPLACE] = "it differs from the source's",
        [OBJECT_RENAME] = "it has another name",
        [OBJECT_DROP] = "the source no longer has it",
};

static void report_steps(const Plan *p, MirrorReport *report) {
        FOREACH_ARRAY(step, p->steps, p->n_steps) {
                _cleanup_free_ char *reason =
                        xasprintf("%s%s%s", differences[step->action], step->failure ? ": " : "", step->failure ?: "");

                if (!step->is_done)
                        mirror_report_add(report, /* is_left_out= */ false, (step->object ?: step->old)->key, reason);
        }
}

int mirror_sync(Sink *sink, const Selection *selection, MirrorReport *report, Error *error) {
        _cleanup_(plan_done) Plan p = {};
        _cleanup_(free_failures) Map failed = {};
        int r = plan_open(&p, sink, selection, error);

        for (unsigned round = 1; r >= 0; round++) {
                r = list_present(&p, selection->schemas, NULL, error);
                if (r < 0)
                        return r;

                plan_steps(&p);
                r = round < ROUNDS_MAX ? take_steps(&p, &failed, error) : 0;
                if (r == 0 && round < ROUNDS_MAX - 1)
                        r = break_circle_of_renames(&p, error);
                /* Another server may have made the same object a moment ago, so look once more. */
                if (r < 0 || (r == 0 && (round > 1 || p.n_steps == 0)))
                        break;
                report->n_changed += (size_t) r;
        }
        if (r >= 0 && sink_has(sink, SINK_ALL_OBJECTS))
                r = record_ownership(&p, error);
        if (r >= 0)
                r = advance_sequences(&p, error);
        if (r < 0)
                return r;

        report_steps(&p, report);
        report_left_out(&p, report);
        return 0;
}

static int plan_make(Plan *p, Sink *sink, const Selection *selection, Error *error) {
        int r = plan_open(p, sink, selection, error);

        if (r >= 0)
                r = list_present(p, selection->schemas, NULL, error);
        if (r >= 0)
                plan_steps(p);
        return r;
}

int mirror_compare(Sink *sink, const Selection *selection, MirrorReport *report, Error *error) {
        _cleanup_(plan_done) Plan p = {};
        int r = plan_make(&p, sink, selection, error);

        if (r < 0)
                return r;

        report_steps(&p, report);
        return 0;
}

int mirror_check(Sink *sink, const Selection *selection, MirrorReport *report, Error *error) {
        _cleanup_(plan_done) Plan p = {};
        int r = plan_make(&p, sink, selection, error);

        if (r < 0)
                return r;

        STRV_FOREACH(remedy, p.remedies)
                if (!isempty(*remedy) && !strv_contains(report->remedies, *remedy))
                        strv_add(&report->remedies, *remedy);

        FOREACH_ARRAY(step, p.steps, p.n_steps)
                if (step->object && step->object->obstacle && !step->object->shape)
                        mirror_report_add(report, /* is_left_out= */ false, step->object->key, step->object->obstacle);
        report_left_out(&p, report);
        return 0;
}

static bool can_refuse_rows(const SchemaObject *old) {
        return old->drop && (old->kind == OBJECT_NOT_NULL || old->kind == OBJECT_CONSTRAINT ||
                             old->kind == OBJECT_INDEX || old->kind == OBJECT_PRIMARY_KEY);
}

/* The destination names the constraint that a row has violated, but not one whose function has failed. */
typedef enum Suspects {
        SUSPECTS_NAMED,
        SUSPECTS_STALE,           /* those of the table that the source no longer has */
        SUSPECTS_NAMED_ELSEWHERE, /* a table gets the constraints of the one that it inherits from */
        SUSPECTS_COMPUTED,        /* a function may need a table or a setting that only the source has */
        N_SUSPECTS,
} Suspects;

static bool names_a_constraint(const Plan *p) {
        FOREACH_ARRAY(old, p->present.all, p->present.n)
                if (old->has_refused)
                        return true;
        return false;
}

static bool calls_function(const Plan *p, const SchemaObject *object) {
        if (strstr(object->definition, "current_setting("))
                return true;

        FOREACH_ARRAY(need, object->needs, object->n_needs)
                FOREACH_ARRAY(other, p->wanted->all, need->object_id > 0 ? p->wanted->n : 0)
                        if (other->kind == OBJECT_FUNCTION && other->id == need->object_id)
                                return true;
        return false;
}

static bool is_in_the_way(const Plan *p, const SchemaObject *old, const char *table, Suspects suspects) {
        const SchemaObject *object = find_by_key(&p->wanted_by_key, old);
        bool is_of_table = !old->table || !table || streq(old->table, table);

        if (!can_refuse_rows(old) || (old->made_from == 0 && !(object && is_mirrored(object))))
                return false;
        if (suspects == SUSPECTS_NAMED)
                return old->has_refused && is_of_table;
        if (suspects == SUSPECTS_NAMED_ELSEWHERE)
                return old->has_refused && old->kind == OBJECT_CONSTRAINT;
        if (suspects == SUSPECTS_COMPUTED)
                return is_of_table && object && calls_function(p, object) && !names_a_constraint(p);
        return is_of_table && old->kind != OBJECT_PRIMARY_KEY && (!object || !is_up_to_date(p, object, old));
}

/* A table could not be made or altered. Something that the source has dropped may have its name, or depend on it. */
static int drop_stale_objects(Plan *p, Error *error) {
        _cleanup_(free_failures) Map failed = {};

        plan_drops(p, /* primary_keys= */ false);
        return take_steps(p, &failed, error);
}

int mirror_make_way(Sink *sink, const Selection *selection, const Error *refusal, Error *error) {
        const char *table = refusal->table;
        _cleanup_(plan_done) Plan p = {};
        int r = plan_open(&p, sink, selection, error), n_dropped = 0;

        if (r >= 0)
                r = list_present(&p, selection->schemas, refusal->message, error);

        if (r >= 0 && refusal->code == MSG_DESTINATION_TABLE)
                return drop_stale_objects(&p, error);

        for (Suspects suspects = 0; suspects < N_SUSPECTS && r >= 0 && n_dropped == 0; suspects++)
                FOREACH_ARRAY(old, p.present.all, p.present.n) {
                        Step step = {OBJECT_DROP, NULL, old};

                        if (r < 0 || !is_in_the_way(&p, old, table, suspects))
                                continue;

                        trace_event("mirror", "%s is in the way of a row", old->key);
                        do {
                                step.n_setbacks = 0;
                                r = try_step(&p, &step, error);
                        } while (r == 0 && step.n_setbacks == 1 && wait_check() >= 0);
                        n_dropped += r > 0;
                        free(step.failure);
                }
        return r < 0 ? r : n_dropped > 0;
}
