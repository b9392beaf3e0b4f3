/* The rows of message-table.h on the send master and its pooled senders. */

/* clang-format off */

MESSAGE(SEND_CONTROL, "HDE05001-E", EXIT_CONFIG, "Process does not go with sendcontrol",
        "Under \"nodemst\" each destination has a sender of its own, hded send SERVER:DEST. Under \"sendmst\" there are "
        "hded sendmaster SERVER and the pooled senders, hded send SERVER:N, with N from 1 to sendprocnum.")
MESSAGE(POOL_EMPTY, "HDE05002-W", 0, "No pooled sender is running",
        "Destinations wait for their turns, and the ring keeps their changes meanwhile. Without systemd the send master "
        "starts no sender: run hded send SERVER:N. With it, see journalctl -u 'hde-send@*'.")
MESSAGE(POOL_BACK, "HDE05003-I", 0, "A pooled sender is running again", "The send master gives turns again.")
MESSAGE(POOL_SENDER_LOST, "HDE05004-W", 0, "Pooled sender ended during a turn",
        "It was killed or has crashed. Nothing is lost: the destination gets another turn, and goes on from the position "
        "stored there.")
MESSAGE(POOL_RELEASE, "HDE05005-E", EXIT_FAILURE, "Send master is of another release",
        "A pooled sender and its send master do not understand each other, as after an upgrade. Restart both.")
MESSAGE(POOL_DESTINATION_UNKNOWN, "HDE05006-W", 0, "Pooled sender does not know a destination",
        "A pooled sender reads the configuration file when it starts, and the file no longer has a destination that the "
        "send master has. Run hdectl reload, or send the send master SIGHUP.")

/* clang-format on */
