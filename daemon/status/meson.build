sources += files(
        'json.c',
        'metrics.c',
        'rates.c',
        'report.c',
        'ring_diagram.c',
        'table.c',
)
