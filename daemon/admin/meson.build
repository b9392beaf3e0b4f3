sources += files(
        'check.c',
        'drop_destination.c',
        'init.c',
        'purge.c',
        'reattach.c',
        'resync.c',
        'retry.c',
        'sequences.c',
        'wait.c',
)
