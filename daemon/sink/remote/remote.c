/* The destination hde://HOST[:PORT]/DEST. Each call is carried to a receiver, which makes it on the real driver. */

#include "base/strv.h"
#include "sink/remote/exchange.h"

extern const SinkOps remote_sink;

typedef struct RemoteSink {
        Sink base;
        SinkOps ops; /* remote_sink, with the features of the receiver's driver */
        Exchange exchange;

        uint64_t n_handles; /* that were ever given out */
        uint64_t *free_handles;
        size_t n_free_handles;

        /* The rows of a scan come many at a time. */
        Buffer scanned;
        Cursor unread;
        size_t n_unread, n_columns;
        bool scan_ends; /* with those */
        Value *row;
} RemoteSink;

typedef struct RemoteTable {
        SinkTable base;
        uint64_t handle;
} RemoteTable;

static Exchange *exchange_of(Sink *sink) {
        return &((RemoteSink *) sink)->exchange;
}

/* The receiver's name for the destination, or NULL. */
static const char *parse_url(const Endpoint *endpoint, Address *ret) {
        const char *rest = startswith(endpoint->url, "hde://"), *slash = rest ? strchr(rest, '/') : NULL;

        if (!slash || !address_parse(rest, (size_t) (slash - rest), ret) || ret->port == 0 || !name_is_valid(slash + 1))
                return NULL;
        return slash + 1;
}

static void remote_check_config(const DestinationConfig *destination, ErrorList *problems) {
        const Endpoint *endpoint = &destination->endpoint;
        Address address;

        if (parse_url(endpoint, &address))
                return;

        Error *error = error_list_add(problems);
        error_fill(error, -EINVAL, MSG_CONFIG, "%s: the url of %s is malformed.", endpoint->location, endpoint->name);
        error_hint(error, "Write hde://HOST/DEST or hde://HOST:PORT/DEST, where DEST is the destination's name in the "
                          "receiver's configuration. An IPv6 address goes in brackets.");
}

static Sink *remote_free(Sink *sink) {
        RemoteSink *s = (RemoteSink *) sink;

        exchange_done(&s->exchange);
        buffer_done(&s->scanned);
        free(s->row);
        free(s->free_handles);
        return mfree(s);
}

static int remote_open(const SinkSpec *spec, Sink **ret, Error *error) {
        RemoteSink *s = xnew0(RemoteSink, 1);
        _cleanup_(sink_freep) Sink *sink = &s->base;
        Address address;
        const char *target = parse_url(&spec->destination->endpoint, &address);
        Cursor answer;
        int features, r;

        assert(target);

        *s = (RemoteSink){.base = {&s->ops, *spec}, .ops = remote_sink};
        features = exchange_open(&s->exchange, &s->base.spec, &address, target, &answer, error);
        if (features < 0)
                return features;

        _cleanup_free_ char *hash_kind = cursor_required_string(&answer);
        answer.bad |= strlen(hash_kind) >= sizeof s->base.hash_kind.s || (hash_kind[0] && !(features & SINK_TABLES));
        s->base.database_id = cursor_u64(&answer);
        answer.bad |= s->base.database_id != 0 && !(features & SINK_ORIGIN);
        r = exchange_check_answer(&s->exchange, &answer, error);
        if (r < 0)
                return r;

        memcpy(s->base.hash_kind.s, hash_kind, strlen(hash_kind));
        s->ops.features = ((SinkFeatures) features & RELAYED_FEATURES) | SINK_PIPELINED;

        *ret = TAKE_PTR(sink);
        return 0;
}

static int remote_check(Sink *sink, Error *error) {
        Exchange *x = exchange_of(sink);

        exchange_begin(x, CALL_CHECK);
        return exchange_call(x, NULL, error);
}

static int remote_instance(Sink *sink, ShortText *ret, Error *error) {
        Exchange *x = exchange_of(sink);
        Cursor answer;
        int has_readers, r;

        exchange_begin(x, CALL_INSTANCE);
        has_readers = exchange_call(x, &answer, error);
        if (has_readers < 0)
                return has_readers;

        _cleanup_free_ char *text = cursor_required_string(&answer);
        answer.bad |= strlen(text) >= sizeof ret->s;
        r = exchange_check_answer(x, &answer, error);
        if (r < 0)
                return r;

        memcpy(ret->s, text, strlen(text) + 1);
        return has_readers;
}

static int remote_set_origin(Sink *sink, const char *origin, Error *error) {
        Exchange *x = exchange_of(sink);

        buffer_put_string(exchange_begin(x, CALL_SET_ORIGIN), origin);
        return exchange_stream(x, error);
}

static int remote_progress(Sink *sink, ProgressMode mode, Progress *ret, Error *error) {
        _cleanup_(progress_done) Progress progress = {};
        Exchange *x = exchange_of(sink);
        Cursor answer;
        int r;

        buffer_putc(exchange_begin(x, CALL_PROGRESS), (char) mode);
        r = exchange_call(x, &answer, error);
        if (r < 0)
                return r;

        progress_decode(&answer, &progress);
        sink->claim_id = id_decode(&answer);
        r = exchange_check_answer(x, &answer, error);
        if (r < 0)
                return r;

        *ret = TAKE_STRUCT(progress);
        return 0;
}

static int remote_join(Sink *sink, sd_id128_t claim_id, Error *error) {
        Exchange *x = exchange_of(sink);

        id_encode(claim_id, exchange_begin(x, CALL_JOIN));
        return exchange_call(x, NULL, error);
}

static int remote_inspect(Sink *sink, const SinkTableSpec *spec, sd_id128_t init_id, Error *error) {
        Exchange *x = exchange_of(sink);
        Buffer *request = exchange_begin(x, CALL_INSPECT);

        spec_encode(spec, request);
        id_encode(init_id, request);
        return exchange_call(x, NULL, error);
}

static Buffer *begin_on_table(Exchange *x, CallType type, const SinkTable *t) {
        Buffer *request = exchange_begin(x, type);

        buffer_put_varint(request, ((const RemoteTable *) t)->handle);
        return request;
}

static SinkTable *table_with_handle(Sink *sink, const SinkTableSpec *spec) {
        RemoteSink *s = (RemoteSink *) sink;
        RemoteTable *t = xnew0(RemoteTable, 1);

        t->base = (SinkTable){.spec = *spec, .exact = true};
        t->handle = s->n_free_handles > 0 ? s->free_handles[--s->n_free_handles] : s->n_handles++;
        return &t->base;
}

static SinkTable *remote_close_table(Sink *sink, SinkTable *t) {
        RemoteSink *s = (RemoteSink *) sink;

        begin_on_table(&s->exchange, CALL_CLOSE_TABLE, t);
        (void) exchange_stream(&s->exchange, NULL);
        *ARRAY_ADD(s->free_handles, s->n_free_handles) = ((RemoteTable *) t)->handle;
        return mfree(t);
}

static int open_and_wait(Exchange *x, SinkTable *t, bool create, Error *error) {
        Buffer *request = begin_on_table(x, CALL_OPEN_TABLE, t);
        Cursor answer;
        int r;

        spec_encode(&t->spec, request);
        buffer_putc(request, create);
        r = exchange_call(x, &answer, error);
        if (r < 0)
                return r;

        t->exact = cursor_u8(&answer);
        t->ordered = cursor_u8(&answer);
        t->was_created = cursor_u8(&answer);
        t->has_other_unique = cursor_u8(&answer);
        t->has_derived = cursor_u8(&answer);
        return exchange_check_answer(x, &answer, error);
}

static int open_ahead(Exchange *x, const SinkTable *t, Error *error) {
        spec_encode(&t->spec, begin_on_table(x, CALL_OPEN_TABLE_AHEAD, t));
        return exchange_stream_now(x, error);
}

static int remote_open_table(Sink *sink, const SinkTableSpec *spec, OpenTableMode mode, SinkTable **ret, Error *error) {
        Exchange *x = exchange_of(sink);
        SinkTable *t = table_with_handle(sink, spec);
        int r = mode == OPEN_AHEAD ? open_ahead(x, t, error) : open_and_wait(x, t, mode == OPEN_OR_CREATE, error);

        if (r < 0)
                remote_close_table(sink, t);
        else
                *ret = t;
        return r;
}

static int remote_write(Sink *sink, SinkTable *t, SinkRows rows, Error *error) {
        Exchange *x = exchange_of(sink);

        if (rows.set)
                set_encode(rows.set, begin_on_table(x, CALL_WRITE_SET, t));
        else
                change_encode(t->spec.table, rows.change, begin_on_table(x, CALL_WRITE, t));
        return exchange_stream(x, error);
}

static int remote_flush(Sink *sink, Error *error) {
        return exchange_recover(exchange_of(sink), CALL_FLUSH, error);
}

static int remote_commit(Sink *sink, const Progress *progress, Error *error) {
        Exchange *x = exchange_of(sink);

        progress_encode(progress, exchange_begin(x, CALL_COMMIT));
        return exchange_commit(x, error);
}

static int remote_durable(Sink *sink, int wake_fd, uint64_t until_usec, Error *error) {
        return exchange_durable(exchange_of(sink), wake_fd, until_usec, error);
}

/* If this fails, the connection has ended, which rolls back too. */
static void remote_rollback(Sink *sink) {
        (void) exchange_recover(exchange_of(sink), CALL_ROLLBACK, NULL);
}

static int remote_set_savepoint(Sink *sink, Error *error) {
        Exchange *x = exchange_of(sink);

        exchange_begin(x, CALL_SET_SAVEPOINT);
        return exchange_stream(x, error);
}

static int remote_rollback_to_savepoint(Sink *sink, Error *error) {
        return exchange_recover(exchange_of(sink), CALL_ROLLBACK_TO_SAVEPOINT, error);
}

static int remote_alter(Sink *sink, const Alteration *alteration, Error *error) {
        Exchange *x = exchange_of(sink);
        Buffer *request = exchange_begin(x, CALL_ALTER);
        Cursor answer;
        int r;

        alteration_encode(alteration, request);
        buffer_put_varint(request, sink->spec.config->n_servers);
        r = exchange_call(x, &answer, error);
        if (r < 0)
                return r;

        _cleanup_(strv_freep) char **warnings = cursor_strv(&answer);
        _cleanup_(strv_freep) char **objects = cursor_strv(&answer);
        if (!cursor_is_done(&answer))
                return exchange_check_answer(x, &answer, error);

        STRV_FOREACH(warning, warnings)
                strv_add(&sink->warnings, *warning);
        STRV_FOREACH(object, alteration->ret_objects ? objects : NULL)
                strv_add(alteration->ret_objects, *object);
        return r;
}

static int remote_clear(Sink *sink, const SinkTableSpec *spec, bool keep_readers, Error *error) {
        Exchange *x = exchange_of(sink);
        Buffer *request = exchange_begin(x, CALL_CLEAR);

        spec_encode(spec, request);
        buffer_putc(request, keep_readers);
        return exchange_call(x, NULL, error);
}

static int remote_find_sequence(Sink *sink, const SequencePlace *place, SinkSequence *ret, Error *error) {
        Exchange *x = exchange_of(sink);
        SinkSequence found = {};
        Cursor answer;
        int r;

        place_encode(place, exchange_begin(x, CALL_FIND_SEQUENCE));
        r = exchange_call(x, &answer, error);
        if (r < 0)
                return r;

        answer.bad |= r > SEQUENCE_NEEDLESS;
        if (r == SEQUENCE_FOUND)
                sequence_decode(&answer, &found);
        if (!cursor_is_done(&answer)) {
                free(found.label);
                return exchange_check_answer(x, &answer, error);
        }

        if (r == SEQUENCE_FOUND)
                *ret = found;
        return r;
}

static int remote_set_sequence(Sink *sink, const SequencePlace *place, int64_t value, bool used, Error *error) {
        Exchange *x = exchange_of(sink);
        Buffer *request = exchange_begin(x, CALL_SET_SEQUENCE);

        place_encode(place, request);
        buffer_put_u64(request, (uint64_t) value);
        buffer_putc(request, used);
        return exchange_call(x, NULL, error);
}

static int remote_has_rows(Sink *sink, SinkTable *t, const KeyRange *range, Error *error) {
        Exchange *x = exchange_of(sink);

        key_range_encode(range, begin_on_table(x, CALL_HAS_ROWS, t));
        return exchange_call(x, NULL, error);
}

static int remote_scan(Sink *sink, SinkTable *t, const KeyRange *range, const HashRanges *only,
                       Equivalence *ret_equivalence, Error *error) {
        RemoteSink *s = (RemoteSink *) sink;
        Buffer *request = begin_on_table(&s->exchange, CALL_SCAN, t);
        Cursor answer;
        int r;

        key_range_encode(range, request);
        if (only)
                ranges_encode(only, request);
        r = exchange_call(&s->exchange, &answer, error);
        if (r < 0)
                return r;

        s->n_columns = t->spec.table->n_columns;
        s->row = xreallocarray(s->row, s->n_columns + 1, sizeof *s->row);
        s->n_unread = 0;
        s->scan_ends = false;
        for (size_t i = 0; i < s->n_columns; i++) {
                ret_equivalence[i] = (Equivalence) cursor_u8(&answer);
                answer.bad |= ret_equivalence[i] >= N_EQUIVALENCES;
        }
        return exchange_check_answer(&s->exchange, &answer, error);
}

static int fetch_rows(RemoteSink *s, Error *error) {
        Cursor answer;
        int r;

        exchange_begin(&s->exchange, CALL_SCAN_NEXT);
        r = exchange_call(&s->exchange, &answer, error);
        if (r < 0)
                return r;

        s->n_unread = (size_t) r;
        s->scan_ends = cursor_u8(&answer);
        buffer_reset(&s->scanned);
        buffer_put(&s->scanned, answer.at, cursor_left(&answer));
        s->unread = cursor_of(s->scanned.data, s->scanned.size);

        for (size_t i = 0; i < s->n_unread && !answer.bad; i++) {
                row_decode(&answer, s->n_columns, s->row);
                answer.bad |= row_find_absent(s->row, s->n_columns) >= 0;
        }
        answer.bad |= s->n_unread == 0 && !s->scan_ends;
        return exchange_check_answer(&s->exchange, &answer, error);
}

static int remote_scan_next(Sink *sink, const Value **ret, Error *error) {
        RemoteSink *s = (RemoteSink *) sink;
        int r = s->n_unread == 0 && !s->scan_ends ? fetch_rows(s, error) : 0;

        if (r < 0 || s->n_unread == 0)
                return r;

        s->n_unread--;
        row_decode(&s->unread, s->n_columns, s->row);
        *ret = s->row;
        return 1;
}

static int remote_sum_begin(Sink *sink, SinkTable *t, const KeyRange *range, const HashRanges *ranges, Error *error) {
        Exchange *x = exchange_of(sink);
        Buffer *request = begin_on_table(x, CALL_SUM_BEGIN, t);

        key_range_encode(range, request);
        ranges_encode(ranges, request);
        return exchange_call(x, NULL, error);
}

static int remote_sum_end(Sink *sink, RangeSum *ret, size_t n_ranges, Error *error) {
        Exchange *x = exchange_of(sink);
        Cursor answer;
        int r;

        exchange_begin(x, CALL_SUM_END);
        r = exchange_call(x, &answer, error);
        if (r < 0)
                return r;

        FOREACH_ARRAY(range, ret, n_ranges) {
                range->n_rows = cursor_varint(&answer);
                range->sum = cursor_u64(&answer);
        }
        return exchange_check_answer(x, &answer, error);
}

static const DdlOps remote_ddl_ops = {
        .alter = remote_alter,
        .clear = remote_clear,
};

static const ScanOps remote_scan_ops = {
        .has_rows = remote_has_rows,
        .begin = remote_scan,
        .next = remote_scan_next,
        .sum_begin = remote_sum_begin,
        .sum_end = remote_sum_end,
};

static const SavepointOps remote_savepoint_ops = {
        .set = remote_set_savepoint,
        .rollback_to = remote_rollback_to_savepoint,
};

static int remote_list_objects(Sink *sink, char *const *schemas, const char *refusal, SchemaObjects *ret,
                               Error *error) {
        Exchange *x = exchange_of(sink);
        Cursor answer;
        int r;

        Buffer *request = exchange_begin(x, CALL_LIST_OBJECTS);
        buffer_put_strv(request, schemas);
        buffer_put_string(request, refusal);
        r = exchange_call(x, &answer, error);
        if (r < 0)
                return r;
        schema_objects_decode(&answer, ret);
        return exchange_check_answer(x, &answer, error);
}

static int remote_apply_object(Sink *sink, ObjectAction action, const SchemaObject *object, const SchemaObject *old,
                               Error *error) {
        Exchange *x = exchange_of(sink);
        Buffer *request = exchange_begin(x, CALL_APPLY_OBJECT);

        buffer_putc(request, (char) action);
        if (object_action_needs_object(action))
                schema_object_encode(object, request);
        if (object_action_needs_old(action))
                schema_object_encode(old, request);
        return exchange_call(x, NULL, error);
}

static int remote_own_objects(Sink *sink, const SchemaObjects *objects, Error *error) {
        Exchange *x = exchange_of(sink);

        schema_objects_encode(objects, exchange_begin(x, CALL_OWN_OBJECTS));
        return exchange_call(x, NULL, error);
}

static int remote_remedy(Sink *sink, char *const *requirements, char ***ret, Error *error) {
        Exchange *x = exchange_of(sink);
        Cursor answer;
        int r;

        buffer_put_strv(exchange_begin(x, CALL_REMEDY), requirements);
        r = exchange_call(x, &answer, error);
        if (r < 0)
                return r;
        *ret = cursor_strv(&answer);
        return exchange_check_answer(x, &answer, error);
}

static const MirrorOps remote_mirror_ops = {
        .list = remote_list_objects,
        .apply = remote_apply_object,
        .own = remote_own_objects,
        .remedy = remote_remedy,
};

static const SequenceOps remote_sequence_ops = {
        .find = remote_find_sequence,
        .set = remote_set_sequence,
};

static const OriginOps remote_origin_ops = {
        .instance = remote_instance,
        .set = remote_set_origin,
};

/* Until it is connected, the driver behind the receiver is unknown, and may have any of these features. */
const SinkOps remote_sink = {
        .scheme = "hde",
        .features = SINK_TABLES | SINK_SAVEPOINTS | SINK_SEQUENCES | SINK_ORIGIN | SINK_SETS | SINK_PARALLEL |
                    SINK_PIPELINED,
        .check_config = remote_check_config,
        .open = remote_open,
        .free = remote_free,
        .check = remote_check,
        .progress = remote_progress,
        .join = remote_join,
        .inspect = remote_inspect,
        .open_table = remote_open_table,
        .close_table = remote_close_table,
        .write = remote_write,
        .flush = remote_flush,
        .commit = remote_commit,
        .durable = remote_durable,
        .rollback = remote_rollback,
        .ddl = &remote_ddl_ops,
        .scan = &remote_scan_ops,
        .mirror = &remote_mirror_ops,
        .savepoints = &remote_savepoint_ops,
        .sequences = &remote_sequence_ops,
        .origin = &remote_origin_ops,
};
