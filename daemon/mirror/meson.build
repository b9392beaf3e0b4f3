sources += files(
        'leftovers.c',
        'mirror.c',
        'report.c',
        'selection.c',
)
