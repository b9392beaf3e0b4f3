/* Takes the driver's place in a build without librdkafka. */

#include "sink/sink.h"

static void refuse_url(const DestinationConfig *destination, ErrorList *problems) {
        const Endpoint *endpoint = &destination->endpoint;
        Error *error = error_list_add(problems);

        error_fill(error, -EOPNOTSUPP, MSG_CONFIG, "%s: Destination %s is Kafka, and this hde was built without it.",
                   endpoint->location, endpoint->name);
        error_hint(error, "Install librdkafka-dev, and build hde again with -Dkafka=enabled.");
}

const SinkOps kafka_sink = {.scheme = "kafka", .check_config = refuse_url};
