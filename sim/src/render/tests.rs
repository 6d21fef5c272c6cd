use super::*;
use crate::mujoco::ModelFiles;

const SIDE: usize = 40;
/// From `above`, the ground is seen from -1 to 1 along x and y, with y up.
const ABOVE: &str = "<camera name='above' pos='0 0 1' fovy='90'/>";
/// The image has red and green over blue and white, in blocks of 4 × 4 texels.
const QUARTERS: &str = "<texture name='t' type='2d' file='quarters.png'/>";

fn scene(assets: &str, world: &str) -> Renderer {
    let folder = tempfile::tempdir().unwrap();
    let colours: [[u8; 3]; 4] = [[255, 0, 0], [0, 255, 0], [0, 0, 255], [255; 3]];
    let texels: Vec<u8> = (0..64).flat_map(|i| colours[i / 32 * 2 + i % 8 / 4]).collect();
    let mut image =
        png::Encoder::new(std::fs::File::create(folder.path().join("quarters.png")).unwrap(), 8, 8);
    image.set_color(png::ColorType::Rgb);
    image.write_header().unwrap().write_image_data(&texels).unwrap();
    let xml = format!("<mujoco><asset>{assets}</asset><worldbody>{ABOVE}{world}</worldbody></mujoco>");
    std::fs::write(folder.path().join("scene.xml"), xml).unwrap();
    let model = ModelFiles::read(&folder.path().join("scene.xml")).unwrap().compile("").unwrap();
    let camera = Camera { eye: DVec3::new(0.0, -2.0, 0.5), target: DVec3::ZERO, field_of_view: 1.0 };
    Renderer::new(model, camera, DEFAULT_GROUPS)
}

fn draw(renderer: &Renderer, positions: &[f64]) -> Picture {
    let mut simulation = Simulation::new(&renderer.model).unwrap();
    simulation.positions_mut().copy_from_slice(positions);
    renderer.draw_state(&simulation.state(), SIDE, SIDE, BAND_PIXELS).unwrap()
}

fn from_above(assets: &str, world: &str) -> Picture {
    draw(&scene(assets, world).through("above").unwrap(), &[])
}

fn pixel(picture: &Picture, column: usize, row: usize) -> [u8; 3] {
    picture.pixels.as_chunks().0[row * picture.width + column]
}

/// Returns the first letter of a pixel's colour, or `.` for the sky.
fn hue(picture: &Picture, column: usize, row: usize) -> char {
    match pixel(picture, column, row) {
        [245, 247, 251] => '.',
        [120..=255, 0..70, 0..70] => 'r',
        [0..70, 120..=255, 0..70] => 'g',
        [0..70, 0..70, 120..=255] => 'b',
        [120..=255, 120..=255, 120..=255] => 'w',
        _ => '?',
    }
}

/// Returns the hues of four pixels around the centre, in the order of reading.
fn quarters(picture: &Picture, reach: usize) -> String {
    let (low, high) = (SIDE / 2 - 1 - reach, SIDE / 2 + reach);
    [(low, low), (high, low), (low, high), (high, high)].map(|(x, y)| hue(picture, x, y)).iter().collect()
}

/// Counts the pixels that black shapes cover, with fractions at their edges.
fn black_area(picture: &Picture) -> f32 {
    picture.pixels.chunks(3).map(|pixel| 1.0 - f32::from(pixel[0]) / 245.0).sum()
}

#[test]
fn a_projected_texture_follows_texrepeat_and_texuniform() {
    let floor = |size: f32, options: &str| {
        let assets = format!("{QUARTERS}<material name='m' texture='t' {options}/>");
        from_above(&assets, &format!("<geom type='plane' size='{size} {size} 1' material='m'/>"))
    };
    assert_eq!(quarters(&floor(1.0, ""), 10), "rgbw");
    assert_eq!(quarters(&floor(1.0, "texrepeat='2 1'"), 14), "grwb");
    assert_eq!(quarters(&floor(2.0, "texrepeat='2 2'"), 14), "rgbw");
    assert_eq!(quarters(&floor(2.0, "texrepeat='2 2' texuniform='true'"), 14), "wbgr");
    assert_eq!(quarters(&floor(0.0, "texrepeat='2 2'"), 14), "wbgr");
}

#[test]
fn a_mesh_takes_its_own_texture_coordinates() {
    let assets = format!(
        "{QUARTERS}<material name='m' texture='t'/><mesh name='roof' vertex='-1 -1 0  1 -1 0  1 1 0  -1 1 0  0 0 -1'
        texcoord='0 0  1 0  1 1  0 1  0 0' face='0 1 2  0 2 3  1 0 4  2 1 4  3 2 4  0 3 4'/>"
    );
    assert_eq!(quarters(&from_above(&assets, "<geom type='mesh' mesh='roof' material='m'/>"), 10), "bwrg");
}

#[test]
fn a_cube_texture_has_its_faces_where_mujoco_puts_them() {
    let cube = |texture: &str, euler: &str| {
        let assets = format!("<texture name='t' type='cube' {texture}/><material name='m' texture='t'/>");
        let world = format!("<geom type='box' size='.5 .5 .5' pos='0 0 -.5' euler='{euler}' material='m'/>");
        quarters(&from_above(&assets, &world), 5)
    };
    assert_eq!(cube("file='quarters.png'", "0 0 0"), "rgbw");
    assert_eq!(cube("file='quarters.png'", "0 -90 0"), "rgbw");
    // The second colour is that of the face on -y.
    let flat = "builtin='flat' width='4' rgb1='1 0 0' rgb2='0 0 1'";
    assert_eq!([cube(flat, "90 0 0"), cube(flat, "-90 0 0")], ["rrrr", "bbbb"]);
}

#[test]
fn a_texture_finer_than_the_pixels_is_its_mean_colour() {
    let assets = format!("{QUARTERS}<material name='m' texture='t' texrepeat='97 97' specular='0'/>");
    let picture = from_above(&assets, "<geom type='plane' size='1 1 1' material='m'/>");
    assert!(picture.pixels.iter().all(|value| (120..160).contains(value)));
}

#[test]
fn every_shape_has_its_silhouette() {
    let assets = "<material name='m' rgba='0 0 0 1' specular='0'/>
        <mesh name='wedge' vertex='0 0 0  .8 0 0  0 .6 0  0 0 -.5'/>
        <hfield name='hill' size='.5 .4 .1 .1' nrow='3' ncol='3' elevation='0 0 0 0 1 0 0 0 0'/>";
    let pi = std::f32::consts::PI;
    // Areas are in square metres on the ground, where one has 400 pixels.
    for (geom, area) in [
        ("type='mesh' mesh='wedge'", 0.24),
        ("type='hfield' hfield='hill'", 0.8),
        ("type='plane' size='.33 .21 1' euler='0 0 20'", 4.0 * 0.33 * 0.21),
        ("type='box' size='.3 .2 .5'", 1.2 * 0.8),
        ("type='cylinder' size='.3 .5'", pi * 0.36),
        ("type='sphere' size='.5'", pi / 3.0),
        ("type='capsule' size='.25 .5'", pi / 3.0),
        ("type='ellipsoid' size='.6 .3 .1'", pi * 0.18 / 0.99),
    ] {
        let found = black_area(&from_above(assets, &format!("<geom {geom} material='m'/>"))) / 400.0;
        assert!((found / area - 1.0).abs() < 0.02, "{geom}: {found}, not {area}");
    }
    let wedge = from_above(assets, "<geom type='mesh' mesh='wedge' rgba='1 0 0 1'/>");
    assert_eq!(quarters(&wedge, 3), ".r..");
    // This edge lies halfway across a pixel.
    let square = from_above(assets, "<geom type='plane' size='.525 .525 1' material='m'/>");
    assert!((115..130).contains(&pixel(&square, 30, 20)[0]));
}

#[test]
fn the_nearer_geom_hides_the_other_unless_it_is_transparent_or_not_shown() {
    let under = |options: &str| {
        let lid = format!("<geom type='box' size='.2 .2 .01' pos='0 0 .2' {options}/>");
        let floor = "<geom type='plane' size='1 1 1' rgba='0 0 1 1'/>";
        let [first, second] =
            [format!("{lid}{floor}"), format!("{floor}{lid}")].map(|world| from_above("", &world));
        assert!(first.pixels == second.pixels);
        first
    };
    assert_eq!(quarters(&under("rgba='1 0 0 1'"), 1), "rrrr");
    assert_eq!(quarters(&under("rgba='1 0 0 0'"), 1), "bbbb");
    assert_eq!(quarters(&under("rgba='1 0 0 1' group='3'"), 1), "bbbb");
    assert!(matches!(pixel(&under("rgba='1 0 0 .5'"), 20, 20), [110..170, ..50, 110..170]));
}

#[test]
fn a_geom_casts_a_shadow_away_from_the_light() {
    let floor = "<geom type='plane' size='1 1 1' rgba='.6 .6 .6 1'/>";
    let [bare, shaded] =
        ["", "<geom size='.15' pos='.3 -.25 .7'/>"].map(|ball| from_above("", &format!("{floor}{ball}")));
    assert!(pixel(&shaded, 20, 20)[0] + 30 < pixel(&bare, 20, 20)[0]);
    assert_eq!(pixel(&shaded, 10, 10), pixel(&bare, 10, 10));
}

#[test]
fn a_floor_that_passes_behind_the_camera_is_clipped_and_fades_into_the_sky() {
    let picture = draw(&scene("", "<geom type='plane' size='0 0 1' rgba='0 1 0 1'/>"), &[]);
    assert!((0..SIDE).all(|x| (0..12).all(|y| hue(&picture, x, y) == '.')));
    assert!((0..SIDE).all(|x| (20..SIDE).all(|y| hue(&picture, x, y) == 'g')));
}

#[test]
fn a_camera_moves_with_its_body_or_turns_to_its_target() {
    let world = "<geom size='.2' rgba='1 0 0 1'/><body name='goal' pos='2 0 0'><geom size='.2' rgba='0 1 0 1'/></body>
        <body pos='0 0 1'><joint type='slide' axis='1 0 0'/><geom size='.05'/><camera name='riding'/>
        <camera name='aimed' mode='targetbody' target='goal'/></body>";
    let riding = scene("", world).through("riding").unwrap();
    assert_eq!([0.0, 1.0, 2.0].map(|x| hue(&draw(&riding, &[x]), 20, 20)), ['r', '.', 'g']);
    assert_eq!(hue(&draw(&riding.through("aimed").unwrap(), &[1.0]), 20, 20), 'g');
}

#[test]
fn an_unknown_or_orthographic_camera_is_explained() {
    let world = "<camera name='plan' projection='orthographic'/>";
    let error = |name| scene("", world).through(name).err().unwrap().to_string();
    assert!(error("wrist").ends_with("no camera named `wrist`. It has: above, plan"));
    assert!(error("plan").contains("orthographic"));
}

#[test]
fn bands_join_without_seams_and_odd_sizes_and_states_do_not_panic() {
    let world = "<geom type='plane' size='0 0 1'/><geom size='.4' rgba='1 0 0 .5'/>
        <body pos='.4 0 .2'><joint type='slide'/><geom type='capsule' size='.1 .3'/></body>";
    let renderer = scene("", world);
    let state = Simulation::new(&renderer.model).unwrap().state();
    let [whole, banded] =
        [BAND_PIXELS, 7 * SIDE].map(|band| renderer.draw_state(&state, SIDE, SIDE, band).unwrap());
    assert!(whole.pixels == banded.pixels);
    for (width, height) in [(0, 3), (3, 0), (1, 1), (4096, 1)] {
        assert_eq!(
            renderer.draw_state(&state, width, height, BAND_PIXELS).unwrap().pixels.len(),
            3 * width * height
        );
    }
    for position in [f64::NAN, f64::INFINITY, 1e30] {
        draw(&renderer, &[position]);
    }
}
