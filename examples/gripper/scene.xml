<!-- A desk arm with five joints and two fingers, a cube and a goal. It needs no other file. -->
<mujoco model="gripper-arm">
  <compiler angle="radian"/>
  <option timestep="0.01" integrator="implicitfast" cone="elliptic" impratio="10"/>

  <default>
    <joint axis="0 1 0" damping="2" armature="0.2"/>
    <position kp="200" kv="5" forcerange="-10 10"/>
    <default class="link">
      <geom type="capsule" size="0.018" rgba="0.93 0.55 0.15 1" contype="0" conaffinity="0"/>
    </default>
    <default class="finger">
      <joint type="slide" range="0 0.035" damping="20" armature="0.5"/>
      <geom type="box" size="0.008 0.004 0.025" pos="0 0 0.025" rgba="0.2 0.21 0.24 1" condim="4"
            priority="1" solimp="0.99 0.999 0.001"/>
      <position kp="600" kv="0" ctrlrange="0 0.035"/>
    </default>
  </default>

  <worldbody>
    <geom name="desk" type="plane" size="0 0 1" rgba="0.7 0.72 0.75 1"/>
    <geom type="cylinder" size="0.05 0.02" pos="0 0 0.02" rgba="0.2 0.21 0.24 1"/>
    <body name="column" pos="0 0 0.05" childclass="link">
      <joint name="waist" axis="0 0 1" range="-2 2"/>
      <geom fromto="0 0 0 0 0 0.08" size="0.026"/>
      <body name="upper_arm" pos="0 0 0.08">
        <joint name="shoulder" range="-0.8 1.5"/>
        <geom fromto="0 0 0 0 0 0.22"/>
        <body name="forearm" pos="0 0 0.22">
          <joint name="elbow" range="0.1 2.6"/>
          <geom fromto="0 0 0 0 0 0.2"/>
          <body name="wrist" pos="0 0 0.2">
            <joint name="wrist_pitch" range="-0.5 2.2"/>
            <geom fromto="0 0 0 0 0 0.03" size="0.015"/>
            <body name="palm" pos="0 0 0.05">
              <joint name="wrist_roll" axis="0 0 1" range="-2.5 2.5"/>
              <geom type="box" size="0.014 0.048 0.008" rgba="0.62 0.63 0.66 1" contype="1" conaffinity="1"/>
              <site name="pinch" pos="0 0 0.048"/>
              <body name="left_finger" pos="0 0.004 0.008" childclass="finger">
                <joint name="left_finger"/>
                <geom/>
              </body>
              <body name="right_finger" pos="0 -0.004 0.008" childclass="finger">
                <joint name="right_finger" axis="0 -1 0"/>
                <geom/>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
    <body name="cube" pos="0.27 -0.07 0.016">
      <freejoint/>
      <geom type="box" size="0.016 0.016 0.016" mass="0.05" rgba="0.8 0.2 0.17 1"/>
    </body>
    <body name="goal" mocap="true" pos="0.27 0.09 0.016">
      <geom type="cylinder" size="0.035 0.0005" pos="0 0 -0.0155" rgba="0.1 0.62 0.42 1" contype="0" conaffinity="0"/>
    </body>
  </worldbody>

  <actuator>
    <position name="waist" joint="waist"/>
    <position name="shoulder" joint="shoulder"/>
    <position name="elbow" joint="elbow"/>
    <position name="wrist_pitch" joint="wrist_pitch"/>
    <position name="wrist_roll" joint="wrist_roll"/>
    <position name="left_finger" joint="left_finger" class="finger"/>
    <position name="right_finger" joint="right_finger" class="finger"/>
  </actuator>
</mujoco>
