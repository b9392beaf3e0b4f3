sources += files(
        'explain.c',
        'schema_lag.c',
        'waiter.c',
)
