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
#include "wait/schema_lag.h"

#define TASK_USEC (2 * USEC_PER_SEC)
/* Turns of a first copy are longer, because each one takes its own snapshot. */
#define COPY_TURN_USEC (10 * USEC_PER_SEC)

/* A survey reads every destination's record. The pause after a survey is this many times the processor time that it
 * took, within the two bounds below. */
#define SURVEY_PAUSE_PER_WORK 1000
#define SURVEY_PAUSE_MIN_USEC (200 * USEC_PER_MSEC)
#define SURVEY_PAUSE_MAX_USEC (10 * USEC_PER_SEC)

typedef enum WaitQueueKind {
        WAIT_FOR_CHANGES,
        WAIT_FOR_COPY,
        WAIT_FOR_RETRY,
        N_WAIT_QUEUES,
} WaitQueueKind;

/* The scheduler's state for one destination. */
typedef struct ScheduledDestination {
        const DestinationConfig *destination; /* NULL if this server sends it nothing */
        size_t index;                         /* of its record in the status file; 0 if it has none */
        DestinationRecord record;
        bool queued, in_turn, stopped;

        bool requested;         /* it has a request that no turn has seen */
        uint64_t request_stamp; /* the stamp of the requests that were pending when its last turn began */

        uint64_t due_usec;   /* the earliest time for its next turn, from sendintvl or the retry pause */
        uint64_t pause_usec; /* the retry pause; not 0 if its last turn failed */
        MessageCode failure; /* why the last turn failed, if that is known */
        Recurrence recurrence;

        /* Set if the last turn finished all its work: the time of the prep file that it used, and the ring's
         * position. */
        uint64_t done_prep_usec, done_stamp;
        Position done_position;
} ScheduledDestination;

typedef struct WaitQueue {
        ScheduledDestination **entries; /* the rest of the current round, in reverse order */
        size_t n_entries;
        uint64_t served_usec;
} WaitQueue;

typedef struct RunningTask {
        char destination[NAME_LENGTH_MAX + 1]; /* "" if there is none */
        WaitQueueKind queue;
        uint64_t begun_usec;
        uint64_t prep_usec, stamp;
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
        const PrepServer *tables;
        bool prep_is_loaded; /* false from a change of the configuration until the prep file is read again */
        uint64_t survey_usec, rounds_usec; /* when the next survey and the next rounds are due */
        bool expects_turns;
        /* No destination has or needs a turn, and none will until the ring advances or a survey finds work. */
        bool quiet;

        ScheduledDestination *entries; /* in the order of config->destinations */
        WaitQueue queues[N_WAIT_QUEUES];
        RunningTask running[POOLED_SENDERS_MAX + 1];
};

static ScheduledDestination *find_destination(const Scheduler *s, const char *name) {
        const DestinationConfig *destination = config_destination(s->config, name);

        return destination ? &s->entries[destination - s->config->destinations] : NULL;
}

static bool is_served(const ScheduledDestination *dest) {
        return dest->destination && dest->index > 0 && !dest->stopped;
}

static bool has_work(const Scheduler *s, const ScheduledDestination *dest) {
        const DestinationRecord *record = &dest->record;

        if (dest->requested)
                return true;
        if (failure_lasts(record))
                return false;
        /* A turn is also needed to move past changes for other destinations, and to correct the state. The sender does
         * both without connecting to the destination. */
        if (record->state != WORKER_WAITING || record->position < s->ring.last_commit ||
            record->position < MIN(s->ring.awaited, s->ring.position))
                return true;
        if (dest->destination->mirror && !record_is_mirrored(record, &s->ring, s->tables->time_usec) &&
            (dest->done_stamp != s->ring.objects_stamp || dest->done_position < s->ring.position))
                return true;
        /* A copy is complete only when the ring has come past its snapshot. */
        return schema_lag_of_sender(record, s->tables) &&
               (dest->done_prep_usec != s->tables->time_usec || dest->done_position < s->ring.position);
}

static bool wants_turn(const Scheduler *s, const ScheduledDestination *dest) {
        return is_served(dest) && !dest->in_turn && has_work(s, dest);
}

static WaitQueueKind wait_queue_of(const Scheduler *s, const ScheduledDestination *dest) {
        if (dest->pause_usec > 0 || dest->record.state == WORKER_CONNECTING)
                return WAIT_FOR_RETRY;
        return dest->requested || schema_lag_of_sender(&dest->record, s->tables) ? WAIT_FOR_COPY : WAIT_FOR_CHANGES;
}

/* Returns a value that changes with every new request for the destination, or 0 if there is none. */
static uint64_t request_stamp(const Scheduler *s, const ScheduledDestination *dest) {
        static const RequestKind kinds[] = {REQUEST_RESYNC, REQUEST_DETACH, REQUEST_SKIP};
        uint64_t sum = 0;

        FOREACH_ARRAY(kind, kinds, ELEMENTSOF(kinds)) {
                _cleanup_(strv_freep) char **arguments = NULL;
                uint64_t stamp = 0;

                /* An unreadable request counts too, so that a sender gets a turn and reports it. */
                sum += request_get(s->server, dest->destination->name, *kind, &arguments, &stamp, NULL) < 0 ? 1 : stamp;
        }
        return sum;
}

static void note_requests(Scheduler *s, RequestKind kind) {
        _cleanup_(strv_freep) char **names = request_list(s->server, kind);

        STRV_FOREACH(name, names) {
                ScheduledDestination *dest = find_destination(s, *name);

                if (dest && is_served(dest) && !dest->in_turn && !dest->requested &&
                    request_stamp(s, dest) != dest->request_stamp) {
                        dest->requested = true;
                        dest->due_usec = 0;
                }
        }
}

/* Loads the prep file, and clears the destinations' failures: a start, a reload or a new prep file may have fixed their
 * cause. */
static int load_prep_and_clear_failures(Scheduler *s, Error *error) {
        Prep *prep = NULL;
        int r = startup_check_prep(s->config, s->server, &prep, error);

        if (r < 0)
                return r;
        prep_free(s->prep);
        s->prep = prep;
        s->prep_is_loaded = true;
        s->tables = prep_server(s->prep, s->server->name);

        FOREACH_ARRAY(dest, s->entries, s->config->n_destinations)
                dest->due_usec = dest->request_stamp = 0;

        r = provision_add_destinations(s->config, s->server, s->status, error);
        return r < 0 ? r : failure_markers_clear(s->server, NULL, error);
}

static int survey_destinations(Scheduler *s, Error *error) {
        uint64_t before_usec = clock_usec(CLOCK_THREAD_CPUTIME_ID), pause_usec;
        _cleanup_free_ DestinationEntry *entries = NULL;
        size_t n = 0;
        int r;

        s->status = server_status_free(s->status);
        r = server_status_open(s->server, true, &s->status, error);
        if (r >= 0 && (!s->prep_is_loaded || prep_is_outdated(s->config, s->prep)))
                r = load_prep_and_clear_failures(s, error);
        if (r >= 0)
                r = server_status_list(s->status, &entries, &n, error);
        if (r < 0)
                return r;

        FOREACH_ARRAY(dest, s->entries, s->config->n_destinations)
                dest->index = 0;
        FOREACH_ARRAY(entry, entries, n) {
                ScheduledDestination *dest = find_destination(s, entry->name);

                if (!dest)
                        continue;
                dest->index = entry->index;
                dest->stopped = dest->stopped && stop_marker_is_set(s->server, entry->name);
                if (!dest->in_turn)
                        dest->record = entry->record;
                /* A process that has set an apply limit is waiting for the destination to reach it, so ignore
                 * sendintvl. */
                if (dest->pause_usec == 0 && dest->due_usec > now_usec() &&
                    apply_limit_read(s->server, entry->name) != APPLY_LIMIT_NONE)
                        dest->due_usec = 0;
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
        bool over[N_WAIT_QUEUES];

        for (WaitQueueKind kind = 0; kind < N_WAIT_QUEUES; kind++)
                over[kind] = s->queues[kind].n_entries == 0;

        s->expects_turns = false;
        s->quiet = true;
        FOREACH_ARRAY(dest, s->entries, s->config->n_destinations) {
                bool busy = dest->queued || dest->in_turn;

                if (!busy && !wants_turn(s, dest))
                        continue;
                s->quiet = false;
                if (busy)
                        continue;

                WaitQueueKind kind = wait_queue_of(s, dest);
                if (now < dest->due_usec)
                        s->expects_turns = s->expects_turns || dest->due_usec <= now + s->config->retry_interval_usec;
                else if (over[kind]) {
                        s->queues[kind].entries[s->queues[kind].n_entries++] = dest;
                        dest->queued = true;
                }
        }

        for (WaitQueueKind kind = 0; kind < N_WAIT_QUEUES; kind++)
                if (over[kind])
                        qsort(s->queues[kind].entries, s->queues[kind].n_entries, sizeof(ScheduledDestination *),
                              compare_newest_first);
}

int scheduler_poll(Scheduler *s, Error *error) {
        ExtractorRecord before = s->ring;
        int r;

        if (now_usec() < s->rounds_usec)
                return 0;
        s->rounds_usec = now_usec() + SCHEDULER_POLL_USEC;

        r = now_usec() >= s->survey_usec ? survey_destinations(s, error) : 0;
        if (r >= 0)
                r = server_status_read_extractor(s->status, &s->ring, NULL, error);
        if (r >= 0 && (!s->quiet || s->ring.position != before.position || s->ring.awaited != before.awaited))
                begin_rounds(s);
        return r;
}

int scheduler_reconfigure(Scheduler *s, const Config *config, const ServerConfig *server, Error *error) {
        ScheduledDestination *entries = xnew0(ScheduledDestination, config->n_destinations + 1);

        for (size_t i = 0; i < config->n_destinations; i++) {
                const DestinationConfig *destination = &config->destinations[i];
                const ScheduledDestination *old = s->config ? find_destination(s, destination->name) : NULL;

                if (old)
                        entries[i] = *old;
                entries[i].destination = config_sends(config, server, destination) ? destination : NULL;
                entries[i].queued = false;
        }
        free(s->entries);
        s->entries = entries;

        FOREACH_ARRAY(queue, s->queues, N_WAIT_QUEUES) {
                free(queue->entries);
                *queue = (WaitQueue){.entries = xnew0(ScheduledDestination *, config->n_destinations + 1)};
        }

        s->config = config;
        s->server = server;
        s->config_usec = now_usec();
        s->prep_is_loaded = false;
        s->survey_usec = s->rounds_usec = 0;
        return scheduler_poll(s, error);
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
        FOREACH_ARRAY(queue, s->queues, N_WAIT_QUEUES)
                free(queue->entries);
        free(s->entries);
        prep_free(s->prep);
        server_status_free(s->status);
        return mfree(s);
}

/* Returns how many more senders may be used for copies and retries. A turn for changes that is long overdue counts as
 * such a use. */
static size_t senders_free_for_slow_work(const Scheduler *s, unsigned n_senders) {
        uint64_t now = now_usec();
        size_t n_slow = 0;

        FOREACH_ARRAY(turn, s->running, ELEMENTSOF(s->running))
                n_slow += !isempty(turn->destination) &&
                          (turn->queue != WAIT_FOR_CHANGES || now >= turn->begun_usec + 2 * TASK_USEC);
        return LESS_BY((size_t) MAX(n_senders, 2U) - 1, n_slow);
}

size_t scheduler_demand(const Scheduler *s, unsigned n_senders) {
        size_t n_slow = s->queues[WAIT_FOR_COPY].n_entries + s->queues[WAIT_FOR_RETRY].n_entries,
               room = senders_free_for_slow_work(s, n_senders);

        return s->queues[WAIT_FOR_CHANGES].n_entries + MIN(n_slow, room);
}

/* Returns the queue that has had the least sender time, among those that may use a sender now. */
static WaitQueue *choose_wait_queue(Scheduler *s, unsigned n_senders) {
        size_t n_open = senders_free_for_slow_work(s, n_senders) > 0 ? N_WAIT_QUEUES : WAIT_FOR_CHANGES + 1;
        WaitQueue *chosen = NULL;

        FOREACH_ARRAY(queue, s->queues, n_open)
                if (queue->n_entries > 0 && (!chosen || queue->served_usec < chosen->served_usec))
                        chosen = queue;

        /* An empty queue accumulates no credit, or it would later monopolise the senders. */
        FOREACH_ARRAY(queue, s->queues, N_WAIT_QUEUES)
                if (chosen && queue->n_entries == 0)
                        queue->served_usec = MAX(queue->served_usec, chosen->served_usec);
        return chosen;
}

static int read_record(Scheduler *s, ScheduledDestination *dest, Error *error) {
        return dest->index > 0 ? server_status_read_destination(s->status, dest->index, &dest->record, error) : 0;
}

int scheduler_begin(Scheduler *s, unsigned sender, unsigned n_senders, Task *ret, Error *error) {
        RunningTask *running = &s->running[sender];

        for (WaitQueue *queue; (queue = choose_wait_queue(s, n_senders));) {
                ScheduledDestination *dest = queue->entries[--queue->n_entries];
                WaitQueueKind kind = (WaitQueueKind) (queue - s->queues);
                int r;

                /* The destination may have been stopped, dropped or detached since the last survey. */
                dest->queued = false;
                dest->stopped = stop_marker_is_set(s->server, dest->destination->name);
                r = read_record(s, dest, error);
                if (r < 0)
                        return r;
                if (!wants_turn(s, dest))
                        continue;

                dest->in_turn = true;
                dest->request_stamp = request_stamp(s, dest);
                dest->done_prep_usec = dest->done_stamp = 0;

                *running = (RunningTask){.queue = kind,
                                         .begun_usec = now_usec(),
                                         .prep_usec = s->tables->time_usec,
                                         .stamp = s->ring.objects_stamp};
                *ret = (Task){
                        .version = TASK_VERSION,
                        .config_usec = s->config_usec,
                        .length_usec = kind == WAIT_FOR_COPY ? COPY_TURN_USEC : TASK_USEC,
                        .index = dest->index,
                        .logged_code = dest->failure,
                        .recurrence = dest->recurrence,
                };
                strncpy(running->destination, dest->destination->name, NAME_LENGTH_MAX);
                memcpy(ret->destination, running->destination, sizeof ret->destination);
                return 1;
        }
        return 0;
}

int scheduler_end(Scheduler *s, unsigned sender, const TaskReport *report, Error *error) {
        RunningTask turn = TAKE_STRUCT(s->running[sender]);
        ScheduledDestination *dest = find_destination(s, turn.destination);
        uint64_t now = now_usec();
        int r;

        s->queues[turn.queue].served_usec += now - turn.begun_usec;
        if (!dest)
                return 0;

        dest->in_turn = false;
        r = read_record(s, dest, error);
        if (r < 0 || !dest->destination)
                return r;

        if (report->outcome != TASK_MISSED) {
                dest->requested = false;
                dest->failure = MSG_NONE;
                dest->recurrence = report->recurrence;
        }

        if (report->outcome == TASK_DONE) {
                dest->pause_usec = 0;
                dest->done_prep_usec = turn.prep_usec;
                dest->done_stamp = turn.stamp;
                dest->done_position = report->ring_position;
                if (report->n_changes > 0 && !s->drain)
                        dest->due_usec = now + dest->destination->send_interval_usec;
        } else if (report->outcome == TASK_UNFINISHED) {
                dest->pause_usec = dest->request_stamp = 0;
                s->rounds_usec = 0;
        } else if (report->outcome == TASK_FAILED && failure_lasts(&dest->record))
                dest->pause_usec = 0;
        else {
                if (report->outcome != TASK_MISSED)
                        dest->failure = report->outcome == TASK_OUTAGE ? MSG_DESTINATION_UNREACHABLE : report->code;
                dest->pause_usec = backoff_usec(dest->pause_usec, s->config->retry_interval_usec);
                dest->due_usec = MAX(now + dest->pause_usec, report->retry_usec);
        }
        return 0;
}

const char *scheduler_turn_of(const Scheduler *s, unsigned sender) {
        return isempty(s->running[sender].destination) ? NULL : s->running[sender].destination;
}

bool scheduler_expects_turns(const Scheduler *s) {
        return s->expects_turns;
}

static bool is_drained(const Scheduler *s, const ScheduledDestination *dest) {
        const DestinationRecord *record = &dest->record;

        if (!dest->in_turn && !has_work(s, dest))
                return true;
        return !dest->requested && !schema_lag_of_sender(record, s->tables) && record->position >= s->first_commit;
}

SchedulerTally scheduler_tally(const Scheduler *s) {
        SchedulerTally tally = {};

        FOREACH_ARRAY(dest, s->entries, s->config->n_destinations) {
                tally.n_destinations += dest->destination != NULL;
                if (!is_served(dest))
                        continue;

                tally.n_in_turn += dest->in_turn;
                if (failure_lasts(&dest->record) && !dest->requested && !dest->in_turn) {
                        tally.n_failed++;
                        tally.exit_status = (int) dest->record.exit_status;
                } else if (dest->failure != MSG_NONE) {
                        tally.n_away++;
                        if (tally.exit_status == 0)
                                tally.exit_status = MAX(message_get(dest->failure)->exit_status, EXIT_FAILURE);
                } else {
                        tally.n_waiting += wants_turn(s, dest);
                        tally.n_undrained += !is_drained(s, dest);
                }
        }
        return tally;
}
