hde.conf(5)

# NAME

hde.conf - configuration of hde

# SYNOPSIS

_/etc/hde/hde.conf_

# DESCRIPTION

hde's programs read the file named by *--config*, else by *$HDE_CONFIG*, else
_/etc/hde/hde.conf_. Every machine that runs a node has the same file. A minimal
configuration:

```
servers      = ( { name = "shop";    url = "postgresql://hde@db1/shop"; } );
destinations = ( { name = "replica"; url = "postgresql://hde@db2/shop"; } );
tables       = ( "public.*" );
```

*hdectl check* lists the mistakes, each with its line and its fix. *hdectl*(1)
says under *reload* what to run after an edit.

# SYNTAX

The syntax is libconfig's. A setting is _name_ *=* _value_*;* and a value is a
number, *true*, *false*, a string in double quotes, a list in *( )* or a group
of settings in *{ }*. In a string, *\\"* is a quote and *\\\\* a backslash. A
comment begins with *#* or *//*, or stands between */\** and *\*/*. *@include*
is refused.

These variations are also accepted:

- a byte-order mark, UTF-16 with one, CRLF, and no newline at the end
- no-break and full-width spaces, and full-width punctuation, between tokens
- single or typographic quotes, and no quotes around a single word
- *[ ]* for *( )*, a trailing comma, and a lone value for a list of one
- a plain name for a group that has only a *name* or a *to*
- any letter case in the names of settings, in fixed values, in a url's scheme,
  and where a node, server, destination, group or variable is referred to
- *yes*, *on* and *1* for *true*, and *no*, *off* and *0* for *false*

_NAME_
	A letter, then at most 31 letters, digits, *\_* and *-*. Two nodes, two
	servers, two destinations, or a node and a server, must differ in more than
	letter case and *-* for *\_*. A server cannot be named *prep* or *log*, nor a
	node *master* or *receive*.

_SIZE_
	A number of bytes, or a number with *K*, *M*, *G* or *T*. Every unit is a
	power of 1024, so *"256M"*, *"256MB"*, *"256 MiB"* and *268435456* are the
	same. *"1.5G"* is allowed; a comma is not.

_TIME_
	A number with *ms*, *s*, *min*, *h* or *d*, or several, as in *"1h 30min"*. A
	plain number is in seconds. From 1 ms to 30 days.

# TOP-LEVEL SETTINGS

*servers*, *destinations*, *tables*
	Required. See their sections.

*nodes*
	See *NODES*. Without it there is one node, called *node*.

*hdeid* = "00"
	"00" to "FF". Distinguishes installations that share a source or a destination.
	A server's slot and publication are named hde_HDEID_SERVER, in lower case and
	with *\_* for *-*.

*statedir* = "/var/lib/hde"
	The folder of the prep, status and queue files. A relative path starts at
	this file's folder.

*logdir* = "/var/log/hde"
	The folder of the error and trace files. If *statedir* is set, the default
	is its subfolder _log_. A relative path starts at this file's folder.

*errfilesz* = "1M"
	The size of each error file, from 1K to 16G. hde alternates between two files.

*int_trc_filesz* = "4M"
	The size of each trace file, from 1K to 16G. hde alternates between two files.

*int_trc_rintvl* = "10s"
	The time between a process's periodic trace records.

*retry_interval* = "30s"
	The longest wait between attempts to reach a source or destination that is
	unavailable. There is one exception: if the same error keeps undoing more than
	a minute of a copy or batch, the sender pauses for up to four times as long as
	the lost work took, and at most an hour. *hdectl reload* ends the pause.

*extract_delay_limit_time* = "5min"
	When the extractor's lag exceeds this, hde logs one warning, and later one
	notice when the lag is within the limit again.

*send_delay_limit_time* = "5min"
	The same for each destination.

*schemachange* = "stop"
	With *"stop"*, a change of a table's definition stops the extractor with
	KFRB00866-E until *hdeprep* is run. With *"follow"*, the extractor does what
	*hdeprep* does by itself, and also adds new tables that match a pattern. Either
	way the destinations' tables are then altered to match, and repaired if the
	WAL does not show all that happened to their rows. *hdectl init --from* writes
	*"follow"*.

*sendcontrol* = "nodemst"
	With *"nodemst"* each server has one sender for each destination, and there
	may be 64 destinations. With *"sendmst"* a send master schedules up to 4,096
	destinations on a pool of senders.

*sendprocnum* = 4
	The size of each server's pool under *"sendmst"*, from 1 to 64.

*syslogout*
	Has no effect, because hde logs to the journal. Setting it causes a notice.

*receive* = { ... }
	Makes this machine a receiver; see *THE RECEIVER*. It then needs neither
	*servers* nor *tables*.

# NODES

A node is a machine, or a part of one, that runs servers.

*name* = _NAME_
	Required. Its unit is *hde-extract@*_NAME_*.service*.

*host* = "[_USER_@]_HOST_"
	Where the master reaches it over ssh. A machine's own nodes are those whose
	_HOST_ is its host name, one of its addresses or *localhost*; if there are
	none, they are those without *host*. No name server is asked.

# SERVERS

A server is one source database.

*name* = _NAME_
	Required.

*url* = "postgresql://_USER_@_HOST_/_DATABASE_"
	Required. Any URI that libpq takes; *postgres://* is the same. Of several
	hosts, hde takes the primary, or for a destination the writable one.

*passwordfile* = _PATH_
	See *PASSWORDS*.

*node* = _NAME_
	The node that runs it. Required if there are several.

*slot* = "_SLOT_"
	Read from this existing, externally managed replication slot. hde advances it,
	but neither creates nor drops it. Without this setting, hde creates its own
	slot.

*publication* = "_PUBLICATION_"
	Use this externally managed publication, which hde never alters or drops.
	*tables* still chooses among its tables. Without this setting, hde creates its
	own publication, and an event trigger that keeps the application's writes
	working when a published table loses its key.

*keyless* = "leave-out"
	With *"leave-out"*, a table without a key is not replicated unless it is
	*insertonly*. With *"full"*, hde gives it REPLICA IDENTITY FULL at the source,
	which then logs the whole old row of each update and delete. A table with
	REPLICA IDENTITY NOTHING is left out either way. If hde's user does not own
	the tables, have a superuser run what *hdeprep --sql* prints after a change of
	this setting.

*qufiles* = 4
	The number of queue files, from 2 to 16. They are
	_STATEDIR_/_SERVER_/queue.001 and so on.

*qufile001* ... *qufile016* = _PATH_
	In place of *qufiles*: the path of each queue file, in the order in which
	they are filled. At least two, numbered without gaps. A relative path starts
	at *statedir*. No two queue files on one machine may have the same path.

*queuesize* = "256M"
	The size of each queue file, from 1M to 1T. *hdectl init* allocates them,
	and *hdectl resize* applies a change of their size, number or paths.

*qufullwarn* = 1
	Warn when only this many queue files are free. 0 turns the warning off, and the
	maximum is one less than the number of files.

*overflowsize* = "16G"
	The maximum total size of the overflow files, which hold a transaction that
	does not fit in the ring, and the changes that accumulate while a first copy
	runs.

# DESTINATIONS

*name* = _NAME_
	Required.

*url*
	Required. One of *postgresql://*_USER_*@*_HOST_*/*_DATABASE_, *sqlite:*_PATH_,
	*jsonl:*_PATH_, *kafka://*_HOST_*:*_PORT_[*,*...] and *hde://*.
	A relative _PATH_ starts at *statedir*, *sqlite:///a/b*
	is _/a/b_, and *{server}* in a _PATH_ stands for the server's name.

	*hde://*_HOST_[:_PORT_]*/*_DEST_ is the destination _DEST_ of the receiver on
	_HOST_, whose certificate must name _HOST_. The port is 7450 unless given.

*passwordfile* = _PATH_
	See *PASSWORDS*.

*copy* = true
	Copy the rows that exist before following changes. If *false*, the
	destination gets the changes from its *hdectl init* or *hdectl reload* on. A
	resync or a repair then keeps the rows that the source lacks; see *--erase* in
	*hdectl*(1).

*copyjobs* = 4
	How many jobs copy, repair or verify at once, from 1 to 32. Each has two
	connections to the source and one to the destination. Only a PostgreSQL
	destination with a sender of its own is copied and repaired by jobs.

*copyrange* = "16M"
	A larger table is copied, repaired and verified in ranges of about this size,
	from 8K to 1G. An interrupted copy keeps the ranges that are done.
	_docs/copies.md_ has the details.

*schema* = "tables"
	With "tables", a database gets the tables and what their values need, and keeps
	the columns and tables that the source drops. With "mirror", it also gets the
	indexes, constraints, views, functions and other objects, and loses what the
	source drops. The source's functions then run there with the rights of hde's
	user. At a receiver, "mirror" allows a sender to ask for that.
	_docs/mirror.md_ has the details.

*conflict* = "stop"
	What to do if a row to update or delete is missing, or a row to insert is
	already there. *"stop"* stops the sender with HDE03008-E. *"source-wins"*
	inserts the missing row or overwrites the one that is there, and *"skip"*
	leaves the change out; both count it, and log up to ten a minute.

*rejected* = "stop"
	What to do with a row that the destination refuses or cannot store unaltered.
	*"stop"* stops the sender with HDE03007-E. *"park"* keeps the change in a file
	until *hdectl retry*, and delivers all other changes, including the rest of its
	transaction. Status counts parked rows and exits 3. _docs/parking.md_ has the
	details.

*merge* = true
	For PostgreSQL: merge the changes to one row within a batch, and write them as
	sets, where the outcome is the same. *false* applies every change by itself,
	which is slower. Other kinds of destination always get one change at a time.

*whenfull* = "wait"
	With *"wait"*, a destination that is behind holds the ring, and the extractor
	pauses once the ring is full. If every destination that holds a full ring has
	*"detach"*, the ring goes on without them, with HDE01009-W, and the others
	continue.

	A detached database does not hold the ring while it is down, and is repaired
	without a command once it is back. JSON Lines, Kafka, a destination with *copy*
	= false, and one whose sender had stopped on the data become *needs-resync*.

*sendintvl* = "0"
	Hold changes back for this long after each delivery. *"0"* sends at once.

*group* = _NAME_
	A group that it belongs to, or a list of them, for *to* = "@_NAME_".

*group_access* = _GROUP_
	For SQLite and JSON Lines: a Unix group that may read the file, so that its
	readers need not join the group *hde*, which can read the passwords. The sender
	adds _GROUP_ to the access control lists of the file and of hde's folders above
	it, without giving it access to anything else in those folders. For a file
	behind a receiver, set it in the receiver's configuration.
	_docs/destinations.md_ has the details.

*vars* = { _VARIABLE_ = _VALUE_; ... }
	The values of *:*_VARIABLE_ in a *where*. A value is read as the column that
	it is compared with requires, and keeps every digit. It is never read as SQL.

*topic* = "{server}.{schema}.{table}"
	For Kafka: the name of each table's topic. Changing it takes a
	*hdectl resync*.

*options* = { _PROPERTY_ = _VALUE_; ... }
	For Kafka: properties of librdkafka, such as those for SASL, TLS and
	compression, as in *compression.type = "zstd";*. Those that would weaken
	acknowledgement, order or partitioning are refused. _docs/kafka.md_ has the
	details.

*tls* = { ... }
	Required with *hde://*: this machine's *ca*, *cert* and *key*; see *THE
	RECEIVER*.

*allow* = [ _NAME_, ... ]
	At a receiver: the common names of the certificates that may write here,
	letter for letter. At most 4096.

# THE RECEIVER

A receiver's configuration needs only *receive* and *destinations*, each with
*name*, *url* and *allow*. How changes are applied (*copy*, *conflict* and the
like) is set at the sender. If the file has *servers* too, they send to a
destination with *allow* as to any other. *receive* takes:

*tls* = { ... }
	Required, with the three settings below. There is no plain-text mode.

*listen* = "_HOST_:_PORT_"
	Where *hded receive* listens in the foreground; *"[::]:7450"* is every
	address. Unused under *hde-receive.socket*.

*connections* = 256
	The most senders at once, up to 4096. Connections that have not yet been
	admitted do not count.

*timeout* = "30s"
	After this long without any data, either end closes the connection. An end that
	is only busy keeps sending heartbeats. From "1s" to "1h".

*maxrow* = "2G"
	The largest change that the receiver accepts, old and new values together. A
	sender stops at a larger one with HDE03007-E. From "16M" to "3G".

*memory* = "4G"
	The memory that all senders together may use at the receiver for large changes
	and for the definitions of many tables. A sender that would exceed it is
	disconnected, and tries again. From *maxrow* to "1024G".

*tls* names three files in PEM form, here and in a sender's destination:

*ca* = _PATH_
	The authorities whose certificates are trusted. The system's are not.

*cert* = _PATH_
	This machine's certificate, followed by any intermediate ones.

*key* = _PATH_
	Its private key, without a passphrase. The user *hde* must be able to read it.

# TABLES

An entry is a name, or a group with these settings. An entry that names a table
overrides a pattern, and a schema's pattern overrides that for all schemas.
Between two entries of the same kind, one for a single server overrides one for
all servers. Only the winning entry counts: it inherits no settings from the
others.

A table that inherits from a replicated one is replicated by that table's entry,
from whatever schema, unless it is excluded or an entry names it.

*name* = "_SCHEMA_._TABLE_"
	Required. *\** as the whole table part is the pattern for all tables of the
	schema. *\*.\** is the pattern for all schemas but the system's and _hde_, those
	made later too.

	Names of tables and columns are folded to lower case unless they are
	in double quotes of their own, as in SQL: *"public.\\"Order Lines\\""*.

*server* = _NAME_
	The entry is for this server only.

*exclude* = false
	Do not replicate it. Cannot be combined with *send*.

*insertonly* = false
	Follow only inserts and TRUNCATE. For a table that has no key, or an archive.
	The rows of a partition that is truncated, detached or dropped are kept. A
	resync or a repair keeps the rows that the source has deleted; see *--erase* in
	*hdectl*(1).

*origin* = _COLUMN_
	A column of the destination that gets the server's name, for a table that
	several servers feed.

*columns* = [ _COLUMN_, ... ]
	Replicate only these columns, which must include the key. Not for a pattern.

*send* = ( { *to* = ...; *where* = ...; *as* = ...; }, ... )
	Only these destinations get the table. Without it, all do.

An entry of *send* has these settings:

*to* = "_DESTINATION_" or "@_GROUP_"
	Required. A destination's own entry overrides that of its group. A destination
	needs its own entry if it is in two groups whose entries differ.

*where* = _CONDITION_
	Send only the rows for which it is true. A row that moves into or out of the
	condition becomes an insert or a delete. See *CONDITIONS*.

*as* = "_TABLE_", "_SCHEMA_._TABLE_" or "_SCHEMA_.\*"
	The name at the destination. A pattern takes only the last form.

# CONDITIONS

```
COLUMN = VALUE          also <> != < <= > >=
COLUMN [NOT] IN (VALUE, ...)
COLUMN [NOT] BETWEEN VALUE AND VALUE
COLUMN [NOT] LIKE VALUE
COLUMN IS [NOT] NULL
COLUMN                  a boolean
TRUE, FALSE
```

These are joined by *AND*, *OR*, *NOT* and parentheses. A _VALUE_ is a number, a
*'string'*, *TRUE*, *FALSE* or a *:*_VARIABLE_. As in SQL, a comparison with a
column that is NULL is neither true nor false, and nor is its negation. There
are no functions, casts or arithmetic. hde evaluates the condition itself:

Integers, decimals and *money*
	Exactly, at any length. *'NaN'* equals itself and is above *'Infinity'*.

Floats
	As double precision, from the digits that the source prints. So a *real* that
	prints as 0.1 equals *0.1*.

Text
	By code point, whatever the column's collation is. Trailing spaces of
	*char(n)* count only for *LIKE*. In a pattern, *%* is any run of characters,
	*\_* is one, and a backslash escapes the next character.

Dates and timestamps
	Against *'2026-02-03'*, *'2026-02-03 04:05:06.789'*, *'infinity'* and
	*'-infinity'*. A timestamp with time zone needs one: *'2026-02-03 00:00+09'*.

Bytes
	Against *'\\x00ff'*.

Times of day and intervals
	Only *IS NULL* and *IS NOT NULL*.

Other types, such as uuids and enums
	Only *=*, *<>* and *IN*, by the text that the source prints.

# PASSWORDS

The first of these that exists is the password of a server or destination:

. With *passwordfile*: the systemd credential that has that file's name, else
  the file. A relative path starts at this file's folder.
. Without *passwordfile*: the systemd credential *hde.server.*_NAME_ or
  *hde.destination.*_NAME_.
. What the url, or the client library's own files, give.

A password file or credential is one line of UTF-8. A byte-order mark and the
line's end are not part of the password. A password file is read at each
connection, so it can be changed while hde runs. Put credentials in
_/etc/credstore_, or made with *systemd-creds encrypt* in
_/etc/credstore.encrypted_; *hdectl init* and *hdectl reload* pass them to the
units. This file is installed readable by all, so keep passwords out of its urls.

# LIMITS

[[ *What*
:] *At most*
|  Size of the file
:  8 MiB
|  Nodes
:  256
|  Servers
:  1,024
|  Destinations
:  64, or 4,096 under "sendmst"
|  Groups of a destination
:  64
|  Variables of a destination
:  256
|  Entries in *tables*
:  20,000
|  Entries in one *columns*
:  4,096
|  Entries in one *send*
:  8,192
|  Length of a *where*
:  64 KiB
|  Depth of its parentheses
:  64
|  Mistakes listed at once
:  100
|  Parked rows of a destination
:  100,000
|  A row's text, old and new together
:  1 GiB

The last is PostgreSQL's, and stops hde with HDE08001-E. A *bytea* counts twice.
SQLite takes 10^9 bytes in a row, and Kafka what its *message.max.bytes* allows.

A pattern may match any number of tables whose definitions fit in a prep file of
256 MiB, which is over 100,000 tables of 30 columns.

# EXAMPLE

Two shards on two machines feed one replica, and each branch gets its own
customers.

```
sendcontrol = "sendmst";
nodes = ( { name = "east"; },
          { name = "west"; host = "ops@west.example.org"; } );
servers = (
  { name = "shop"; node = "east"; url = "postgresql:///shop"; },
  { name = "depot"; node = "west"; url = "postgresql://hde@db3/depot";
    passwordfile = "depot.pw";
    qufile001 = "/mnt/a/depot.q"; qufile002 = "/mnt/b/depot.q";
    qufile003 = "/mnt/c/depot.q"; }
);
destinations = (
  { name = "replica"; url = "postgresql://hde@db2/shop"; },
  { name = "osaka"; url = "sqlite:osaka.db"; group = "branches";
    vars = { branch = 6; }; whenfull = "detach"; }
);
tables = (
  { name = "public.orders"; origin = "shard"; send = "replica"; },
  { name = "public.customers"; server = "shop";
    send = ( { to = "replica"; },
             { to = "@branches"; where = "branch_id = :branch"; } ); }
);
```

# SEE ALSO

*hde*(7), *hdectl*(1), *hdeprep*(1), *hded*(8), *systemd-creds*(1)
