/* The rows of message-table.h on nodes, the master and systemd. */

/* clang-format off */

MESSAGE(BUS, "HDE04001-E", EXIT_FAILURE, "System bus cannot be used",
        "The master and the node master need systemd and the system bus, and hde's units and bus policy installed. "
        "Where there are none, run hded capture and hded send in the foreground. Running workers are not affected.")
MESSAGE(NOT_ALLOWED, "HDE04002-E", EXIT_FAILURE, "Not allowed",
        "Anyone may read hde's status, but only root and the group hde may change something. The user hde in turn "
        "needs polkit, and hde's rule for it, to have systemd start and stop the workers.")
MESSAGE(UNIT_FAILED, "HDE04003-E", EXIT_FAILURE, "Unit could not be started, stopped or reloaded",
        "systemd did not carry out a job for one of hde's units. The other units are not affected. journalctl -u UNIT "
        "shows the reason.")
MESSAGE(NOT_INSTALLED_CONFIG, "HDE04004-E", EXIT_CONFIG, "Not the installed configuration",
        "hde's units run on /etc/hde/hde.conf. With any other file, run hded capture and hded send in the foreground.")
MESSAGE(NODE_UNREACHABLE, "HDE04005-E", EXIT_UNREACHABLE, "Node cannot be reached",
        "The master reaches another machine with ssh, as the user hde and without a password. That user needs a key "
        "that the other machine accepts and an entry in known_hosts, and the account there must be in the group hde.")
MESSAGE(NODE_LOST, "HDE04006-W", 0, "Node does not answer",
        "The master cannot reach a node on another machine, and keeps trying. That node's workers do not need the "
        "master, and go on if their machine is up.")
MESSAGE(NODE_BACK, "HDE04007-I", 0, "Node answers again", "The master has reached the node on the other machine.")
MESSAGE(NODE_DIFFERS, "HDE04008-W", 0, "Node has another configuration",
        "Every machine must have the same configuration file; only comments, layout and passwords may differ. Copy "
        "the file there and run hdectl reload.")
MESSAGE(NODE_AGREES, "HDE04009-I", 0, "Node has the same configuration again", "The files no longer differ.")
MESSAGE(RELOADED, "HDE04010-I", 0, "Configuration taken up",
        "The node master has started the new workers, stopped the removed ones and told the others.")
MESSAGE(RELOAD_REFUSED, "HDE04011-E", EXIT_CONFIG, "Change needs a restart",
        "A running node cannot take up another statedir or hdeid, or its own removal. It goes on with the "
        "configuration that it had. Stop the node, then start it again.")
MESSAGE(STAYS_STOPPED, "HDE04012-I", 0, "Stays stopped",
        "The operator stopped this with hdectl stop, which lasts across reboots. hdectl start ends that.")
MESSAGE(ADOPTED, "HDE04013-I", 0, "Running workers adopted",
        "The node master has started while workers were running, as after a crash of its own. They were not interrupted.")

/* clang-format on */
