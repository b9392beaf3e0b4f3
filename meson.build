project('hde', 'c',
        version : '0.1.0',
        meson_version : '>= 1.0.0',
        default_options : ['c_std=gnu11', 'warning_level=2', 'werror=true', 'buildtype=debugoptimized'])

cc = meson.get_compiler('c')
fs = import('fs')

prefix = get_option('prefix')
bindir = prefix / get_option('bindir')
datadir = prefix / get_option('datadir')
docdir = datadir / 'doc' / 'hde'
# The manual's paths hold whatever the prefix is.
config_path = '/etc/hde/hde.conf'
state_folder = '/var/lib/hde'
log_folder = '/var/log/hde'

add_project_arguments(
        cc.get_supported_arguments(
                '-Wno-unused-parameter', '-Wno-missing-field-initializers', '-Wshadow', '-Wformat=2', '-Wundef',
                '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla', '-fstack-protector-strong'),
        '-D_GNU_SOURCE',
        '-D_FILE_OFFSET_BITS=64',
        '-DHDE_VERSION="@0@"'.format(meson.project_version()),
        '-DHDE_CONFIG_PATH="@0@"'.format(config_path),
        '-DHDE_STATE_FOLDER="@0@"'.format(state_folder),
        '-DHDE_LOG_FOLDER="@0@"'.format(log_folder),
        language : 'c')

libraries = [
        dependency('json-c'),
        dependency('libconfig'),
        dependency('libpq', version : '>= 14'),
        dependency('libsystemd', version : '>= 252'),
        dependency('libxxhash', version : '>= 0.8'),
        dependency('smartcols'),
        dependency('sqlite3', version : '>= 3.37'),
        dependency('threads'),
        cc.find_library('m'),
]

receiver_libraries = [
        dependency('libzstd', version : '>= 1.4', required : get_option('receiver')),
        dependency('openssl', version : '>= 3.0', required : get_option('receiver')),
]
have_receiver = receiver_libraries[0].found() and receiver_libraries[1].found()
add_project_arguments('-DHAVE_RECEIVER=@0@'.format(have_receiver.to_int()), language : 'c')
if have_receiver
        libraries += receiver_libraries
endif

subdir('tests/speed')
subdir('daemon')
foreach folder : ['units', 'dbus', 'config', 'catalog', 'man', 'tests/unit', 'tests/fuzz', 'tests/kafka', 'tests/systemd']
        subdir(folder)
endforeach

# The pages are laid out as in this tree, so that the links between them work. config/ installs its samples as examples/.
install_data('README.md', 'CHANGELOG.md', install_dir : docdir, install_tag : 'doc')
install_subdir('docs', install_dir : docdir, install_tag : 'doc')
install_subdir('man', exclude_files : 'meson.build', install_dir : docdir, install_tag : 'doc')
install_symlink('config', pointing_to : 'examples', install_dir : docdir, install_tag : 'doc')
