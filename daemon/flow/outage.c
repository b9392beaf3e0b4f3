#include "flow/outage.h"

#include "base/wait.h"
#include "log/log.h"
#include "log/trace.h"

void outage_note(Outage *o, Error *error, uint64_t max_pause_usec) {
        bool destination = error->code == MSG_DESTINATION_UNREACHABLE;

        if (error->code != MSG_DEFINITION_UNCHECKED)
                error->code = destination ? MSG_DESTINATION_WAITING : MSG_SOURCE_WAITING;
        error_hint(error, "%s%shde keeps trying.", error->hint ? error->hint : "", error->hint ? " " : "");

        if (!o->logged) {
                log_error(error);
                trace_event("disconnect", "%s", error->message);
                o->back = destination ? MSG_DESTINATION_BACK : MSG_SOURCE_BACK;
        }
        o->logged = true;
        o->pause_usec = backoff_usec(o->pause_usec, max_pause_usec);
        o->retry_usec = now_usec() + o->pause_usec;
}

bool outage_end(Outage *o, const char *server, const char *destination) {
        Outage was = TAKE_STRUCT(*o);

        if (!was.logged)
                return false;

        if (was.back == MSG_SOURCE_BACK)
                log_message(MSG_SOURCE_BACK, "Source %s is back.", server);
        else
                log_message(MSG_DESTINATION_BACK, "Destination %s of %s is back.", destination, server);
        trace_event("reconnect", "%s", was.back == MSG_SOURCE_BACK ? "source" : "destination");
        return true;
}
