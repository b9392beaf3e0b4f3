hdeprep(1)

# NAME

hdeprep - prepare the tables that hde replicates

# SYNOPSIS

*hdeprep* [*--sql*] [*--node* _NODE_] [*--config* _FILE_]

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
	Change nothing, and print the statements that would publish the tables. This
	is for a source whose tables hde's user does not own, and works before
	*hdectl init*. Their owner runs the statements; then run *hdectl init* or
	*hdeprep*. With several servers, a comment heads each one's statements.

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
