hded(8)

# NAME

hded - run one of hde's processes

# SYNOPSIS

*hded* _ROLE_ [_OPTION_...] [_ARGUMENT_]

# DESCRIPTION

*hded* runs one process in the foreground. No process forks or restarts another.
That is left to systemd, whose units run as the user *hde* on
_/etc/hde/hde.conf_. On a machine that runs a node, start only the node's unit:

```
systemctl enable --now hde-extract@node
```

Stopping that unit stops its workers. A crash of the node master, the master or
the bus does not interrupt them. A worker holds a lock, so that a second copy
refuses to start, and a worker that fails does not stop the others.

The stop also works while the node master has failed or waits to be restarted.
For that purpose, the node's unit starts *hde-workers@*_NODE_*.service*, which
has no process and needs no attention.

# ROLES

## master

The master, *hde-master.service*. The bus starts it when *hdectl* first calls
it. It starts, stops and reports on every node, and reaches other machines over
ssh; see *org.hde*(5).

## node NODE

The node master, *hde-extract@*_NODE_*.service*. It runs the check at start that
*hde*(7) describes, has systemd start the node's workers or adopts those that
are running, and shows them on the bus.

## capture [--drain] SERVER

The extractor, *hde-capture@*_SERVER_*.service*. It reads the source's WAL into
the ring. A server with no table to send needs no extractor, unless
*schemachange* is "follow".

*--drain*
	Exit once all that was committed before the start is in the ring.

## send [--drain] SERVER:DEST | SERVER:N

A sender, *hde-send@*_SERVER_:_DEST_*.service*. It delivers the ring to one
destination, and connects to the source for a first copy.

With a number from 1 to *sendprocnum*, it is a pooled sender, which serves
whichever destination the send master assigns to it.

*--drain*
	Exit once all that the ring held at the start is delivered, first copy
	included. For _SERVER_:_DEST_.

## sendmaster [--drain] SERVER

The send master, *hde-sendmaster@*_SERVER_*.service*, only under *sendcontrol* =
"sendmst". It assigns each destination that has work to a pooled sender for a
short period, called a turn. It has systemd start and stop pooled senders as the
load changes.

*--drain*
	Deliver all that the ring held at the start, as far as that is possible, and
	exit: with 69 if a destination was unreachable, and 65 or 78 if one has failed.

## receive

The receiver, *hde-receive.service*, on a remote machine. It accepts changes
from senders whose url begins with *hde://*, and applies them to its own
destinations. *hde-receive.socket* listens on port 7450 and starts it:

```
systemctl enable --now hde-receive.socket
```

In the foreground it listens where *listen* says; see *hde.conf*(5). *SIGHUP*
and *hdectl reload* have it read its configuration and certificates again.

# OPTIONS

*--config* _FILE_, *--help*, *--version*
	As for *hdectl*(1).

# WITHOUT SYSTEMD

*capture*, *send*, *sendmaster* and *receive* need no systemd, bus or journal,
and run as any user, as in a container. Give the configuration a *statedir* that
this user can write to. All of *hdectl* works but *start*, *stop* and *reload*.

```
export HDE_CONFIG=$PWD/hde.conf
hdectl init
hded capture shop &
hded send shop:replica &
hdectl wait
```

# SIGNALS

*SIGTERM*, *SIGINT*
	Shut down cleanly, with status 0. *SIGKILL* loses nothing either.

*SIGHUP*
	A worker reads the configuration again, and keeps the old one if the new has
	a mistake.

# EXIT STATUS

See *hde*(7). A source or destination that is unreachable makes a worker wait
and retry. With *--drain*, the worker exits with 69 instead.

# THE UNITS

The units that run *hded* are of *Type=notify*, with a watchdog of 60 seconds
and a line for *systemctl status*. They can write only to the state and log
folders and to those that the drop-ins from *hdectl init* and *hdectl reload*
name. They do not see _/home_, _/root_ or the machine's _/tmp_, except for the
files and socket folders that the configuration names by an absolute path,
including those in a PostgreSQL url. With *host=/tmp*, a unit can read the
machine's _/tmp_. Put settings of your own in another drop-in, with *systemctl
edit*.

A polkit rule lets the user *hde* start and stop hde's units, and no others.

# SEE ALSO

*hde*(7), *hdectl*(1), *hdeprep*(1), *hde.conf*(5), *org.hde*(5),
*hde-messages*(7)
