sources += files(
        'aligned_snapshot.c',
        'catch_up.c',
        'run.c',
        'tables.c',
)
