install_data('org.hde.conf', install_dir : policy_root / 'dbus-1/system.d')
install_data('org.hde.Master1.service', install_dir : datadir / 'dbus-1/system-services')
install_data('org.hde.Master1.xml', 'org.hde.Node1.xml', 'org.hde.Server1.xml', 'org.hde.Sender1.xml',
             install_dir : datadir / 'dbus-1/interfaces')
