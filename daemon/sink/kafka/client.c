#include "sink/kafka/client.h"

#include <syslog.h>

#include "base/checksum.h"
#include "base/clock.h"
#include "base/strv.h"
#include "base/thread.h"
#include "base/watchdog.h"
#include "log/log.h"

#define WARNING_INTERVAL_USEC (600 * USEC_PER_SEC)

static void on_error(rd_kafka_t *handle, int code, const char *reason, void *client) {
        Client *c = client;

        if (code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN) {
                c->down_usec = now_usec();
                return;
        }
        string_replace(&c->trouble, text_without_secrets(reason, c->setup.secrets));
        if (code == RD_KAFKA_RESP_ERR__FATAL)
                c->fatal = rd_kafka_fatal_error(handle, NULL, 0);
}

/* Limits repeated warnings, since each try during an outage makes a new client that would log the same again. A
 * receiver has clients in many threads, hence the lock. */
static bool is_news(const char *destination, const char *facility) {
        static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
        static struct { uint64_t hash, due_usec; } said[64];
        uint64_t hash = checksum(facility, strlen(facility), checksum(destination, strlen(destination), 0));
        typeof(said[0]) *slot = &said[hash % ELEMENTSOF(said)];
        LOCKED(&lock);

        if (slot->hash == hash && now_usec() < slot->due_usec)
                return false;
        slot->hash = hash;
        slot->due_usec = now_usec() + WARNING_INTERVAL_USEC;
        return true;
}

static void on_log(const rd_kafka_t *handle, int level, const char *facility, const char *line) {
        Client *c = rd_kafka_opaque(handle);
        _cleanup_free_ char *text = text_without_secrets(line, c->setup.secrets);

        /* The library warns that this option is experimental, which the operator cannot act on. */
        if (streq(facility, "CONFWARN") && strstr(line, "enable.gapless.guarantee"))
                return;

        /* These become part of hde's own message, if they turn out to matter. */
        if (streq(facility, "FAIL") || streq(facility, "FATAL") || streq(facility, "REQTMOUT"))
                string_replace(&c->trouble, TAKE_PTR(text));
        else if (level <= LOG_WARNING && is_news(c->destination, facility))
                log_message(MSG_KAFKA_CLIENT, "librdkafka, for destination %s: %s", c->destination, text);
}

int client_start(Client *c, const DestinationConfig *destination, ClientSetup *setup, Error *error) {
        char reason[512] = "";

        c->destination = xstrdup(destination->name);
        c->setup = TAKE_STRUCT(*setup);
        rd_kafka_conf_set_opaque(c->setup.conf, c);
        rd_kafka_conf_set_error_cb(c->setup.conf, on_error);
        rd_kafka_conf_set_log_cb(c->setup.conf, on_log);

        c->handle = rd_kafka_new(RD_KAFKA_PRODUCER, c->setup.conf, reason, sizeof reason);
        if (!c->handle) {
                _cleanup_free_ char *text = text_without_secrets(reason, c->setup.secrets);

                error_fill(error, -EINVAL, MSG_CONFIG, "%s: librdkafka cannot use the options of destination %s: %s.",
                           destination->endpoint.location, destination->name, text);
                error_hint(error,
                           "Correct them. The user that hde runs as must be able to read the files that they name.");
                return -EINVAL;
        }
        c->setup.conf = NULL; /* the library has taken it */
        (void) rd_kafka_set_log_queue(c->handle, NULL);
        return 0;
}

void client_done(Client *c) {
        LONG_CALL(); /* the library waits for its threads, which may be looking up a name */

        if (c->listing)
                rd_kafka_metadata_destroy(c->listing);
        if (c->handle)
                rd_kafka_destroy(c->handle);
        client_setup_done(&c->setup);
        free(c->trouble);
        free(c->destination);
        *c = (Client){};
}

void client_note_answer(Client *c) {
        c->down_usec = 0;
        c->trouble = mfree(c->trouble);
}

int client_unreachable(const Client *c, const char *what, Error *error) {
        error_fill(error, -ENOTCONN, MSG_DESTINATION_UNREACHABLE, "Cannot use destination %s: %s%s%s.", c->destination,
                   what, c->trouble ? ": " : "", c->trouble ?: "");
        error_hint(error, "Check the brokers, the url and the options.");
        return -ENOTCONN;
}

int client_forbidden(const Client *c, const char *topic, rd_kafka_resp_err_t code, Error *error) {
        error_fill(error, -EACCES, MSG_DESTINATION_PRIVILEGE, "hde may not write to %s%s at destination %s: %s.",
                   topic ? "topic " : "the cluster", topic ?: "", c->destination, rd_kafka_err2str(code));
        error_hint(error, "Allow its user Write on the topics, and before Kafka 2.8 IdempotentWrite on the cluster. "
                          "Then start the sender again.");
        return -EACCES;
}
