sources += files(
        'bus.c',
        'jobs.c',
        'remote_master.c',
        'service.c',
        'workers.c',
)
