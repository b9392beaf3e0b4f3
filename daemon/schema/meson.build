sources += files(
        'diff.c',
        'mapping.c',
        'open_writers.c',
        'prepare.c',
        'reload_tables.c',
        'rule_change.c',
        'startup_check.c',
        'table_selection.c',
        'unpublish.c',
)
