hdectl(1)

# NAME

hdectl - set up, monitor and control hde's replication

# SYNOPSIS

*hdectl* _COMMAND_ [_OPTION_...] [_ARGUMENT_...]

# DESCRIPTION

*hde*(7) explains the words used here.

Anyone may run *status*. Root and the group *hde* may run *start*, *stop* and
*reload*, which go through the master and reach every machine. The other
commands work on this machine's files; run them as root or as the owner of the
state folder. Root acts as that owner, so that new files get the right owner,
and database logins behave as they will for the service.

A _TARGET_ is one of these. Without one, a command is for all nodes, so *wait*
and *verify* need one if a server is on another machine.

_NODE_
	A node and all its servers. With no *nodes* in the configuration, the one
	node is called *node*.

_SERVER_
	A server's extractor and its senders.

_SERVER_:_DEST_
	The sender from that server to that destination.

# OPTIONS

*--config* _FILE_
	Read _FILE_, not *$HDE_CONFIG* or _/etc/hde/hde.conf_. The systemd units always
	read _/etc/hde/hde.conf_, so with another file there is no master; see
	*hded*(8).

*--help*, *-h*
	List the commands, or after a command, its options.

*--version*
	Show the version.

# COMMANDS

## check [--offline] [--sql] [--node NODE]

Tests the configuration, and this machine's sources with their destinations:
logins, settings, grants and tables. Lists all problems at once, each with its
fix, and changes nothing. Warnings alone leave the exit status 0.

It also reports a replication loop in which one of these servers takes part. For
that it may connect to the sources and destinations of other nodes, if they could
be part of one.

With *receive* in the configuration, it tests the receiver's certificate and the
destinations that have *allow*.

*--offline*
	Only read the configuration.

*--sql*
	Print, as a script, the statements that an administrator has to run: grants,
	and the extensions of a mirror. A comment before each group says where. Other
	problems go to standard error, and the exit status is 0.

*--node* _NODE_
	Use this node's servers, not those that *hde.conf*(5) counts as this machine's.

## init [--from URL --to URL] [--force] [--no-prep] [--node NODE]

Creates the state files, queue files, publications and slot for each of this
machine's servers that is not yet initialised, and does what *hdeprep*(1) does.
As root it also writes the units' drop-ins. If it fails, it removes what it has
created. It does not check the destinations, so run *check* first. A master
status file that is lost or damaged is recreated, without changing the servers.

If hde's user is a superuser, it also installs hde's event trigger at the source.
Otherwise a superuser runs what *hdeprep --sql* prints.

A server with no table to send gets its slot from a later *hdeprep*. With
*schemachange* = "follow" it gets the slot at once, and its extractor waits for
the first table.

From then on the source retains WAL for hde, so start the node soon, or run
*drop*.

*--from* _URL_, *--to* _URL_
	First write a configuration that sends all tables of the schema _public_ from
	this source to this destination, with *schemachange* = "follow" and, for a
	database, *schema* = "mirror". Then do what *check* does. The server is named after its database, or else _source_; the
	destination is named _replica_. A
	file other than _/etc/hde/hde.conf_ gets the *statedir* _state_, beside it.

	The file must be missing or hold only comments, which are kept. If *init*
	fails, the command may be repeated with other URLs until the file is edited.

	A password in a URL goes into _NAME.pw_ beside the file, which only root and
	the group *hde* can read. To keep it out of the shell's history too, put it in
	_/etc/credstore_ beforehand; see *hde.conf*(5).

*--force*
	Replace what exists, and discard the changes that are not yet sent. Stop the
	node first. Destinations that hold rows then need *resync*.

*--no-prep*
	Publish no table, and leave any prep file as it is. Run *hdeprep* before the
	start.

*--node* _NODE_
	As for *check*.

## start [TARGET]

Starts the node master if need be, and the workers, including those that were
stopped or have failed. Returns once their units have started. To start a node
at boot, run *systemctl enable hde-extract@*_NODE_.

## stop [TARGET]

Stops the workers until *start*, across reboots too. The ring keeps the changes
of a stopped sender, and the source retains WAL for a stopped extractor.

Returns once their units have stopped. Under *sendmst* a destination has no unit,
so *stop* _SERVER_:_DEST_ returns at once, and a pooled sender that is already
serving the destination may still write to it. To be sure that nothing more is
written, stop the whole _SERVER_, which waits for the pooled senders.

## reload [--yes] [--node NODE]

Applies an edited configuration to the running nodes, without interrupting
unaffected workers. As root it first writes this machine's drop-ins, and creates
any missing folders that they name; *check* reports those folders until then. If
the file has a mistake, the nodes keep their previous configuration.

If *tables* was edited, each node first does what *hdeprep*(1) does, which needs
its sources. If that fails for one of its servers, the node applies no part of
the edit. This machine's stopped nodes are prepared too. Rows that the new rules
no longer allow stay at the destinations, and HDE02023-W gives the command that
removes them.

If a destination has become a mirror and still has columns or tables that the
source has dropped, it lists them and asks whether to drop them.

With *receive* in the configuration, it also reloads *hde-receive.service*, or
restarts it if it needs new paths or credentials. On a machine that only
receives, *check*, *reload*, *trace* and *metrics* are the only commands.

[[ *After this edit*
:[ *Run*
|  A new server
:  *init*, then *reload*
|  *tables*, a new destination, or most other settings
:  *reload*
|  A destination removed
:  *reload*, then *drop* _SERVER_:_DEST_
|  A server to be removed
:  *stop* and *drop* it before the edit, then *reload*
|  Queue files, *queuesize*
:  *resize*
|  *slot*
:  *reattach*

*--yes*
	Drop what is left over at a new mirror without asking.

*--node* _NODE_
	Tell only this node's master, on this machine. *systemctl reload
	hde-extract@*_NODE_ runs this.

## status [--json] [--watch] [--interval S] [TARGET]

Shows each node, server and destination with its state, and below that the ring,
the last errors and the tables that are left out. It asks the master, or reads
the status files if there is none.

POSITION
	The WAL position that the ring, or the destination, has reached.

BEHIND
	For a server, the amount of WAL that the extractor has not read yet. For a
	destination, the amount of queued data that it has not received.

LAG
	How far it is behind the source in time. This grows for every destination
	while the extractor is stopped or waiting.

CHANGES
	The number of changes written to the ring, or delivered or parked, not counting
	first copies.

It exits 3 unless every worker is *running*, *copying* or *waiting*, every node
answers, no table is left out, no row is parked, and no object of a mirror has
failed.

*--json*
	Print JSON; see *STATUS AS JSON*.

*--watch*
	Refresh the status every second until *q* or Ctrl-C, and exit 0. This adds
	RATE, the changes a second over the last five intervals, and a diagram of each
	ring. In the diagram, | divides the files, > is where the extractor writes, the
	filled part is unsent, and ^ marks the three destinations that are furthest
	behind.

	In a pipe, one page follows another. With *--json*, each status is one line,
	and also has *time*, in seconds since 1970, and *changes_per_second* for each
	server and destination, which is null until there are two statuses to compare.
	From then on, *rows_per_second* in a *copy* covers the same intervals.

*--interval* _S_
	Like *--watch*, but refresh every _S_ seconds, at least 0.1.

## wait [--timeout S] [TARGET]

Returns once all that was committed before the call is delivered, first copies
included. It waits for a worker that is not running or is blocked, and after two
seconds says so on standard error, with the cause. It fails with 65 or 78 if
that worker, or the node master that would start it, has exited with that
status. It connects to the source, and fails with 65 if the source's position is
now behind the ring's. It also asks each destination that it can reach whether
it was restored from a backup; under *sendmst*, only one that _TARGET_ names as
_SERVER_:_DEST_. Parked rows count as delivered, and cause a warning for each
destination.

*--timeout* _S_
	Exit 1 after this many seconds, or after a time such as *5min*. The source
	and the destinations get at least 2 seconds to answer.

## verify [--repair] [--json] [TARGET] [TABLE...]

Compares these tables, or all, with the source's while both are in use, and
lists the keys that are missing, surplus or differing: on a terminal 20 of each
kind and table, else all. A _TABLE_ has its name at the source. It exits 1 if a
table differs or could not be compared, or if nothing was compared. Tables that
are left out, and JSON Lines and Kafka destinations, are listed but not
compared. Where *insertonly* or *copy* = false may explain rows that differ,
their number is given and the table is called partly verified, which does not
fail the command.

The extractor and the sender must be running, and the first copy complete. Run
it on the machine of the server's node.

Up to *copyjobs* jobs share the tables, and the parts of a table that is larger
than *copyrange*. Each has two connections to the source and one to the
destination. If either side grants fewer, there are fewer jobs. The report is
the same with any number, and lists keys in ascending order. On a terminal a
bar shows how much of the destination's tables is done.

*--repair*
	Have the sender write just the rows that differ, wait for that, and compare
	again. This also resumes a sender that has stopped on a conflict or needs a
	resync. Inconclusive rows are written only if their table is named. With
	*insertonly* or *copy* = false, no surplus row is removed.

*--json*
	Print an object with *equal*, which is true if it exits 0, and
	*destinations*. Each of those has *server*, *name*, *summary*, *error*,
	*left_out* (each with *name* and *reason*), *tables*, *after_repair* (tables
	again, as they are then), *objects* (those of a mirror that differ, each with
	*name* and *reason*) and a *state*: *equal*, *explained* (a table is only
	partly verified), *repaired*, *differs*, *unverified* or *skipped*.

	A table has *name*, *note*, the *rows* that it should have, *fetched_rows*,
	the counts *missing_rows*, *surplus_rows* and *differing_rows*, the lists
	*missing*, *surplus* and *differing*, the kinds that its settings have
	*explained*, their number in *inconclusive_rows*, *parked_rows*, and a *state*:
	*equal*, *explained*, *differs* or *unverified*.
	An entry of a list has the *key*, as an object, and either the *count* of
	such rows or the *columns* that differ.

## resync [--erase] [--yes] SERVER:DEST [TABLE...]

Has the sender make these tables at the destination, or all, match the source's.
A _TABLE_ has its name at the source. A sender that has failed is started again
for it, if the node master is running. JSON Lines and Kafka first get the
changes from before the copy, as far as the ring has them, and then a truncate
and every row.

In a database, a table that is *insertonly* or has *copy* = false is an archive,
and keeps the rows that the source lacks. It gets the missing rows, and if it has
a key, rows that differ get the source's values. Changes that were not yet
delivered are not applied, so it misses a row that the source has inserted and
deleted again before the copy.

On a terminal the command follows the copy for as long as a sender runs, and
fails if the sender fails. Ctrl-C exits 1 and leaves the copy running. In a pipe
the command only stores the request; run *wait* to wait for the copy.

*--erase*
	Also remove the rows that the source lacks from the archives among these
	tables. The question names them.

*--yes*
	Do not ask. Without a terminal it does not ask either, but then it erases only
	with *--yes*.

## skip [--dry-run] [--transaction] [--yes] SERVER:DEST

Shows the rows on which the sender has stopped, and has it skip them and
continue with the rest of their transaction, or of their table's first copy. The
rows are kept in a new file in _STATEDIR_/_SERVER_.skipped. The command only
stores the request; run *wait* to wait for the result. The sender is started
again, if the node master or the send master is running. One stop shows at most
1,000 rows. A row that was not shown stops the sender again.

*--dry-run*
	Only show the rows.

*--transaction*
	Skip every change of their transaction for this destination. This is the only
	way past a transaction that is refused at its commit.

*--yes*
	Do not ask. Without a terminal it does not ask either.

## retry SERVER:DEST

Has the sender fetch the current version of each parked row from the source and
write it, waits for that, and lists the rows that are still refused. It exits 1
if any is left. The extractor must be running. If no sender is running, the
command does the sender's work itself. See *rejected* in *hde.conf*(5).

## purge [--yes] SERVER:DEST

Has the sender empty the tables that _SERVER_ used to replicate to this database
destination, but no longer does. The command lists them first, and waits until
they are empty. Rows that hde did not write are deleted too. With *origin*, only
that server's rows are removed. A table that the source has dropped, or that is
left out, is not touched. The extractor must be running. If no sender is
running, the command does the sender's work itself.

*--yes*
	Do not ask. Needed if there is no terminal.

## sequences [--margin N] SERVER:DEST

Advances the destination's sequences to the source's values, and prints a line
for each. It covers the sequences that fill or belong to a column which the
destination gets, and those that belong to no table in the schemas that *tables*
names. One more line names the first ten of the rest. It exits with 1 if a
covered sequence is missing at the destination or cannot be set, having set the
others. hde never creates a sequence, not even for a table that it has created.

A column's sequence is found through the column, under whatever name it has at
the destination, and otherwise by its own name. It is never set back, and is
moved past the values in the existing rows, so each of several servers that feed
one table can be named in turn. A sequence that cycles is simply set to the
source's value. In SQLite it sets the counter of a column that is AUTOINCREMENT.

hde's user needs SELECT on the sequences at the source, and at the destination
SELECT and UPDATE on them and SELECT on the columns that they fill.

*--margin* _N_
	Advance each sequence by _N_ more increments, to leave room for a source that
	still gives out numbers.

## reattach [--yes] [--force] SERVER

After a lost or invalidated slot, a dropped publication, a failover or a damaged
queue file: gives the server a new slot and an empty ring, does what
*hdeprep*(1) does, and has each sender repair its destination, as soon as that
destination is reachable. Only the rows that differ are written; rows that a
failover has lost are deleted. JSON Lines and Kafka get all rows again, and a
destination with *copy = false* continues without the changes that it missed. If
*slot* names an externally managed slot, its owner must recreate it first.

It stops and starts workers as *resize* does, including those that have failed.
If it is interrupted, no worker of the server starts until it has been run
again. On a terminal it asks for confirmation. Without a terminal it goes ahead,
unless the source may be another database than before, or is a former primary.
It refuses a url that lists two primaries.

*--yes*
	Do not ask.

*--force*
	Do not ask, and go ahead even if the source continues where the ring ends.

## resize SERVER

Gives the ring the queue files that the configuration now names: more, fewer,
larger, smaller or moved ones. The slot, the positions and the unsent changes
are kept; changes that every destination has been sent are not. Under systemd it
writes the drop-ins, stops the server's workers and starts them again. Workers
in the foreground have to be ended first.

The new files are written beside the old ones, so the disks need room for both.
It refuses, before it stops anything, if the disks lack that room, or if the
unsent changes would not fit in a smaller ring. After a kill or a failed write,
either the old ring or the new one is intact, and running it again finishes the
job.

## queue [--dump] SERVER

Shows the ring file by file, oldest first: whether it is *current*, *held*,
*sent* or *free*, how much is written, the position after which it begins, and
which destinations hold it.

*--dump*
	Print the changes in the ring instead, as JSON Lines.

## trace [--json] [NODE]

Shows this machine's trace files, or those of _NODE_, *master* or *receive*, in
time order.
The events are *start*, *stop*, *swap* (to the next queue file), *stall* and
*resume* (of a full ring), *call* (that reads a backlog in bulk), *disconnect*,
*reconnect*, *copy*, *repair*, *replay* (of a batch, row by row), *turn* and
*order* (a start, stop or reload command to the master).

Every *int_trc_rintvl* a worker that was not idle adds a record *rates*, with
its changes and bytes a second and where its time went:

[[ IDLE
:[ Caught up, with nothing to do
|  SOURCE
:  Reading from the source, or waiting for it
|  DISK
:  Writing, syncing and reading the ring
|  DEST
:  Applying, or waiting for the destination
|  FULL
:  Waiting for a full ring
|  SLOW
:  *source*, *disk* or *destination*; none if it was idle half the time

*--json*
	Print JSON.

## metrics [--output FILE]

Prints the status of this machine's nodes in Prometheus's text format. It reads
the status files, and needs neither the master nor a database. It exits 0
whatever state the workers are in. *hde-metrics.timer* hands the result to the
node exporter every 15 seconds; see _docs/monitoring.md_.

*--output* _FILE_
	Replace _FILE_ in one step, so that no reader sees a part. Anyone may read it.

## drop [--yes] SERVER[:DEST]

With _SERVER_:_DEST_, discards what that destination has not been sent, so that
it no longer holds the ring. If it is still in the configuration, it becomes
*needs-resync*.

With _SERVER_, removes the server's slot, publications, event trigger and state.
Stop it first.

Destinations keep their rows either way.

*--yes*
	Do not ask. Needed if there is no terminal.

# ON A TERMINAL

States and message codes are coloured, and commands that take long draw a
progress bar on standard error, as does a sender that copies in the foreground.
For a copy or a repair, the bar of *wait* and *resync* gives the rows and tables
done, the time left and the rows a second.
There is neither in a pipe, if *$NO_COLOR* is set, or if *$TERM* is _dumb_.

A command that destroys something says what, also when *--yes*, *--force* or
*--repair* keeps it from asking.

bash completes commands, options, and the names of nodes, servers, destinations
and tables; the last only for a user who may read the state folder.

# STATUS AS JSON

The object has one key, *nodes*, a list. A node, a server and a destination each
have *name*, *state* (see *hde*(7)) and *last_error*, which is null or a line
that begins with a code.

A server and a destination also have *position*, *lag_seconds* and *changes*, as
in the table. The first two are null if they are unknown.

## A node

*config_differs*
	Whether its machine has another configuration than the master's.

*servers*
	A list, which is empty if the node is unreachable.

## A server

*slot*
	Its slot at the source; null until it is initialised.

*source_lag_bytes*, *source_retained_bytes*
	The WAL that the extractor has not read yet, and the WAL that the source
	retains for hde, both as of the extractor's last contact with it.

*tables*
	The number of prepared tables; null without a prep file.

*left_out*, *left_out_reasons*
	A list of the tables that are left out, and an object that gives each its
	reason.

*queue*
	The ring: the number of its *files*, the *current* one and how much of that
	is written (*current_bytes*), *size_bytes*,
	*used_bytes* (what the slowest destination has yet to get), *overflow_bytes*,
	whether it is *full*, and *held_by*, the destinations that it waits for when
	it is full or nearly so.

*destinations*
	A list.

## A destination

*backlog_bytes*
	The queued data that it has not received.

*conflicts*
	How many conflicts its *conflict* setting has resolved.

*skipped*
	How many rows *hdectl skip* has skipped.

*parked*
	How many rows it has refused under *rejected* = "park", and still lacks.
	*last_error* then gives the last reason.

*withdrawn_tables*
	How many tables are no longer sent to it, but still have rows there until
	*hdectl purge*.

*failed_objects*, *left_out_objects*, *objects*
	How many objects of a mirror could not be made or dropped, and how many it does
	not get by its rules. The list has up to 100 of each, with *name*, *reason* and
	a *state*: *failed* or *left-out*.

*detached*, *detachments*
	Whether the ring keeps no changes for it, after a full ring or *drop*, and how
	often a full ring has detached it to be repaired without a command.

*copy*
	Null unless a copy or a repair is unfinished. Otherwise it has *tables_done* of
	*tables*, *rows_done* of *rows*, the average *rows_per_second*, and
	*seconds_left* at that rate. *rows* is an estimate from the source's
	statistics. The last two are null while they are unknown.

# EXIT STATUS

0 if it is done, 1 if it failed, 2 for wrong usage and 3 from *status*. 65, 69
and 78 tell more about a failure; see *hde*(7).

# EXAMPLES

Before a cut-over, once the application has stopped writing:

```
hdectl wait --timeout 60 shop:replica
```

Bring back a destination that shows *needs-resync*:

```
hdectl resync shop:replica
hdectl wait shop:replica
```

# SEE ALSO

*hde*(7), *hdeprep*(1), *hde.conf*(5), *org.hde*(5), *hde-messages*(7),
*hded*(8)
