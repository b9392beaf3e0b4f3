# The unit tests read the copy in the build folder.
sample = configure_file(input : 'hde.conf', output : 'hde.conf', copy : true)
install_data(sample, install_dir : datadir / 'doc' / 'hde' / 'examples')

# install_data() would overwrite the operator's file, and uninstall would remove it.
meson.add_install_script('install-sample', sample, config_path)
