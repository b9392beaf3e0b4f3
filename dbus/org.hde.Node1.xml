<!DOCTYPE node PUBLIC "-//freedesktop//DTD D-BUS Object Introspection 1.0//EN"
        "https://www.freedesktop.org/standards/dbus/1.0/introspect.dtd">
<node>
  <!-- /org/hde/node, at org.hde.Node1.NODE. See org.hde(5). -->
  <interface name="org.hde.Node1">
    <!-- As in the configuration. -->
    <property name="Name" type="s" access="read">
      <annotation name="org.freedesktop.DBus.Property.EmitsChangedSignal" value="const"/>
    </property>
    <!-- connecting, running or stopped. -->
    <property name="State" type="s" access="read"/>
    <!-- Their names. -->
    <property name="Servers" type="as" access="read"/>
    <!-- Takes up the configuration file. -->
    <method name="Reload"/>
  </interface>
</node>
