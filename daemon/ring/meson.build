sources += files(
        'allocator.c',
        'consistency_check.c',
        'frame.c',
        'frame_reader.c',
        'layout.c',
        'reader.c',
        'record.c',
        'resize.c',
        'resize_staging.c',
        'segment.c',
        'writer.c',
)
