sources += files(
        'envelope.c',
        'filter.c',
        'filter_syntax.c',
        'identifier.c',
        'json.c',
        'like_pattern.c',
        'origin.c',
        'row.c',
        'scalar.c',
        'table.c',
        'table_pool.c',
        'value_equivalence.c',
)
