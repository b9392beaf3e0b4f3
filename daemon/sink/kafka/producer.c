#include "sink/kafka/producer.h"

#include "base/checksum.h"
#include "base/map.h"
#include "base/strv.h"
#include "base/text.h"
#include "base/wait.h"

/* With all connections lost, this is enough to tell whether they come back at once. */
#define RECONNECT_USEC USEC_PER_SEC
/* No wait for reports blocks for longer. */
#define POLL_MSEC 100
#define SENDS_PER_POLL 256
/* Every broker is assumed to accept a record of this size. */
#define SMALL_BYTES (4 * KIB)
/* Every broker is assumed to remember a producer for this long. */
#define REMEMBERED_USEC (600 * USEC_PER_SEC)

typedef struct Partition {
        uint64_t sent_usec;    /* 0 before the first record */
        uint64_t first_drains; /* the producer's n_drains at that record */
} Partition;

struct Topic {
        char *table;
        rd_kafka_topic_t *handle;
        Partition *partitions;
        int n_partitions;
        size_t accepted_bytes; /* of the largest record so far */
};

struct Producer {
        Client client; /* comes first, since the library's callbacks get its address */
        uint64_t batch_bytes, record_bytes_max;
        Map topics;

        uint64_t n_pending; /* sent, with no report yet */
        uint64_t n_sent;    /* since the last drain */
        uint64_t n_drains;
        uint64_t heard_usec;

        struct {
                rd_kafka_resp_err_t code;
                const Topic *topic; /* NULL if it is no record's */
                size_t bytes;
                bool by_client;
        } failure;
};

static void on_report(rd_kafka_t *handle, const rd_kafka_message_t *message, void *producer) {
        Producer *p = producer;

        p->n_pending--;
        if (!message->err) {
                p->heard_usec = now_usec();
                client_note_answer(&p->client);
        } else if (!p->failure.topic && message->err != RD_KAFKA_RESP_ERR__PURGE_QUEUE &&
                   message->err != RD_KAFKA_RESP_ERR__PURGE_INFLIGHT && message->err != RD_KAFKA_RESP_ERR__FATAL) {
                p->failure.code = message->err;
                p->failure.topic = message->_private;
                p->failure.bytes = message->len + message->key_len;
        } else if (!p->failure.code)
                p->failure.code = message->err;
}

/* Prefers a record's own failure to the fatal error that it has caused, and that error to the purge that follows it. */
static rd_kafka_resp_err_t failure_code(const Producer *p) {
        return p->failure.topic || !p->client.fatal ? p->failure.code : p->client.fatal;
}

static bool is_too_large(rd_kafka_resp_err_t code) {
        return code == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE || code == RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE;
}

static int report_failure(const Producer *p, Error *error) {
        rd_kafka_resp_err_t code = failure_code(p);
        const Topic *topic = p->failure.topic;
        const char *name = topic ? rd_kafka_topic_name(topic->handle) : NULL;

        if (topic && is_too_large(code)) {
                error_fill(
                        error, -EMSGSIZE, MSG_DESTINATION_REJECTED,
                        "A row of %s makes a message of %zu bytes, which is too large for topic %s at destination %s.",
                        topic->table, p->failure.bytes, name, p->client.destination);
                if (p->failure.by_client)
                        error_hint(error,
                                   "Raise message.max.bytes in \"options\", now %" PRIu64
                                   ", and the topic's max.message.bytes. Then start the sender again.",
                                   p->record_bytes_max);
                else
                        error_hint(error, "Raise the topic's max.message.bytes, and start the sender again.");
                return -EMSGSIZE;
        }
        if (topic && (code == RD_KAFKA_RESP_ERR_INVALID_RECORD || code == RD_KAFKA_RESP_ERR_POLICY_VIOLATION)) {
                error_fill(error, -EINVAL, MSG_DESTINATION_REJECTED,
                           "Topic %s at destination %s refuses a row of %s: %s.", name, p->client.destination,
                           topic->table, rd_kafka_err2str(code));
                error_hint(error, "See the broker's log. A topic that is compacted takes no table without a key.");
                return -EINVAL;
        }
        if (code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED ||
            code == RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED)
                return client_forbidden(&p->client, name, code, error);
        return client_unreachable(&p->client, rd_kafka_err2str(code), error);
}

int producer_open(const SinkSpec *spec, uint64_t batch_bytes, Producer **ret, Error *error) {
        _cleanup_(producer_freep) Producer *p = xnew0(Producer, 1);
        _cleanup_(client_setup_done) ClientSetup setup = {};
        int r;

        r = client_setup(spec->destination, &setup, error);
        if (r < 0)
                return r;

        if (batch_bytes > 0)
                conf_set_number(setup.conf, "batch.size", batch_bytes);
        p->record_bytes_max = conf_number(setup.conf, "message.max.bytes");
        p->batch_bytes = MIN(conf_number(setup.conf, "batch.size"), p->record_bytes_max);
        rd_kafka_conf_set_dr_msg_cb(setup.conf, on_report);

        r = client_start(&p->client, spec->destination, &setup, error);
        if (r >= 0)
                r = cluster_ping(&p->client, spec->patience_usec, error);
        if (r < 0)
                return r;

        *ret = TAKE_PTR(p);
        return 0;
}

Producer *producer_free(Producer *p) {
        if (!p)
                return NULL;

        if (p->n_pending > 0) {
                (void) rd_kafka_purge(p->client.handle, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT |
                                                                RD_KAFKA_PURGE_F_NON_BLOCKING);
                (void) rd_kafka_flush(p->client.handle, POLL_MSEC);
        }
        FOREACH_ARRAY(slot, p->topics.entries, p->topics.n_entries) {
                Topic *topic = slot->value;

                if (!topic)
                        continue;
                rd_kafka_topic_destroy(topic->handle);
                free(topic->partitions);
                free(topic->table);
                free(topic);
        }
        map_done(&p->topics);
        client_done(&p->client);
        return mfree(p);
}

Client *producer_client(Producer *p) {
        return &p->client;
}

int producer_count_partitions(Producer *p, Topic *topic, Error *error) {
        int r = cluster_count_partitions(&p->client, topic->handle, topic->table, error);

        if (r > 0 && r != topic->n_partitions) {
                free(topic->partitions);
                topic->partitions = xnew0(Partition, r);
                topic->n_partitions = r;
        }
        return r;
}

int producer_topic(Producer *p, const char *name, const char *table, Topic **ret, Error *error) {
        uint64_t key = checksum(name, strlen(name), checksum(table, strlen(table), 0));
        Topic *topic;
        int r;

        while ((topic = map_get(&p->topics, key)) && !streq(rd_kafka_topic_name(topic->handle), name))
                key++;
        if (!topic) {
                rd_kafka_topic_t *handle = rd_kafka_topic_new(p->client.handle, name, NULL);

                if (!handle)
                        return client_unreachable(&p->client, rd_kafka_err2str(rd_kafka_last_error()), error);
                topic = xnew0(Topic, 1);
                *topic = (Topic){xstrdup(table), handle, .accepted_bytes = SMALL_BYTES};
                map_put(&p->topics, key, topic);
        }

        r = topic->n_partitions > 0 ? 0 : producer_count_partitions(p, topic, error);
        if (r < 0)
                return r;
        *ret = topic;
        return 0;
}

/* Called between two waits for delivery reports. Fails if the brokers have been silent for too long. */
static int check_patience(Producer *p, Error *error) {
        uint64_t now = now_usec();
        int r = wait_check();

        if (r < 0 || p->n_pending == 0)
                return r;
        if (p->client.down_usec > 0 && now >= MAX(p->client.down_usec, p->heard_usec) + RECONNECT_USEC)
                return client_unreachable(&p->client, "no broker answers", error);
        if (now < p->heard_usec + p->client.setup.patience_usec)
                return 0;

        _cleanup_free_ char *what =
                xasprintf("nothing was acknowledged for %s", FORMAT_DURATION(p->client.setup.patience_usec));
        r = client_unreachable(&p->client, what, error);
        error_hint(error, "Check the brokers, and that each partition has a leader and enough replicas in sync.");
        return r;
}

/* Waits for the requests in flight even after a failure, since they could otherwise arrive after a later producer's. */
int producer_drain(Producer *p, Error *error) {
        while (p->n_pending > 0) {
                int r;

                (void) rd_kafka_flush(p->client.handle, POLL_MSEC);
                r = check_patience(p, error);
                if (r < 0)
                        return r;
        }
        if (failure_code(p))
                return report_failure(p, error);

        p->n_sent = 0;
        p->n_drains++;
        return 0;
}

static size_t size_of(const Buffer *b) {
        return b ? b->size : 0;
}

static char *data_of(const Buffer *b) {
        return b ? b->data : NULL;
}

static rd_kafka_resp_err_t enqueue(Producer *p, Topic *topic, const Record *record) {
        const Buffer *key = record->key, *value = record->value;

        if (record->header)
                return rd_kafka_producev(
                        p->client.handle, RD_KAFKA_V_RKT(topic->handle), RD_KAFKA_V_PARTITION(record->partition),
                        RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY), RD_KAFKA_V_KEY(data_of(key), size_of(key)),
                        RD_KAFKA_V_VALUE(data_of(value), size_of(value)), RD_KAFKA_V_OPAQUE(topic),
                        RD_KAFKA_V_HEADER(record->header, record->header_value->data,
                                          (ssize_t) record->header_value->size),
                        RD_KAFKA_V_END);

        if (rd_kafka_produce(topic->handle, record->partition, RD_KAFKA_MSG_F_COPY, data_of(value), size_of(value),
                             data_of(key), size_of(key), topic) < 0)
                return rd_kafka_last_error();
        return RD_KAFKA_RESP_ERR_NO_ERROR;
}

/* A broker that does not know the producer accepts any sequence number. If it failed a partition's first batch, it
 * would still accept the second. So the second waits until the first is acknowledged. */
static int await_first_record(Producer *p, Topic *topic, const Record *record, Error *error) {
        int32_t index = record->partition != PARTITION_BY_KEY
                                ? record->partition
                                : rd_kafka_msg_partitioner_murmur2(topic->handle, record->key->data, record->key->size,
                                                                   topic->n_partitions, NULL, NULL);
        Partition *partition = &topic->partitions[index];
        uint64_t now = now_usec();
        bool is_first = partition->sent_usec == 0 || now > partition->sent_usec + REMEMBERED_USEC;

        partition->sent_usec = now;
        if (is_first)
                partition->first_drains = p->n_drains;
        return !is_first && partition->first_drains == p->n_drains ? producer_drain(p, error) : 0;
}

int producer_send(Producer *p, Topic *topic, const Record *record, Error *error) {
        size_t bytes = size_of(record->key) + size_of(record->value) + size_of(record->header_value);
        rd_kafka_resp_err_t code;
        int r;

        /* A record that may be too large travels alone, so that nothing can overtake it. */
        bool alone = bytes > topic->accepted_bytes;

        r = alone || failure_code(p) ? producer_drain(p, error) : 0;
        if (r >= 0)
                r = await_first_record(p, topic, record, error);
        if (r < 0)
                return r;

        /* Unlike a poll, a flush does not let the records linger. */
        while ((code = enqueue(p, topic, record)) == RD_KAFKA_RESP_ERR__QUEUE_FULL) {
                (void) rd_kafka_flush(p->client.handle, POLL_MSEC);
                r = failure_code(p) ? producer_drain(p, error) : check_patience(p, error);
                if (r < 0)
                        return r;
        }
        if (code) {
                (void) rd_kafka_poll(p->client.handle, 0);
                r = producer_drain(p, error);
                if (r < 0)
                        return r;
                p->failure = (typeof(p->failure)){code, topic, bytes, .by_client = true};
                return report_failure(p, error);
        }

        if (p->n_pending++ == 0)
                p->heard_usec = now_usec();
        if (++p->n_sent % SENDS_PER_POLL == 0)
                (void) rd_kafka_poll(p->client.handle, 0);

        r = alone ? producer_drain(p, error) : 0;
        if (r >= 0 && alone)
                topic->accepted_bytes = bytes;
        return r;
}

uint64_t producer_smaller_batch(const Producer *p) {
        return is_too_large(failure_code(p)) && p->n_sent > 1 && p->batch_bytes > SMALL_BYTES
                       ? MAX(p->batch_bytes / 4, SMALL_BYTES)
                       : 0;
}
