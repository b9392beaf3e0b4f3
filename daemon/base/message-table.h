/* The table of all messages: MESSAGE(name, code, exit status, subject, explanation). A file that needs the table
 * defines MESSAGE and then includes this header.
 *
 * The code's last letter gives the priority, and its MESSAGE_ID is derived from the code, so a code never changes its
 * meaning. The exit status is that of a process which ends on this message. Subject and explanation go into the
 * journal catalogue and the manual. */

/* clang-format off */

/* 00: commands, the configuration and files */
MESSAGE(USAGE, "HDE00001-E", EXIT_USAGE, "Wrong usage",
        "The command line was not understood. Run the command with --help to see its options and arguments.")
MESSAGE(CONFIG, "HDE00002-E", EXIT_CONFIG, "Mistake in the configuration",
        "The message gives the file, the line and what was expected there. Fix it, then run hdectl check to list any "
        "remaining mistakes.")
MESSAGE(CONFIG_NOTICE, "HDE00003-I", 0, "Setting without effect",
        "The setting is accepted but has no effect. The message says what replaces it. You can remove it.")
MESSAGE(PASSWORD, "HDE00004-E", EXIT_CONFIG, "Password cannot be read",
        "A password file or systemd credential is missing, or the operating system user that runs hde has no "
        "permission to read it.")
MESSAGE(FILE_IO, "HDE00005-E", EXIT_FAILURE, "File cannot be used",
        "The operating system could not open, read, write or sync one of hde's files. Check the disk, its free space, "
        "and the owner of the file. The source still has the WAL for every change that hde has not synced to disk.")
MESSAGE(FILE_DAMAGED, "HDE00006-E", EXIT_DATA, "File is damaged or foreign",
        "One of hde's files is missing or truncated, fails its checksum, or does not match the other files because it "
        "comes from an older backup or another installation. No data from it was applied. Restore the correct file, or "
        "run the command that the message gives.")
MESSAGE(FILE_VERSION, "HDE00007-E", EXIT_CONFIG, "File is from a newer hde",
        "The file has a format version that this release cannot read. Install the release that wrote it.")
MESSAGE(NOT_INITIALISED, "HDE00008-E", EXIT_CONFIG, "Not initialised",
        "The state folder has no files for this server, or the files were created with different settings. Run hdectl "
        "init to create them.")
MESSAGE(ALREADY_INITIALISED, "HDE00009-E", EXIT_FAILURE, "Already initialised",
        "hdectl init found existing state files or an existing replication slot, and did not change them. hdectl init "
        "--force replaces them, which discards the changes that were not yet sent.")
MESSAGE(ALREADY_RUNNING, "HDE00010-E", EXIT_FAILURE, "Worker is running",
        "This extractor or sender is already running in another process, which holds its lock. Stop that process "
        "first.")
MESSAGE(COMMAND_FAILED, "HDE00011-E", EXIT_FAILURE, "Command not carried out",
        "The command could not do what was asked. The message says why.")
MESSAGE(STARTED, "HDE00012-I", 0, "Started", "The process has started its work.")
MESSAGE(STOPPED, "HDE00013-I", 0, "Stopped",
        "The process ended normally, because it was asked to stop or had finished its work under --drain.")
MESSAGE(LOG_FILE, "HDE00014-W", 0, "Error or trace file cannot be written",
        "Replication continues, and the journal still gets every message. Check the folder that logdir names, its "
        "owner and its free space.")

/* 01: the ring */
MESSAGE(QUEUE_FULL, "HDE01001-W", 0, "Queue is full",
        "The next queue file holds changes that some destination has not received, so the extractor has stopped "
        "reading the WAL. Nothing is lost, but WAL accumulates at the source and can fill its disk. Get the named "
        "destinations working again, enlarge the queue with hdectl resize SERVER, or stop keeping changes for them "
        "with hdectl drop SERVER:DEST. The extractor resumes by itself.")
MESSAGE(QUEUE_RESUMED, "HDE01002-I", 0, "Queue has room again",
        "A queue file is free again, and the extractor has resumed reading the source's WAL.")
MESSAGE(QUEUE_LOW, "HDE01003-W", 0, "Queue is nearly full",
        "The number of free queue files has fallen to qufullwarn. Run hdectl status to see why the named destinations "
        "are behind.")
MESSAGE(QUEUE_LOW_OVER, "HDE01004-I", 0, "Queue is no longer nearly full", "The destinations have caught up.")
MESSAGE(QUEUE_OVERFLOW, "HDE01005-I", 0, "Overflow files are in use",
        "A transaction does not fit in the queue files, or changes are accumulating while a first copy runs. hde "
        "stores the excess in temporary overflow files, up to overflowsize, and deletes those once their changes are "
        "sent.")
MESSAGE(QUEUE_OVERFLOW_OVER, "HDE01006-I", 0, "Overflow files are gone",
        "All changes in the overflow files have been sent, and the files were deleted.")
MESSAGE(QUEUE_OVERFLOW_LIMIT, "HDE01007-E", EXIT_CONFIG, "Transaction is larger than overflowsize allows",
        "One transaction needs more space than the queue files and overflowsize together. The source still has it in "
        "its WAL. Raise overflowsize and start the extractor again; nothing is lost.")
MESSAGE(QUEUE_OVERTAKEN, "HDE01008-E", EXIT_DATA, "The ring no longer has these changes",
        "The extractor reused a queue file before this process had read the changes in it.")
MESSAGE(QUEUE_DETACHED, "HDE01009-W", 0, "Destination detached from a full queue",
        "The queue was full of changes for a destination that has whenfull = \"detach\". hde no longer keeps changes "
        "for it, so that the other destinations can continue. A database is repaired without a command once it is "
        "back. For JSON Lines, Kafka or copy = false, or if the sender had stopped on the data, run hdectl resync "
        "SERVER:DEST.")

/* 02: the source and the prep file */
MESSAGE(PREP_MISSING, "HDE02001-E", EXIT_CONFIG, "No usable prep file",
        "The prep file, which lists the replicated tables and their definitions, is missing, damaged, outdated or from "
        "another installation, or does not include this server. Run hdeprep to write it.")
MESSAGE(PREP_OLD, "KFRB00713-E", EXIT_CONFIG, "Prep file is older than the master status file",
        "hdectl init was run after the prep file was written. Run hdeprep, then start hde again.")
MESSAGE(DEFINITION_CHANGED, "KFRB00866-E", EXIT_CONFIG, "Table definition changed after hdeprep",
        "A table's definition at the source differs from the one in the prep file. The source retains the WAL until "
        "the extractor resumes. Run hdeprep, then start hde again. With schemachange = \"follow\", hde does that by "
        "itself.")
MESSAGE(DEFINITION_UNCHECKED, "KFRB00868-W", 0, "Table definitions could not be checked",
        "The source database was unreachable when hde started. hde starts anyway, keeps trying to connect, and checks "
        "the table definitions once it is connected.")
MESSAGE(PREP_STALE, "HDE02002-W", 0, "The tables setting was edited after hdeprep",
        "Tables that the edit adds are not replicated yet. If the edit restricts what a destination gets, that "
        "destination's sender stops. Run hdectl reload or hdeprep to apply the edit.")
MESSAGE(TABLE_UNKNOWN, "HDE02003-E", EXIT_CONFIG, "No such table or column",
        "The tables setting names a table or column that the source database does not have. As in SQL, names are "
        "folded to lower case unless they are in double quotes.")
MESSAGE(TABLE_UNUSABLE, "HDE02004-E", EXIT_CONFIG, "Table cannot be replicated as it is",
        "The WAL would not identify the rows that are changed in this table. hde does not publish a table without a "
        "key, because the source would then reject the application's updates of it. The message lists the possible "
        "fixes.")
MESSAGE(TABLE_LEFT_OUT, "HDE02005-W", 0, "Table is left out",
        "A pattern in the tables setting matches a table that cannot be replicated as it is. No destination gets the "
        "table, and hdectl status lists it. Apply one of the fixes in the message, then run hdeprep.")
MESSAGE(SOURCE_SETTING, "HDE02006-E", EXIT_CONFIG, "Source is not set up for replication",
        "A setting of the source database prevents hde from reading its WAL safely. The message names the setting to "
        "change.")
MESSAGE(SOURCE_PRIVILEGE, "HDE02007-E", EXIT_CONFIG, "Privilege missing at the source",
        "The database user that hde connects as lacks a privilege at the source. The message gives the statement that "
        "grants it.")
MESSAGE(SOURCE_UNREACHABLE, "HDE02008-E", EXIT_UNREACHABLE, "Source cannot be reached",
        "The source database is down or busy, or it refused the login. The message includes the error that it "
        "returned.")
MESSAGE(SOURCE_WAITING, "HDE02009-W", 0, "Waiting for the source",
        "The source database is down or busy, or it refused the login. hde keeps trying to connect, and nothing is "
        "lost meanwhile.")
MESSAGE(SOURCE_BACK, "HDE02010-I", 0, "Source is back", "hde is connected to the source again.")
MESSAGE(SOURCE_MISMATCH, "HDE02011-E", EXIT_DATA, "Source does not continue where the ring ends",
        "The source is a different cluster, or was restored or promoted from a point before hde's position, or the "
        "replication slot was dropped or advanced by someone else. Continuing would silently lose changes. If the url "
        "is wrong, correct it. Otherwise run hdectl reattach SERVER, which creates a new slot and has the destinations "
        "repaired.")
MESSAGE(SOURCE_FAILED, "HDE02012-E", EXIT_FAILURE, "Source reported an error",
        "A statement failed in the source database. The message includes the error that it returned.")
MESSAGE(SOURCE_DATA, "HDE02013-E", EXIT_DATA, "Source sent something that cannot be read",
        "A message from the source's WAL, or a copied row, is not in the format that hde expects. None of it was "
        "applied.")
MESSAGE(SOURCE_ADVICE, "HDE02014-W", 0, "Source setting carries a risk",
        "Replication works, but a setting of the source database carries a risk. The message names the setting.")
MESSAGE(SOURCE_TRIGGER, "HDE02040-W", 0, "hde's event trigger needs an administrator",
        "PostgreSQL rejects updates and deletes of a published table that has no replica identity. hde's event trigger "
        "prevents that within the migration's own transaction. Without the trigger, replication works, but those "
        "writes fail until a running extractor has unpublished the table. Only a superuser can install it: hdeprep "
        "--sql prints the statement.")
MESSAGE(EXTRACT_DELAY, "HDE02015-W", 0, "Extractor is behind",
        "The extractor is further behind the source than extract_delay_limit_time. hdectl status shows whether the "
        "queue is full or the source is unreachable, and hdectl trace shows where the time is spent.")
MESSAGE(EXTRACT_DELAY_OVER, "HDE02016-I", 0, "Extractor has caught up",
        "The extractor's lag is within extract_delay_limit_time again.")
MESSAGE(PREP_TAKEN_UP, "HDE02017-I", 0, "New prep file loaded",
        "The worker has loaded the new prep file, and continues with the tables in it.")
MESSAGE(PATTERN_EMPTY, "HDE02018-W", 0, "Pattern matches no table",
        "The source database has no table in the schema that the pattern names. Check the spelling, and the database "
        "name in the server's url.")
MESSAGE(DEFINITION_FOLLOWED, "HDE02019-I", 0, "Schema change followed",
        "A table's definition changed at the source. Because schemachange is \"follow\", the extractor has updated the "
        "prep file as hdeprep would, and continues.")
MESSAGE(TABLE_DROPPED, "HDE02020-W", 0, "Table was dropped at the source",
        "The table's last changes are still delivered, and the table is not dropped at the destinations. Drop it there "
        "when you no longer need it.")
MESSAGE(PARTITION_UNPLACED, "HDE02050-W", 0, "Rows of a former partition are left out",
        "A table was created, filled, and dropped or detached before the extractor saw it. The WAL does not say whether "
        "it was a partition, or of which table. If that table is insertonly, its destinations lack those rows.")
MESSAGE(TABLE_UNPUBLISHED, "HDE02021-E", EXIT_CONFIG, "Table has lost its key and is no longer published",
        "The source rejects the application's updates and deletes of a published table that has no key, so hde removed "
        "the table from the publication. Give the table a key or REPLICA IDENTITY FULL, and run hdeprep. The table "
        "must then be copied again.")
MESSAGE(RULES_OUTDATED, "HDE02022-E", EXIT_CONFIG, "Prepared rules would send what the configuration does not allow",
        "The tables setting was edited, but the prep file still has the old rules for a table that this destination "
        "gets. The sender sends nothing under the old rules. Run hdectl reload or hdeprep; the queue keeps the changes "
        "until then.")
MESSAGE(ROWS_LEFT, "HDE02023-W", 0, "Rows that the rules no longer allow are still at a destination",
        "hde deletes no rows unless you tell it to. hdectl purge empties the tables that a destination no longer gets, "
        "and hdectl resync replaces the rows of a table whose filter or columns have changed. With insertonly or "
        "copy = false, it removes rows only if it is given --erase.")
MESSAGE(PURGED, "HDE02024-I", 0, "Table emptied at a destination",
        "hdectl purge has removed the rows of a table that the destination no longer gets. The empty table stays.")

/* 03: destinations */
MESSAGE(DESTINATION_UNREACHABLE, "HDE03001-E", EXIT_UNREACHABLE, "Destination cannot be reached",
        "The destination is down, full, read-only or locked, or it refused the login. The message includes the error "
        "that it returned.")
MESSAGE(DESTINATION_WAITING, "HDE03002-W", 0, "Waiting for a destination",
        "The destination is down, full, read-only or locked, or it refused the login. The sender keeps trying, and the "
        "queue keeps the destination's changes meanwhile.")
MESSAGE(DESTINATION_BACK, "HDE03003-I", 0, "Destination is back",
        "The sender has reconnected, and continues from the position that is stored at the destination.")
MESSAGE(DESTINATION_PRIVILEGE, "HDE03004-E", EXIT_CONFIG, "Privilege missing at the destination",
        "hde's database user, or for a file its operating system user, lacks a privilege at the destination. Grant the "
        "privilege and start the sender again; nothing is lost.")
MESSAGE(DESTINATION_NOT_EMPTY, "HDE03005-E", EXIT_DATA, "Destination table already holds rows",
        "hde never overwrites rows that it did not write. To make the tables match the source, run hdectl resync "
        "SERVER:DEST. To keep the rows and send only new changes, set copy = false for the destination.")
MESSAGE(DESTINATION_TABLE, "HDE03006-E", EXIT_DATA, "Destination table does not fit",
        "The table at the destination is not compatible with the source's table. Alter it as the message says, and "
        "start the sender again; nothing is lost.")
MESSAGE(DESTINATION_REJECTED, "HDE03007-E", EXIT_DATA, "Destination cannot store a change",
        "The destination rejected a row, or could not store a value without altering it. Every earlier transaction has "
        "been delivered. Fix the cause at the destination and start the sender again; nothing is lost. To continue "
        "without the row, run hdectl skip.")
MESSAGE(CONFLICT, "HDE03008-E", EXIT_DATA, "Destination differs from the source",
        "A row to update or delete is missing at the destination, or a row to insert already exists. Every earlier "
        "transaction has been delivered. hdectl verify --repair makes the destination equal to the source and lets the "
        "sender continue. hdectl skip continues without the change.")
MESSAGE(DESTINATION_FENCED, "HDE03009-E", EXIT_DATA, "Another sender has taken over",
        "Another process changed the position that is stored at the destination, so this sender's batch was rolled "
        "back. Two installations that share a destination need different values of hdeid.")
MESSAGE(NEEDS_RESYNC, "HDE03010-E", EXIT_DATA, "Destination needs a resync",
        "The destination lacks changes that are no longer in the queue, and hde has stopped keeping new changes for "
        "it. Run hdectl resync SERVER:DEST to copy its tables again.")
MESSAGE(HEALING, "HDE03033-I", 0, "Detached destination is being repaired",
        "The destination answers again after a full queue went on without it. The queue keeps its changes from now on, "
        "and the sender compares its tables with the source's and writes the differences.")
MESSAGE(MIRRORED, "HDE03050-I", 0, "Objects were mirrored",
        "The destination has schema = \"mirror\", and the sender has made its indexes, constraints, views and other "
        "objects equal to the source's.")
MESSAGE(OBJECT_FAILED, "HDE03051-W", 0, "Object cannot be mirrored",
        "The rows and all other objects go on. hdectl status lists such objects. The sender tries again about once a "
        "minute, and hdectl verify --repair has it try at once.")
MESSAGE(OBJECTS_LEFT_OUT, "HDE03052-W", 0, "Objects are left out of a mirror",
        "They depend on a table, a column or rows that the destination does not get, or the destination's kind of "
        "database cannot have them. Nothing needs to be done unless the application needs them there.")
MESSAGE(MIRROR_NEEDS, "HDE03053-W", 0, "Mirror needs an administrator",
        "Some objects need an extension, a role or a right that hde's user at the destination cannot provide. Until an "
        "administrator has run the statements, the mirror lacks those objects.")
MESSAGE(DEPENDENT_AFFECTED, "HDE03040-W", 0, "Schema change affects an object of the destination",
        "A view, index, constraint or other object that only the destination has could not follow a schema change as "
        "it was. The message says what became of it. Replication goes on.")
MESSAGE(COPY_STARTED, "HDE03011-I", 0, "First copy started",
        "The sender is copying the existing rows from a consistent snapshot of the source.")
MESSAGE(COPY_FINISHED, "HDE03012-I", 0, "First copy finished",
        "The existing rows are copied. The sender now applies the changes that were committed after the snapshot.")
MESSAGE(DESTINATION_REWOUND, "HDE03013-W", 0, "Destination has gone back in time",
        "The position stored at the destination is older than what hde had delivered, as happens after a restore from "
        "a backup. The queue still has the missing changes, and the sender sends them again.")
MESSAGE(SEND_DELAY, "HDE03014-W", 0, "Destination is behind",
        "The destination is further behind the source than send_delay_limit_time. hdectl status shows its state, and "
        "hdectl trace shows where the time is spent.")
MESSAGE(SEND_DELAY_OVER, "HDE03015-I", 0, "Destination has caught up",
        "The destination's lag is within send_delay_limit_time again.")
MESSAGE(DESTINATION_SHARED, "HDE03016-E", EXIT_DATA, "Shared table has no origin column",
        "Several source databases feed this table, so emptying it for one of them would also delete the rows of the "
        "others. Set origin for the table in the tables setting.")
MESSAGE(CONFLICT_RESOLVED, "HDE03017-W", 0, "Conflict resolved",
        "A row to update or delete was missing, or a row to insert already existed. The sender resolved this as the "
        "destination's conflict setting says. hdectl status counts every conflict; at most ten a minute are logged.")
MESSAGE(DESTINATION_ALTERED, "HDE03018-I", 0, "Destination follows a schema change",
        "The table's definition changed at the source, and the sender has altered the table at the destination to "
        "match.")
MESSAGE(TABLE_COPIED_AGAIN, "HDE03019-I", 0, "Table is copied again",
        "The table's rows changed in a way that the WAL does not report row by row, for example because a partition "
        "was attached. The sender therefore copies the table again.")
MESSAGE(COPY_GIVES_WAY, "HDE03030-W", 0, "Copy of a table keeps restarting",
        "A copy is cancelled when another session needs an exclusive lock on the table, and it cannot use a snapshot "
        "from before a TRUNCATE or a table rewrite. The sender keeps retrying, and sends no changes meanwhile.")
MESSAGE(RESYNC_WITHOUT_EXTRACTOR, "HDE03031-I", 0, "Resync goes ahead without the extractor",
        "Before a resync, a JSON Lines or Kafka destination gets all changes that are in the queue. Changes that the "
        "extractor had not yet read are not sent one by one; the copied rows include their effect.")
MESSAGE(RESYNC_PASSES_CHANGES, "HDE03032-W", 0, "Resync goes ahead without a change that was refused",
        "The destination rejected a change from the queue. That change, and the later changes of the tables being "
        "copied again, are not sent one by one; the copied rows include their effect.")

/* 04: nodes, the master and systemd */
MESSAGE(BUS, "HDE04001-E", EXIT_FAILURE, "System bus cannot be used",
        "The master and the node master need systemd and the D-Bus system bus, with hde's units and bus policy "
        "installed. On a machine without them, run hded capture and hded send in the foreground. Running workers are "
        "not affected.")
MESSAGE(NOT_ALLOWED, "HDE04002-E", EXIT_FAILURE, "Not allowed",
        "Anyone may read hde's status, but only root and members of the group hde may change anything. The user hde "
        "also needs polkit, with hde's polkit rule, to have systemd start and stop the workers.")
MESSAGE(UNIT_FAILED, "HDE04003-E", EXIT_FAILURE, "Unit could not be started, stopped or reloaded",
        "systemd did not carry out a job for one of hde's units. The other units are not affected. journalctl -u UNIT "
        "shows the reason.")
MESSAGE(NOT_INSTALLED_CONFIG, "HDE04004-E", EXIT_CONFIG, "Not the installed configuration",
        "hde's systemd units always read /etc/hde/hde.conf. To use another file, run hded capture and hded send in the "
        "foreground.")
MESSAGE(NODE_UNREACHABLE, "HDE04005-E", EXIT_UNREACHABLE, "Node cannot be reached",
        "The master connects to other machines with ssh, as the user hde and without a password. That user needs a key "
        "that the other machine accepts, and an entry for that machine in known_hosts. The remote account must be in "
        "the group hde.")
MESSAGE(NODE_LOST, "HDE04006-W", 0, "Node does not answer",
        "The master cannot reach a node on another machine, and keeps trying. That node's workers do not depend on the "
        "master, so they continue if their machine is up.")
MESSAGE(NODE_BACK, "HDE04007-I", 0, "Node answers again", "The master has reached the node on the other machine.")
MESSAGE(NODE_DIFFERS, "HDE04008-W", 0, "Node has another configuration",
        "Every machine must have the same configuration file; only comments, layout and passwords may differ. Copy the "
        "file to the node's machine and run hdectl reload.")
MESSAGE(NODE_AGREES, "HDE04009-I", 0, "Node has the same configuration again",
        "The node's configuration file no longer differs from the master's.")
MESSAGE(RELOADED, "HDE04010-I", 0, "Configuration reloaded",
        "The node master has started the new workers, stopped the removed ones, and told the others to read the "
        "configuration again.")
MESSAGE(RELOAD_REFUSED, "HDE04011-E", EXIT_CONFIG, "Configuration cannot be reloaded",
        "A running node cannot apply a change of statedir or hdeid, its own removal, or a tables setting that cannot "
        "be prepared. It continues with its previous configuration, and applies no part of the edit. The message says "
        "what to do.")
MESSAGE(STAYS_STOPPED, "HDE04012-I", 0, "Stays stopped",
        "This node or worker was stopped with hdectl stop, which lasts across reboots. Run hdectl start to start it.")
MESSAGE(ADOPTED, "HDE04013-I", 0, "Running workers adopted",
        "The node master found workers already running when it started, as happens after it has crashed. The workers "
        "were not interrupted.")

/* 05: the send master */
MESSAGE(SEND_CONTROL, "HDE05001-E", EXIT_CONFIG, "Process does not match sendcontrol",
        "With sendcontrol = \"nodemst\", each destination has its own sender: run hded send SERVER:DEST. With "
        "\"sendmst\", run hded sendmaster SERVER and the pooled senders, hded send SERVER:N, with N from 1 to "
        "sendprocnum.")
MESSAGE(POOL_EMPTY, "HDE05002-W", 0, "No pooled sender is running",
        "Destinations are waiting for a sender, and the queue keeps their changes meanwhile. Without systemd, the send "
        "master starts no senders: run hded send SERVER:N. With systemd, see journalctl -u 'hde-send@*'.")
MESSAGE(POOL_BACK, "HDE05003-I", 0, "A pooled sender is running again",
        "The send master is assigning destinations to pooled senders again.")
MESSAGE(POOL_SENDER_LOST, "HDE05004-W", 0, "Pooled sender ended during a turn",
        "A pooled sender was killed or crashed while it served a destination. Nothing is lost: the destination is "
        "scheduled again, and continues from the position that is stored there.")
MESSAGE(POOL_RELEASE, "HDE05005-E", EXIT_FAILURE, "Send master is of another release",
        "A pooled sender and its send master are from different releases of hde, as happens after an upgrade. Restart "
        "both.")
MESSAGE(POOL_DESTINATION_UNKNOWN, "HDE05006-W", 0, "Pooled sender does not know a destination",
        "The send master assigned a destination that was no longer in the configuration file when the pooled sender "
        "read it. Run hdectl reload, or send SIGHUP to the send master.")

/* 060: verifying and repairing */
MESSAGE(VERIFY_NOT_NOW, "HDE06001-E", EXIT_FAILURE, "Destination cannot be compared now",
        "To avoid reporting false differences, hde brings the destination to exactly the position of a snapshot of the "
        "source. That needs a running extractor, a running sender and a completed first copy.")
MESSAGE(REPAIR_STARTED, "HDE06002-I", 0, "Repair started",
        "The sender compares these tables with a snapshot of the source, and writes only the rows that differ.")
MESSAGE(REPAIRED, "HDE06003-I", 0, "Table repaired",
        "The table differed from a snapshot of the source. It now matches that snapshot, and gets the changes that "
        "were committed after it.")
MESSAGE(REPAIR_REPLACED, "HDE06004-W", 0, "Rows were replaced rather than updated",
        "Some rows had exchanged the values of a unique column, so no order of updates could succeed. The repair "
        "deleted and inserted those rows instead. Columns that exist only at the destination were reset to their "
        "defaults in those rows.")
MESSAGE(COMPARE_SPILL, "HDE06005-E", EXIT_FAILURE, "No room for the rows that differ",
        "A comparison stores the rows that may differ in a temporary file in $TMPDIR, or in /var/tmp if that is not "
        "set. Free some space there, or copy the table again with hdectl resync.")
MESSAGE(REPAIR_REFUSED, "HDE06006-W", 0, "Table not repaired",
        "The destination rejected a row that the repair must write, for example because of a constraint that the "
        "source does not have. The table is unchanged, and still gets new changes. Remove the cause and repair the "
        "table again.")

/* 0602: resizing and reattaching */
MESSAGE(QUEUE_SETTINGS, "HDE06020-E", EXIT_CONFIG, "Queue files do not match the configuration",
        "The queue settings were edited after the queue files were created, or a resize was interrupted. Nothing is "
        "lost. hdectl resize SERVER applies the settings, and keeps the slot, the positions and the unsent changes.")
MESSAGE(RESIZE_REFUSED, "HDE06021-E", EXIT_FAILURE, "Ring cannot be resized like this",
        "The unsent changes would not fit, a disk is too small, or a path is already in use. The queue files are "
        "unchanged. Workers do not start until the old queue settings are restored or a resize succeeds.")
MESSAGE(REATTACH_UNFINISHED, "HDE06022-E", EXIT_CONFIG, "Reattaching is not finished",
        "hdectl reattach was interrupted or failed. The server's workers do not start until it is run again.")
MESSAGE(CHANGES_MISSED, "HDE06023-W", 0, "Destination continues with changes missing",
        "The destination has copy = false, so hde does not repair it after hdectl reattach. It lacks the changes that "
        "had not been sent to it by then. After a failover it may also have changes that the source has lost.")
MESSAGE(FAILOVER_ADVICE, "HDE06024-W", 0, "A failover would require hdectl reattach",
        "The source's url lists several hosts, but a standby does not have hde's replication slot, or may lack changes "
        "that hde has read. Replication works now. After a promotion, the extractor would stop until hdectl reattach "
        "is run.")

/* 0606: the first configuration, and showing the progress of a copy */
MESSAGE(CONFIG_EXISTS, "HDE06060-E", EXIT_FAILURE, "There is a configuration already",
        "hdectl init --from --to only writes a first configuration. It never replaces your settings or password files. "
        "Edit the existing configuration, and run hdectl init without those options.")
MESSAGE(CONFIG_WRITTEN, "HDE06061-I", 0, "Configuration written, but not initialised",
        "hdectl init --from --to found a problem with the source or the destination, and did not create a replication "
        "slot. You can run the same command again, as long as you have not edited the configuration.")
MESSAGE(COPY_GOES_ON, "HDE06062-E", EXIT_FAILURE, "No longer showing the copy's progress",
        "hdectl resync was interrupted while it showed the progress of the copy. The sender continues the copy. Run "
        "hdectl wait to wait until it is finished.")

/* Kafka */
MESSAGE(KAFKA_CLIENT, "HDE07001-W", 0, "Warning from the Kafka client library",
        "The text comes from librdkafka, with secrets removed. Each kind of warning is logged at most once in ten "
        "minutes.")
MESSAGE(KAFKA_BATCH, "HDE07002-W", 0, "Kafka has refused a batch as too large",
        "A topic's max.message.bytes, which limits whole batches, is lower than the client's batch.size. The sender "
        "resends those changes one by one, and continues with smaller batches. To avoid this, set batch.size in the "
        "destination's options.")

/* 0604: skipping rows, and sequences */
MESSAGE(SKIPPED, "HDE06040-W", 0, "Rows were skipped",
        "The sender skipped these rows as hdectl skip requested, so the destination now differs from the source. The "
        "message names the JSON Lines file in which the rows are saved. hdectl status counts them.")
MESSAGE(NOTHING_TO_SKIP, "HDE06041-E", EXIT_FAILURE, "Nothing can be skipped that way",
        "hdectl skip works only for a sender that has stopped on rejected rows. A transaction that is rejected at "
        "commit can only be skipped as a whole, and rows of a first copy only one by one.")
MESSAGE(SKIP_VOID, "HDE06042-W", 0, "Request to skip no longer applies",
        "The sender has already passed the rows that hdectl skip showed, or has since stopped on other rows. It never "
        "skips a row that was not shown. If it stops again, run hdectl skip again.")
MESSAGE(SEQUENCES_NOT_SET, "HDE06043-E", EXIT_FAILURE, "Sequences could not be set",
        "hdectl sequences printed the reason for each sequence that it could not set, and set the others. Until all "
        "are set, a row inserted at the destination may get a number that is already in use.")
MESSAGE(PARKED, "HDE06044-W", 0, "Rows are parked",
        "The destination rejected these rows and has rejected = \"park\", so the sender saves them in a file and "
        "continues. The destination differs from the source until you remove the cause and run hdectl retry.")
MESSAGE(PARKED_LIMIT, "HDE06045-E", EXIT_DATA, "Too many rows are parked",
        "So many rejected rows suggest a problem with the table rather than with single rows. The sender has stopped, "
        "and nothing is lost. Remove the cause, then run hdectl verify --repair, or hdectl resync for JSON Lines and "
        "Kafka.")
MESSAGE(UNPARKED, "HDE06046-I", 0, "Parked rows are up to date",
        "A retry, a repair or a resync has written the source's current version of rows that were parked.")

/* 0702: the receiver */
MESSAGE(TLS_FILES, "HDE07020-E", EXIT_CONFIG, "Certificate or key cannot be used",
        "A file named in the tls setting is missing, unreadable or expired, or does not contain the expected "
        "certificate or key.")
MESSAGE(CERTIFICATE_EXPIRING, "HDE07021-W", 0, "Certificate expires soon",
        "No sender can connect once the receiver's certificate has expired. Replace the certificate and run hdectl "
        "reload.")
MESSAGE(LISTEN, "HDE07022-E", EXIT_FAILURE, "Receiver cannot listen",
        "The address does not belong to this machine, or another program is using the port.")
MESSAGE(SENDER_ADMITTED, "HDE07023-I", 0, "Sender admitted",
        "A sender presented a certificate that the destination's allow setting lists. This message is not repeated "
        "within ten minutes.")
MESSAGE(PEER_REFUSED, "HDE07024-W", 0, "Connection rejected",
        "The receiver rejected a connection before it had access to any destination. Other connections are not "
        "affected. The same message is not repeated within ten minutes.")
MESSAGE(SENDER_LOST, "HDE07025-W", 0, "Sender's connection ended",
        "The sender disconnected, timed out or violated the protocol, or the receiver could not open the destination. "
        "Uncommitted changes are rolled back, and the sender sends them again when it reconnects.")
MESSAGE(PEERS_UNLOGGED, "HDE07026-W", 0, "Too many connections to log each",
        "Each minute, the receiver logs at most thirty peers without a valid certificate and thirty with one. It only "
        "counts the rest.")
MESSAGE(RECEIVER_RELOADED, "HDE07027-I", 0, "Receiver has reloaded",
        "Senders that are no longer allowed, or whose destination has changed, are disconnected. The others stay "
        "connected.")

/* 0900: preparing a source */
MESSAGE(STATE_LOCKED, "HDE09000-W", 0, "Waiting for the state folder",
        "Only one process at a time may prepare tables or change the queue files. The process that holds the lock may "
        "itself be waiting for an open transaction at a source. This process continues when the lock is released.")

/* 0902: connections to databases, and waiting */
MESSAGE(POOLER, "HDE09020-E", EXIT_CONFIG, "Connection pooler cannot be used",
        "hde needs its own database session, so a connection pooler must be in session mode. At a source, the pooler "
        "must also forward replication connections. hde has not changed any setting on the pooler's connections.")
MESSAGE(DESTINATION_LIMIT, "HDE09021-E", EXIT_CONFIG, "Limit at the destination is too low",
        "A limit such as temp_file_limit made the destination cancel a statement, and a retry would fail in the same "
        "way. Raise the limit and start the sender again; nothing is lost.")
MESSAGE(DATABASE_DAMAGED, "HDE09022-E", EXIT_DATA, "Database is damaged",
        "The database reports a corrupt table or index, or a missing file. Trying again would not help. Repair the "
        "database, then start the worker again.")
MESSAGE(WAIT_STALLED, "HDE09023-W", 0, "hdectl wait is making no progress",
        "An extractor or sender that hdectl wait depends on is not running, or is waiting for a database. The command "
        "keeps waiting until its timeout.")

/* 0904: destinations that are files */
MESSAGE(FILE_ROTATED, "HDE09040-I", 0, "File is continued in a new one",
        "The JSON Lines file was moved or removed, as logrotate does. The sender writes the following lines to a new "
        "file of the same name.")
MESSAGE(KEYLESS_SLOW, "HDE09042-W", 0, "Changes of a table without a key are slow",
        "hde uses a temporary table to find many rows of a table without a key at once, but the destination did not "
        "allow that. Replication continues, but each change scans the whole table.")
MESSAGE(LINES_MAY_REPEAT, "HDE09041-W", 0, "Lines may be in two files",
        "The machine went down while the sender was appending to a JSON Lines file, and the file was then compressed "
        "or moved out of its folder. The sender cannot tell which of the last lines reached that file, so it writes "
        "them to the new file. Nothing is lost. A reader can detect repeated lines by source.position and source.seq.")

/* 0906: replication loops */
MESSAGE(REPLICATION_LOOP, "HDE09060-E", EXIT_DATA, "Change would return to a database that it came from",
        "hde wrote this change to the source, and the destination is one of the databases that the change has already "
        "passed through. Applying it would overwrite newer data there and send it round again, so the sender stops "
        "before writing it. Replicate each row in one direction only. A physical clone counts as its original, as a "
        "standby must after a failover. If the destination is a clone that lives beside its original, run there: "
        "COMMENT ON SCHEMA hde IS 'clone: NAME'; with a name that no other clone has. Then start the sender.")

/* 0800: limits */
MESSAGE(ROW_TOO_LARGE, "HDE08001-E", EXIT_DATA, "Row is too large for the source to send",
        "PostgreSQL can store a row that it cannot output as text, such as one with a bytea value of over 512 MiB. "
        "Every earlier transaction is delivered. The WAL stream does not identify the row, but a copy or a repair "
        "names its table.")

/* 0802: a full disk */
MESSAGE(DISK_FULL, "HDE08020-W", 0, "Disk is full",
        "One of hde's own files cannot be written, because the disk is full or a quota is used up. Nothing is lost, "
        "but WAL accumulates at the source while the extractor waits. Free some space on that disk; the worker resumes "
        "by itself.")
MESSAGE(DISK_BACK, "HDE08021-I", 0, "Disk has room again",
        "The worker has now written the data that did not fit, and continues.")

/* clang-format on */
