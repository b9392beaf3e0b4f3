#include "admin/reattach.h"

#include <stdio.h>

#include "base/file.h"
#include "base/strv.h"
#include "commands/dropins.h"
#include "commands/pause.h"
#include "commands/target_args.h"
#include "log/log.h"
#include "server/provision.h"

#define NAMES_SHOWN_MAX 10

typedef struct Job {
        const Config *config;
        const ServerConfig *server;
        Reattachment plan;
} Job;

static void job_done(Job *job) {
        reattachment_done(&job->plan);
}

/* Appends BEFORE, the names and AFTER. Appends nothing if there are no names. */
static void put_names(Buffer *b, const char *before, char *const *names, const char *after) {
        size_t n = strv_length(names);

        for (size_t i = 0; i < MIN(n, NAMES_SHOWN_MAX); i++)
                buffer_printf(b, "%s%s", i > 0 ? ", " : before, names[i]);
        if (n > NAMES_SHOWN_MAX)
                buffer_printf(b, " and %zu more", n - NAMES_SHOWN_MAX);
        if (n > 0)
                buffer_puts(b, after);
}

static int confirm_reattach(const Command *c, const Job *job, Error *error) {
        _cleanup_(buffer_done) Buffer what = {};
        const char *name = job->server->name;

        if (job->plan.superseded)
                buffer_printf(&what,
                              "The url at %s leads to a former primary, which lacks every change since the "
                              "failover. ",
                              job->server->endpoint.location);
        else if (job->plan.other_source)
                buffer_printf(&what, "The url at %s may lead to another database than the one that hde has read. ",
                              job->server->endpoint.location);
        buffer_printf(&what, "This empties the ring of %s, and discards the changes in it that are not yet sent.",
                      name);
        put_names(
                &what, " At ", job->plan.repaired,
                ", rows are changed and deleted to match the source as it is now, also those that a failover has lost.");
        if (job->plan.insert_only && job->plan.repaired)
                buffer_puts(&what, " In a database, an insertonly table keeps all its rows as they are.");
        put_names(&what, " With copy = false, a gap remains at ", job->plan.gapped, ".");

        /* If the source may be another database, require confirmation even without a terminal, so that a script with a
         * wrong url cannot empty the destinations. */
        return confirm(c, buffer_string(&what), !job->plan.other_source, error);
}

static int reattach_and_report(void *userdata, Error *error) {
        _cleanup_(buffer_done) Buffer report = {};
        const Job *job = userdata;
        const ServerConfig *server = job->server;
        int r;

        r = reattach(job->config, server, &job->plan, error);
        if (r < 0)
                return r;

        put_names(&report, "To be repaired: ", job->plan.repaired, ".\n");
        put_names(&report, "Going on with a gap, because of copy = false: ", job->plan.gapped, ".\n");
        put_names(&report, "Still in need of hdectl resync: ", job->plan.detached, ".\n");
        if (job->plan.drop_slot)
                buffer_printf(&report, "If the former source still has the slot, WAL accumulates. Run there: %s\n",
                              job->plan.drop_slot);
        printf("Reattached %s, with slot %s.\n%sThe senders do the rest. To wait until they finish: hdectl wait %s\n",
               server->name, server->slot, buffer_string(&report), server->name);
        return 0;
}

static int run_reattach(Command *c) {
        _cleanup_(error_list_done) ErrorList problems = {};
        _cleanup_(error_done) Error error = {};
        _cleanup_(job_done) Job job = {c->config};
        _cleanup_close_ int lock = -EBADF;
        Target target;
        int r, status;

        r = choose_target(c, c->arguments[0], false, &target, &error);
        if (r >= 0)
                r = dropins_write(c->config, &error);
        if (r >= 0)
                r = command_become_owner(c, &error);
        if (r < 0)
                return command_fail(r, &error);

        job.server = target.server;
        r = reattach_examine(c->config, job.server, &job.plan, &problems);
        status = log_error_list(&problems);
        if (r < 0)
                return status != EXIT_SUCCESS ? status : command_fail(r, &error);

        if (!job.plan.needed && !command_option(c, "force")) {
                printf("Source %s continues where its ring ends, so there is nothing to reattach.\n", job.server->name);
                return resume_workers(c, job.server);
        }

        r = confirm_reattach(c, &job, &error);
        if (r >= 0)
                r = lock = provision_lock(c->config, &error);
        return r < 0 ? command_fail(r, &error) : pause_workers(c, job.server, reattach_and_report, &job);
}

const Verb verb_reattach = {
        .name = "reattach",
        .arguments = "SERVER",
        .min_arguments = 1,
        .max_arguments = 1,
        .summary = "After a lost slot or a failover: create a new slot, and have the destinations repaired",
        .example = "hdectl reattach shop",
        .options = {{"yes", NULL, "Do not ask"},
                    {"force", NULL, "Do not ask, and go ahead even if no problem is found"}},
        .stays_root = true,
        .run = run_reattach,
};
