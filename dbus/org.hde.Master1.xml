<!DOCTYPE node PUBLIC "-//freedesktop//DTD D-BUS Object Introspection 1.0//EN"
        "https://www.freedesktop.org/standards/dbus/1.0/introspect.dtd">
<node>
  <!-- /org/hde/master, at org.hde.Master1. A target is NODE, SERVER, SERVER:DEST, or empty for all. See org.hde(5). -->
  <interface name="org.hde.Master1">
    <!-- Every node, as JSON. -->
    <method name="Status">
      <arg name="json" type="s" direction="out"/>
    </method>
    <!-- The same for one target. -->
    <method name="StatusOf">
      <arg name="target" type="s" direction="in"/>
      <arg name="json" type="s" direction="out"/>
    </method>
    <!-- Each node's name and state. -->
    <method name="ListNodes">
      <arg name="nodes" type="a(ss)" direction="out"/>
    </method>
    <!-- Returns once the units have started. -->
    <method name="Start">
      <arg name="target" type="s" direction="in"/>
    </method>
    <!-- Lasts until Start, across reboots too. -->
    <method name="Stop">
      <arg name="target" type="s" direction="in"/>
    </method>
    <!-- Has every node take up its configuration file. -->
    <method name="Reload"/>
    <!-- For the master on another machine: one node of this one. -->
    <method name="LocalStatus">
      <arg name="target" type="s" direction="in"/>
      <arg name="json" type="s" direction="out"/>
      <arg name="config_hash" type="t" direction="out"/>
    </method>
    <!-- For the master on another machine: start, stop or reload, within one node of this one. -->
    <method name="LocalOrder">
      <arg name="verb" type="s" direction="in"/>
      <arg name="target" type="s" direction="in"/>
    </method>
  </interface>
</node>
