/* The one table of messages: MESSAGE(name, code, exit status, subject, explanation). Included where it is expanded.
 *
 * The code's last letter gives the priority, and its MESSAGE_ID is derived from the code, so a code never changes its
 * meaning. The exit status is that of a process which ends on this message. Subject and explanation go into the
 * journal catalogue and the manual. */

/* clang-format off */

/* 00: commands, the configuration and files */
MESSAGE(USAGE, "HDE00001-E", EXIT_USAGE, "Wrong usage",
        "The command line was not understood. --help shows what the command takes.")
MESSAGE(CONFIG, "HDE00002-E", EXIT_CONFIG, "Mistake in the configuration",
        "The message gives the file, the line and what was expected. After mending it, hdectl check lists what is left.")
MESSAGE(CONFIG_NOTICE, "HDE00003-I", 0, "Setting without effect",
        "The setting is accepted, but something else takes its place. It can be removed.")
MESSAGE(PASSWORD, "HDE00004-E", EXIT_CONFIG, "Password cannot be read",
        "A password file or credential is missing, or the user that hde runs as may not read it.")
MESSAGE(FILE_IO, "HDE00005-E", EXIT_FAILURE, "File cannot be used",
        "The system refused to open, read, write or sync one of hde's files. Check the disk, its free space, and the "
        "owner of the file. Nothing that was not synced has been released at the source.")
MESSAGE(FILE_DAMAGED, "HDE00006-E", EXIT_DATA, "File is damaged or foreign",
        "One of hde's files fails its checksum, is cut short or missing, or is of another time or installation than the "
        "rest. Nothing from it was applied. Put the right file back, or take the way out that the message gives.")
MESSAGE(FILE_VERSION, "HDE00007-E", EXIT_CONFIG, "File is from a newer hde",
        "The file has a format version that this release does not know. Install the release that wrote it.")
MESSAGE(NOT_INITIALISED, "HDE00008-E", EXIT_CONFIG, "Not initialised",
        "The state folder has no files for this server, or they were made with other settings. hdectl init makes them.")
MESSAGE(ALREADY_INITIALISED, "HDE00009-E", EXIT_FAILURE, "Already initialised",
        "hdectl init found state or a slot from before, and left it alone. With --force it replaces them, which "
        "discards the changes that were not yet sent.")
MESSAGE(ALREADY_RUNNING, "HDE00010-E", EXIT_FAILURE, "Worker is running",
        "Another process holds the lock of this extractor or sender. Stop it first.")
MESSAGE(COMMAND_FAILED, "HDE00011-E", EXIT_FAILURE, "Command not carried out",
        "The command could not do what was asked. The message says why.")
MESSAGE(STARTED, "HDE00012-I", 0, "Started", "The process has started its work.")
MESSAGE(STOPPED, "HDE00013-I", 0, "Stopped", "The process was asked to stop, or has drained, and ended in good order.")
MESSAGE(LOG_FILE, "HDE00014-W", 0, "Error or trace file cannot be written",
        "Replication goes on, and the journal still gets every message. Check logdir, its owner and its free space.")

/* 01: the ring */
MESSAGE(QUEUE_FULL, "HDE01001-W", 0, "Queue is full",
        "The next queue file has not been sent to every destination, so the extractor has stopped reading. Nothing is "
        "lost, but the source keeps its log meanwhile, and its disk fills. Bring the named destinations back, make "
        "room with hdectl resize SERVER, or give them up with hdectl drop SERVER:DEST. The extractor resumes by itself.")
MESSAGE(QUEUE_RESUMED, "HDE01002-I", 0, "Queue has room again", "The extractor reads the source's log again.")
MESSAGE(QUEUE_LOW, "HDE01003-W", 0, "Queue is nearly full",
        "No more than qufullwarn queue files are free. Look at the named destinations with hdectl status.")
MESSAGE(QUEUE_LOW_OVER, "HDE01004-I", 0, "Queue is no longer nearly full", "The destinations have caught up.")
MESSAGE(QUEUE_OVERFLOW, "HDE01005-I", 0, "Overflow files are in use",
        "A transaction does not fit in the ring, or changes pile up behind a first copy. hde borrows disk, up to "
        "overflowsize, and gives it back once those changes are sent.")
MESSAGE(QUEUE_OVERFLOW_OVER, "HDE01006-I", 0, "Overflow files are gone", "All that was in them has been sent.")
MESSAGE(QUEUE_OVERFLOW_LIMIT, "HDE01007-E", EXIT_CONFIG, "Transaction is larger than overflowsize allows",
        "One transaction needs more than the ring and overflowsize together. The source still has it. Raise "
        "overflowsize and start the extractor again; nothing is lost.")
MESSAGE(QUEUE_OVERTAKEN, "HDE01008-E", EXIT_DATA, "The ring no longer has these changes",
        "The queue file was used again before this reader came to it.")
MESSAGE(QUEUE_DETACHED, "HDE01009-W", 0, "Destination detached from a full queue",
        "The destination has whenfull = \"detach\" and held the full ring, so the others go on without it. When it is "
        "back, run hdectl resync SERVER:DEST.")

/* 02: the source and the prep file */
MESSAGE(PREP_MISSING, "HDE02001-E", EXIT_CONFIG, "No usable prep file",
        "The prep file is missing, damaged, of another time or installation, or does not cover this server. hdeprep "
        "writes it.")
MESSAGE(PREP_OLD, "KFRB00713-E", EXIT_CONFIG, "Prep file is older than the master status file",
        "hdectl init has run since the prep file was made. Run hdeprep, then start again.")
MESSAGE(DEFINITION_CHANGED, "KFRB00866-E", EXIT_CONFIG, "Table definition changed after hdeprep",
        "A table is no longer as the prep file has it. The source keeps the changes meanwhile. Run hdeprep, then start "
        "again. With schemachange = \"follow\", hde does that by itself.")
MESSAGE(DEFINITION_UNCHECKED, "KFRB00868-W", 0, "Table definitions could not be checked",
        "The source could not be reached at the start. hde starts all the same, keeps trying, and checks the "
        "definitions once it is connected.")
MESSAGE(PREP_STALE, "HDE02002-W", 0, "The tables setting was edited after hdeprep",
        "Tables that the edit adds are not replicated yet, and the sender of a destination that it restricts stops. Run "
        "hdectl reload or hdeprep to take up the edit.")
MESSAGE(TABLE_UNKNOWN, "HDE02003-E", EXIT_CONFIG, "No such table or column",
        "The tables setting names something that the source does not have. Names are folded to lower case unless "
        "they are in double quotes, as in SQL.")
MESSAGE(TABLE_UNUSABLE, "HDE02004-E", EXIT_CONFIG, "Table cannot be replicated as it is",
        "The source's log would not tell enough about this table's rows. Publishing a table without a key would make "
        "the source reject the application's updates, so hde does not. The message gives the ways out.")
MESSAGE(TABLE_LEFT_OUT, "HDE02005-W", 0, "Table is left out",
        "A pattern matches a table that cannot be replicated as it is. It reaches no destination, and hdectl status "
        "shows it, until one of the ways out in the message is taken and hdeprep is run.")
MESSAGE(SOURCE_SETTING, "HDE02006-E", EXIT_CONFIG, "Source is not set up for replication",
        "A setting of the source database rules out reading its log safely. The message gives the one to change.")
MESSAGE(SOURCE_PRIVILEGE, "HDE02007-E", EXIT_CONFIG, "Privilege missing at the source",
        "hde's user at the source lacks a right. The message gives the statement that grants it.")
MESSAGE(SOURCE_UNREACHABLE, "HDE02008-E", EXIT_UNREACHABLE, "Source cannot be reached",
        "The source is down, busy, or turned the login away. The message gives its answer.")
MESSAGE(SOURCE_WAITING, "HDE02009-W", 0, "Waiting for the source",
        "The source is down, busy, or turned the login away. hde keeps trying, and nothing is lost meanwhile.")
MESSAGE(SOURCE_BACK, "HDE02010-I", 0, "Source is back", "hde is connected to the source again.")
MESSAGE(SOURCE_MISMATCH, "HDE02011-E", EXIT_DATA, "Source does not continue where the ring ends",
        "The source is another cluster, was restored or promoted from before hde's position, or its slot is gone or "
        "was moved on. Going on would lose changes in silence. If the address is wrong, mend it. Otherwise "
        "hdectl reattach SERVER takes a new slot, and has the destinations repaired.")
MESSAGE(SOURCE_FAILED, "HDE02012-E", EXIT_FAILURE, "Source reported an error",
        "The source refused a statement. The message gives its answer.")
MESSAGE(SOURCE_DATA, "HDE02013-E", EXIT_DATA, "Source sent something that cannot be read",
        "The source's log or a copied row is not in the form that hde expects. Nothing of it was applied.")
MESSAGE(SOURCE_ADVICE, "HDE02014-W", 0, "Source setting deserves a look",
        "Replication works, but a setting of the source leaves a risk. The message names it.")
MESSAGE(EXTRACT_DELAY, "HDE02015-W", 0, "Extractor is behind",
        "The ring is further behind the source than extract_delay_limit_time. hdectl status shows whether the queue "
        "is full or the source is away, and hdectl trace where the time goes.")
MESSAGE(EXTRACT_DELAY_OVER, "HDE02016-I", 0, "Extractor has caught up", "Its lag is within the limit again.")
MESSAGE(PREP_TAKEN_UP, "HDE02017-I", 0, "New prep file taken up", "The worker goes on with the newly prepared tables.")
MESSAGE(PATTERN_EMPTY, "HDE02018-W", 0, "Pattern matches no table",
        "The source has no table in that schema. Check the spelling, and the database in the server's url.")
MESSAGE(DEFINITION_FOLLOWED, "HDE02019-I", 0, "Schema change followed",
        "With schemachange = \"follow\", the extractor has done what hdeprep does, and goes on.")
MESSAGE(TABLE_DROPPED, "HDE02020-W", 0, "Table was dropped at the source",
        "Its last changes are still delivered, and it stays at the destinations. Drop it there when it is not needed.")
MESSAGE(TABLE_UNPUBLISHED, "HDE02021-E", EXIT_CONFIG, "Table has lost its key and is no longer published",
        "While it was published without a key, the source rejected the application's updates and deletes, so hde took it "
        "out of the publication. Give it a key or REPLICA IDENTITY FULL and run hdeprep; it has to be copied again.")
MESSAGE(RULES_OUTDATED, "HDE02022-E", EXIT_CONFIG, "Prepared rules would send what the configuration does not allow",
        "The tables setting was edited, and the prep file still has the earlier rules for a table that this destination "
        "gets. The sender sends nothing under those. The ring keeps the changes until hdectl reload or hdeprep is run.")
MESSAGE(ROWS_LEFT, "HDE02023-W", 0, "Rows that the rules no longer allow are still at a destination",
        "hde deletes no rows unless it is told to. hdectl purge empties the tables that a destination no longer gets, and "
        "hdectl resync replaces the rows of a table whose filter or columns have changed.")
MESSAGE(PURGED, "HDE02024-I", 0, "Table emptied at a destination",
        "hdectl purge has removed the rows of a table that the destination no longer gets. The empty table stays.")

/* 03: destinations */
MESSAGE(DESTINATION_UNREACHABLE, "HDE03001-E", EXIT_UNREACHABLE, "Destination cannot be reached",
        "The destination is down, full, read-only or locked, or turned the login away. The message gives its answer.")
MESSAGE(DESTINATION_WAITING, "HDE03002-W", 0, "Waiting for a destination",
        "The destination is down, full, read-only or locked, or turned the login away. The sender keeps trying, and "
        "the ring keeps its changes meanwhile.")
MESSAGE(DESTINATION_BACK, "HDE03003-I", 0, "Destination is back", "The sender goes on from the position stored there.")
MESSAGE(DESTINATION_PRIVILEGE, "HDE03004-E", EXIT_CONFIG, "Privilege missing at the destination",
        "hde's user at the destination lacks a right. Grant it and start the sender again; nothing is lost.")
MESSAGE(DESTINATION_NOT_EMPTY, "HDE03005-E", EXIT_DATA, "Destination table already holds rows",
        "hde never overwrites rows that it did not write. hdectl resync SERVER:DEST empties the tables and copies "
        "them; copy = false keeps the rows and sends only changes.")
MESSAGE(DESTINATION_TABLE, "HDE03006-E", EXIT_DATA, "Destination table does not fit",
        "The table at the destination cannot take the source's rows. Alter it as the message says and start the "
        "sender again; nothing is lost.")
MESSAGE(DESTINATION_REJECTED, "HDE03007-E", EXIT_DATA, "Destination cannot store a change",
        "The destination refused a row, or could not store a value unaltered. Every transaction before it has been "
        "delivered. Mend the destination and start the sender again; nothing is lost. Or go on without the row: "
        "hdectl skip.")
MESSAGE(CONFLICT, "HDE03008-E", EXIT_DATA, "Destination differs from the source",
        "A row to update or delete is missing, or a row to insert is already there. Every transaction before it has "
        "been delivered. hdectl verify --repair makes the destination equal again and lets the sender go on. "
        "hdectl skip goes on without the change.")
MESSAGE(DESTINATION_FENCED, "HDE03009-E", EXIT_DATA, "Another sender has taken over",
        "The position stored at the destination was changed by someone else, so this sender's batch was rolled back. "
        "Two installations that share a destination need different values of hdeid.")
MESSAGE(NEEDS_RESYNC, "HDE03010-E", EXIT_DATA, "Destination needs a resync",
        "The destination lacks changes that the ring no longer has. It holds the ring no more. hdectl resync "
        "SERVER:DEST copies it again.")
MESSAGE(COPY_STARTED, "HDE03011-I", 0, "First copy started", "The sender copies existing rows from one snapshot.")
MESSAGE(COPY_FINISHED, "HDE03012-I", 0, "First copy finished", "The sender follows changes from the snapshot on.")
MESSAGE(DESTINATION_REWOUND, "HDE03013-W", 0, "Destination has gone back in time",
        "Its stored position is older than what was delivered, as after a restore from a backup. The ring still has "
        "the rest, and it is sent again.")
MESSAGE(SEND_DELAY, "HDE03014-W", 0, "Destination is behind",
        "The destination is further behind the source than send_delay_limit_time. hdectl status shows its state, and "
        "hdectl trace where the time goes.")
MESSAGE(SEND_DELAY_OVER, "HDE03015-I", 0, "Destination has caught up", "Its lag is within the limit again.")
MESSAGE(DESTINATION_SHARED, "HDE03016-E", EXIT_DATA, "Shared table has no origin column",
        "Several servers feed this table, and emptying it would remove the other servers' rows. Set origin for it.")
MESSAGE(CONFLICT_RESOLVED, "HDE03017-W", 0, "Conflict resolved",
        "A row to update or delete was missing, or a row to insert was already there, and the destination's conflict "
        "setting decided. hdectl status counts them all; at most ten a minute are logged.")
MESSAGE(DESTINATION_ALTERED, "HDE03018-I", 0, "Destination follows a schema change",
        "The table's definition has changed at the source, and the sender has brought the destination along.")
MESSAGE(TABLE_COPIED_AGAIN, "HDE03019-I", 0, "Table is copied again",
        "The source's log does not tell what has happened to the table's rows, so the sender replaces them.")
MESSAGE(COPY_GIVES_WAY, "HDE03030-W", 0, "Copy of a table keeps beginning anew",
        "A copy gives way to whatever needs an exclusive lock on its table, and cannot use a snapshot from before a "
        "TRUNCATE or a rewrite. The sender keeps trying, and sends no changes meanwhile.")
MESSAGE(RESYNC_WITHOUT_EXTRACTOR, "HDE03031-I", 0, "Resync goes ahead without the extractor",
        "Before a resync, a JSON Lines or Kafka destination gets all changes that the ring holds. Changes that the "
        "extractor had not read by then arrive only as part of the copied rows.")
MESSAGE(RESYNC_PASSES_CHANGES, "HDE03032-W", 0, "Resync goes ahead without a change that was refused",
        "The destination refused a change that the ring held. That change, and the later ones of the tables that are "
        "copied again, arrive only as part of the copied rows.")

/* 04: nodes, the master and systemd */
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
MESSAGE(RELOAD_REFUSED, "HDE04011-E", EXIT_CONFIG, "Edit cannot be taken up",
        "A running node cannot take up another statedir or hdeid, its own removal, or tables that cannot be prepared. It "
        "goes on with the whole configuration that it had. The message says what to do.")
MESSAGE(STAYS_STOPPED, "HDE04012-I", 0, "Stays stopped",
        "The operator stopped this with hdectl stop, which lasts across reboots. hdectl start ends that.")
MESSAGE(ADOPTED, "HDE04013-I", 0, "Running workers adopted",
        "The node master has started while workers were running, as after a crash of its own. They were not interrupted.")

/* 05: the send master */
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

/* 060: comparing and mending */
MESSAGE(VERIFY_NOT_NOW, "HDE06001-E", EXIT_FAILURE, "Destination cannot be compared now",
        "To compare without false alarms, the destination must be brought to the very position of a snapshot of the "
        "source. That takes a running extractor and sender, and a first copy that is complete.")
MESSAGE(REPAIR_STARTED, "HDE06002-I", 0, "Repair begun",
        "The sender compares these tables with a snapshot of the source, and writes only the rows that differ.")
MESSAGE(REPAIRED, "HDE06003-I", 0, "Table repaired",
        "The table differed from a snapshot of the source. It is equal now, and gets the changes from there on.")
MESSAGE(REPAIR_REPLACED, "HDE06004-W", 0, "Rows were replaced rather than updated",
        "Rows that had each other's unique values could not be updated in any order, so the repair deleted and "
        "inserted them. Their columns that only the destination has are back at their defaults.")
MESSAGE(COMPARE_SPILL, "HDE06005-E", EXIT_FAILURE, "No room for the rows that differ",
        "A comparison keeps the rows that may differ in a temporary file in $TMPDIR, or else in /var/tmp. Free some "
        "space there, or copy the table again with hdectl resync.")
MESSAGE(REPAIR_REFUSED, "HDE06006-W", 0, "Table not repaired",
        "The destination has refused a row that the repair needs, as a constraint may that the source does not have. "
        "The table is as it was, and goes on getting its changes. Remove the cause and repair it again.")

/* 0602: resizing and reattaching */
MESSAGE(QUEUE_SETTINGS, "HDE06020-E", EXIT_CONFIG, "Ring is not as the configuration says",
        "The queue settings were edited after the ring was made, or a resize was cut off. Nothing is lost. hdectl resize "
        "SERVER takes the settings up, and keeps the slot, the positions and the unsent changes.")
MESSAGE(RESIZE_REFUSED, "HDE06021-E", EXIT_FAILURE, "Ring cannot be resized like this",
        "The unsent changes would not fit, a disk is too small, or a path is taken. The ring is as it was. Workers do "
        "not start until the queue settings are set back, or a resize has succeeded.")
MESSAGE(REATTACH_UNFINISHED, "HDE06022-E", EXIT_CONFIG, "Reattaching is not finished",
        "hdectl reattach was cut off or has failed, and the server's workers do not start until it has been run again.")
MESSAGE(CHANGES_MISSED, "HDE06023-W", 0, "Destination goes on with a gap",
        "It has copy = false, so hde does not repair it after hdectl reattach. It lacks the changes that it had not been "
        "sent by then, and after a failover it may have some that the source has lost.")
MESSAGE(FAILOVER_ADVICE, "HDE06024-W", 0, "A failover would take hdectl reattach",
        "The source's url lists several hosts, but a standby does not keep hde's slot, or may lack changes that hde has "
        "read. Replication works. After a promotion the extractor would stop until hdectl reattach is run.")

/* 0606: the first configuration, and following a copy */
MESSAGE(CONFIG_EXISTS, "HDE06060-E", EXIT_FAILURE, "There is a configuration already",
        "hdectl init --from --to writes only the first one, and replaces no setting or password file of the operator's. "
        "Edit the configuration, and run hdectl init without those options.")
MESSAGE(CONFIG_WRITTEN, "HDE06061-I", 0, "Configuration written, but not initialised",
        "hdectl init --from --to has met a problem with the source or the destination, and has made no slot. The same "
        "command may be run again for as long as the configuration is not edited.")
MESSAGE(COPY_GOES_ON, "HDE06062-E", EXIT_FAILURE, "No longer following the copy",
        "hdectl resync was interrupted while it showed the copy. The sender goes on with it; hdectl wait sees it through.")

/* Kafka */
MESSAGE(KAFKA_CLIENT, "HDE07001-W", 0, "Warning from the Kafka client library",
        "These are librdkafka's own words, without secrets. Each kind is logged at most once in ten minutes.")
MESSAGE(KAFKA_BATCH, "HDE07002-W", 0, "Kafka has refused a batch as too large",
        "A topic's max.message.bytes limits whole batches, and is below the client's batch.size. The sender sends those "
        "changes again one by one, and goes on with smaller batches. Setting batch.size in options spares it that.")

/* 0604: skipping rows, and sequences */
MESSAGE(SKIPPED, "HDE06040-W", 0, "Rows were skipped",
        "The sender has gone on without them, as hdectl skip asked, so the destination differs from the source. The "
        "message names the JSON Lines file that keeps them. hdectl status counts them.")
MESSAGE(NOTHING_TO_SKIP, "HDE06041-E", EXIT_FAILURE, "Nothing can be skipped that way",
        "hdectl skip helps only a sender that has stopped on rows. A transaction that is refused at its commit can only "
        "be skipped whole, and a first copy only row by row.")
MESSAGE(SKIP_VOID, "HDE06042-W", 0, "Request to skip has lapsed",
        "The sender has got past the rows that hdectl skip showed, or has stopped on others since. It skips nothing "
        "that was not shown. If it stops again, run hdectl skip again.")
MESSAGE(SEQUENCES_NOT_SET, "HDE06043-E", EXIT_FAILURE, "Sequences could not be set",
        "hdectl sequences has said why for each, and has set the others. Until they are set, a row that is inserted at "
        "the destination may get a number that is taken.")
MESSAGE(PARKED, "HDE06044-W", 0, "Rows are parked",
        "The destination refused these rows and has rejected = \"park\", so the sender keeps them in a file and goes on. "
        "The destination differs from the source until the cause is removed and hdectl retry is run.")
MESSAGE(PARKED_LIMIT, "HDE06045-E", EXIT_DATA, "Too many rows are parked",
        "So many refusals point to a fault of the table rather than of its rows. The sender has stopped, and nothing is "
        "lost. Remove the cause, then run hdectl verify --repair, or for JSON Lines and Kafka hdectl resync.")
MESSAGE(UNPARKED, "HDE06046-I", 0, "Parked rows are up to date",
        "A retry, a repair or a resync has brought rows that were parked up to date from the source.")

/* 0702: the receiver */
MESSAGE(TLS_FILES, "HDE07020-E", EXIT_CONFIG, "Certificate or key cannot be used",
        "A file that the setting tls names is missing, unreadable, out of date, or not what it should be.")
MESSAGE(CERTIFICATE_EXPIRING, "HDE07021-W", 0, "Certificate expires soon",
        "Once the receiver's certificate has expired, no sender connects. Replace it and run hdectl reload.")
MESSAGE(LISTEN, "HDE07022-E", EXIT_FAILURE, "Receiver cannot listen",
        "The address is not one of this machine's, or another program has the port.")
MESSAGE(SENDER_ADMITTED, "HDE07023-I", 0, "Sender admitted",
        "A sender has shown a certificate that the destination allows. This is not repeated within ten minutes.")
MESSAGE(PEER_REFUSED, "HDE07024-W", 0, "Connection turned away",
        "The peer has not reached any destination, and other connections go on. The same message is not repeated "
        "within ten minutes.")
MESSAGE(SENDER_LOST, "HDE07025-W", 0, "Sender's connection ended",
        "The sender has gone, fallen silent or broken the protocol, or the destination could not be opened. What was "
        "not committed is rolled back, and the sender sends it again when it is back.")
MESSAGE(PEERS_UNLOGGED, "HDE07026-W", 0, "Too many connections to log each",
        "Each minute, the receiver logs at most thirty peers without a good certificate and thirty with one. The rest "
        "are only counted.")
MESSAGE(RECEIVER_RELOADED, "HDE07027-I", 0, "Receiver has reloaded",
        "Senders that are no longer allowed, or whose destination has changed, are disconnected. The others go on.")

/* 0900: preparing a source */
MESSAGE(STATE_LOCKED, "HDE09000-W", 0, "Waiting for the state folder",
        "Only one process at a time may prepare tables or change the rings. The other one may itself be waiting for an "
        "open transaction at a source. This one goes on when that has ended.")

/* 0902: connections to databases, and waiting */
MESSAGE(POOLER, "HDE09020-E", EXIT_CONFIG, "Connection pooler cannot be used",
        "hde needs a database session to itself, so a pooler must be in session mode. At a source the pooler must also "
        "pass replication connections on. hde has changed no setting on the pooler's connections.")
MESSAGE(DESTINATION_LIMIT, "HDE09021-E", EXIT_CONFIG, "Limit at the destination is too low",
        "A setting such as temp_file_limit made the destination cancel a statement, and would do so again. Raise the "
        "limit and start the sender again; nothing is lost.")
MESSAGE(DATABASE_DAMAGED, "HDE09022-E", EXIT_DATA, "Database is damaged",
        "The database reports a corrupt table or index, or a missing file. Trying again would not help. Repair the "
        "database, then start the worker again.")
MESSAGE(WAIT_STALLED, "HDE09023-W", 0, "hdectl wait is making no progress",
        "An extractor or sender that hdectl wait depends on is not running, or is waiting for a database. The command "
        "goes on waiting until its timeout.")

/* 0904: destinations that are files */
MESSAGE(FILE_ROTATED, "HDE09040-I", 0, "File is continued in a new one",
        "The JSON Lines file was moved or removed, as logrotate does. The sender goes on with the next line in a new "
        "file of the same name.")
MESSAGE(KEYLESS_SLOW, "HDE09042-W", 0, "Changes of a table without a key are slow",
        "hde finds many rows of such a table through a temporary table, which the destination has refused. Replication "
        "goes on, but each change reads the whole table.")
MESSAGE(LINES_MAY_REPEAT, "HDE09041-W", 0, "Lines may be in two files",
        "The machine went down while the sender was adding lines to a JSON Lines file, and the file was then compressed "
        "or taken out of its folder. The sender cannot see which of those lines it holds, and writes them to the new "
        "file. Nothing is lost. A reader can drop the repeated lines by source.position and source.seq.")

/* 0800: limits */
MESSAGE(ROW_TOO_LARGE, "HDE08001-E", EXIT_DATA, "Row is too large for the source to send",
        "PostgreSQL can store a row that it cannot print, such as one with a bytea of over 512 MiB. Every transaction "
        "before it is delivered. The source's log does not tell which row it is, but a copy or a repair names its table.")

/* 0802: a full disk */
MESSAGE(DISK_FULL, "HDE08020-W", 0, "Disk is full",
        "One of hde's own files cannot be written for lack of space or quota. Nothing is lost, but while the extractor "
        "waits, the source keeps its log. Free some space there; the worker goes on by itself.")
MESSAGE(DISK_BACK, "HDE08021-I", 0, "Disk has room again", "The worker has written what did not fit before.")

/* clang-format on */
