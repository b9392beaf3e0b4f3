#include "status/metrics.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "commands/command.h"
#include "state/liveness.h"

/* Reads the status files directly, because metrics must work when the master does not. Covers only this machine,
 * because each machine is scraped separately. */
static int collect_metrics(const Config *config, Buffer *text, Error *error) {
        _cleanup_(status_reader_freep) StatusReader *reader = status_reader_new(config);
        _cleanup_json_ json_object *status = status_json_new();

        /* Without access to the state folder, every worker would appear to have failed. */
        if (faccessat(AT_FDCWD, config->state_folder, R_OK | X_OK, AT_EACCESS) < 0 && errno == EACCES) {
                error_fill(error, -EACCES, MSG_FILE_IO, "Cannot read %s: %m.", config->state_folder);
                error_hint(error, "Run this as root or as the owner of that folder.");
                return -EACCES;
        }

        FOREACH_ARRAY(node, config->nodes, config->n_nodes)
                if (liveness_node_is_here(config, node))
                        status_json_add(status, status_json_node(reader, config, node, &(Target){}));
        status_metrics_put(text, status);
        return 0;
}

static int run_metrics(Command *c) {
        const char *output = command_option(c, "output");
        _cleanup_(buffer_done) Buffer text = {};
        _cleanup_(error_done) Error error = {};
        int r;

        r = collect_metrics(c->config, &text, &error);
        if (r >= 0 && output)
                r = command_become_root(&error);
        if (r >= 0 && output)
                r = file_check_replaceable(output, &error);
        if (r >= 0 && output)
                r = file_replace(output, text.data, text.size, 0644, &error);
        if (r < 0)
                return command_fail(r, &error);

        if (!output)
                (void) fputs(buffer_string(&text), stdout);
        return EXIT_SUCCESS;
}

const Verb verb_metrics = {
        .name = "metrics",
        .summary = "Print this machine's status in Prometheus's text format",
        .example = "hdectl metrics --output hde.prom",
        .options = {{"output", "FILE", "Replace this file, in one step, instead of printing"}},
        .needs_no_servers = true,
        .run = run_metrics,
};
