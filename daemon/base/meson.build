sources += files(
        'acl.c',
        'alloc.c',
        'buffer.c',
        'checked_record.c',
        'error.c',
        'file.c',
        'map.c',
        'strv.c',
        'terminal.c',
        'text.c',
        'wait.c',
        'watchdog.c',
)
