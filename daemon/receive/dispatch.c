#include "receive/dispatch.h"

#include "base/strv.h"
#include "change/origin.h"

#define SCANNED_BYTES_MAX MIB
#define SCANNED_ROWS_MAX 1000000

/* A handler returns this, with the request marked bad or not all taken, instead of calling the driver. */
#define MALFORMED (-EPROTO)

struct OpenTable {
        OwnedSpec spec;
        SinkTable *table;
        uint64_t weight;
        uint64_t n_rollbacks; /* as it was when the table was opened; the next rollback invalidates the table */
};

static OpenTable *open_table_free(OpenTable *t) {
        owned_spec_done(&t->spec);
        return mfree(t);
}
DEFINE_CLEANUP(OpenTable *, open_table_free)

static void close_table(Dispatcher *c, size_t handle) {
        OpenTable *t = TAKE_PTR(c->tables[handle]);

        if (c->read_table == t && c->reading != READING_NOTHING)
                c->reading = READING_FAILED;
        c->sink->ops->close_table(c->sink, t->table);
        (void) share_set(&c->definitions, c->definitions.bytes - t->weight);
        open_table_free(t);
}

void dispatcher_done(Dispatcher *c) {
        for (size_t i = 0; i < c->n_tables; i++)
                if (c->tables[i])
                        close_table(c, i);
        sink_free(c->sink);
        free(c->tables);
        free(c->values);
        error_done(&c->spoiled_error);
        buffer_done(&c->fields);
        *c = (Dispatcher){};
}

static int refuse(Cursor *request) {
        request->bad = true;
        return MALFORMED;
}

static OpenTable *table_at(const Dispatcher *c, uint64_t handle) {
        return handle < c->n_tables ? c->tables[handle] : NULL;
}

static OpenTable *take_table(const Dispatcher *c, Cursor *request) {
        OpenTable *t = table_at(c, cursor_varint(request));

        return t && t->n_rollbacks == c->n_rollbacks ? t : NULL;
}

/* The receiver's configuration has then allowed the sender to make any object. */
static bool is_mirror(const Dispatcher *c) {
        return c->sink->spec.destination->mirror;
}

static int validate(const Dispatcher *c, Table *table, Error *error) {
        const DdlOps *ddl = c->sink->ops->ddl;

        return sink_has(c->sink, SINK_TABLES) && ddl->validate && !is_mirror(c) ? ddl->validate(c->sink, table, error)
                                                                                : 0;
}

static void unspoil(Dispatcher *c) {
        c->spoiled = 0;
        error_done(&c->spoiled_error);
}

static int serve_check(Dispatcher *c, Cursor *request, Error *error) {
        return c->sink->ops->check(c->sink, error);
}

static int serve_instance(Dispatcher *c, Cursor *request, Error *error) {
        ShortText instance = {};
        int r = c->sink->ops->origin->instance(c->sink, &instance, error);

        buffer_put_string(&c->fields, instance.s);
        return r;
}

static int serve_set_origin(Dispatcher *c, Cursor *request, Error *error) {
        _cleanup_free_ char *origin = origin_decode(request);

        if (!origin || !cursor_is_done(request) || c->sink->database_id == 0)
                return refuse(request);
        return c->sink->ops->origin->set(c->sink, origin, error);
}

static bool allows_mode(const Sink *sink, uint8_t mode) {
        if (mode == PROGRESS_SNAPSHOT)
                return sink->spec.read_only && sink_has(sink, SINK_TABLES);
        return mode < N_PROGRESS_MODES && !(progress_mode_claims(mode) && sink->spec.read_only);
}

static int serve_progress(Dispatcher *c, Cursor *request, Error *error) {
        _cleanup_(progress_done) Progress progress = {};
        uint8_t mode = cursor_u8(request);
        int r;

        if (!cursor_is_done(request) || !allows_mode(c->sink, mode))
                return refuse(request);

        r = progress_mode_claims(mode) ? c->take_over(c->userdata, /* joins= */ false, error) : 0;
        if (r >= 0)
                r = c->sink->ops->progress(c->sink, mode, &progress, error);
        if (progress_mode_claims(mode))
                c->claimed = r >= 0;
        if (r < 0)
                return r;

        progress_encode(&progress, &c->fields);
        id_encode(c->sink->claim_id, &c->fields);
        return 0;
}

static int serve_join(Dispatcher *c, Cursor *request, Error *error) {
        sd_id128_t claim_id = id_decode(request);
        int r = cursor_is_done(request) ? c->take_over(c->userdata, /* joins= */ true, error) : MALFORMED;

        return r < 0 ? r : c->sink->ops->join(c->sink, claim_id, error);
}

static int serve_inspect(Dispatcher *c, Cursor *request, Error *error) {
        _cleanup_(owned_spec_done) OwnedSpec s = {};
        int r;

        spec_decode(request, &s);
        sd_id128_t init_id = id_decode(request);
        r = cursor_is_done(request) ? validate(c, s.table, error) : MALFORMED;
        return r < 0 ? r : c->sink->ops->inspect(c->sink, &s.spec, init_id, error);
}

/* Estimates how many bytes the definition and the driver take for an open table. */
static uint64_t weigh(const Table *table, size_t encoded_bytes) {
        uint64_t weight = 2 * KIB + 2 * encoded_bytes + 512 * (table->n_columns + table->n_derived + table->n_types);

        FOREACH_ARRAY(type, table->types, table->n_types)
                weight += 128 * type->n_parts;
        return weight;
}

static int check_room(Dispatcher *c, uint64_t handle, uint64_t weight, Error *error) {
        if (handle >= OPEN_TABLES_MAX) {
                error_fill(error, -EINVAL, MSG_DESTINATION_TABLE,
                           "A receiver keeps at most %d tables of one sender open.", OPEN_TABLES_MAX);
                error_hint(error, "Spread the tables over several destinations.");
                return -EINVAL;
        }
        if (!share_set(&c->definitions, c->definitions.bytes + weight)) {
                error_fill(error, -ENOTCONN, MSG_DESTINATION_UNREACHABLE,
                           "The memory that all senders share has no room for another table.");
                error_hint(error, BUDGET_HINT);
                return -ENOTCONN;
        }
        return 0;
}

static int open_table(Dispatcher *c, Cursor *request, bool ahead, const SinkTable **ret, Error *error) {
        _cleanup_(open_table_freep) OpenTable *t = xnew0(OpenTable, 1);
        uint64_t handle = cursor_varint(request);
        size_t encoded_bytes = cursor_left(request);
        int r;

        spec_decode(request, &t->spec);
        bool create = !ahead && cursor_u8(request);
        if (!cursor_is_done(request) || (create && c->sink->spec.read_only) || table_at(c, handle))
                return refuse(request);

        t->weight = weigh(t->spec.table, encoded_bytes);
        t->n_rollbacks = c->n_rollbacks;
        r = check_room(c, handle, t->weight, error);
        if (r < 0)
                return r;

        r = validate(c, t->spec.table, error);
        if (r >= 0)
                r = c->sink->ops->open_table(c->sink, &t->spec.spec, create ? OPEN_OR_CREATE : OPEN_EXISTING, &t->table,
                                             error);
        if (r < 0) {
                (void) share_set(&c->definitions, c->definitions.bytes - t->weight);
                return r;
        }

        if (!c->values)
                c->values = xnew0(Value, 2 * (size_t) RULE_COLUMNS_MAX);
        while (c->n_tables <= handle)
                (void) ARRAY_ADD(c->tables, c->n_tables);
        *ret = t->table;
        c->tables[handle] = TAKE_PTR(t);
        return 0;
}

static int serve_open_table(Dispatcher *c, Cursor *request, Error *error) {
        const SinkTable *t;
        int r = open_table(c, request, /* ahead= */ false, &t, error);

        if (r < 0)
                return r;
        buffer_putc(&c->fields, t->exact);
        buffer_putc(&c->fields, t->ordered);
        buffer_putc(&c->fields, t->was_created);
        buffer_putc(&c->fields, t->has_other_unique);
        buffer_putc(&c->fields, t->has_derived);
        return 0;
}

static int serve_open_table_ahead(Dispatcher *c, Cursor *request, Error *error) {
        const SinkTable *t;
        int r = open_table(c, request, /* ahead= */ true, &t, error);

        /* A driver without SINK_SETS gets no merged changes, so the sender's guess about the table does not
         * matter. */
        if (r < 0 || !sink_has(c->sink, SINK_SETS) || (t->exact && !t->ordered))
                return r;
        return error_set(error, -EINVAL, MSG_DESTINATION_TABLE, "Table %s has triggers or columns of its own.",
                         t->spec.table->label);
}

static int serve_close_table(Dispatcher *c, Cursor *request, Error *error) {
        uint64_t handle = cursor_varint(request);

        if (!cursor_is_done(request))
                return MALFORMED;
        if (table_at(c, handle))
                close_table(c, handle);
        return 0;
}

static int serve_write(Dispatcher *c, Cursor *request, Error *error) {
        OpenTable *t = take_table(c, request);
        Transaction transaction;
        Change change;

        if (!t)
                return refuse(request);
        c->n_written++;
        change_decode(request, t->spec.table, c->values, &transaction, &change);
        return cursor_is_done(request) ? sink_write_change(c->sink, t->table, &change, error) : MALFORMED;
}

static int serve_write_set(Dispatcher *c, Cursor *request, Error *error) {
        OpenTable *t = take_table(c, request);
        _cleanup_free_ Cursor *rows = NULL;
        RowSet set;

        if (!t)
                return refuse(request);
        rows = set_decode(request, t->spec.table, c->values, &set);
        if (!rows || !cursor_is_done(request))
                return MALFORMED;
        c->n_written += set.n_rows;
        return sink_write_set(c->sink, t->table, &set, error);
}

static int serve_flush(Dispatcher *c, Cursor *request, Error *error) {
        return c->sink->ops->flush(c->sink, error);
}

static int serve_commit(Dispatcher *c, Cursor *request, Error *error) {
        _cleanup_(progress_done) Progress progress = {};
        int r;

        progress_decode(request, &progress);
        r = cursor_is_done(request) ? sink_commit_and_wait(c->sink, &progress, error) : MALFORMED;
        if (r < 0)
                return r;
        c->n_committed += c->n_written;
        c->n_written = 0;
        return 0;
}

static int serve_rollback(Dispatcher *c, Cursor *request, Error *error) {
        c->sink->ops->rollback(c->sink);
        c->n_written = 0;
        c->n_rollbacks++;
        c->reading = READING_NOTHING;
        unspoil(c);
        return 0;
}

static int serve_alter(Dispatcher *c, Cursor *request, Error *error) {
        _cleanup_(owned_alteration_done) OwnedAlteration a = {};
        int r;

        alteration_decode(request, &a);
        c->config->n_servers = cursor_varint(request);
        request->bad |=
                (a.alteration.kind == ALTER_DROP_TABLE || a.alteration.kind == ALTER_DROP_COLUMN) && !is_mirror(c);
        r = cursor_is_done(request) ? validate(c, a.spec.table, error) : MALFORMED;
        if (r >= 0)
                r = validate(c, a.parts, error);
        if (r >= 0)
                r = c->sink->ops->ddl->alter(c->sink, &a.alteration, error);

        _cleanup_(strv_freep) char **warnings = TAKE_PTR(c->sink->warnings);
        buffer_put_strv(&c->fields, warnings);
        buffer_put_strv(&c->fields, a.found_objects);
        return r;
}

static int serve_clear(Dispatcher *c, Cursor *request, Error *error) {
        _cleanup_(owned_spec_done) OwnedSpec s = {};
        int r;

        spec_decode(request, &s);
        bool keep_readers = cursor_u8(request);
        r = cursor_is_done(request) ? validate(c, s.table, error) : MALFORMED;
        return r < 0 ? r : c->sink->ops->ddl->clear(c->sink, &s.spec, keep_readers, error);
}

static int serve_set_savepoint(Dispatcher *c, Cursor *request, Error *error) {
        return c->sink->ops->savepoints->set(c->sink, error);
}

static int serve_rollback_to_savepoint(Dispatcher *c, Cursor *request, Error *error) {
        return c->sink->ops->savepoints->rollback_to(c->sink, error);
}

static int serve_list_objects(Dispatcher *c, Cursor *request, Error *error) {
        _cleanup_(strv_freep) char **schemas = cursor_strv(request);
        _cleanup_free_ char *refusal = cursor_string(request);
        _cleanup_(schema_objects_done) SchemaObjects objects = {};
        int r = cursor_is_done(request) ? c->sink->ops->mirror->list(c->sink, schemas, refusal, &objects, error)
                                        : MALFORMED;

        schema_objects_encode(&objects, &c->fields);
        return r;
}

static int serve_apply_object(Dispatcher *c, Cursor *request, Error *error) {
        _cleanup_(schema_object_done) SchemaObject object = {}, old = {};
        ObjectAction action = (ObjectAction) cursor_u8(request);

        request->bad |= action >= N_OBJECT_ACTIONS;
        if (object_action_needs_object(action))
                schema_object_decode(request, &object);
        if (object_action_needs_old(action))
                schema_object_decode(request, &old);
        if (!cursor_is_done(request))
                return MALFORMED;
        return c->sink->ops->mirror->apply(c->sink, action, object.key ? &object : NULL, old.key ? &old : NULL, error);
}

static int serve_own_objects(Dispatcher *c, Cursor *request, Error *error) {
        _cleanup_(schema_objects_done) SchemaObjects objects = {};

        schema_objects_decode(request, &objects);
        return cursor_is_done(request) ? c->sink->ops->mirror->own(c->sink, &objects, error) : MALFORMED;
}

static int serve_remedy(Dispatcher *c, Cursor *request, Error *error) {
        _cleanup_(strv_freep) char **requirements = cursor_strv(request), **remedies = NULL;
        int r = cursor_is_done(request) ? c->sink->ops->mirror->remedy(c->sink, requirements, &remedies, error)
                                        : MALFORMED;

        buffer_put_strv(&c->fields, remedies);
        return r;
}

static int serve_find_sequence(Dispatcher *c, Cursor *request, Error *error) {
        _cleanup_(owned_place_done) OwnedPlace p = {};
        SinkSequence found = {};
        int r;

        place_decode(request, &p);
        r = cursor_is_done(request) ? c->sink->ops->sequences->find(c->sink, &p.place, &found, error) : MALFORMED;
        if (r == SEQUENCE_FOUND)
                sequence_encode(&found, &c->fields);
        free(found.label);
        return r;
}

static int serve_set_sequence(Dispatcher *c, Cursor *request, Error *error) {
        _cleanup_(owned_place_done) OwnedPlace p = {};

        place_decode(request, &p);
        int64_t value = (int64_t) cursor_u64(request);
        bool used = cursor_u8(request);
        return cursor_is_done(request) ? c->sink->ops->sequences->set(c->sink, &p.place, value, used, error)
                                       : MALFORMED;
}

/* Notes that a read of T has begun with the result R, and is of the kind READING if that is no error. */
static int note_reading(Dispatcher *c, OpenTable *t, Reading reading, int r) {
        c->reading = r >= 0 ? reading : r == -EOPNOTSUPP ? READING_NOTHING : READING_FAILED;
        c->read_table = t;
        return r;
}

static int serve_has_rows(Dispatcher *c, Cursor *request, Error *error) {
        _cleanup_(owned_key_range_done) OwnedKeyRange keys = {};
        OpenTable *t = take_table(c, request);

        key_range_decode(request, &keys);
        if (!t || !cursor_is_done(request))
                return refuse(request);
        return note_reading(c, t, READING_NOTHING, c->sink->ops->scan->has_rows(c->sink, t->table, &keys.range, error));
}

static int serve_scan(Dispatcher *c, Cursor *request, Error *error) {
        _cleanup_(owned_key_range_done) OwnedKeyRange keys = {};
        OpenTable *t = take_table(c, request);
        HashRanges only = {};
        int r;

        key_range_decode(request, &keys);
        bool all = cursor_left(request) == 0;
        if (!all)
                ranges_decode(request, &only);
        if (!t || !cursor_is_done(request) || (!all && (!only.wanted || !c->sink->hash_kind.s[0])))
                return refuse(request);

        _cleanup_free_ Equivalence *equivalence = xnew0(Equivalence, t->spec.table->n_columns);
        r = c->sink->ops->scan->begin(c->sink, t->table, &keys.range, all ? NULL : &only, equivalence, error);
        FOREACH_ARRAY(l, equivalence, t->spec.table->n_columns)
                buffer_putc(&c->fields, (char) *l);
        return note_reading(c, t, READING_ROWS, r);
}

static int serve_scan_next(Dispatcher *c, Cursor *request, Error *error) {
        int n_rows = 0, r = 1;

        buffer_putc(&c->fields, false);
        while (r > 0 && n_rows < SCANNED_ROWS_MAX && c->fields.size < SCANNED_BYTES_MAX) {
                const Value *row;

                r = c->sink->ops->scan->next(c->sink, &row, error);
                if (r > 0) {
                        row_encode(row, c->read_table->spec.table->n_columns, &c->fields);
                        n_rows++;
                }
        }

        c->fields.data[0] = (char) (r == 0);
        c->reading = r < 0 ? READING_FAILED : r > 0 ? READING_ROWS : READING_NOTHING;
        return r < 0 ? r : n_rows;
}

static int serve_sum_begin(Dispatcher *c, Cursor *request, Error *error) {
        _cleanup_(owned_key_range_done) OwnedKeyRange keys = {};
        OpenTable *t = take_table(c, request);
        HashRanges ranges;
        int r;

        key_range_decode(request, &keys);
        ranges_decode(request, &ranges);
        if (!t || !cursor_is_done(request) || !c->sink->hash_kind.s[0])
                return refuse(request);

        c->n_ranges = ranges.n_ranges;
        r = c->sink->ops->scan->sum_begin(c->sink, t->table, &keys.range, &ranges, error);
        return note_reading(c, t, READING_SUMS, r);
}

static int serve_sum_end(Dispatcher *c, Cursor *request, Error *error) {
        _cleanup_free_ RangeSum *sums = xnew0(RangeSum, c->n_ranges);
        int r = c->sink->ops->scan->sum_end(c->sink, sums, c->n_ranges, error);

        FOREACH_ARRAY(range, sums, c->n_ranges) {
                buffer_put_varint(&c->fields, range->n_rows);
                buffer_put_u64(&c->fields, range->sum);
        }
        c->reading = r < 0 ? READING_FAILED : READING_NOTHING;
        return r;
}

enum {
        BARE = 1 << 0,     /* it has no fields */
        STREAMED = 1 << 1, /* it gets no answer */
        CHANGES = 1 << 2,  /* not allowed on a read_only connection */
        CLAIMED = 1 << 3,  /* a log of changes, which has no transactions, must have been claimed */
        ALWAYS = 1 << 4,   /* served even after a failure, and in the middle of a scan */
        MIRRORS = 1 << 5,  /* only for a destination with schema = "mirror" */
};

typedef struct Handler {
        int (*serve)(Dispatcher *c, Cursor *request, Error *error);
        unsigned flags;
        SinkFeatures feature;
        Reading reading; /* the kind of scan that must be in progress */
} Handler;

static const Handler handlers[N_CALLS] = {
        [CALL_CHECK] = {serve_check, BARE},
        [CALL_INSTANCE] = {serve_instance, BARE, SINK_ORIGIN},
        [CALL_SET_ORIGIN] = {serve_set_origin, STREAMED | CHANGES | ALWAYS, SINK_ORIGIN},
        [CALL_PROGRESS] = {serve_progress},
        [CALL_JOIN] = {serve_join, CHANGES, SINK_TABLES},
        [CALL_INSPECT] = {serve_inspect},
        [CALL_OPEN_TABLE] = {serve_open_table},
        [CALL_OPEN_TABLE_AHEAD] = {serve_open_table_ahead, STREAMED},
        [CALL_CLOSE_TABLE] = {serve_close_table, STREAMED | ALWAYS},
        [CALL_WRITE] = {serve_write, STREAMED | CHANGES | CLAIMED},
        [CALL_WRITE_SET] = {serve_write_set, STREAMED | CHANGES | CLAIMED, SINK_SETS},
        [CALL_FLUSH] = {serve_flush, BARE | CHANGES | CLAIMED},
        [CALL_COMMIT] = {serve_commit, CHANGES | CLAIMED},
        [CALL_ROLLBACK] = {serve_rollback, BARE | ALWAYS},
        [CALL_ALTER] = {serve_alter, CHANGES, SINK_TABLES},
        [CALL_CLEAR] = {serve_clear, CHANGES, SINK_TABLES},
        [CALL_SET_SAVEPOINT] = {serve_set_savepoint, BARE | STREAMED | CHANGES, SINK_SAVEPOINTS},
        [CALL_ROLLBACK_TO_SAVEPOINT] = {serve_rollback_to_savepoint, BARE | CHANGES, SINK_SAVEPOINTS},
        [CALL_FIND_SEQUENCE] = {serve_find_sequence, 0, SINK_SEQUENCES},
        [CALL_SET_SEQUENCE] = {serve_set_sequence, CHANGES, SINK_SEQUENCES},
        [CALL_LIST_OBJECTS] = {serve_list_objects, MIRRORS, SINK_TABLES},
        [CALL_APPLY_OBJECT] = {serve_apply_object, MIRRORS | CHANGES, SINK_TABLES},
        [CALL_OWN_OBJECTS] = {serve_own_objects, MIRRORS | CHANGES, SINK_ALL_OBJECTS},
        [CALL_REMEDY] = {serve_remedy, MIRRORS, SINK_ALL_OBJECTS},
        [CALL_HAS_ROWS] = {serve_has_rows, 0, SINK_TABLES},
        [CALL_SCAN] = {serve_scan, 0, SINK_TABLES},
        [CALL_SCAN_NEXT] = {serve_scan_next, BARE, SINK_TABLES, READING_ROWS},
        [CALL_SUM_BEGIN] = {serve_sum_begin, 0, SINK_TABLES},
        [CALL_SUM_END] = {serve_sum_end, BARE, SINK_TABLES, READING_SUMS},
};

static bool is_allowed(const Dispatcher *c, const Handler *h, const Cursor *request) {
        SinkFeatures features = c->sink->ops->features;

        return h->serve && (features & h->feature) == h->feature && !(h->flags & BARE && cursor_left(request) > 0) &&
               !(h->flags & CHANGES && c->sink->spec.read_only) && !(h->flags & MIRRORS && !is_mirror(c)) &&
               !(h->flags & CLAIMED && !c->claimed && !(features & SINK_TABLES));
}

static void put_failure(AnswerType type, int r, const Error *error, Buffer *answer) {
        buffer_putc(answer, (char) type);
        failure_encode(r, error, answer);
}

/* Answers a request that comes after a failed one. The request is dropped, and must never appear to have been
 * applied. */
static void serve_spoiled(Dispatcher *c, CallType type, Buffer *answer) {
        if (!(handlers[type].flags & STREAMED))
                put_failure(ANSWER_FAILED, c->spoiled, &c->spoiled_error, answer);

        if (type == CALL_FLUSH && c->flush_repairs)
                unspoil(c);
        c->flush_repairs = false;
        c->undo_repairs =
                c->undo_repairs && type != CALL_SET_SAVEPOINT && type != CALL_COMMIT && type != CALL_OPEN_TABLE_AHEAD;
}

int dispatcher_serve(Dispatcher *c, Cursor request, Buffer *answer) {
        _cleanup_(error_done) Error error = {};
        uint8_t type = cursor_u8(&request);
        const Handler *h = &handlers[type < N_CALLS ? type : 0];
        int r;

        if (!is_allowed(c, h, &request))
                return MALFORMED;

        if (type == CALL_ROLLBACK_TO_SAVEPOINT && c->undo_repairs)
                unspoil(c);
        if (c->spoiled < 0 && !(h->flags & ALWAYS)) {
                serve_spoiled(c, type, answer);
                return 0;
        }
        if (c->reading != h->reading && !(h->flags & ALWAYS))
                return MALFORMED;

        buffer_reset(&c->fields);
        r = h->serve(c, &request, &error);
        if (r == -ECANCELED || (r == MALFORMED && !cursor_is_done(&request)))
                return r;

        if (r >= 0 && !(h->flags & STREAMED)) {
                buffer_putc(answer, ANSWER_DONE);
                buffer_put_varint(answer, (uint64_t) r);
                buffer_put(answer, c->fields.data, c->fields.size);
        }
        if (r >= 0)
                return 0;

        put_failure(h->flags & STREAMED ? ANSWER_SPOILED : ANSWER_FAILED, r, &error, answer);
        if (h->flags & STREAMED || type == CALL_COMMIT) {
                c->spoiled = r;
                error_move(&c->spoiled_error, &error);
                c->flush_repairs = type == CALL_WRITE || type == CALL_WRITE_SET;
                c->undo_repairs = c->flush_repairs;
        }
        return 0;
}
