<!-- A desk arm with four joints. It has each kind of actuator, to show that they mix. -->
<mujoco model="desk-arm">
  <compiler angle="radian"/>
  <option timestep="0.01" integrator="implicitfast"/>

  <default>
    <joint axis="0 1 0" damping="0.2" armature="0.01"/>
    <geom type="capsule" size="0.022" rgba="0.93 0.55 0.15 1"/>
    <default class="hub">
      <geom type="cylinder" fromto="0 -0.032 0 0 0.032 0" size="0.03" rgba="0.2 0.21 0.24 1"
            contype="0" conaffinity="0"/>
    </default>
  </default>

  <asset>
    <mesh name="foot" file="foot.obj"/>
  </asset>

  <worldbody>
    <geom name="desk" type="plane" size="0 0 1" rgba="0.9 0.91 0.93 1"/>
    <geom type="mesh" mesh="foot" rgba="0.2 0.21 0.24 1" contype="0" conaffinity="0"/>
    <body name="column" pos="0 0 0.05">
      <joint name="waist" axis="0 0 1" range="-2 2"/>
      <geom fromto="0 0 0 0 0 0.1" size="0.03"/>
      <body name="upper_arm" pos="0 0 0.12">
        <joint name="shoulder" range="-0.8 1.5"/>
        <geom class="hub"/>
        <geom fromto="0 0 0 0 0 0.25"/>
        <body name="forearm" pos="0 0 0.25">
          <joint name="elbow" range="0 2.5"/>
          <geom class="hub"/>
          <geom fromto="0 0 0 0 0 0.22"/>
          <body name="hand" pos="0 0 0.22">
            <joint name="wrist" range="-1.5 1.5"/>
            <geom class="hub" size="0.024"/>
            <geom fromto="0 0 0 0 0 0.09" size="0.012" rgba="0.62 0.63 0.66 1"/>
            <site name="tip" pos="0 0 0.1"/>
          </body>
        </body>
      </body>
    </body>
    <body name="goal" mocap="true" pos="0.35 0 0.2">
      <geom type="sphere" size="0.025" rgba="0.1 0.62 0.42 1" contype="0" conaffinity="0"/>
    </body>
  </worldbody>

  <actuator>
    <velocity name="waist" joint="waist" kv="8" ctrlrange="-3 3"/>
    <motor name="shoulder" joint="shoulder" ctrlrange="-15 15"/>
    <position name="elbow" joint="elbow" kp="60" kv="3" forcerange="-10 10"/>
    <position name="wrist" joint="wrist" kp="20" kv="0.5" forcerange="-3 3"/>
  </actuator>
</mujoco>
