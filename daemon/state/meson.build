sources += files(
        'apply_limit.c',
        'atomic_record.c',
        'corruption_errors.c',
        'destination_list.c',
        'failure_marker.c',
        'linkage.c',
        'liveness.c',
        'master_status.c',
        'request.c',
        'retention.c',
        'server_status.c',
        'stop_marker.c',
)
