sources += files(
        'json.c',
        'liveness.c',
        'metrics.c',
        'rates.c',
        'report.c',
        'ring_diagram.c',
        'table.c',
)
