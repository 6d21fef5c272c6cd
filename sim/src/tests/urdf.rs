//! URDF files as ROS packages have them.

use std::fs;
use std::path::Path;

use glam::DVec3;

use super::drafts::{action_names, drafted, observed};
use super::*;
use crate::mujoco::{Body, ModelFiles, Simulation};
use crate::{Checkup, draft_task};

const FACES: [[usize; 3]; 4] = [[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]];

fn write(path: &Path, bytes: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

/// Returns the corners of each face of a tetrahedron that reaches this far along each axis.
fn tetrahedron(size: f32) -> [[[f32; 3]; 3]; 4] {
    let corners = [[0.0; 3], [size, 0.0, 0.0], [0.0, size, 0.0], [0.0, 0.0, size]];
    FACES.map(|face| face.map(|corner| corners[corner]))
}

fn binary_stl(size: f32) -> Vec<u8> {
    let mut bytes = [&[b' '; 80][..], &4_u32.to_le_bytes()].concat();
    for face in tetrahedron(size) {
        bytes.extend([0.0; 3].iter().chain(face.as_flattened()).flat_map(|number| number.to_le_bytes()));
        bytes.extend([0, 0]);
    }
    bytes
}

fn text_stl(size: f32) -> String {
    let facet = |face: [[f32; 3]; 3]| {
        let corners = face.map(|[x, y, z]| format!("  vertex {x:e} {y:e} {z:e}\n")).concat();
        format!("facet normal 0 0 0\n outer loop\n{corners} endloop\nendfacet\n")
    };
    format!("solid part\n{}endsolid part\n", tetrahedron(size).map(facet).concat())
}

const TWO_OBJECTS: &str = "o a\nv 0 0 0\nv .01 0 0\nv 0 .01 0\nv 0 0 .01\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4
    o b\nv 0 0 0\nv .05 0 0\nv 0 .05 0\nv 0 0 .05\nf 5//1 7//1 6//1\nf 5 6 8\nf 5 8 7\nf -3 -2 -1\n";

/// The tetrahedron is 10 mm along each axis. Its node doubles it, and that node's parent moves it by 5 mm.
const COLLADA: &str = r##"<?xml version="1.0"?><COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema">
    <asset><unit meter="0.001"/><up_axis>Y_UP</up_axis></asset>
    <library_geometries><geometry id="g"><mesh>
      <source id="at"><float_array>0 0 0 10 0 0 0 10 0 0 0 10</float_array></source>
      <vertices id="v"><input semantic="POSITION" source="#at"/></vertices>
      <polylist><input semantic="NORMAL" source="#n" offset="0"/><input semantic="VERTEX" source="#v" offset="1"/>
        <vcount>3 3 3 3</vcount><p>9 0 9 2 9 1 9 0 9 1 9 3 9 0 9 3 9 2 9 1 9 2 9 3</p></polylist>
    </mesh></geometry></library_geometries>
    <library_visual_scenes><visual_scene id="s"><node><matrix>1 0 0 5 0 1 0 5 0 0 1 5 0 0 0 1</matrix>
      <node><scale>2 2 2</scale><instance_geometry url="#g"/></node></node></visual_scene></library_visual_scenes>
    </COLLADA>"##;

fn link(name: &str, mass: f64, centre: &str, geometry: &str) -> String {
    let inertia = mass * 1e-3;
    format!(
        "<link name='{name}'><inertial><origin xyz='{centre}'/><mass value='{mass}'/>
        <inertia ixx='{inertia}' iyy='{inertia}' izz='{inertia}' ixy='0' ixz='0' iyz='0'/></inertial>
        <collision><origin xyz='{centre}'/><geometry>{geometry}</geometry></collision></link>"
    )
}

/// The joint has its child's name.
fn joint(
    kind: &str,
    [parent, child]: [&str; 2],
    origin: &str,
    [lower, upper]: [f64; 2],
    mimic: &str,
) -> String {
    format!(
        "<joint name='{child}' type='{kind}'><parent link='{parent}'/><child link='{child}'/><origin xyz='{origin}'/>
        <axis xyz='0 1 0'/><limit lower='{lower}' upper='{upper}' effort='30' velocity='2'/>{mimic}</joint>"
    )
}

fn with_meshes(meshes: &[String]) -> String {
    let part = |(index, mesh): (usize, &String)| {
        let name = format!("part{index}");
        link(&name, 0.5, "0 0 0", &format!("<mesh {mesh}/>"))
            + &joint("revolute", ["base", &name], &format!("{index} 0 0"), [-1.0, 1.0], "")
    };
    format!(
        "\n<?xml version='1.0'?><!-- made -- by hand --><robot name='r'><link name='base'/>{}
        <gazebo><sensor:camera/></gazebo></robot>",
        String::from_iter(meshes.iter().enumerate().map(part))
    )
}

#[test]
fn meshes_are_found_and_read_and_travel_in_an_archive() {
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("workspace/src");
    for (name, bytes) in [
        ("arm-main/package.xml", b"<package><name>arm</name></package>".to_vec()),
        ("arm-main/left/part.stl", binary_stl(0.01)),
        ("arm-main/right/part.stl", binary_stl(0.02)),
        ("arm-main/text.STL", text_stl(0.03).into()),
        ("vendor/hand/meshes/part.dae", COLLADA.into()),
        ("arm-main/two.obj", TWO_OBJECTS.into()),
        ("far away/part.stl", binary_stl(0.04)),
    ] {
        write(&source.join(name), bytes);
    }
    let meshes = [
        ("filename='package://arm/left/part.stl'".to_owned(), 0.01),
        ("filename='package://arm/right/part.stl'".to_owned(), 0.02),
        ("filename='package://arm/right/part.stl' scale='3 3 3'".to_owned(), 0.06),
        ("filename='package://arm/two.obj'".to_owned(), 0.05),
        ("filename='../text.STL'".to_owned(), 0.03),
        ("filename='package://hand/meshes/part.dae'".to_owned(), 0.025),
        (format!("filename='file://{}/far%20away/part.stl'", source.display()), 0.04),
    ];
    let urdf = source.join("arm-main/urdf/robot.urdf");
    write(&urdf, with_meshes(&meshes.each_ref().map(|mesh| mesh.0.clone())));
    let (_, task) = drafted(&urdf);

    let exported = folder.path().join("exported.xml");
    write(&exported, task.xml().unwrap());
    let model = ModelFiles::read(&exported).unwrap().compile("").unwrap();
    let mut state = Simulation::new(&model).unwrap();
    state.refresh_frames();
    for (geom, (mesh, size)) in model.geoms_under(Body::WORLD).into_iter().zip(&meshes) {
        let far = state.outline(geom).into_iter().reduce(DVec3::max).unwrap()
            - state.body_position(model.body_of(geom));
        assert!(far.abs_diff_eq(DVec3::splat(*size), 1e-5), "{mesh}: {far}");
    }

    let archive = folder.path().join("task.zip");
    write(&archive, task.archive().unwrap().unwrap());
    fs::remove_dir_all(&source).unwrap();
    let kept = Task::new(&named(archive.to_str().unwrap())).unwrap();
    assert_eq!(action_names(&kept), action_names(&task));
    assert!(!kept.xml().unwrap().contains("workspace"));
}

#[test]
fn a_mesh_that_cannot_be_used_is_named_with_its_fix() {
    let folder = tempfile::tempdir().unwrap();
    write(&folder.path().join("a.glb"), "glTF");
    write(&folder.path().join("a.stl"), "version https://git-lfs");
    write(&folder.path().join("a.dae"), COLLADA.replace("9 3</p>", "9 4</p>"));
    write(
        &folder.path().join("b.dae"),
        COLLADA.replace("instance_geometry url=\"#g", "instance_node url=\"#s"),
    );
    let naming = |file: &str| with_meshes(&[format!("filename='{file}'")]);
    for (urdf, wanted) in [
        (
            naming("package://gone/b.stl"),
            "line 4, the mesh package://gone/b.stl: cannot find b.stl in a package gone",
        ),
        (naming("a.glb"), "Convert it"),
        (naming("a.stl"), "no triangle"),
        (naming("a.dae"), "<p> on line 7 names a vertex that is missing"),
        (naming("b.dae"), "holds itself"),
        ("<robot name='r'><xacro:include filename='a'/></robot>".to_owned(), "Expand the file first"),
    ] {
        let path = folder.path().join("robot.urdf");
        write(&path, urdf);
        let error = format!("{:#}", draft_task(&path, "robot.urdf").unwrap_err());
        assert!(error.contains(wanted), "{error}");
    }
}

/// A linkage keeps the palm at 0.3 rad whatever the lift does. The first link is sunk into the base, the fingers'
/// names say nothing, and the second finger's limits are the wrong way round.
#[test]
fn joints_that_mimic_are_no_actions_and_follow_their_leaders() {
    let block = |size: &str| format!("<box size='{size}'/>");
    let parts = [
        link("base", 1.0, "0 0 0", &block("0.1 0.1 0.1")),
        link("lean", 1.0, "0 0 0.1", &block("0.04 0.04 0.24")),
        joint("revolute", ["base", "lean"], "0 0 0.05", [-0.5, 0.5], ""),
        link("lift", 0.3, "0.1 0 0", &block("0.2 0.02 0.02")),
        joint("revolute", ["lean", "lift"], "0.03 0 0.25", [-0.8, 0.8], ""),
        link("palm", 2.0, "0.03 0 0", &block("0.04 0.08 0.02")),
        joint(
            "revolute",
            ["lift", "palm"],
            "0.22 0 0",
            [-2.0, 2.0],
            "<mimic joint='lift' multiplier='-1' offset='0.3'/>",
        ),
        link("j4", 0.01, "0.03 0.004 0", &block("0.06 0.006 0.01")),
        joint("prismatic", ["palm", "j4"], "0.05 0 0", [0.0, 0.03], ""),
        link("j5", 0.01, "0.03 -0.004 0", &block("0.06 0.006 0.01")),
        joint("prismatic", ["palm", "j5"], "0.05 0 0", [0.0, 0.03], "<mimic joint='j4' multiplier='-1'/>"),
    ];
    let folder = tempfile::tempdir().unwrap();
    let urdf = folder.path().join("robot.urdf");
    write(&urdf, format!("<robot name='r'>{}</robot>", parts.concat()));
    let (text, _) = drafted(&urdf);
    let path = folder.path().join("task.toml");
    write(&path, text.replace("\npositions =", "\njoints = ['palm', 'j5']\npositions ="));
    let task = Task::new(&named(path.to_str().unwrap())).unwrap();
    assert_eq!(action_names(&task), ["lean", "lift", "gripper"]);
    assert_eq!(Checkup::of(&task).unwrap().problems, [""; 0]);

    let mut environment = task.environment().unwrap();
    let mut hands = task.hands().unwrap();
    let mut lift = pose(&*environment)[1];
    for (speed, grip, finger) in [(0.0, -1.0, -0.03), (0.25, 1.0, 0.0), (0.0, -1.0, -0.03)] {
        (0..10).for_each(|_| _ = environment.step(&[0.0, speed, grip]).unwrap());
        lift += 2.0 * speed;
        let joints = ["joint_pos.lift", "other_sin.palm", "other_pos.j5"];
        let found = joints.map(|name| observed(&*environment, name));
        let wanted = [lift, (0.3 - lift).sin(), finger];
        assert!(
            (0..3).all(|at| (found[at] - wanted[at]).abs() < [0.02, 0.02, 1e-3][at]),
            "{found:?} {wanted:?}"
        );
        let mut hand = [0.0; 7];
        hands.measure(&pose(&*environment), &mut hand);
        assert!((hand[2] - observed(&*environment, "hand_pos.z")).abs() < 1e-3, "{hand:?}");
    }
}
