sources += files(
        'aligned_snapshot.c',
        'catch_up.c',
        'jobs.c',
        'objects.c',
        'run.c',
        'tables.c',
)
