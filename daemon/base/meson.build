sources += files(
        'acl.c',
        'alloc.c',
        'buffer.c',
        'error.c',
        'file.c',
        'map.c',
        'sealed.c',
        'strv.c',
        'terminal.c',
        'text.c',
        'wait.c',
        'watchdog.c',
)
