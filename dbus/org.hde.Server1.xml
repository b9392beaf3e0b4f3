<!DOCTYPE node PUBLIC "-//freedesktop//DTD D-BUS Object Introspection 1.0//EN"
        "https://www.freedesktop.org/standards/dbus/1.0/introspect.dtd">
<node>
  <!-- /org/hde/server/SERVER, at org.hde.Node1.NODE. See org.hde(5). -->
  <interface name="org.hde.Server1">
    <!-- The extractor's: stopped, connecting, running, queue-full or failed. -->
    <property name="State" type="s" access="read"/>
    <!-- The extractor waits for a queue file to be sent. -->
    <property name="QueueFull" type="b" access="read"/>
    <!-- The one being written, from 1. -->
    <property name="CurrentQueueFile" type="u" access="read">
      <annotation name="org.freedesktop.DBus.Property.EmitsChangedSignal" value="false"/>
    </property>
    <!-- What the slowest destination has yet to get. -->
    <property name="QueueUsedBytes" type="t" access="read">
      <annotation name="org.freedesktop.DBus.Property.EmitsChangedSignal" value="false"/>
    </property>
    <!-- All queue files together. -->
    <property name="QueueSizeBytes" type="t" access="read">
      <annotation name="org.freedesktop.DBus.Property.EmitsChangedSignal" value="false"/>
    </property>
    <!-- The ring has the source's log up to here. -->
    <property name="Position" type="s" access="read">
      <annotation name="org.freedesktop.DBus.Property.EmitsChangedSignal" value="false"/>
    </property>
    <!-- Log that the source has written beyond that. -->
    <property name="SourceLagBytes" type="t" access="read">
      <annotation name="org.freedesktop.DBus.Property.EmitsChangedSignal" value="false"/>
    </property>
    <!-- Log that the source keeps for hde. -->
    <property name="SourceRetainedBytes" type="t" access="read">
      <annotation name="org.freedesktop.DBus.Property.EmitsChangedSignal" value="false"/>
    </property>
    <!-- How far it is behind the source; the largest value if that is not known. -->
    <property name="LagUSec" type="t" access="read">
      <annotation name="org.freedesktop.DBus.Property.EmitsChangedSignal" value="false"/>
    </property>
    <!-- Put in the ring since hdectl init. -->
    <property name="Changes" type="t" access="read">
      <annotation name="org.freedesktop.DBus.Property.EmitsChangedSignal" value="false"/>
    </property>
    <!-- One line that begins with a code and holds no row values, or empty. -->
    <property name="LastError" type="s" access="read"/>
    <!-- Starts the extractor and the senders. -->
    <method name="Start"/>
    <!-- Stops them until Start, across reboots too. -->
    <method name="Stop"/>
  </interface>
</node>
