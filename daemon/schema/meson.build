sources += files(
        'diff.c',
        'former_partitions.c',
        'inherited_rule.c',
        'mapping.c',
        'open_writers.c',
        'partition_history.c',
        'prepare.c',
        'reload_tables.c',
        'rule_change.c',
        'startup_check.c',
        'table_selection.c',
        'unpublish.c',
)
