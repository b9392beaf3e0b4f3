sources += files(
        'file_pair.c',
        'log.c',
        'message.c',
        'trace.c',
        'trace_file.c',
)
