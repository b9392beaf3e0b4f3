sources += files(
        'json.c',
        'presence.c',
        'report.c',
        'table.c',
)
