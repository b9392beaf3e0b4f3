#include "roles/sendmaster_units.h"

#include <stdio.h>

#include "base/wait.h"
#include "bus/workers.h"
#include "log/log.h"

/* The time allowed for a started sender to connect. A sender reports readiness to systemd before it connects. */
#define CONNECT_GRACE_USEC USEC_PER_SEC

typedef struct SenderUnit {
        SenderUnits *units;
        bool has_job;
        JobKind kind;
        uint64_t grace_usec;
} SenderUnit;

struct SenderUnits {
        sd_bus *bus;
        JobQueue *jobs;
        size_t n_jobs;
        bool ending;
        uint64_t pause_usec, max_pause_usec, retry_usec;
        SenderUnit units[POOLED_SENDERS_MAX + 1];
};

SenderUnits *sender_units_new(const Config *config) {
        return getenv("NOTIFY_SOCKET") && bus_serves(config) ? xnew0(SenderUnits, 1) : NULL;
}

static void disconnect_bus(SenderUnits *u) {
        u->jobs = job_queue_free(u->jobs);
        u->bus = sd_bus_close_unref(u->bus);
}

SenderUnits *sender_units_free(SenderUnits *u) {
        if (!u)
                return NULL;
        u->ending = true;
        disconnect_bus(u);
        return mfree(u);
}

bool sender_unit_is_changing(const SenderUnits *u, unsigned number) {
        return u->units[number].has_job || now_usec() < u->units[number].grace_usec;
}

bool sender_unit_is_stopping(const SenderUnits *u, unsigned number) {
        return u->units[number].has_job && u->units[number].kind == JOB_STOP;
}

static void note_failure(SenderUnits *u, const Error *error) {
        if (u->pause_usec == 0 && !u->ending)
                log_error(error);
        u->pause_usec = backoff_usec(MAX(u->pause_usec, USEC_PER_SEC), u->max_pause_usec);
        u->retry_usec = now_usec() + u->pause_usec;
}

static void on_job_ended(ErrorList *problems, void *userdata) {
        SenderUnit *unit = userdata;
        SenderUnits *u = unit->units;

        unit->has_job = false;
        u->n_jobs--;
        if (problems->n_errors > 0) {
                note_failure(u, &problems->errors[0]);
                return;
        }
        u->pause_usec = 0;
        unit->grace_usec = unit->kind == JOB_START ? now_usec() + CONNECT_GRACE_USEC : 0;
}

bool sender_unit_order(SenderUnits *u, const Config *config, const ServerConfig *server, unsigned number,
                       JobKind kind) {
        _cleanup_(error_done) Error error = {};
        char name[sizeof "4294967295"];
        JobBatch *batch;

        u->max_pause_usec = config->retry_interval_usec;
        if (now_usec() < u->retry_usec)
                return false;

        if (!u->bus && (bus_connect(config, &u->bus, &error) < 0 || job_queue_new(u->bus, &u->jobs, &error) < 0)) {
                disconnect_bus(u);
                note_failure(u, &error);
                return false;
        }

        (void) snprintf(name, sizeof name, "%u", number);
        u->units[number] = (SenderUnit){.units = u, .has_job = true, .kind = kind};
        u->n_jobs++;
        batch = job_batch_new();
        job_batch_add(batch, kind, SENDER_UNIT, server->name, name);
        job_queue_add(u->jobs, batch, on_job_ended, &u->units[number]);
        return true;
}

struct pollfd sender_units_poll(const SenderUnits *u) {
        int events = u->bus ? sd_bus_get_events(u->bus) : -ENOTCONN;

        if (events < 0)
                return (struct pollfd){.fd = -EBADF};
        return (struct pollfd){.fd = sd_bus_get_fd(u->bus), .events = (short) events};
}

void sender_units_process(SenderUnits *u) {
        int r = u->bus ? 1 : 0;

        while (r > 0)
                r = sd_bus_process(u->bus, NULL);
        if (r < 0 || u->n_jobs == 0)
                disconnect_bus(u);
}
