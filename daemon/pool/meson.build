sources += files(
        'scheduler.c',
        'task.c',
)
