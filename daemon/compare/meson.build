sources += files(
        'spill.c',
        'table_diff.c',
        'unmatched.c',
)
