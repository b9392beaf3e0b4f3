interface_libraries = [dependency('cmocka', required : get_option('tests')),
                       dependency('dbus-1', required : get_option('tests'))]

# It needs a running node, so test_bus.py runs it rather than meson.
if interface_libraries[0].found() and interface_libraries[1].found()
        executable('test_interfaces', 'test_interfaces.c', include_directories : includes,
                   dependencies : interface_libraries)
endif
