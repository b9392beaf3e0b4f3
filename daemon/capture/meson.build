sources += files(
        'backpressure.c',
        'dispatch.c',
        'extractor.c',
        'schema_policy.c',
)
