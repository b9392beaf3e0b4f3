#include "pool/scheduler.h"

#include "base/strv.h"
#include "base/wait.h"
#include "log/message.h"
#include "schema/startup_check.h"
#include "server/provision.h"
#include "state/apply_limit.h"
#include "state/failure_marker.h"
#include "state/request.h"
#include "state/stop_marker.h"

#define TASK_USEC (2 * USEC_PER_SEC)
/* Turns of a first copy are longer, because each one takes its own snapshot. */
#define COPY_TURN_USEC (10 * USEC_PER_SEC)

/* A survey reads every destination's record. The pause after a survey is this many times the processor time that it
 * took, within the two bounds below. */
#define SURVEY_PAUSE_PER_WORK 1000
#define SURVEY_PAUSE_MIN_USEC (200 * USEC_PER_MSEC)
#define SURVEY_PAUSE_MAX_USEC (10 * USEC_PER_SEC)

typedef enum LineKind {
        LINE_CHANGES,
        LINE_COPIES,
        LINE_RETRIES,
        N_LINES,
} LineKind;

/* The scheduler's state for one destination. */
typedef struct ScheduledDestination {
        const DestinationConfig *destination; /* NULL if this server sends it nothing */
        size_t index;                         /* of its record in the status file; 0 if it has none */
        DestinationRecord record;
        bool in_line, in_turn, stopped;

        bool requested;         /* it has a request that no turn has seen */
        uint64_t request_stamp; /* the stamp of the requests that were pending when its last turn began */

        uint64_t due_usec;   /* the earliest time for its next turn, from sendintvl or the retry pause */
        uint64_t pause_usec; /* the retry pause; not 0 if its last turn failed */
        MessageCode failure; /* why the last turn failed, if that is known */
        Recurrence recurrence;

        /* Set if the last turn finished all its work: the time of the prep file that it used, and the ring's
         * position. */
        uint64_t done_prep_usec;
        Position done_position;
} ScheduledDestination;

typedef struct Line {
        ScheduledDestination **seats; /* the rest of the current round, in reverse order */
        size_t n_seats;
        uint64_t served_usec;
} Line;

typedef struct RunningTask {
        char destination[NAME_LENGTH_MAX + 1]; /* "" if there is none */
        LineKind line;
        uint64_t begun_usec;
        uint64_t prep_usec;
} RunningTask;

struct Scheduler {
        const Config *config;
        const ServerConfig *server;
        uint64_t config_usec;
        bool drain;

        ServerStatus *status;
        ExtractorRecord ring;
        Position first_commit; /* the ring's last commit at the start */
        Prep *prep;
        uint64_t prep_usec;
        uint64_t survey_usec, rounds_usec; /* when the next survey and the next rounds are due */
        bool expects_turns;
        /* No destination has or needs a turn, and none will until the ring advances or a survey finds work. */
        bool quiet;

        ScheduledDestination *seats; /* in the order of config->destinations */
        Line lines[N_LINES];
        RunningTask running[POOLED_SENDERS_MAX + 1];
};

static ScheduledDestination *find_seat(const Scheduler *s, const char *name) {
        const DestinationConfig *destination = config_destination(s->config, name);

        return destination ? &s->seats[destination - s->config->destinations] : NULL;
}

static bool is_served(const ScheduledDestination *seat) {
        return seat->destination && seat->index > 0 && !seat->stopped;
}

static bool has_work(const Scheduler *s, const ScheduledDestination *seat) {
        const DestinationRecord *record = &seat->record;

        if (seat->requested)
                return true;
        if (failure_lasts(record))
                return false;
        /* A turn is also needed to move past changes for other destinations, and to correct the state. The sender does
         * both without connecting to the destination. */
        if (record->state != WORKER_WAITING || record->position < s->ring.last_commit ||
            record->position < MIN(s->ring.awaited, s->ring.position))
                return true;
        /* A copy is complete only when the ring has come past its snapshot. */
        return record->prep_usec != s->prep_usec &&
               (seat->done_prep_usec != s->prep_usec || seat->done_position < s->ring.position);
}

static bool wants_turn(const Scheduler *s, const ScheduledDestination *seat) {
        return is_served(seat) && !seat->in_turn && has_work(s, seat);
}

static LineKind line_of(const Scheduler *s, const ScheduledDestination *seat) {
        if (seat->pause_usec > 0 || seat->record.state == WORKER_CONNECTING)
                return LINE_RETRIES;
        return seat->requested || seat->record.prep_usec != s->prep_usec ? LINE_COPIES : LINE_CHANGES;
}

/* Returns a value that changes with every new request for the destination, or 0 if there is none. */
static uint64_t request_stamp(const Scheduler *s, const ScheduledDestination *seat) {
        static const RequestKind kinds[] = {REQUEST_RESYNC, REQUEST_DETACH, REQUEST_SKIP};
        uint64_t sum = 0;

        FOREACH_ARRAY(kind, kinds, ELEMENTSOF(kinds)) {
                _cleanup_(strv_freep) char **arguments = NULL;
                uint64_t stamp = 0;

                /* An unreadable request counts too, so that a sender gets a turn and reports it. */
                sum += request_get(s->server, seat->destination->name, *kind, &arguments, &stamp, NULL) < 0 ? 1 : stamp;
        }
        return sum;
}

static void note_requests(Scheduler *s, RequestKind kind) {
        _cleanup_(strv_freep) char **names = request_list(s->server, kind);

        STRV_FOREACH(name, names) {
                ScheduledDestination *seat = find_seat(s, *name);

                if (seat && is_served(seat) && !seat->in_turn && !seat->requested &&
                    request_stamp(s, seat) != seat->request_stamp) {
                        seat->requested = true;
                        seat->due_usec = 0;
                }
        }
}

/* Loads the prep file, and clears the destinations' failures: a start, a reload or a new prep file may have fixed their
 * cause. */
static int begin_afresh(Scheduler *s, Error *error) {
        int r;

        s->prep = prep_free(s->prep);
        r = startup_check_prep(s->config, s->server, &s->prep, error);
        if (r < 0)
                return r;
        s->prep_usec = prep_server(s->prep, s->server->name)->time_usec;

        FOREACH_ARRAY(seat, s->seats, s->config->n_destinations)
                seat->due_usec = seat->request_stamp = 0;

        r = provision_add_destinations(s->config, s->server, s->status, error);
        return r < 0 ? r : failure_markers_clear(s->server, NULL, error);
}

static int survey(Scheduler *s, Error *error) {
        uint64_t before_usec = clock_usec(CLOCK_THREAD_CPUTIME_ID), pause_usec;
        _cleanup_free_ DestinationEntry *entries = NULL;
        size_t n = 0;
        int r;

        s->status = server_status_free(s->status);
        r = server_status_open(s->server, true, &s->status, error);
        if (r >= 0 && (!s->prep || prep_is_outdated(s->config, s->prep)))
                r = begin_afresh(s, error);
        if (r >= 0)
                r = server_status_list(s->status, &entries, &n, error);
        if (r < 0)
                return r;

        FOREACH_ARRAY(seat, s->seats, s->config->n_destinations)
                seat->index = 0;
        FOREACH_ARRAY(entry, entries, n) {
                ScheduledDestination *seat = find_seat(s, entry->name);

                if (!seat)
                        continue;
                seat->index = entry->index;
                seat->stopped = seat->stopped && stop_marker_is_set(s->server, entry->name);
                if (!seat->in_turn)
                        seat->record = entry->record;
                /* A process that has set an apply limit is waiting for the destination to reach it, so ignore
                 * sendintvl. */
                if (seat->pause_usec == 0 && seat->due_usec > now_usec() &&
                    apply_limit_read(s->server, entry->name) != APPLY_LIMIT_NONE)
                        seat->due_usec = 0;
        }
        note_requests(s, REQUEST_RESYNC);
        note_requests(s, REQUEST_DETACH);
        note_requests(s, REQUEST_SKIP);
        s->quiet = false;

        pause_usec = (clock_usec(CLOCK_THREAD_CPUTIME_ID) - before_usec) * SURVEY_PAUSE_PER_WORK;
        pause_usec = MAX(pause_usec, SURVEY_PAUSE_MIN_USEC);
        s->survey_usec = now_usec() + MIN(pause_usec, SURVEY_PAUSE_MAX_USEC);
        return 0;
}

static int compare_newest_first(const void *a, const void *b) {
        const ScheduledDestination *x = *(ScheduledDestination *const *) a, *y = *(ScheduledDestination *const *) b;

        if (x->record.position != y->record.position)
                return x->record.position < y->record.position ? 1 : -1;
        return (x < y) - (x > y);
}

static void begin_rounds(Scheduler *s) {
        uint64_t now = now_usec();
        bool over[N_LINES];

        for (LineKind kind = 0; kind < N_LINES; kind++)
                over[kind] = s->lines[kind].n_seats == 0;

        s->expects_turns = false;
        s->quiet = true;
        FOREACH_ARRAY(seat, s->seats, s->config->n_destinations) {
                bool busy = seat->in_line || seat->in_turn;

                if (!busy && !wants_turn(s, seat))
                        continue;
                s->quiet = false;
                if (busy)
                        continue;

                LineKind kind = line_of(s, seat);
                if (now < seat->due_usec)
                        s->expects_turns = s->expects_turns || seat->due_usec <= now + s->config->retry_interval_usec;
                else if (over[kind]) {
                        s->lines[kind].seats[s->lines[kind].n_seats++] = seat;
                        seat->in_line = true;
                }
        }

        for (LineKind kind = 0; kind < N_LINES; kind++)
                if (over[kind])
                        qsort(s->lines[kind].seats, s->lines[kind].n_seats, sizeof(ScheduledDestination *),
                              compare_newest_first);
}

int scheduler_look(Scheduler *s, Error *error) {
        ExtractorRecord before = s->ring;
        int r;

        if (now_usec() < s->rounds_usec)
                return 0;
        s->rounds_usec = now_usec() + SCHEDULER_LOOK_USEC;

        r = now_usec() >= s->survey_usec ? survey(s, error) : 0;
        if (r >= 0)
                r = server_status_read_extractor(s->status, &s->ring, NULL, error);
        if (r >= 0 && (!s->quiet || s->ring.position != before.position || s->ring.awaited != before.awaited))
                begin_rounds(s);
        return r;
}

int scheduler_reconfigure(Scheduler *s, const Config *config, const ServerConfig *server, Error *error) {
        ScheduledDestination *seats = xnew0(ScheduledDestination, config->n_destinations + 1);

        for (size_t i = 0; i < config->n_destinations; i++) {
                const DestinationConfig *destination = &config->destinations[i];
                const ScheduledDestination *old = s->config ? find_seat(s, destination->name) : NULL;

                if (old)
                        seats[i] = *old;
                seats[i].destination = config_sends(config, server, destination) ? destination : NULL;
                seats[i].in_line = false;
        }
        free(s->seats);
        s->seats = seats;

        FOREACH_ARRAY(line, s->lines, N_LINES) {
                free(line->seats);
                *line = (Line){.seats = xnew0(ScheduledDestination *, config->n_destinations + 1)};
        }

        s->config = config;
        s->server = server;
        s->config_usec = now_usec();
        s->prep = prep_free(s->prep);
        s->survey_usec = s->rounds_usec = 0;
        return scheduler_look(s, error);
}

int scheduler_new(const Config *config, const ServerConfig *server, bool drain, Scheduler **ret, Error *error) {
        _cleanup_(scheduler_freep) Scheduler *s = xnew0(Scheduler, 1);
        int r;

        s->drain = drain;
        r = scheduler_reconfigure(s, config, server, error);
        if (r < 0)
                return r;

        s->first_commit = s->ring.last_commit;
        *ret = TAKE_PTR(s);
        return 0;
}

Scheduler *scheduler_free(Scheduler *s) {
        if (!s)
                return NULL;
        FOREACH_ARRAY(line, s->lines, N_LINES)
                free(line->seats);
        free(s->seats);
        prep_free(s->prep);
        server_status_free(s->status);
        return mfree(s);
}

/* Returns how many more senders may be used for copies and retries. A turn for changes that is long overdue counts as
 * such a use. */
static size_t slow_room(const Scheduler *s, unsigned n_senders) {
        uint64_t now = now_usec();
        size_t n_slow = 0;

        FOREACH_ARRAY(turn, s->running, ELEMENTSOF(s->running))
                n_slow += !isempty(turn->destination) &&
                          (turn->line != LINE_CHANGES || now >= turn->begun_usec + 2 * TASK_USEC);
        return LESS_BY((size_t) MAX(n_senders, 2U) - 1, n_slow);
}

size_t scheduler_demand(const Scheduler *s, unsigned n_senders) {
        size_t n_slow = s->lines[LINE_COPIES].n_seats + s->lines[LINE_RETRIES].n_seats, room = slow_room(s, n_senders);

        return s->lines[LINE_CHANGES].n_seats + MIN(n_slow, room);
}

/* Returns the queue that has had the least sender time, among those that may use a sender now. */
static Line *choose_line(Scheduler *s, unsigned n_senders) {
        size_t n_open = slow_room(s, n_senders) > 0 ? N_LINES : LINE_CHANGES + 1;
        Line *chosen = NULL;

        FOREACH_ARRAY(line, s->lines, n_open)
                if (line->n_seats > 0 && (!chosen || line->served_usec < chosen->served_usec))
                        chosen = line;

        /* An empty queue accumulates no credit, or it would later monopolise the senders. */
        FOREACH_ARRAY(line, s->lines, N_LINES)
                if (chosen && line->n_seats == 0)
                        line->served_usec = MAX(line->served_usec, chosen->served_usec);
        return chosen;
}

static int read_record(Scheduler *s, ScheduledDestination *seat, Error *error) {
        return seat->index > 0 ? server_status_read_destination(s->status, seat->index, &seat->record, error) : 0;
}

int scheduler_begin(Scheduler *s, unsigned sender, unsigned n_senders, Task *ret, Error *error) {
        RunningTask *running = &s->running[sender];

        for (Line *line; (line = choose_line(s, n_senders));) {
                ScheduledDestination *seat = line->seats[--line->n_seats];
                LineKind kind = (LineKind) (line - s->lines);
                int r;

                /* The destination may have been stopped, dropped or detached since the last survey. */
                seat->in_line = false;
                seat->stopped = stop_marker_is_set(s->server, seat->destination->name);
                r = read_record(s, seat, error);
                if (r < 0)
                        return r;
                if (!wants_turn(s, seat))
                        continue;

                seat->in_turn = true;
                seat->request_stamp = request_stamp(s, seat);
                seat->done_prep_usec = 0;

                *running = (RunningTask){.line = kind, .begun_usec = now_usec(), .prep_usec = s->prep_usec};
                *ret = (Task){
                        .version = TASK_VERSION,
                        .config_usec = s->config_usec,
                        .length_usec = kind == LINE_COPIES ? COPY_TURN_USEC : TASK_USEC,
                        .index = seat->index,
                        .logged_code = seat->failure,
                        .recurrence = seat->recurrence,
                };
                strncpy(running->destination, seat->destination->name, NAME_LENGTH_MAX);
                memcpy(ret->destination, running->destination, sizeof ret->destination);
                return 1;
        }
        return 0;
}

int scheduler_end(Scheduler *s, unsigned sender, const TaskReport *report, Error *error) {
        RunningTask turn = TAKE_STRUCT(s->running[sender]);
        ScheduledDestination *seat = find_seat(s, turn.destination);
        uint64_t now = now_usec();
        int r;

        s->lines[turn.line].served_usec += now - turn.begun_usec;
        if (!seat)
                return 0;

        seat->in_turn = false;
        r = read_record(s, seat, error);
        if (r < 0 || !seat->destination)
                return r;

        if (report->outcome != TASK_MISSED) {
                seat->requested = false;
                seat->failure = MSG_NONE;
                seat->recurrence = report->recurrence;
        }

        if (report->outcome == TASK_DONE) {
                seat->pause_usec = 0;
                seat->done_prep_usec = turn.prep_usec;
                seat->done_position = report->ring_position;
                if (report->n_changes > 0 && !s->drain)
                        seat->due_usec = now + seat->destination->send_interval_usec;
        } else if (report->outcome == TASK_UNFINISHED) {
                seat->pause_usec = seat->request_stamp = 0;
                s->rounds_usec = 0;
        } else if (report->outcome == TASK_FAILED && failure_lasts(&seat->record))
                seat->pause_usec = 0;
        else {
                if (report->outcome != TASK_MISSED)
                        seat->failure = report->outcome == TASK_OUTAGE ? MSG_DESTINATION_UNREACHABLE : report->code;
                seat->pause_usec = backoff_usec(seat->pause_usec, s->config->retry_interval_usec);
                seat->due_usec = MAX(now + seat->pause_usec, report->retry_usec);
        }
        return 0;
}

const char *scheduler_turn_of(const Scheduler *s, unsigned sender) {
        return isempty(s->running[sender].destination) ? NULL : s->running[sender].destination;
}

bool scheduler_expects_turns(const Scheduler *s) {
        return s->expects_turns;
}

static bool is_drained(const Scheduler *s, const ScheduledDestination *seat) {
        const DestinationRecord *record = &seat->record;

        if (!seat->in_turn && !has_work(s, seat))
                return true;
        return !seat->requested && record->prep_usec == s->prep_usec && record->position >= s->first_commit;
}

SchedulerTally scheduler_tally(const Scheduler *s) {
        SchedulerTally tally = {};

        FOREACH_ARRAY(seat, s->seats, s->config->n_destinations) {
                tally.n_destinations += seat->destination != NULL;
                if (!is_served(seat))
                        continue;

                tally.n_in_turn += seat->in_turn;
                if (failure_lasts(&seat->record) && !seat->requested && !seat->in_turn) {
                        tally.n_failed++;
                        tally.exit_status = (int) seat->record.exit_status;
                } else if (seat->failure != MSG_NONE) {
                        tally.n_away++;
                        if (tally.exit_status == 0)
                                tally.exit_status = MAX(message_get(seat->failure)->exit_status, EXIT_FAILURE);
                } else {
                        tally.n_waiting += wants_turn(s, seat);
                        tally.n_undrained += !is_drained(s, seat);
                }
        }
        return tally;
}
