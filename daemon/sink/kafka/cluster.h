#pragma once

/* Metadata requests to the brokers. Every wait for an answer feeds the watchdog. */

#include "sink/kafka/client.h"

/* PATIENCE_USEC, if not 0, takes the place of the usual time for an answer. */
int cluster_ping(Client *c, uint64_t patience_usec, Error *error);
/* As of the last answer. */
char *cluster_id(const Client *c);

/* Waits for the topic to exist, which makes a broker create it if it does that. TABLE is a label, for messages. */
int cluster_count_partitions(Client *c, rd_kafka_topic_t *topic, const char *table, Error *error);

/* Creates nothing. Returns 0 also for a topic that did not exist at the first call. */
int cluster_finds_messages(Client *c, const char *name, Error *error);
