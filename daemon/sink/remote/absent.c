/* Takes the driver's place in a build without OpenSSL and zstd. */

#include "sink/sink.h"

static void refuse_url(const DestinationConfig *destination, ErrorList *problems) {
        const Endpoint *endpoint = &destination->endpoint;
        Error *error = error_list_add(problems);

        error_fill(error, -EOPNOTSUPP, MSG_CONFIG,
                   "%s: Destination %s is a receiver, and this hde was built without that.", endpoint->location,
                   endpoint->name);
        error_hint(error, "Install libssl-dev and libzstd-dev, and build hde again with -Dreceiver=enabled.");
}

const SinkOps remote_sink = {.scheme = "hde", .check_config = refuse_url};
