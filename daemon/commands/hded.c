#include "commands/command.h"
#include "roles/roles.h"

static int run_role(Command *c, int (*role)(Config **config, const RoleOptions *options)) {
        return role(&c->config, &(RoleOptions){.argument = c->arguments[0], .drain = command_option(c, "drain")});
}

static int run_master(Command *c) {
        return run_role(c, role_master);
}

static int run_node(Command *c) {
        return run_role(c, role_node);
}

static int run_capture(Command *c) {
        return run_role(c, role_capture);
}

static int run_send(Command *c) {
        return run_role(c, role_send);
}

static int run_sendmaster(Command *c) {
        return run_role(c, role_sendmaster);
}

static int run_receive(Command *c) {
        return run_role(c, role_receive);
}

static const Verb master = {
        .name = "master",
        .summary = "Start, stop and report on every node, for hdectl",
        .example = "hded master",
        .run = run_master,
};

static const Verb node = {
        .name = "node",
        .arguments = "NODE",
        .min_arguments = 1,
        .max_arguments = 1,
        .summary = "Have systemd run a node's workers, and show them on the bus",
        .example = "hded node east",
        .shows_notices = true,
        .run = run_node,
};

static const Verb capture = {
        .name = "capture",
        .arguments = "SERVER",
        .min_arguments = 1,
        .max_arguments = 1,
        .summary = "Read a source database's WAL into its ring of queue files",
        .example = "hded capture --drain shop",
        .options = {{"drain", NULL, "Exit once all that was committed before the start is in the ring"}},
        .run = run_capture,
};

static const Verb send = {
        .name = "send",
        .arguments = "SERVER:DEST|SERVER:N",
        .min_arguments = 1,
        .max_arguments = 1,
        .summary = "Send a server's ring to one destination, or be its pooled sender N",
        .example = "hded send --drain shop:replica",
        .options = {{"drain", NULL, "Exit once all that the ring held at the start is delivered"}},
        .run = run_send,
};

static const Verb sendmaster = {
        .name = "sendmaster",
        .arguments = "SERVER",
        .min_arguments = 1,
        .max_arguments = 1,
        .summary = "Give a server's destinations turns on its pooled senders",
        .example = "hded sendmaster shop",
        .options = {{"drain", NULL, "Exit once all that the ring held at the start is delivered"}},
        .run = run_sendmaster,
};

static const Verb receive = {
        .name = "receive",
        .summary = "Take changes from other machines over TLS, and apply them here",
        .example = "hded receive",
        .shows_notices = true,
        .needs_no_servers = true,
        .run = run_receive,
};

int main(int argc, char **argv) {
        static const Verb *const verbs[] = {&master, &node, &capture, &send, &sendmaster, &receive};

        return command_main("hded", "Runs one of hde's processes in the foreground.", verbs, ELEMENTSOF(verbs), argc,
                            argv);
}
