#include "sink/kafka/cluster.h"

#include "base/strv.h"
#include "base/wait.h"

#define ANSWER_USEC (10 * USEC_PER_SEC)
/* How long a broker that creates topics on demand may go on saying that it has none of that name. */
#define CREATION_USEC (2 * USEC_PER_SEC)
#define NAP_USEC (20 * USEC_PER_MSEC)
/* The shortest and the longest timeout of one request. */
#define ASK_MSEC_MIN 250
#define ASK_MSEC_MAX 2000

typedef rd_kafka_resp_err_t (*Question)(Client *c, void *argument, int timeout_msec);

static uint64_t answer_usec(const Client *c) {
        return MIN(ANSWER_USEC, c->setup.patience_usec);
}

/* The library cannot be interrupted, so a request is repeated with short timeouts, which grow with each try. */
static int ask_within(Client *c, uint64_t usec, Question question, void *argument, Error *error) {
        uint64_t until_usec = now_usec() + usec;

        for (int timeout_msec = ASK_MSEC_MIN;; timeout_msec = MIN(2 * timeout_msec, ASK_MSEC_MAX)) {
                rd_kafka_resp_err_t code = question(c, argument, timeout_msec);
                bool silent = code == RD_KAFKA_RESP_ERR__TRANSPORT || code == RD_KAFKA_RESP_ERR__TIMED_OUT;
                int r;

                (void) rd_kafka_poll(c->handle, 0);
                if (!code) {
                        client_note_answer(c);
                        return 0;
                }
                if (c->down_usec > 0 || now_usec() >= until_usec)
                        return client_unreachable(c, silent ? "no broker answers" : rd_kafka_err2str(code), error);

                r = wait_until(now_usec() + NAP_USEC);
                if (r < 0)
                        return r;
        }
}

static int ask(Client *c, Question question, void *argument, Error *error) {
        int r = wait_check();

        return r < 0 ? r : ask_within(c, answer_usec(c), question, argument, error);
}

typedef struct Inquiry {
        bool all_topics;
        rd_kafka_topic_t *topic;
        const rd_kafka_metadata_t *answer;
} Inquiry;

static void inquiry_done(Inquiry *i) {
        if (i->answer)
                rd_kafka_metadata_destroy(i->answer);
}

static rd_kafka_resp_err_t ask_metadata(Client *c, void *inquiry, int timeout_msec) {
        Inquiry *i = inquiry;

        return rd_kafka_metadata(c->handle, i->all_topics, i->topic, &i->answer, timeout_msec);
}

int cluster_ping(Client *c, uint64_t patience_usec, Error *error) {
        _cleanup_(inquiry_done) Inquiry inquiry = {};

        return ask_within(c, patience_usec ?: answer_usec(c), ask_metadata, &inquiry, error);
}

char *cluster_id(const Client *c) {
        char *id = rd_kafka_clusterid(c->handle, 0), *copy = text_without_secrets(id ?: "without an id", NULL);

        if (id)
                rd_kafka_mem_free(c->handle, id);
        return copy;
}

int cluster_count_partitions(Client *c, rd_kafka_topic_t *topic, const char *table, Error *error) {
        uint64_t begun_usec = now_usec();

        for (;;) {
                _cleanup_(inquiry_done) Inquiry inquiry = {.topic = topic};
                int r = ask(c, ask_metadata, &inquiry, error);

                if (r < 0)
                        return r;

                const rd_kafka_metadata_topic_t *found = inquiry.answer->topic_cnt > 0 ? inquiry.answer->topics : NULL;
                rd_kafka_resp_err_t code = found ? found->err : RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
                if (found && !code && found->partition_cnt > 0)
                        return found->partition_cnt;
                if (code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED)
                        return client_forbidden(c, rd_kafka_topic_name(topic), code, error);

                uint64_t patience_usec = code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART ? CREATION_USEC : ANSWER_USEC;
                if (now_usec() - begun_usec >= MIN(answer_usec(c), patience_usec)) {
                        error_fill(error, -ENOTCONN, MSG_DESTINATION_UNREACHABLE,
                                   "Cannot use topic %s, for %s, at destination %s: %s.", rd_kafka_topic_name(topic),
                                   table, c->destination, code ? rd_kafka_err2str(code) : "it has no partitions");
                        error_hint(error, "%s",
                                   code == RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION
                                           ? "Kafka refuses a name that differs from another topic's only in . "
                                             "and _. If that is the case, rename the table with \"as\"."
                                           : "Create the topic if it is missing.");
                        return -ENOTCONN;
                }

                r = wait_until(now_usec() + 5 * NAP_USEC);
                if (r < 0)
                        return r;
        }
}

typedef struct OffsetSum {
        const rd_kafka_metadata_topic_t *topic;
        int64_t which; /* RD_KAFKA_OFFSET_BEGINNING or _END */
        uint64_t sum;
} OffsetSum;

/* rd_kafka_query_watermark_offsets() is not used, because older releases let it overrun its timeout. */
static rd_kafka_resp_err_t ask_offsets(Client *c, void *offset_sum, int timeout_msec) {
        OffsetSum *o = offset_sum;
        rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(o->topic->partition_cnt);
        rd_kafka_resp_err_t code;

        FOREACH_ARRAY(partition, o->topic->partitions, o->topic->partition_cnt)
                rd_kafka_topic_partition_list_add(list, o->topic->topic, partition->id)->offset = o->which;
        code = rd_kafka_offsets_for_times(c->handle, list, timeout_msec);

        o->sum = 0;
        FOREACH_ARRAY(partition, list->elems, list->cnt) {
                code = code ?: partition->err ?: partition->offset < 0 ? RD_KAFKA_RESP_ERR__TIMED_OUT : 0;
                o->sum += (uint64_t) partition->offset;
        }
        rd_kafka_topic_partition_list_destroy(list);
        return code;
}

int cluster_finds_messages(Client *c, const char *name, Error *error) {
        int r;

        /* List all topics, since a request for this one topic could create it. */
        if (!c->listing) {
                Inquiry inquiry = {.all_topics = true};

                r = ask(c, ask_metadata, &inquiry, error);
                if (r < 0)
                        return r;
                c->listing = inquiry.answer;
        }

        FOREACH_ARRAY(topic, c->listing->topics, c->listing->topic_cnt) {
                OffsetSum first = {topic, RD_KAFKA_OFFSET_BEGINNING}, end = {topic, RD_KAFKA_OFFSET_END};

                if (!streq(topic->topic, name) || topic->partition_cnt == 0)
                        continue;
                r = ask(c, ask_offsets, &end, error);
                if (r >= 0 && end.sum > 0)
                        r = ask(c, ask_offsets, &first, error);
                return r < 0 ? r : end.sum > first.sum;
        }
        return 0;
}
