#include "sink/kafka/options.h"

#include <stdio.h>
#include <strings.h>

#include "base/strv.h"
#include "base/text.h"
#include "change/identifier.h"

#define URL_PREFIX "kafka://"
#define PATIENCE_USEC (30 * USEC_PER_SEC)
#define QUEUE_KIB (16 * KIB)
#define IN_FLIGHT_MAX 5

#define WHY_ACKS "A position is stored only once all in-sync replicas have the messages before it."
#define WHY_ORDER "The order of a row's changes depends on it."
#define WHY_OWN "hde sets it for its own use."

/* What `options` may not change. A name that ends in a dot stands for all that begin so. */
typedef struct Reserved {
        const char *name;
        const char *why;
        const char *value; /* what hde sets it to, if anything; it may be given with that value */
        const char *same;  /* another spelling of that */
} Reserved;

static const Reserved reserved[] = {
        {"acks", WHY_ACKS, "all", "-1"},
        {"request.required.acks", WHY_ACKS, "all", "-1"},
        {"delivery.report.only.error", WHY_ACKS, "false"},
        {"enable.idempotence", WHY_ORDER, "true"},
        {"enable.gapless.guarantee", WHY_ORDER, "true"},
        {"partitioner", "A key must always go to the partition that the Java client would choose.", "murmur2_random"},
        {"retries", WHY_ORDER, "2147483647"},
        {"message.send.max.retries", WHY_ORDER, "2147483647"},
        {"queuing.strategy", WHY_ORDER},
        {"transactional.id", "hde does not use Kafka's transactions."},
        {"bootstrap.servers", "The url names the brokers."},
        {"metadata.broker.list", "The url names the brokers."},
        {"debug", "Its output may hold secrets. To debug a login, give the same options to kcat."},
        {"plugin.library.paths", "A plugin could change or drop messages."},
        {"test.", "It is for the library's own tests."},
        {"log.queue", WHY_OWN, "true"},
        {"log.level", WHY_OWN},
        {"enabled.events", WHY_OWN},
        {"internal.termination.signal", WHY_OWN},
};

static const char *const defaults[][2] = {
        {"client.id", "hde"},
        {"log.thread.name", "false"},
        {"reconnect.backoff.max.ms", "1000"},
        {"socket.keepalive.enable", "true"},
        {"socket.nagle.disable", "true"},
        /* A message that timed out would leave a gap before those that follow it. hde times out the whole producer
         * instead. */
        {"message.timeout.ms", "0"},
};

void client_setup_done(ClientSetup *setup) {
        if (setup->conf)
                rd_kafka_conf_destroy(setup->conf);
        strv_free(setup->secrets);
        *setup = (ClientSetup){};
}

/* The library's own explanation is not passed on, since it quotes the value. */
static rd_kafka_conf_res_t conf_set(rd_kafka_conf_t *conf, const char *name, const char *value) {
        char explanation[256];

        return rd_kafka_conf_set(conf, name, value, explanation, sizeof explanation);
}

uint64_t conf_number(const rd_kafka_conf_t *conf, const char *name) {
        char text[32] = "";
        size_t size = sizeof text;

        (void) rd_kafka_conf_get(conf, name, text, &size);
        return strtoull(text, NULL, 10);
}

void conf_set_number(rd_kafka_conf_t *conf, const char *name, uint64_t value) {
        char text[32];

        (void) snprintf(text, sizeof text, "%" PRIu64, value);
        (void) conf_set(conf, name, text);
}

/* The library takes a topic's properties with this prefix too. */
static const char *bare_name(const DriverOption *option) {
        return startswith(option->name, "topic.") ?: option->name;
}

static int check_not_reserved(const DriverOption *option, Error *error) {
        const char *name = bare_name(option);

        FOREACH_ARRAY(r, reserved, ELEMENTSOF(reserved)) {
                if (r->name[strlen(r->name) - 1] == '.' ? !startswith(name, r->name) : !streq(name, r->name))
                        continue;
                if ((r->value && strcasecmp(option->value, r->value) == 0) || streq_ptr(option->value, r->same))
                        return 0;

                error_fill(error, -EPERM, MSG_CONFIG, "%s: The option %s cannot be %s%s.", option->location,
                           option->name, r->value ? "other than " : "set", r->value ?: "");
                error_hint(error, "Remove it. %s", r->why);
                return -EPERM;
        }
        return 0;
}

static int refuse_unknown(rd_kafka_conf_t *conf, const DriverOption *option, Error *error) {
        Nearest nearest = {.word = option->name};
        size_t n;
        const char **names_and_values = rd_kafka_conf_dump(conf, &n);

        for (size_t i = 0; i < n; i += 2)
                nearest_offer(&nearest, names_and_values[i]);

        error_fill(error, -EINVAL, MSG_CONFIG, "%s: librdkafka %s has no option %s.", option->location,
                   rd_kafka_version_str(), option->name);
        if (nearest_is_close(&nearest))
                error_hint(error, "Did you mean %s?", nearest.name);
        else
                error_hint(error, "Its CONFIGURATION.md lists them. Some differ from those of the Java client.");
        rd_kafka_conf_dump_free(names_and_values, n);
        return -EINVAL;
}

static int apply_option(ClientSetup *setup, const DriverOption *option, Error *error) {
        rd_kafka_conf_res_t result;
        int r;

        r = check_not_reserved(option, error);
        if (r < 0)
                return r;

        result = conf_set(setup->conf, option->name, option->value);
        if (result == RD_KAFKA_CONF_UNKNOWN)
                return refuse_unknown(setup->conf, option, error);
        if (result != RD_KAFKA_CONF_OK) {
                error_fill(error, -EINVAL, MSG_CONFIG, "%s: librdkafka %s does not take this value for %s.",
                           option->location, rd_kafka_version_str(), option->name);
                error_hint(error, "Its CONFIGURATION.md has the values of each option.");
                return -EINVAL;
        }

        if (startswith(option->name, "max.in.flight") && conf_number(setup->conf, option->name) > IN_FLIGHT_MAX) {
                error_fill(error, -EINVAL, MSG_CONFIG, "%s: The option %s cannot be above %d.", option->location,
                           option->name, IN_FLIGHT_MAX);
                error_hint(error, "Lower it. " WHY_ORDER);
                return -EINVAL;
        }
        if (streq(bare_name(option), "message.timeout.ms") || streq(bare_name(option), "delivery.timeout.ms")) {
                setup->patience_usec = conf_number(setup->conf, "message.timeout.ms") * USEC_PER_MSEC ?: PATIENCE_USEC;
                conf_set_number(setup->conf, "message.timeout.ms", 0);
        }
        if (option->secret && *option->value)
                strv_add(&setup->secrets, option->value);
        return 0;
}

static ClientSetup setup_without_options(void) {
        ClientSetup setup = {.conf = rd_kafka_conf_new(), .patience_usec = PATIENCE_USEC};

        FOREACH_ARRAY(r, reserved, ELEMENTSOF(reserved))
                if (r->value)
                        (void) conf_set(setup.conf, r->name, r->value);
        for (size_t i = 0; i < ELEMENTSOF(defaults); i++)
                (void) conf_set(setup.conf, defaults[i][0], defaults[i][1]);
        conf_set_number(setup.conf, "queue.buffering.max.kbytes", QUEUE_KIB);
        return setup;
}

void kafka_check_options(const DestinationConfig *destination, ErrorList *problems) {
        FOREACH_ARRAY(option, destination->options, destination->n_options) {
                _cleanup_(client_setup_done) ClientSetup setup = setup_without_options();
                _cleanup_(error_done) Error error = {};

                if (apply_option(&setup, option, &error) < 0)
                        error_move(error_list_add(problems), &error);
        }
}

int client_setup(const DestinationConfig *destination, ClientSetup *ret, Error *error) {
        _cleanup_(client_setup_done) ClientSetup setup = setup_without_options();
        _cleanup_free_ char *password = NULL;
        int r;

        r = endpoint_password(&destination->endpoint, &password, error);
        FOREACH_ARRAY(option, destination->options, destination->n_options)
                if (r >= 0)
                        r = apply_option(&setup, option, error);
        if (r < 0)
                return r;

        if (password) {
                (void) conf_set(setup.conf, "sasl.password", password);
                strv_add(&setup.secrets, password);
        }
        (void) conf_set(setup.conf, "bootstrap.servers", destination->endpoint.url + strlen(URL_PREFIX));

        /* The largest message must fit in the queue. */
        uint64_t largest_kib = conf_number(setup.conf, "message.max.bytes") / KIB + 1;
        if (conf_number(setup.conf, "queue.buffering.max.kbytes") < largest_kib)
                conf_set_number(setup.conf, "queue.buffering.max.kbytes", largest_kib);

        *ret = TAKE_STRUCT(setup);
        return 0;
}

char *text_without_secrets(const char *text, char *const *secrets) {
        _cleanup_(buffer_done) Buffer plain = {};
        Buffer printable = {};

        while (*text) {
                size_t hidden = 0;

                STRV_FOREACH(secret, secrets)
                        if (startswith(text, *secret))
                                hidden = MAX(hidden, strlen(*secret));
                if (hidden > 0)
                        buffer_puts(&plain, "***");
                else
                        buffer_putc(&plain, *text);
                text += MAX(hidden, 1);
        }
        text_put_printable(&printable, plain.data, plain.size);
        return buffer_take_string(&printable);
}

/* Past the HOST[:PORT] at P, or NULL. */
static const char *skip_broker(const char *p) {
        const char *host = p;
        unsigned long port;
        char *end;

        if (*p == '[') {
                p += 1 + strspn(p + 1, "0123456789abcdefABCDEF:.");
                if (p == host + 1 || *p++ != ']')
                        return NULL;
        } else
                while (ascii_is_letter(*p) || ascii_is_digit(*p) || (*p && strchr("._-", *p)))
                        p++;
        if (p == host)
                return NULL;
        if (*p != ':')
                return p;

        port = strtoul(p + 1, &end, 10);
        return ascii_is_digit(p[1]) && port >= 1 && port <= UINT16_MAX ? end : NULL;
}

int kafka_check_url(const Endpoint *endpoint, Error *error) {
        const char *p = startswith(endpoint->url, URL_PREFIX);

        while (p && (p = skip_broker(p)) && *p == ',')
                p++;
        if (p && !*p)
                return 0;

        error_fill(error, -EINVAL, MSG_CONFIG, "%s: The url of destination %s is not a list of brokers.",
                   endpoint->location, endpoint->name);
        error_hint(error, "Write it as kafka://HOST:PORT[,HOST:PORT...]. A login belongs in \"options\", and the "
                          "topics' names in \"topic\".");
        return -EINVAL;
}
