/* The settings at both ends of hde://: `receive`, `tls` and `allow`. */

#include "base/strv.h"
#include "base/text.h"
#include "config/parse/reader.h"

static const Setting tls_settings[] = {
        {"ca", parse_path, offsetof(TlsConfig, ca), .required = "\"ca.crt\""},
        {"cert", parse_path, offsetof(TlsConfig, cert), .required = "\"this-machine.crt\""},
        {"key", parse_path, offsetof(TlsConfig, key), .required = "\"this-machine.key\""},
        {},
};

#define TLS_EXAMPLE "{ ca = \"ca.crt\"; cert = \"this-machine.crt\"; key = \"this-machine.key\"; }"

static bool expect_group(Reader *r, const Item *item, const char *example) {
        if (config_setting_is_group(item->node))
                return true;
        error_hint(reader_expected(r, item, "a group"), "Write it as %s = %s;", item->name, example);
        return false;
}

void parse_tls(Reader *r, const Item *item, void *field) {
        if (expect_group(r, item, TLS_EXAMPLE))
                read_group(r, item, "tls", tls_settings, field);
}

static void parse_listen(Reader *r, const Item *item, void *field) {
        if (!address_parse(item->text, strlen(item->text), field))
                error_hint(reader_expected(r, item, "HOST:PORT"),
                           "Write it as \"192.0.2.7:7450\", or as \"[::]:7450\" for all of this machine's addresses.");
        reader_hash_text(r, item->text);
}

#define FIELD(name) offsetof(ReceiveConfig, name)

static const Setting receive_settings[] = {
        {"tls", parse_tls, FIELD(tls), .required = TLS_EXAMPLE, .aggregate = true},
        {"listen", parse_listen, FIELD(listen)},
        {"connections", parse_count, FIELD(connections_max), "256", .min = 1, .max = 4096},
        {"timeout", parse_duration, FIELD(silence_usec), "30s", .min = RECEIVE_SILENCE_USEC_MIN,
         .max = RECEIVE_SILENCE_USEC_MAX},
        {"maxrow", parse_size, FIELD(row_bytes_max), "2G", .min = 16 * MIB, .max = RECEIVE_ROW_BYTES_MAX},
        {"memory", parse_size, FIELD(memory_bytes), "4G", .min = 16 * MIB, .max = 1024 * GIB},
        {},
};

void parse_receive(Reader *r, const Item *item, void *config) {
        Config *c = config;

        c->receives = true;
        if (!expect_group(r, item, "{ tls = " TLS_EXAMPLE "; }"))
                return;

        read_group(r, item, "receive", receive_settings, &c->receive);
        if (c->receive.memory_bytes > 0 && c->receive.memory_bytes < c->receive.row_bytes_max)
                error_hint(reader_mistake(r, item_member_line(item, "memory"),
                                          "memory is less than maxrow, which is %s.",
                                          FORMAT_BYTES(c->receive.row_bytes_max)),
                           "It must hold the largest change. Raise it, or lower maxrow.");
}

static void parse_common_name(Reader *r, const Item *item, void *field) {
        if (isempty(item->text) || strchr(item->text, '*')) {
                error_hint(reader_expected(r, item, "the common name of a sender's certificate"),
                           "Name each sender in full, as in allow = [\"head-office\"]. There are no patterns.");
                return;
        }
        strv_add(field, item->text);
        reader_hash_text(r, item->text);
}

void parse_allow(Reader *r, const Item *item, void *field) {
        read_list(r, item, parse_common_name, field);
}

static void check_receiver_destination(Reader *r, const Item *item) {
        static const char *const senders_own[] = {"copy",      "conflict",  "merge", "whenfull", "copyjobs",
                                                  "copyrange", "sendintvl", "group", "vars"};

        if (item_member_line(item, "allow") == 0)
                error_hint(reader_mistake(r, item->line, "Expected the setting allow in a receiver's destination."),
                           "Name the certificates that may write to it, as in: allow = [\"head-office\"];");

        FOREACH_ARRAY(name, senders_own, ELEMENTSOF(senders_own))
                if (item_member_line(item, *name) > 0)
                        error_hint(reader_notice(r, item_member_line(item, *name), "%s has no effect at a receiver.",
                                                 *name),
                                   "Set it in the sender's configuration.");
}

void check_destination_ends(Reader *r, const Item *item, const DestinationConfig *d) {
        unsigned tls_line = item_member_line(item, "tls"), allow_line = item_member_line(item, "allow");
        bool remote = streq_ptr(d->endpoint.scheme, "hde");

        if (!d->endpoint.scheme)
                return;

        if (remote && tls_line == 0)
                error_hint(reader_mistake(r, item->line, "Expected the setting tls for a url that begins with hde://."),
                           "There is no plain-text mode. Add: tls = " TLS_EXAMPLE ";");
        if (!remote && tls_line > 0)
                error_hint(reader_mistake(r, tls_line, "tls is only for a url that begins with hde://."),
                           "Remove it. PostgreSQL takes sslmode and related parameters in the url.");

        if (allow_line > 0 && !r->config->receives)
                error_hint(reader_mistake(r, allow_line, "allow needs the setting receive."),
                           "It belongs in the receiver's configuration, beside receive = { ... };");
        else if (allow_line > 0 && remote)
                error_hint(reader_mistake(r, allow_line, "A receiver does not pass changes on to another."),
                           "Give the sender the url of the final receiver.");
        else if (r->only_receives)
                check_receiver_destination(r, item);
}
