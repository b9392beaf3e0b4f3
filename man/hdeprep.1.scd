hdeprep(1)

# NAME

hdeprep - prepare the tables that hde replicates

# SYNOPSIS

*hdeprep* [*--sql* [*--from* _URL_]] [*--node* _NODE_] [*--config* _FILE_]

# DESCRIPTION

*hdeprep* looks up the setting *tables* in the catalogue of each of this
machine's sources, publishes those tables there, and writes them with their
definitions to the prep file. Running workers load the new file, and each new
table gets a first copy. Rows that the new rules no longer allow stay at the
destinations, and HDE02023-W gives the command that removes them.

*hdectl init* does this the first time. Run it again:

- after an edit of *tables*, unless you run *hdectl reload*
- after a table is created that a pattern matches, or a table's definition has
  changed, unless *schemachange* is "follow"
- when a message says so

A running node master then starts the workers that had stopped because the prep
file was outdated. A node that has failed its check at start needs *hdectl
start*.

A table that cannot be replicated as it is, such as one without a key, is
refused if *tables* names it. If a pattern matches it, it is left out with a
warning, and *hdectl status* shows it. Both messages list the possible fixes.

Run it as root or as the owner of the state folder.

# OPTIONS

*--sql*
	Change nothing, and print the statements that publish the tables and install
	hde's event trigger, as far as the source lacks them. This is for a source at
	which hde's user is no superuser, and works before *hdectl init*. A superuser
	runs the statements once; from then on hde can publish any table that its user
	may read. With several servers, a comment heads each one's statements.

	If the tables' owner runs them instead, they skip the trigger with a warning,
	and have to be printed and run again for each new table.

*--from* _URL_
	With *--sql*: read no configuration, and print the statements for the one that
	*hdectl init --from* _URL_ would write.

*--node* _NODE_
	Use this node's servers, not those that *hde.conf*(5) counts as this machine's.

*--config* _FILE_, *--help*, *--version*
	As for *hdectl*(1).

# EXIT STATUS

0 if every server was prepared, even with tables left out. 69 if a source cannot
be reached, and 78 if the configuration, a table or a grant must be fixed. A
server that fails does not keep the others from being prepared. *hde*(7) has the
other statuses.

# EXAMPLE

After a migration has stopped the extractor with KFRB00866-E:

```
hdeprep
hdectl wait
```

# SEE ALSO

*hde*(7), *hdectl*(1), *hde.conf*(5), *hde-messages*(7)
