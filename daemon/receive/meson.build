if not have_receiver
        sources += files('absent.c')
        subdir_done()
endif

sources += files(
        'access.c',
        'check.c',
        'dispatch.c',
        'handshake.c',
        'listeners.c',
        'log_limit.c',
        'peer.c',
        'receiver.c',
        'relay.c',
        'session.c',
)
