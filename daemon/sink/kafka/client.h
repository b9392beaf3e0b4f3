#pragma once

/* A connection to a Kafka cluster through librdkafka, and what the library has said of it. Its threads take no signals
 * and run none of hde's code. Errors are as in sink/sink.h. */

#include "sink/kafka/options.h"

typedef struct Client {
        char *destination; /* its name */
        rd_kafka_t *handle;
        ClientSetup setup;

        uint64_t down_usec;        /* since when no broker is connected, or 0 */
        char *trouble;             /* what the library last said of a connection, without secrets */
        rd_kafka_resp_err_t fatal; /* why it takes no more messages */

        const rd_kafka_metadata_t *listing; /* of all topics, once cluster.c has needed that */
} Client;

/* Takes SETUP, and does not wait for a broker. C is what the library's callbacks get as `opaque`, so it must not move.
 * It starts out zeroed, and needs client_done() after a failure too. */
int client_start(Client *c, const DestinationConfig *destination, ClientSetup *setup, Error *error);
void client_done(Client *c);

/* A broker has answered, so what was said before is out of date. */
void client_note_answer(Client *c);

/* Gives -ENOTCONN. */
int client_unreachable(const Client *c, const char *what, Error *error);
/* Gives -EACCES. TOPIC is NULL for the cluster as a whole. */
int client_forbidden(const Client *c, const char *topic, rd_kafka_resp_err_t code, Error *error);
