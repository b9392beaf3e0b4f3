sources += files(
        'postgresql/charset.c',
        'postgresql/connection.c',
        'postgresql/instance.c',
        'postgresql/liveness.c',
        'postgresql/login.c',
        'postgresql/money.c',
        'postgresql/money_text.c',
        'postgresql/objects.c',
        'postgresql/partitions.c',
        'postgresql/pooler.c',
        'postgresql/probe.c',
        'postgresql/row_hash.c',
        'postgresql/scan.c',
        'postgresql/search_path.c',
        'postgresql/sequence.c',
        'postgresql/sqlstate.c',
        'postgresql/url.c',
        'postgresql/user_types.c',
)

sources += custom_target(input : 'postgresql/objects.sql', output : 'objects_sql.c', capture : true,
                         command : [find_program('../../scripts/embed-text'), 'pg_objects_sql', '@INPUT@'])
