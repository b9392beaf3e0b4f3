sources += files(
        'backoff.c',
        'config_reload.c',
        'drivers.c',
        'history_replay.c',
        'provision.c',
        'source_identity.c',
        'source_snapshot.c',
)
