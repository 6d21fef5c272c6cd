<!-- The cube, the goal and the contacts are those of examples/so101/scene.xml. scene.py adds the arm. -->
<mujoco model="so101-desk">
  <option integrator="implicitfast" cone="elliptic" impratio="10"/>
  <statistic extent="1"/>
  <visual>
    <quality offsamples="0" shadowsize="0" numslices="24" numstacks="4" numquads="1"/>
    <headlight ambient="0.3 0.3 0.3" diffuse="0.4 0.4 0.4" specular="0 0 0"/>
    <map znear="0.01" zfar="5"/>
  </visual>
  <worldbody>
    <light type="directional" dir="-0.4 0.25 -1" diffuse="0.45 0.45 0.45" specular="0 0 0"/>
    <camera name="front" pos="0.52 -0.1 0.33" xyaxes="0.1 0.34 0 -0.095 0.028 0.126" fovy="45"/>
    <geom name="desk" type="plane" size="2 2 4" rgba="0.7 0.72 0.75 1"/>
    <body name="cube" pos="0.2 -0.06 0.0125">
      <freejoint name="cube"/>
      <geom name="cube" type="box" size="0.0125 0.0125 0.0125" mass="0.02" rgba="0.8 0.2 0.17 1"
            priority="1" condim="4" solref="0.01 1" solimp="0.99 0.999 0.001"/>
    </body>
    <body name="goal" mocap="true" pos="0.2 0.08 0.0125">
      <geom type="cylinder" size="0.03 0.0005" pos="0 0 -0.012" rgba="0.1 0.62 0.42 1" contype="0" conaffinity="0"/>
    </body>
  </worldbody>
</mujoco>
