sources += files(
        'alter_table.c',
        'applier.c',
        'checkpoints_format_1.c',
        'compact.c',
        'dead_letter.c',
        'isolate.c',
        'loop_guard.c',
        'parked_rows.c',
        'parking.c',
        'rejected_rows.c',
        'safety_checks.c',
        'table_checkpoints.c',
)
