if not have_receiver
        sources += files('absent.c')
        subdir_done()
endif

sources += files(
        'access.c',
        'caller.c',
        'calls.c',
        'check.c',
        'door.c',
        'listeners.c',
        'notices.c',
        'receiver.c',
        'relay.c',
        'session.c',
)
