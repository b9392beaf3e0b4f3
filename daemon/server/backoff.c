#include "server/backoff.h"

#include "base/checksum.h"
#include "base/strv.h"
#include "base/text.h"
#include "base/wait.h"
#include "log/log.h"
#include "log/message.h"
#include "log/trace.h"

#define LONG_WORK_USEC (60 * USEC_PER_SEC)
#define LONG_PAUSE_MAX_USEC (3600 * USEC_PER_SEC)

typedef struct OutageKind {
        MessageCode cause, waiting, back;
} OutageKind;

/* The first entry is also used for any cause that is not listed. */
static const OutageKind kinds[] = {
        {MSG_SOURCE_UNREACHABLE, MSG_SOURCE_WAITING, MSG_SOURCE_BACK},
        {MSG_DESTINATION_UNREACHABLE, MSG_DESTINATION_WAITING, MSG_DESTINATION_BACK},
        {MSG_FILE_IO, MSG_DISK_FULL, MSG_DISK_BACK},
        {MSG_COMPARE_SPILL, MSG_DISK_FULL, MSG_DISK_BACK},
};

Backoff backoff_resumed(const char *last_error) {
        FOREACH_ARRAY(kind, kinds, ELEMENTSOF(kinds))
                if (error_line_code(last_error) == kind->waiting)
                        return (Backoff){.logged = true, .back = kind->back};
        return (Backoff){.logged = true, .back = MSG_DESTINATION_BACK};
}

bool backoff_may_help(int r, const Error *error) {
        /* Treat an error of the source as an outage too. If the sender exited, systemd would restart it and begin
         * the same copy again within seconds. */
        return r == -ENOTCONN || disk_is_full(r) || (r < 0 && r != -ECANCELED && error->code == MSG_SOURCE_FAILED);
}

void backoff_note(Backoff *o, Error *error, uint64_t max_pause_usec) {
        const OutageKind *kind = kinds;

        FOREACH_ARRAY(other, kinds, ELEMENTSOF(kinds))
                if (other->cause == error->code)
                        kind = other;

        if (error->code != MSG_DEFINITION_UNCHECKED)
                error->code = kind->waiting;
        error_hint(error, "%s%shde keeps trying.", error->hint ? error->hint : "", error->hint ? " " : "");

        if (!o->logged) {
                log_error(error);
                trace_event("disconnect", "%s", error->message);
                o->back = kind->back;
        }
        o->logged = true;
        o->pause_usec = backoff_usec(o->pause_usec, max_pause_usec);
        o->retry_usec = now_usec() + o->pause_usec;
}

void backoff_note_lost_work(Backoff *o, Error *error, uint64_t lost_usec, uint64_t max_pause_usec) {
        uint64_t cause = error->message ? checksum(error->message, strlen(error->message), 0) : 0, pause_usec;
        uint64_t limit_usec = lost_usec > LONG_WORK_USEC ? MAX(max_pause_usec, LONG_PAUSE_MAX_USEC) : max_pause_usec;

        o->recurrence = (Recurrence){cause, cause == o->recurrence.cause ? o->recurrence.n_tries + 1 : 1};
        if (o->recurrence.n_tries < 2)
                return;

        pause_usec = lost_usec << MIN(o->recurrence.n_tries - 2, (uint64_t) 2);
        pause_usec = MIN(pause_usec, limit_usec);
        o->retry_usec = MAX(o->retry_usec, now_usec() + pause_usec);
        if (pause_usec > max_pause_usec)
                error_hint(error,
                           "%s The last %" PRIu64
                           " tries have failed in this way, so it pauses for %s. hdectl reload ends the pause.",
                           error->hint, o->recurrence.n_tries, FORMAT_DURATION(pause_usec));
}

bool backoff_end(Backoff *o, const char *server, const char *destination) {
        Backoff was = TAKE_STRUCT(*o);

        if (!was.logged)
                return false;

        if (was.back == MSG_DISK_BACK)
                log_message(MSG_DISK_BACK, "The disk has room again, and the %s %s%s%s goes on.",
                            destination ? "sender" : "extractor of", server, destination ? ":" : "", destination ?: "");
        else if (was.back == MSG_SOURCE_BACK)
                log_message(MSG_SOURCE_BACK, "Source %s is back.", server);
        else
                log_message(MSG_DESTINATION_BACK, "Destination %s of %s is back.", destination, server);
        trace_event("reconnect", "%s",
                    was.back == MSG_DISK_BACK     ? "disk"
                    : was.back == MSG_SOURCE_BACK ? "source"
                                                  : "destination");
        return true;
}
