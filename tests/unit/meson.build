sample_state = declare_dependency(
        link_with : static_library('sample_state', 'sample_state.c', dependencies : hde, build_by_default : false),
        include_directories : '.',
        dependencies : hde)

cmocka = dependency('cmocka', required : get_option('tests'))
if not cmocka.found()
        subdir_done()
endif

unit_tests = [
        'apply/test_isolate.c',
        'change/test_envelope.c',
        'change/test_filter.c',
        'change/test_key_range.c',
        'change/test_partition.c',
        'change/test_table.c',
        'change/test_value_equivalence.c',
        'compare/test_unmatched.c',
        'config/test_config.c',
        'config/test_endpoint.c',
        'config/test_prep.c',
        'log/test_file_pair.c',
        'log/test_log.c',
        'log/test_message.c',
        'ring/test_resume_token.c',
        'ring/test_ring.c',
        'ring/test_schema_events.c',
        'sink/test_jsonl.c',
        'sink/test_sql.c',
        'source/test_column_match.c',
        'source/test_pgoutput.c',
        'state/test_corruption.c',
        'state/test_wakeup.c',
        'status/test_status.c',
]

if have_receiver
        unit_tests += 'wire/test_protocol.c'
endif

fixture = static_library('fixture', 'fixture.c', dependencies : [hde, cmocka])
foreach file : unit_tests
        name = fs.stem(file)
        test(name, executable(name, file, link_with : fixture, dependencies : [sample_state, cmocka]),
             timeout : 120)
endforeach

wrapped = ['fdatasync', 'fsync', 'ftruncate64', 'pwrite64', 'remove', 'rename']
test('test_disk_faults',
     executable('test_disk_faults', 'ring/test_disk_faults.c', 'disk_faults.c', link_with : fixture,
                link_args : '-Wl,--wrap=' + ',--wrap='.join(wrapped), dependencies : [hde, cmocka]),
     timeout : 300)

# It needs a receiver, so pytest runs it. It has no use for the tests of one driver that the suite's headers hold too.
if have_receiver
        executable('test_remote', 'sink/test_remote.c', c_args : '-Wno-unused-function', link_with : fixture,
                   dependencies : [hde, cmocka])
endif

# It needs a database, so pytest runs it.
executable('test_sources', 'source/test_sources.c', link_with : fixture, dependencies : [hde, cmocka])
