# systemd looks below both /usr and /usr/local. polkit and the bus's policy know only /usr and /etc.
unit_folder = prefix / 'lib/systemd/system'
policy_root = prefix == '/usr' ? datadir : '/etc'

libexec_folder = prefix / get_option('libexecdir') / 'hde'

common = {'bindir' : bindir, 'libexecdir' : libexec_folder, 'hardening' : fs.read('hardening.conf').strip()}

foreach unit : ['hde-master.service', 'hde-extract@.service', 'hde-metrics.service', 'hde-workers@.service']
        configure_file(input : unit + '.in', output : unit, configuration : common, install_dir : unit_folder)
endforeach

if have_receiver
        configure_file(input : 'hde-receive.service.in',
                       output : 'hde-receive.service',
                       configuration : common,
                       install_dir : unit_folder)
        install_data('hde-receive.socket', install_dir : unit_folder)
endif

foreach role, description : {'capture' : 'extractor', 'send' : 'sender', 'sendmaster' : 'send master'}
        configure_file(input : 'worker.service.in',
                       output : 'hde-' + role + '@.service',
                       configuration : common + {'role' : role, 'description' : description},
                       install_dir : unit_folder)
endforeach

install_data('stop-workers', install_dir : libexec_folder, install_mode : 'rwxr-xr-x')
install_data('hde-metrics.timer', install_dir : unit_folder)
install_data('sysusers.conf', rename : 'hde.conf', install_dir : prefix / 'lib/sysusers.d')
install_data('tmpfiles.conf', rename : 'hde.conf', install_dir : prefix / 'lib/tmpfiles.d')
install_data('50-hde.rules', install_dir : policy_root / 'polkit-1/rules.d')
meson.add_install_script('after-install')
