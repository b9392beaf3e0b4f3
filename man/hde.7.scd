hde(7)

# NAME

hde - replicate a database's changes to many destinations

# DESCRIPTION

hde copies every committed change of a PostgreSQL database to other PostgreSQL
databases, SQLite files, JSON Lines files and Kafka. It reads the source's
write-ahead log (WAL) once, keeps the changes in a ring of queue files of fixed
size, and sends them on at each destination's own pace. A destination on a
remote machine can be reached over TLS through a receiver on that machine; see
*hded*(8).

```
hdectl --> hde-master --> hde-extract@node
                            | starts and watches
              +-------------+-------+
              v                     v
source --> hde-capture@shop  +-> hde-send@shop:replica -> PostgreSQL
 (WAL)        |              +-> hde-send@shop:edge ----> SQLite
              +---> ring ----+-> hde-send@shop:audit ---> JSON Lines
                 queue.001 ...
```

A *server* is one source database, and a *node* is a machine with one or more
servers. Each server has an *extractor*, which fills its ring, and *senders*,
which deliver from it. These are the *workers*. systemd runs them, and
*hded*(8) describes each process.

A sender begins with a *first copy*: it copies the rows that exist from a
snapshot, and then applies the changes committed after that snapshot. This
happens for a new destination and a new table. The sender creates a missing
table, fills an empty one, and refuses one that holds rows. Large tables are
copied in ranges while changes to other tables go on, and an interrupted copy
keeps the ranges that are done. A *repair* works in the same way, but writes only
the rows that differ.

# PROMISES

. A committed transaction reaches each destination once, whole and in commit
  order, even if a process is killed or a machine loses power. A transaction
  that was rolled back is never delivered. While a destination is *copying*, its
  tables, and the ranges of one table, may reflect different points in time.
  Kafka gets each change at least once, and in order for each key.
. Values arrive unchanged. If a destination cannot store a value unaltered, its
  sender stops, with a message that names table, column and key.
. The WAL is read once, however many destinations there are. A destination that
  is down delays no other until the ring is full.
. The settings bound the disk that hde uses. A transaction, a table or a backlog
  need not fit in memory.
. hde publishes no table whose updates the source would then reject, and does
  not block the source's shutdown. WAL accumulates at the source only while the
  extractor is behind, stopped, or waiting for a full ring. It deletes or
  overwrites no row at a destination unless it is told to, and sends no row that
  the configuration excludes for that destination.
. Status shows the actual state, and a worker that stops on an error says what
  happened and what to do.

_docs/guarantees.md_ has the limits of each.

# THE RING

*hdectl init* allocates the queue files at their full size. The extractor fills
them in order, and returns to the first after the last. *hdectl queue* shows
them.

## When it is full

A file is reused only when every destination has received all changes in it.
Until then, the destinations that still need it are said to *hold* the ring.
When only *qufullwarn* files are free, the extractor logs HDE01003-W. When none
is, it logs HDE01001-W once, names the destinations that hold the ring, and
stops reading. Nothing is lost, but no destination gets new changes, and WAL
accumulates at the source. The extractor resumes by itself, with HDE01002-I,
once the file is sent.

To continue without a destination, run *hdectl drop* _SERVER_:_DEST_, or set
*whenfull* for it beforehand.

## Overflow

hde uses temporary overflow files in two cases where waiting would not free the
ring: a transaction that is partly written and does not fit, and changes that
accumulate while a first copy runs. The files are removed once their changes are
sent. At *overflowsize* the extractor waits if sending can free room, and
otherwise stops with HDE01007-E. Raise the setting and start the extractor
again; nothing is lost.

## A full disk

When the disk has no room for an overflow file or any other file of hde, the
worker logs HDE08020-W once and keeps trying, and logs HDE08021-I when it
resumes. The extractor frees the space that the unfinished transaction had used,
and shows *queue-full*. With *--drain*, a worker exits with 1 instead.

After any other failed write or sync, the worker exits with 1. When it is
started again, it continues from the last synced position.

## When data is discarded

. The source may discard WAL only up to the position that is synced in the ring.
  The extractor ignores transactions that the source sends twice.
. The ring reuses a file only when every destination has stored its changes
  durably.
. A destination stores its position together with the rows, and that position
  is authoritative. A destination that is restored from a backup is sent the
  missing changes if the ring still has them, and otherwise becomes
  *needs-resync*.

With the position, a destination stores a checkpoint for each table: its state,
its definition there, and when it was last copied. A database has these as rows
of the table *hde.position*, or *hde_position* in SQLite, and JSON Lines and Kafka
have them in their position file. Restore them together with the data.

A source that is another cluster, was restored or promoted from before the end
of the ring, or has lost its slot, stops the extractor with HDE02011-E until
*hdectl reattach*. That includes a source that is restored from a disk snapshot,
however much it has written since. If the state folder is restored with it, the
senders stop in the same way. A sender to Kafka cannot detect this, since its
position is in that folder.

# THE CHECK AT START

*hdeprep*(1) writes the tables to be replicated, with their definitions, to the
prep file. The node master checks that file before it starts any worker, and so
does an extractor that runs without systemd.

HDE02001-E
	There is no prep file, or it is damaged, of another initialisation, or older
	than one that the extractor has used. The start fails with 78.

KFRB00713-E
	The prep file is older than the master status file, by the times stored in
	them, as after *hdectl init --force --no-prep*. The start fails with 78.

KFRB00866-E
	A table's definition has changed since *hdeprep*. The start fails with 78,
	naming the table and the difference. A change while hde runs stops the
	extractor in the same way. Neither happens with *schemachange* = "follow".

KFRB00868-W
	The source cannot be reached. hde starts, and checks once it is connected.

HDE02002-W
	*tables* was edited after *hdeprep*. Tables that the edit adds are not
	replicated yet.

HDE02022-E
	An edit of *tables* removes a table from a destination, or changes which rows
	or columns it gets. That destination's sender stops with 78 before it sends
	anything. The other senders continue.

For all but KFRB00868-W, run *hdeprep*, and start the node if it has failed.
Nothing is lost.

# STATES

*hdectl status* and the bus show these. A dead process never shows *running*.

*running*
	The worker is processing changes, or has caught up.

*connecting*
	The source or destination is down, full, read-only or locked, or refuses the
	login. The worker logs that once and keeps trying. A node shows this state
	during the check at start. A PostgreSQL connection that has been silent for 30
	s, or for *keepalives_idle* in its url, is checked over a second connection,
	and replaced if it is dead. A statement that is still running has no time
	limit.

*copying*
	A destination is getting a first copy or a repair.

*waiting*
	Under *sendcontrol* = "sendmst", no pooled sender is serving the destination at
	the moment.

*queue-full*
	The extractor waits for the ring, or for room on the disk.

*stopped*
	The worker is not running, and did not exit on an error.

*failed*
	The worker exited on an error, which status shows. Fix the cause, then run
	*hdectl start*.

*needs-resync*
	The destination lacks changes that hde cannot send it any more. Run *hdectl
	resync*.

*orphaned*
	The destination was removed from the configuration, but holds the ring until
	*hdectl drop*.

*unreachable*
	The node's machine does not answer.

# MESSAGES

Each message begins with a code, whose last letter is *I*, *W* or *E* for a
notice, a warning or an error. *hde-messages*(7) and *journalctl -x* explain
them. A lasting condition is logged when it begins and when it ends.

Under systemd messages go to the journal, and otherwise to standard error. An
entry has *SYSLOG_IDENTIFIER=hde*, *MESSAGE_ID* and *HDE_CODE*, and where they
apply *HDE_NODE*, *HDE_SERVER*, *HDE_DESTINATION* and *HDE_TABLE*:

```
journalctl -x -p warning SYSLOG_IDENTIFIER=hde HDE_DESTINATION=replica
```

The journal and the error files may hold a row's values. Status and the bus,
which anyone may read, do not. Passwords appear in none of them.

# FILES

_STATEDIR_ is _/var/lib/hde_ and _LOGDIR_ is _/var/log/hde_, unless
_/etc/hde/hde.conf_ says otherwise. Only the user and the group *hde* can enter
them.

_STATEDIR_/master.status
	The master status file: *hdeid*, the id and time of the initialisation, and
	its nodes and servers.

_STATEDIR_/prep, _STATEDIR_/_SERVER_/prep
	The prep file, and a copy of each server's part, from which *hdeprep* recovers
	the tables' history if the prep file is lost.

_STATEDIR_/_SERVER_/mirror._DEST_
	The objects that a mirror lacks, for *hdectl status*.

_STATEDIR_/_SERVER_/kafka-position._DEST_
	The position up to which a Kafka destination has acknowledged changes. A
	receiver keeps it below _STATEDIR_/received._DEST_, by its own name for the
	destination.

_STATEDIR_/_SERVER_/status
	The server status file: where the ring ends, and each worker's position,
	state and last error.

_STATEDIR_/_SERVER_/wakeup
	A FIFO through which the extractor wakes the senders. It holds no state, and
	a backup can leave it out.

_STATEDIR_/_SERVER_/linkage
	The linkage file: which source this is, and how far its WAL is written and
	released.

_STATEDIR_/_SERVER_/resume
	What the source needs, beside the position, to go on where the ring ends.

_STATEDIR_/_SERVER_/layout
	Which queue files the ring has. After an edit, the configuration may name
	different files until *hdectl resize*.

_STATEDIR_/_SERVER_/resize-\*/, _STATEDIR_/_SERVER_/reattaching
	These exist only until *hdectl resize* or *hdectl reattach* has finished.

_STATEDIR_/_SERVER_/queue.001 ..., _STATEDIR_/_SERVER_/overflow.\*
	The queue files and overflow files.

_STATEDIR_/_SERVER_/gate._DEST_
	The position that the sender must not pass while *hdectl verify* takes its
	snapshots.

_STATEDIR_/_SERVER_/requests/
	Requests that commands have left for a worker, such as a resync; the rows on
	which a sender has stopped; and the list of parked rows.

_STATEDIR_/_SERVER_.skipped/_DEST_._TIME_.jsonl
	The rows that one *hdectl skip* has skipped. Only the user *hde* can read them,
	and hde never removes them.

_STATEDIR_/_SERVER_.parked/_DEST_.jsonl
	Every change that was parked. Only the user *hde* can read it. It may be
	removed while no row is parked.

_STATEDIR_/_NODE_.stopped, _STATEDIR_/_SERVER_/stopped\*
	Markers for the nodes and workers that *hdectl stop* has stopped.

_STATEDIR_/_NODE_.lock, _STATEDIR_/_SERVER_/sendmaster.lock, .socket
	The locks of the node master and the send master, and the socket on which
	pooled senders connect to the send master.

_LOGDIR_/_NODE_.err1, .err2, _LOGDIR_/master.err1, .err2
	The error files: every warning and error of the node's processes, or of the
	master, one to a line. When one reaches *errfilesz*, the other is emptied and
	written. They may be removed at any time. A receiver's error and trace files
	have _receive_ for _NODE_.

_LOGDIR_/_NODE_.trc1, .trc2, _LOGDIR_/master.trc1, .trc2
	The trace files, which alternate in the same way at *int_trc_filesz*. A line
	has five fields between tabs: the time in UTC, the process, its id, the event
	and a text. *hdectl trace* shows them.

/etc/systemd/system/hde-\*.service.d/50-hdectl.conf
	Drop-ins that give the units the folders and credentials that the
	configuration names, if they need any. *hdectl init*, *reload*, *resize* and
	*reattach* write them as root.

## Damaged files

Nothing is applied from a file that fails a checksum, is truncated, or belongs
to another path, an earlier pass through the ring or another installation. A
worker that finds such a file stops and names it. If you can restore the correct
file, starting again loses nothing. Otherwise:

[[ *File*
:[ *Recovery*
:[ *Cost*
|  Queue, overflow, server status, linkage, resume
:  *hdectl reattach --force*
:  A repair replaces the unsent changes.
|  Master status
:  *hdectl init*
:  None.
|  Prep
:  *hdeprep*
:  None; a resync if its copy is lost too.
|  Layout
:  The extractor recreates it.
:  None.
|  A request
:  Remove it, and repeat the command.
:  None.
|  The list of parked rows
:  Remove it.
:  Their tables are repaired.
|  The position of JSON Lines or Kafka
:  Remove it, and *hdectl resync*.
:  A new copy is added.

Positions in the status and linkage files and the headers of queue files are
stored twice, so one bad sector there stops nothing. A file of a newer format is
refused with HDE00007-E.

# EXIT STATUS

All of hde's programs use these. systemd does not restart a process after 65
or 78.

[[ *0*
:[ Done.
|  *1*
:  Failed.
|  *2*
:  Wrong usage.
|  *3*
:  Replication needs attention; only from *hdectl status*.
|  *65*
:  Data cannot be applied or trusted.
|  *69*
:  A source, destination or node cannot be reached.
|  *78*
:  The configuration, the prep file or a grant must be fixed.

# SEE ALSO

*hdectl*(1), *hdeprep*(1), *hde.conf*(5), *org.hde*(5), *hde-messages*(7),
*hded*(8)

The folder _docs_, in hde's source tree and in _/usr/share/doc/hde_ of the Debian
package, has a page for each task and each kind of destination.
