#include "base/strv.h"
#include "base/wait.h"
#include "receive/receiver.h"
#include "server/drivers.h"
#include "wire/certificate.h"
#include "wire/tls.h"

static int check_destination(const Config *config, const DestinationConfig *destination, Error *error) {
        /* Each sender supplies its own server's name, so this placeholder stands for any. */
        const ServerConfig server = {.name = "SERVER", .folder = config->state_folder};
        const SinkSpec spec = {config, &server, destination, "", .read_only = true};
        _cleanup_(sink_freep) Sink *sink = NULL;
        int r;

        r = sink_find(&destination->endpoint, NULL)->open(&spec, &sink, error);
        if (r >= 0)
                r = sink->ops->check(sink, error);

        /* A file that takes only one server's changes refuses the placeholder, because it belongs to a real server. */
        return r == -EPERM && sink && sink_has(sink, SINK_ONE_SERVER) ? 0 : r;
}

int receiver_check_files(const Config *config, Error *error) {
        _cleanup_(SSL_CTX_freep) SSL_CTX *context = NULL;

        return tls_context_new(&config->receive.tls, /* receiver= */ true, &context, error);
}

static int check_dates(const TlsConfig *tls, bool receiver, ErrorList *problems, Error *error) {
        _cleanup_(SSL_CTX_freep) SSL_CTX *context = NULL;
        int r = tls_context_new(tls, receiver, &context, error);

        if (r >= 0)
                certificate_check_dates(context, tls, problems);
        return r;
}

/* Adds only warnings. A certificate that cannot be used is reported when its destination is tried. */
static void check_senders_dates(const Config *config, ErrorList *problems) {
        _cleanup_(error_list_done) ErrorList found = {};
        _cleanup_(strv_freep) char **checked = NULL;

        FOREACH_ARRAY(destination, config->destinations, config->n_destinations)
                if (destination->tls.cert && !strv_contains(checked, destination->tls.cert)) {
                        strv_add(&checked, destination->tls.cert);
                        (void) check_dates(&destination->tls, /* receiver= */ false, &found, NULL);
                }
        FOREACH_ARRAY(error, found.errors, found.n_errors)
                if (error->code == MSG_CERTIFICATE_EXPIRING)
                        error_move(error_list_add(problems), error);
}

int receiver_check(const Config *config, ErrorList *problems) {
        _cleanup_(error_done) Error error = {};

        check_senders_dates(config, problems);
        if (config->receives && check_dates(&config->receive.tls, /* receiver= */ true, problems, &error) < 0)
                error_move(error_list_add(problems), &error);

        FOREACH_ARRAY(destination, config->destinations, config->n_destinations)
                if (destination->allow && check_destination(config, destination, &error) < 0 && wait_check() >= 0)
                        error_move(error_list_add(problems), &error);
        return wait_check();
}
