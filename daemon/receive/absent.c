/* Takes the receiver's place in a build without OpenSSL and zstd. */

#include "receive/receiver.h"

static int refuse(Error *error) {
        error_fill(error, -EOPNOTSUPP, MSG_CONFIG, "This hde was built without the receiver.");
        error_hint(error, "Install libssl-dev and libzstd-dev, and build hde again with -Dreceiver=enabled.");
        return -EOPNOTSUPP;
}

int receiver_run(Config **config, Error *error) {
        return refuse(error);
}

int receiver_check_files(const Config *config, Error *error) {
        return refuse(error);
}

int receiver_check(const Config *config, ErrorList *problems) {
        if (config->receives)
                (void) refuse(error_list_add(problems));
        return 0;
}
