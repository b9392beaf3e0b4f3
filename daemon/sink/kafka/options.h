#pragma once

/* From a destination's url, options and password to librdkafka's configuration. */

#include <librdkafka/rdkafka.h>

#include "config/config.h"

typedef struct ClientSetup {
        rd_kafka_conf_t *conf;
        char **secrets;         /* values that no message may show */
        uint64_t patience_usec; /* how long the brokers may acknowledge nothing */
} ClientSetup;

void client_setup_done(ClientSetup *setup);
int client_setup(const DestinationConfig *destination, ClientSetup *ret, Error *error);

/* Of a property that is a number. */
uint64_t conf_number(const rd_kafka_conf_t *conf, const char *name);
void conf_set_number(rd_kafka_conf_t *conf, const char *name, uint64_t value);

/* Returns a line from the library with its secrets masked, so that it can go into a message. */
char *text_without_secrets(const char *text, char *const *secrets);

/* These do no I/O. */
int kafka_check_url(const Endpoint *endpoint, Error *error);
void kafka_check_options(const DestinationConfig *destination, ErrorList *problems);
