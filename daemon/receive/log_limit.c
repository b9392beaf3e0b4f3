#include "receive/log_limit.h"

#include "base/checksum.h"
#include "base/clock.h"
#include "base/text.h"
#include "log/log.h"

#define MINUTE_USEC (60 * USEC_PER_SEC)
#define QUIET_USEC (10 * MINUTE_USEC)
#define EXPIRY_QUIET_USEC (23 * 60 * MINUTE_USEC)
#define PER_MINUTE 30

void log_limit_sum_up(LogLimit *n, bool final) {
        if (!final && now_usec() < n->minute_ends_usec)
                return;

        if (n->n_left_out > 0)
                log_message(MSG_PEERS_UNLOGGED, "%" PRIu64 " more connection%s turned away or lost within a minute.",
                            n->n_left_out, n->n_left_out == 1 ? " was" : "s were");
        n->minute_ends_usec = now_usec() + MINUTE_USEC;
        memset(n->n_in_minute, 0, sizeof n->n_in_minute);
        n->n_left_out = 0;
}

void log_limit_log(LogLimit *n, NoticeKind kind, const Error *error) {
        uint64_t hash = checksum(error->message, strlen(error->message), 0), now = now_usec();

        FOREACH_ARRAY(recent, n->recent, NOTICES_REMEMBERED)
                if (recent->hash == hash && now < recent->until_usec)
                        return;

        log_limit_sum_up(n, false);
        if (n->n_in_minute[kind] >= PER_MINUTE) {
                n->n_left_out += kind == NOTICE_OF_STRANGER || kind == NOTICE_OF_SENDER;
                return;
        }

        n->n_in_minute[kind]++;
        n->recent[n->n_logged % NOTICES_REMEMBERED].hash = hash;
        n->recent[n->n_logged++ % NOTICES_REMEMBERED].until_usec =
                now + (kind == NOTICE_OF_EXPIRY ? EXPIRY_QUIET_USEC : QUIET_USEC);
        log_error(error);
}
