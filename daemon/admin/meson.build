sources += files(
        'check.c',
        'check_loops.c',
        'check_mirror.c',
        'drop_destination.c',
        'init.c',
        'purge.c',
        'reattach.c',
        'resync.c',
        'retry.c',
        'sequences.c',
        'wait.c',
)
