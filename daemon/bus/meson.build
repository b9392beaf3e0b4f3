sources += files(
        'bus.c',
        'jobs.c',
        'link.c',
        'service.c',
        'workers.c',
)
