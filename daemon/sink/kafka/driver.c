/* A destination that is a Kafka cluster. Messages go out as they are written and cannot be taken back. A commit waits
 * until all are acknowledged, and then stores the position in a side file in the server's folder. That file names the
 * cluster and the topics for which the position holds, and its serial number fences off an earlier sender. */

#include "base/file.h"
#include "base/strv.h"
#include "log/log.h"
#include "sink/checkpoint_file.h"
#include "sink/kafka/event.h"
#include "sink/kafka/options.h"
#include "sink/kafka/topic_name.h"

extern const SinkOps kafka_sink;

typedef struct KafkaSink {
        Sink sink;
        Producer *producer;   /* NULL after one has failed, until the next is needed */
        uint64_t batch_bytes; /* 0 until a broker has refused a batch */
        EventWriter writer;

        char *side_path;
        int side_fd;
        CheckpointRecord record; /* Set by a claim */
} KafkaSink;

typedef struct KafkaTable {
        SinkTable table;
        Topic *topic; /* from the first write() on */
} KafkaTable;

static KafkaSink *kafka_of(Sink *sink) {
        return (KafkaSink *) sink;
}

static char *kafka_path(const SinkSpec *spec) {
        return xasprintf("%s/" SINK_POSITION_PREFIX "%s", spec->server->folder, spec->destination->name);
}

static void kafka_check_config(const DestinationConfig *destination, ErrorList *problems) {
        _cleanup_(error_done) Error error = {};

        if (kafka_check_url(&destination->endpoint, &error) < 0)
                error_move(error_list_add(problems), &error);
        if (topic_pattern_check(destination, &error) < 0)
                error_move(error_list_add(problems), &error);
        kafka_check_options(destination, problems);
}

static int need_producer(KafkaSink *s, Error *error) {
        return s->producer ? 0 : producer_open(&s->sink.spec, s->batch_bytes, &s->producer, error);
}

static Sink *kafka_free(Sink *sink) {
        KafkaSink *s = kafka_of(sink);

        producer_free(s->producer);
        event_writer_done(&s->writer);
        checkpoint_record_done(&s->record);
        closep(&s->side_fd);
        free(s->side_path);
        return mfree(s);
}

static int kafka_open(const SinkSpec *spec, Sink **ret, Error *error) {
        KafkaSink *s = xnew0(KafkaSink, 1);
        _cleanup_(sink_freep) Sink *sink = &s->sink;
        int r;

        *s = (KafkaSink){.sink = {.ops = &kafka_sink, .spec = *spec}, .side_path = kafka_path(spec), .side_fd = -EBADF};
        r = need_producer(s, error);
        if (r < 0)
                return r;

        *ret = TAKE_PTR(sink);
        return 0;
}

static char *present_owner(const KafkaSink *s) {
        _cleanup_free_ char *cluster = cluster_id(producer_client(s->producer));

        return xasprintf("the topics %s of the cluster %s", topic_pattern(s->sink.spec.destination), cluster);
}

static int check_owner(const KafkaSink *s, const CheckpointRecord *record, Error *error) {
        _cleanup_free_ char *owner = present_owner(s);
        const SinkSpec *spec = &s->sink.spec;

        if (sd_id128_is_null(record->progress.init_id) || streq(record->owner, owner))
                return 0;

        error_fill(error, -ESTALE, MSG_NEEDS_RESYNC, "Destination %s of %s was %s, and is now %s.",
                   spec->destination->name, spec->server->name, record->owner, owner);
        error_hint(error, "Put the url and the topic back as they were, or run: hdectl resync %s:%s",
                   spec->server->name, spec->destination->name);
        return -ESTALE;
}

static int kafka_check(Sink *sink, Error *error) {
        _cleanup_(checkpoint_record_done) CheckpointRecord record = {};
        KafkaSink *s = kafka_of(sink);
        int r;

        r = need_producer(s, error);
        if (r >= 0)
                r = checkpoint_file_read(&s->sink.spec, s->side_path, &record, error);
        return r < 0 ? r : check_owner(s, &record, error);
}

/* The brokers are asked too, since this is how an idle sender learns that they are gone. */
static int kafka_read_progress(Sink *sink, Progress *ret, Error *error) {
        _cleanup_(checkpoint_record_done) CheckpointRecord record = {};
        KafkaSink *s = kafka_of(sink);
        int r;

        r = s->producer ? cluster_ping(producer_client(s->producer), 0, error) : need_producer(s, error);
        if (r >= 0)
                r = checkpoint_file_read(&s->sink.spec, s->side_path, &record, error);
        if (r < 0)
                return r;

        if (check_owner(s, &record, NULL) < 0)
                progress_done(&record.progress);
        *ret = TAKE_STRUCT(record.progress);
        return 0;
}

static int kafka_claim(Sink *sink, bool afresh, Progress *ret, Error *error) {
        KafkaSink *s = kafka_of(sink);
        int r;

        assert(!sink->spec.read_only);

        checkpoint_record_done(&s->record);
        closep(&s->side_fd);
        r = need_producer(s, error);
        if (r >= 0)
                r = checkpoint_file_read(&s->sink.spec, s->side_path, &s->record, error);
        if (r < 0)
                return r;

        r = check_owner(s, &s->record, afresh ? NULL : error);
        if (r < 0 && !afresh)
                return r;
        if (r < 0)
                progress_done(&s->record.progress);

        r = folder_create(sink->spec.server->folder, 0750, error);
        if (r < 0)
                return r;
        string_replace(&s->record.owner, present_owner(s));
        r = checkpoint_file_write(s->side_path, &s->side_fd, &s->record, error);
        if (r < 0)
                return r;

        *ret = checkpoint_record_progress(&s->record);
        return 0;
}

static int kafka_progress(Sink *sink, ProgressMode mode, Progress *ret, Error *error) {
        return progress_mode_claims(mode) ? kafka_claim(sink, mode == PROGRESS_CLAIM_AFRESH, ret, error)
                                          : kafka_read_progress(sink, ret, error);
}

static char *topic_of(const Sink *sink, const Table *table) {
        return topic_name(topic_pattern(sink->spec.destination), sink->spec.server->name, table);
}

/* Returns whether the topic has foreign messages. Tables and servers may share a topic, so messages count as foreign
 * only before this initialisation has stored a position, and only if no other server can have sent them. */
static int kafka_inspect(Sink *sink, const SinkTableSpec *spec, sd_id128_t init_id, Error *error) {
        _cleanup_(checkpoint_record_done) CheckpointRecord record = {};
        _cleanup_free_ char *name = topic_of(sink, spec->table);
        KafkaSink *s = kafka_of(sink);
        int r;

        if (sink->spec.config->n_servers > 1 && !strstr(topic_pattern(sink->spec.destination), "{server}"))
                return 0;

        r = s->record.serial > 0 ? 0 : checkpoint_file_read(&s->sink.spec, s->side_path, &record, error);
        if (r < 0)
                return r;
        sd_id128_t stored = s->record.serial > 0 ? s->record.progress.init_id : record.progress.init_id;
        if (!sd_id128_is_null(stored) && sd_id128_equal(stored, init_id))
                return 0;

        r = need_producer(s, error);
        return r < 0 ? r : cluster_finds_messages(producer_client(s->producer), name, error);
}

static int kafka_open_table(Sink *sink, const SinkTableSpec *spec, OpenTableMode mode, SinkTable **ret, Error *error) {
        KafkaTable *t = xnew0(KafkaTable, 1);

        t->table = (SinkTable){.spec = *spec, .ordered = true};
        *ret = &t->table;
        return 0;
}

static SinkTable *kafka_close_table(Sink *sink, SinkTable *t) {
        return mfree(t);
}

static int kafka_write(Sink *sink, SinkTable *table, SinkRows rows, Error *error) {
        KafkaTable *t = (KafkaTable *) table;
        KafkaSink *s = kafka_of(sink);
        Change mapped = *rows.change;

        mapped.table = table->spec.table;
        if (!t->topic) {
                _cleanup_free_ char *name = topic_of(sink, mapped.table);
                int r = need_producer(s, error);

                if (r >= 0)
                        r = producer_topic(s->producer, name, mapped.table->label, &t->topic, error);
                if (r < 0)
                        return r;
        }

        /* A reload replaces what the spec points to. */
        s->writer.source = (EnvelopeSource){sink->spec.server->name, sink->spec.database, sink->spec.format_position};
        return event_send(&s->writer, s->producer, t->topic, &mapped, error);
}

static int kafka_flush(Sink *sink, Error *error) {
        KafkaSink *s = kafka_of(sink);

        return s->producer ? producer_drain(s->producer, error) : 0;
}

static int check_not_fenced(const KafkaSink *s, Error *error) {
        _cleanup_(checkpoint_record_done) CheckpointRecord stored = {};
        int r;

        r = checkpoint_file_read(&s->sink.spec, s->side_path, &stored, error);
        if (r < 0 || (stored.serial == s->record.serial && file_is_at(s->side_fd, s->side_path)))
                return r;
        return checkpoint_file_fenced(&s->sink.spec, s->side_path, error);
}

static int kafka_commit(Sink *sink, const Progress *progress, Error *error) {
        KafkaSink *s = kafka_of(sink);
        CheckpointRecord *record = &s->record;
        int r;

        r = kafka_flush(sink, error);
        if (r >= 0 && s->producer)
                r = check_owner(s, record, error);
        if (r >= 0)
                r = check_not_fenced(s, error);
        if (r < 0)
                return r;

        checkpoint_record_advance(record, progress);
        return checkpoint_file_write(s->side_path, &s->side_fd, record, error);
}

/* Kafka cannot take messages back, so what was written is still sent. The caller will write it again. */
static void kafka_rollback(Sink *sink) {
        KafkaSink *s = kafka_of(sink);
        uint64_t batch_bytes;

        if (kafka_flush(sink, NULL) >= 0)
                return;

        batch_bytes = producer_smaller_batch(s->producer);
        if (batch_bytes > 0) {
                s->batch_bytes = batch_bytes;
                log_message(MSG_KAFKA_BATCH,
                            "Destination %s has refused a batch as too large. Batches now have up to %" PRIu64
                            " bytes. Set batch.size in \"options\" below the topics' max.message.bytes.",
                            sink->spec.destination->name, batch_bytes);
        }
        s->producer = producer_free(s->producer);
}

const SinkOps kafka_sink = {
        .scheme = "kafka",
        .features = SINK_AT_LEAST_ONCE,
        .path = kafka_path,
        .check_config = kafka_check_config,
        .open = kafka_open,
        .free = kafka_free,
        .check = kafka_check,
        .progress = kafka_progress,
        .inspect = kafka_inspect,
        .open_table = kafka_open_table,
        .close_table = kafka_close_table,
        .write = kafka_write,
        .flush = kafka_flush,
        .commit = kafka_commit,
        .rollback = kafka_rollback,
};
