#pragma once

/* Sends records through librdkafka's idempotent producer. Every wait here feeds the watchdog. After an error from
 * sending or draining, nothing more is sent. */

#include "sink/kafka/cluster.h"
#include "sink/sink.h"

typedef struct Producer Producer;
/* The topic of one table. It belongs to the producer. */
typedef struct Topic Topic;

#define PARTITION_BY_KEY (-1)

typedef struct Record {
        int32_t partition;
        const Buffer *key;   /* or NULL */
        const Buffer *value; /* NULL for a tombstone */
        const char *header;  /* its name, or NULL */
        const Buffer *header_value;
} Record;

/* Returns once a broker has answered. BATCH_BYTES, if not 0, takes the place of batch.size. */
int producer_open(const SinkSpec *spec, uint64_t batch_bytes, Producer **ret, Error *error);
/* Drops what is not yet acknowledged. */
Producer *producer_free(Producer *p);
DEFINE_CLEANUP(Producer *, producer_free)

Client *producer_client(Producer *p);

/* Waits for the topic as cluster_count_partitions() does. */
int producer_topic(Producer *p, const char *name, const char *table, Topic **ret, Error *error);
/* Asks the brokers again, since partitions can be added. Returns their number. */
int producer_count_partitions(Producer *p, Topic *topic, Error *error);

/* Copies the record into a queue of bounded size, and waits if that is full. */
int producer_send(Producer *p, Topic *topic, const Record *record, Error *error);
/* Waits until all that was sent is acknowledged. */
int producer_drain(Producer *p, Error *error);
/* If the producer has failed on a batch that was too large, while its single records may fit, returns a smaller size
 * to try. Otherwise returns 0. */
uint64_t producer_smaller_batch(const Producer *p);
