<!DOCTYPE node PUBLIC "-//freedesktop//DTD D-BUS Object Introspection 1.0//EN"
        "https://www.freedesktop.org/standards/dbus/1.0/introspect.dtd">
<node>
  <!-- /org/hde/server/SERVER/DEST, at org.hde.Node1.NODE. See org.hde(5). -->
  <interface name="org.hde.Sender1">
    <!-- stopped, connecting, copying, running, waiting, failed, needs-resync or orphaned. -->
    <property name="State" type="s" access="read"/>
    <!-- The destination has the source's log up to here. -->
    <property name="Position" type="s" access="read">
      <annotation name="org.freedesktop.DBus.Property.EmitsChangedSignal" value="false"/>
    </property>
    <!-- What the ring has for it beyond that. -->
    <property name="BacklogBytes" type="t" access="read">
      <annotation name="org.freedesktop.DBus.Property.EmitsChangedSignal" value="false"/>
    </property>
    <!-- The ring keeps no changes for it. -->
    <property name="Detached" type="b" access="read">
      <annotation name="org.freedesktop.DBus.Property.EmitsChangedSignal" value="false"/>
    </property>
    <!-- The tables of the unfinished copy or repair, or 0. -->
    <property name="CopyTables" type="t" access="read">
      <annotation name="org.freedesktop.DBus.Property.EmitsChangedSignal" value="false"/>
    </property>
    <!-- Those of them that are complete. -->
    <property name="CopyTablesDone" type="t" access="read">
      <annotation name="org.freedesktop.DBus.Property.EmitsChangedSignal" value="false"/>
    </property>
    <!-- Their rows, by the source's estimate. -->
    <property name="CopyRows" type="t" access="read">
      <annotation name="org.freedesktop.DBus.Property.EmitsChangedSignal" value="false"/>
    </property>
    <!-- The rows that are written or compared. -->
    <property name="CopyRowsDone" type="t" access="read">
      <annotation name="org.freedesktop.DBus.Property.EmitsChangedSignal" value="false"/>
    </property>
    <!-- The average rate so far; 0 if that is not known. -->
    <property name="CopyRowsPerSecond" type="d" access="read">
      <annotation name="org.freedesktop.DBus.Property.EmitsChangedSignal" value="false"/>
    </property>
    <!-- The time left at that rate; the largest value if that is not known. -->
    <property name="CopyLeftUSec" type="t" access="read">
      <annotation name="org.freedesktop.DBus.Property.EmitsChangedSignal" value="false"/>
    </property>
    <!-- How far it is behind the source; the largest value if that is not known. -->
    <property name="LagUSec" type="t" access="read">
      <annotation name="org.freedesktop.DBus.Property.EmitsChangedSignal" value="false"/>
    </property>
    <!-- Delivered so far. -->
    <property name="Changes" type="t" access="read">
      <annotation name="org.freedesktop.DBus.Property.EmitsChangedSignal" value="false"/>
    </property>
    <!-- One line that begins with a code and holds no row values, or empty. -->
    <property name="LastError" type="s" access="read"/>
    <!-- Starts the sender. -->
    <method name="Start"/>
    <!-- Stops it until Start, across reboots too. -->
    <method name="Stop"/>
    <!-- Makes these tables equal to the source's; none means all. An archive keeps the rows that the source lacks. -->
    <method name="Resync">
      <arg name="tables" type="as" direction="in"/>
    </method>
    <!-- Sets aside the rows that it has stopped on, and has it go on with the rest of their transaction. -->
    <method name="Skip"/>
  </interface>
</node>
