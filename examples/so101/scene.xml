<!-- The SO-101 on a desk, with a cube and a goal. Copy Simulation/SO101 of TheRobotStudio/SO-ARM100 beside this file. -->
<mujoco model="so101-desk">
  <include file="SO101/so101_new_calib.xml"/>
  <option timestep="0.005" integrator="implicitfast" cone="elliptic" impratio="10"/>
  <worldbody>
    <geom name="desk" type="plane" size="0 0 1" rgba="0.7 0.72 0.75 1"/>
    <body name="cube" pos="0.2 -0.06 0.0125">
      <freejoint name="cube"/>
      <!-- The jaw presses with 40 N. With softer contacts it would sink into the cube and squeeze it out. -->
      <geom type="box" size="0.0125 0.0125 0.0125" mass="0.02" rgba="0.8 0.2 0.17 1"
            priority="1" condim="4" solref="0.01 1" solimp="0.99 0.999 0.001"/>
    </body>
    <body name="goal" mocap="true" pos="0.2 0.08 0.0125">
      <geom type="cylinder" size="0.03 0.0005" pos="0 0 -0.012" rgba="0.1 0.62 0.42 1" contype="0" conaffinity="0"/>
    </body>
  </worldbody>
</mujoco>
