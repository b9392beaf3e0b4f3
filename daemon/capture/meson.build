sources += files(
        'backpressure.c',
        'dispatch.c',
        'extractor.c',
        'relation_cache.c',
        'schema_monitor.c',
)
