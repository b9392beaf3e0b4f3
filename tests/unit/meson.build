sample_state = declare_dependency(
        link_with : static_library('sample_state', 'sample_state.c', dependencies : hde, build_by_default : false),
        include_directories : '.',
        dependencies : hde)

cmocka = dependency('cmocka', required : get_option('tests'))
if not cmocka.found()
        subdir_done()
endif

unit_tests = [
        'test_column_ids',
        'test_config',
        'test_damage',
        'test_endpoint',
        'test_envelope',
        'test_file_pair',
        'test_filter',
        'test_jsonl_sink',
        'test_likeness',
        'test_log',
        'test_message',
        'test_pgoutput',
        'test_prep',
        'test_ring',
        'test_sieve',
        'test_sinks',
        'test_status',
]

if have_receiver
        unit_tests += 'test_wire'
endif

fixture = static_library('fixture', 'fixture.c', dependencies : [hde, cmocka])
foreach name : unit_tests
        test(name, executable(name, name + '.c', link_with : fixture, dependencies : [sample_state, cmocka]),
             timeout : 120)
endforeach

wrapped = ['fdatasync', 'fsync', 'ftruncate64', 'pwrite64', 'remove', 'rename']
test('test_sweep', executable('test_sweep', 'test_sweep.c', 'disk_faults.c', link_with : fixture,
                              link_args : '-Wl,--wrap=' + ',--wrap='.join(wrapped), dependencies : [hde, cmocka]),
     timeout : 300)

# It needs a receiver, so pytest runs it. It has no use for the tests of one driver that the suite's headers hold too.
if have_receiver
        executable('test_remote_sink', 'test_remote_sink.c', c_args : '-Wno-unused-function', link_with : fixture,
                   dependencies : [hde, cmocka])
endif
