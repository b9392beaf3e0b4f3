# The unit tests read the copy in the build folder.
fs.copyfile('hde.conf')
sample = files('hde.conf')
install_data(sample, 'alerts.yml', 'logrotate.conf', install_dir : docdir / 'examples', install_tag : 'doc')

# install_data() would overwrite the operator's file, and uninstall would remove it.
meson.add_install_script('install-sample', sample, config_path)

foreach program : ['hdectl', 'hdeprep', 'hded']
        install_data('completion.bash', rename : program, install_dir : datadir / 'bash-completion/completions')
endforeach
