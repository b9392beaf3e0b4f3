#include "ring/resize.h"

#include <stdio.h>

#include "base/file.h"
#include "base/strv.h"
#include "base/terminal.h"
#include "base/text.h"
#include "commands/dropins.h"
#include "commands/pause.h"
#include "commands/target_args.h"
#include "server/provision.h"

static void show_resize_progress(uint64_t done, uint64_t total) {
        progress_show("Resizing", done, total, "%s of %s", FORMAT_BYTES(done), FORMAT_BYTES(total));
}

static int resize_and_report(void *userdata, Error *error) {
        const ServerConfig *server = ((const Target *) userdata)->server;
        uint64_t unsent_bytes = 0;
        int r;

        r = resize(server, show_resize_progress, &unsent_bytes, error);
        progress_clear();
        if (r >= 0)
                printf("The ring of %s now has %zu queue files of %s, with %s of unsent changes.\n", server->name,
                       strv_length(server->queue_files), FORMAT_BYTES(server->queue_file_bytes),
                       FORMAT_BYTES(unsent_bytes));
        return r;
}

static int run_resize(Command *c) {
        _cleanup_(error_done) Error error = {};
        _cleanup_close_ int lock = -EBADF;
        Target target;
        int r;

        r = choose_target(c, c->arguments[0], false, &target, &error);
        if (r >= 0)
                r = dropins_write(c->config, &error);
        if (r >= 0)
                r = command_become_owner(c, &error);
        if (r >= 0 && provision_exists(target.server))
                r = lock = provision_lock(c->config, &error);
        if (r >= 0)
                r = resize_examine(target.server, &error);
        if (r < 0)
                return command_fail(r, &error);
        if (r > 0)
                return pause_workers(c, target.server, resize_and_report, &target);

        printf("The ring of %s is as %s says: %zu queue files of %s.\n", target.server->name, c->config->path,
               strv_length(target.server->queue_files), FORMAT_BYTES(target.server->queue_file_bytes));
        return resume_workers(c, target.server);
}

const Verb verb_resize = {
        .name = "resize",
        .arguments = "SERVER",
        .min_arguments = 1,
        .max_arguments = 1,
        .summary = "Apply changed queue settings, keeping the slot, the positions and the unsent changes",
        .example = "hdectl resize shop",
        .stays_root = true,
        .run = run_resize,
};
