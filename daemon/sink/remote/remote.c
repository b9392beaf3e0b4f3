/* The destination hde://HOST[:PORT]/DEST. Each call is carried to a receiver, which makes it on the real driver. */

#include "base/strv.h"
#include "sink/remote/exchange.h"

extern const SinkOps remote_sink;

typedef struct RemoteSink {
        Sink base;
        SinkOps ops; /* without the members that the receiver's driver lacks */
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

static int remote_check_url(const Endpoint *endpoint, Error *error) {
        Address address;

        if (parse_url(endpoint, &address))
                return 0;

        error_fill(error, -EINVAL, MSG_CONFIG, "%s: the url of %s is malformed.", endpoint->location, endpoint->name);
        error_hint(error, "Write hde://HOST/DEST or hde://HOST:PORT/DEST, where DEST is the destination's name in the "
                          "receiver's configuration. An IPv6 address goes in brackets.");
        return -EINVAL;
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
        answer.bad |= strlen(hash_kind) >= sizeof s->base.hash_kind.s || (hash_kind[0] && !(features & FEATURE_SUM));
        s->base.database_id = cursor_u64(&answer);
        answer.bad |= s->base.database_id != 0 && !(features & FEATURE_ORIGIN);
        r = exchange_check_answer(&s->exchange, &answer, error);
        if (r < 0)
                return r;

        memcpy(s->base.hash_kind.s, hash_kind, strlen(hash_kind));
        features_keep(&s->ops, (unsigned) features);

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

static int call_for_progress(Exchange *x, Progress *ret, Error *error) {
        _cleanup_(progress_done) Progress progress = {};
        Cursor answer;
        int r;

        r = exchange_call(x, &answer, error);
        if (r < 0)
                return r;

        progress_decode(&answer, &progress);
        r = exchange_check_answer(x, &answer, error);
        if (r < 0)
                return r;

        *ret = TAKE_STRUCT(progress);
        return 0;
}

static int remote_progress(Sink *sink, Progress *ret, Error *error) {
        Exchange *x = exchange_of(sink);

        exchange_begin(x, CALL_PROGRESS);
        return call_for_progress(x, ret, error);
}

static int remote_claim(Sink *sink, bool afresh, Progress *ret, Error *error) {
        Exchange *x = exchange_of(sink);

        buffer_putc(exchange_begin(x, CALL_CLAIM), afresh);
        return call_for_progress(x, ret, error);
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

static SinkTable *remote_free_table(Sink *sink, SinkTable *t) {
        RemoteSink *s = (RemoteSink *) sink;

        begin_on_table(&s->exchange, CALL_FREE_TABLE, t);
        (void) exchange_stream(&s->exchange, NULL);
        *ARRAY_ADD(s->free_handles, s->n_free_handles) = ((RemoteTable *) t)->handle;
        return mfree(t);
}

static int keep_if_prepared(Sink *sink, SinkTable *t, int r, SinkTable **ret) {
        if (r < 0)
                remote_free_table(sink, t);
        else
                *ret = t;
        return r;
}

static int remote_prepare(Sink *sink, const SinkTableSpec *spec, bool create, SinkTable **ret, Error *error) {
        Exchange *x = exchange_of(sink);
        SinkTable *t = table_with_handle(sink, spec);
        Buffer *request = begin_on_table(x, CALL_PREPARE, t);
        Cursor answer;
        int r;

        spec_encode(spec, request);
        buffer_putc(request, create);
        r = exchange_call(x, &answer, error);
        if (r >= 0) {
                t->exact = cursor_u8(&answer);
                t->ordered = cursor_u8(&answer);
                r = exchange_check_answer(x, &answer, error);
        }
        return keep_if_prepared(sink, t, r, ret);
}

static int remote_prepare_ahead(Sink *sink, const SinkTableSpec *spec, SinkTable **ret, Error *error) {
        Exchange *x = exchange_of(sink);
        SinkTable *t = table_with_handle(sink, spec);

        spec_encode(spec, begin_on_table(x, CALL_PREPARE_AHEAD, t));
        return keep_if_prepared(sink, t, exchange_stream_now(x, error), ret);
}

static int remote_write(Sink *sink, SinkTable *t, const Change *change, Error *error) {
        Exchange *x = exchange_of(sink);

        change_encode(t->spec.table, change, begin_on_table(x, CALL_WRITE, t));
        return exchange_stream(x, error);
}

static int remote_write_set(Sink *sink, SinkTable *t, const RowSet *rows, Error *error) {
        Exchange *x = exchange_of(sink);

        set_encode(rows, begin_on_table(x, CALL_WRITE_SET, t));
        return exchange_stream(x, error);
}

static int remote_flush(Sink *sink, Error *error) {
        return exchange_recover(exchange_of(sink), CALL_FLUSH, error);
}

static int remote_commit(Sink *sink, const Progress *progress, Error *error) {
        Exchange *x = exchange_of(sink);

        progress_encode(progress, exchange_begin(x, CALL_COMMIT));
        return exchange_call(x, NULL, error);
}

static int remote_commit_ahead(Sink *sink, const Progress *progress, Error *error) {
        Exchange *x = exchange_of(sink);

        progress_encode(progress, exchange_begin(x, CALL_COMMIT));
        return exchange_commit_ahead(x, error);
}

static int remote_collect(Sink *sink, uint64_t until_usec, Error *error) {
        return exchange_collect(exchange_of(sink), until_usec, error);
}

/* If this fails, the connection has ended, which rolls back too. */
static void remote_rollback(Sink *sink) {
        (void) exchange_recover(exchange_of(sink), CALL_ROLLBACK, NULL);
}

static int remote_mark(Sink *sink, Error *error) {
        Exchange *x = exchange_of(sink);

        exchange_begin(x, CALL_MARK);
        return exchange_stream(x, error);
}

static int remote_undo(Sink *sink, Error *error) {
        return exchange_recover(exchange_of(sink), CALL_UNDO, error);
}

static int remote_alter(Sink *sink, const Alteration *alteration, Error *error) {
        Exchange *x = exchange_of(sink);
        Buffer *request = exchange_begin(x, CALL_ALTER);

        alteration_encode(alteration, request);
        buffer_put_varint(request, sink->spec.config->n_servers);
        return exchange_call(x, NULL, error);
}

static int remote_clear(Sink *sink, const SinkTableSpec *spec, Error *error) {
        Exchange *x = exchange_of(sink);

        spec_encode(spec, exchange_begin(x, CALL_CLEAR));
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

static int remote_freeze(Sink *sink, Progress *ret, Error *error) {
        Exchange *x = exchange_of(sink);

        exchange_begin(x, CALL_FREEZE);
        return call_for_progress(x, ret, error);
}

static int remote_scan(Sink *sink, SinkTable *t, const HashRanges *only, Equivalence *ret_equivalence, Error *error) {
        RemoteSink *s = (RemoteSink *) sink;
        Buffer *request = begin_on_table(&s->exchange, CALL_SCAN, t);
        Cursor answer;
        int r;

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

static int remote_sum_begin(Sink *sink, SinkTable *t, const HashRanges *ranges, Error *error) {
        Exchange *x = exchange_of(sink);

        ranges_encode(ranges, begin_on_table(x, CALL_SUM_BEGIN, t));
        return exchange_stream_now(x, error);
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

const SinkOps remote_sink = {
        .scheme = "hde",
        .check_url = remote_check_url,
        .open = remote_open,
        .free = remote_free,
        .check = remote_check,
        .instance = remote_instance,
        .set_origin = remote_set_origin,
        .progress = remote_progress,
        .claim = remote_claim,
        .inspect = remote_inspect,
        .prepare = remote_prepare,
        .free_table = remote_free_table,
        .write = remote_write,
        .flush = remote_flush,
        .commit = remote_commit,
        .rollback = remote_rollback,
        .alter = remote_alter,
        .clear = remote_clear,
        .write_set = remote_write_set,
        .mark = remote_mark,
        .undo = remote_undo,
        .find_sequence = remote_find_sequence,
        .set_sequence = remote_set_sequence,
        .freeze = remote_freeze,
        .scan = remote_scan,
        .scan_next = remote_scan_next,
        .sum_begin = remote_sum_begin,
        .sum_end = remote_sum_end,
        .commit_ahead = remote_commit_ahead,
        .collect = remote_collect,
        .prepare_ahead = remote_prepare_ahead,
};
