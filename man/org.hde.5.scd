org.hde(5)

# NAME

org.hde - hde's interfaces on the system bus

# SYNOPSIS

```
busctl call org.hde.Master1 /org/hde/master org.hde.Master1 Status
busctl tree org.hde.Node1.node
busctl get-property org.hde.Node1.node /org/hde/server/shop \\
        org.hde.Server1 QueueFull
```

# DESCRIPTION

The master has the name *org.hde.Master1*, and the bus starts it when it is
first called. Each running node master has *org.hde.Node1.*_NODE_. In bus names
and object paths a *-* becomes *\_*. At each name, _/org/hde_ is an
ObjectManager. Extractors and senders are not on the bus: the node master serves
what they publish in the status files, so data flows with the bus down.

Anyone may read. Root and the group *hde* may call the methods that change
something. A method that fails answers *org.hde.Error.Failed*, with one line for
each error, beginning with its code; see *hde-messages*(7).

A _TARGET_ is _NODE_, _SERVER_, _SERVER_*:*_DEST_, or empty for all. A server
stands for its extractor and its senders.

Properties are read from the files when they are asked for. *State*,
*QueueFull*, *LastError* and *Servers* emit *PropertiesChanged*. The node master
polls for changes four times a second, and less often with thousands of
destinations, at worst every ten seconds. A state that comes and goes between
two polls emits no signal.

The introspection XML is installed in _share/dbus-1/interfaces_.

# org.hde.Master1

At _/org/hde/master_. The master reads _/etc/hde/hde.conf_ again whenever that
has changed.

*Status*() → s, *StatusOf*(s _TARGET_) → s
	The JSON of *hdectl status --json*.

*ListNodes*() → a(ss)
	Each node's name and state: *running*, *connecting* (during the check at
	start), *stopped*, *failed* or *unreachable*.

*Start*(s _TARGET_)
	Starts the node master if it is not running, and the workers of _TARGET_,
	including those that were stopped or have failed. Returns once their units have
	started. Starting a part of a node that *Stop* has stopped leaves the rest of
	it stopped.

*Stop*(s _TARGET_)
	Returns once the units have stopped. An extractor or sender stays stopped
	until *Start*, across reboots too. A node stays stopped at boot, but
	*systemctl start hde-extract@*_NODE_ starts it as well.

*Reload*()
	Has every running node reload its machine's configuration file. Unlike *hdectl
	reload* as root, it writes no drop-ins, so a new folder or credential needs
	that command on each machine.

*LocalStatus*(s _TARGET_) → (s, t), *LocalOrder*(s _VERB_, s _TARGET_)
	The master on another machine calls these. _TARGET_ must lie within one node on
	this machine. *LocalStatus* returns that node's JSON and a hash of the
	configuration. _VERB_ is *start*, *stop* or *reload*.

*Start*, *Stop* and *Reload* go to every node that they concern, even if they
fail on some.

# org.hde.Node1

At _/org/hde/node_.

*Name* s, *Servers* as
	The names of the node and its servers.

*State* s
	*connecting* while it starts the workers, *running*, and *stopped* while it
	stops them.

*Reload*()
	Reloads the configuration: prepares *tables* if that was edited, stops the
	workers that are gone from it, has the others read it again, and starts the new
	ones and those that have failed with exit status 78. A sender is restarted only
	if it moves to a folder that its unit could not write to. After a mistake in
	the file, tables that cannot be prepared, or a change of *statedir* or *hdeid*,
	the node keeps its previous configuration.

# org.hde.Server1

At _/org/hde/server/SERVER_.

*State* s
	The extractor's state: *stopped*, *connecting*, *running*, *queue-full* or
	*failed*.

*QueueFull* b
	The extractor has stopped reading until a queue file is sent.

*CurrentQueueFile* u
	The file that is being written, from 1.

*QueueUsedBytes* t, *QueueSizeBytes* t
	What the slowest destination has yet to get, and the size of all queue files
	together. *QueueUsedBytes* can exceed *QueueSizeBytes* while overflow files are
	in use.

*Position* s
	The ring has all that the source committed up to here, in the source's own
	notation.

*SourceLagBytes* t, *SourceRetainedBytes* t
	The WAL that the source has written beyond *Position*, and the WAL that it
	retains for hde, both as of the extractor's last contact with it.

*LagUSec* t
	How far the ring is behind the source. The largest value means unknown.

*Changes* t
	The number of changes written to the ring since *hdectl init*.

*LastError* s
	One line that begins with a code and holds no row values, or empty.

*Start*(), *Stop*()
	As the master's, for this server.

# org.hde.Sender1

At _/org/hde/server/SERVER/DEST_.

*State* s
	*stopped*, *connecting*, *copying*, *running*, *waiting* (for its turn),
	*failed*, *needs-resync*, or *orphaned* (gone from the configuration, but
	holding the ring until *hdectl drop*).

*Position* s, *BacklogBytes* t
	The position that the destination has reached, and the queued data that it has
	not received.

*LagUSec* t
	The age of the oldest transaction that it lacks, or else the extractor's
	lag. The largest value means unknown, as when it needs a resync.

*Changes* t, *LastError* s
	As for a server.

*Detached* b
	Whether the ring keeps no changes for it, after a full ring or *hdectl drop*.

*CopyTables* t, *CopyTablesDone* t, *CopyRows* t, *CopyRowsDone* t
	The progress of a copy or a repair; all 0 unless one is unfinished. *CopyRows*
	is the source's estimate.

*CopyRowsPerSecond* d, *CopyLeftUSec* t
	Its average rate, and the time left at that rate. While they are unknown, they
	are 0 and the largest value.

*Start*(), *Stop*()
	As the master's, for this destination. Under *sendmst* they return at once,
	and the send master resumes or stops scheduling the destination.

*Resync*(as _TABLES_)
	As *hdectl resync* without *--erase*; no table means all. Returns once the
	request is stored. A sender that has stopped on an error is started again for
	it.

*Skip*()
	As *hdectl skip*, for the rows that the sender is stopped on at that moment.
	Fails if there are none. Returns once the request is stored, and the sender is
	started again for it. Only *hdectl skip --dry-run* shows the rows.

# OTHER MACHINES

The master reaches a node that has a *host* as *systemctl -H* does: it runs
*ssh* _host_ *systemd-stdio-bridge*, and calls the master there. It runs as the
user *hde*, whose home is _/var/lib/hde_, and never asks for a password. So, on
the machine where you work:

```
runuser -u hde -- ssh-keygen -t ed25519 -N ''
runuser -u hde -- ssh-copy-id ops@west.example.org
```

The account on the other machine must be root or in the group *hde*.

A status call waits two seconds for a machine that does not answer. After that,
status reports the node as *unreachable* without waiting, until the master
reaches it again. A target on this machine never waits for another. A node whose
configuration differs from the master's has *config_differs* set in the JSON.

# SEE ALSO

*hde*(7), *hdectl*(1), *hded*(8), *hde.conf*(5), *hde-messages*(7), *busctl*(1)
