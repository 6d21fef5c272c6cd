//! Reads the meshes that ROS takes and MuJoCo does not.

use std::collections::HashMap;
use std::str::SplitWhitespace;

use anyhow::{Context, Result, bail, ensure};
use glam::{DVec3, Vec3};

use super::collada::{self, Triangle};

/// A binary STL file has a header that ends in its count of faces, and then this many bytes for each.
const STL_HEADER: usize = 84;
const STL_FACE: usize = 50;
/// MuJoCo refuses an STL file with more faces.
const MAX_STL_FACES: usize = 200_000;

pub struct Mesh {
    vertices: Vec<Vec3>,
    faces: Vec<[usize; 3]>,
}

impl Mesh {
    /// Returns `None` for a file that MuJoCo reads rightly by itself. The extension is in lower case.
    pub fn read(extension: &str, bytes: &[u8]) -> Result<Option<Self>> {
        let triangles = match (extension, binary_stl(bytes)) {
            ("stl", Some(faces))
                if faces.len() + STL_HEADER == bytes.len() && faces.len() / STL_FACE <= MAX_STL_FACES =>
            {
                return Ok(None);
            }
            ("obj", _) => match several_objects(&String::from_utf8_lossy(bytes))? {
                Some(triangles) => triangles,
                None => return Ok(None),
            },
            ("msh", _) => return Ok(None),
            ("stl", Some(faces)) => faces.chunks_exact(STL_FACE).map(binary_face).collect(),
            ("stl", None) => text_stl(&String::from_utf8_lossy(bytes))?,
            ("dae", _) => collada::triangles(bytes)?,
            _ => bail!("only STL, OBJ and COLLADA meshes are read. Convert it to one of those"),
        };
        ensure!(
            !triangles.is_empty(),
            "it holds no triangle. Export it again, or pull it if it is in Git LFS"
        );
        let mut vertices = Vec::new();
        let mut places = HashMap::new();
        let mut place = |corner: DVec3| {
            *places.entry(corner.as_vec3().to_array().map(f32::to_bits)).or_insert_with(|| {
                vertices.push(corner.as_vec3());
                vertices.len() - 1
            })
        };
        let faces = triangles.into_iter().map(|triangle| triangle.map(&mut place)).collect();
        ensure!(vertices.iter().all(|vertex| vertex.is_finite()), "a vertex is not finite. Export it again");
        Ok(Some(Self { vertices, faces }))
    }

    pub fn to_obj(&self) -> String {
        let vertices = self.vertices.iter().map(|Vec3 { x, y, z }| format!("v {x} {y} {z}\n"));
        vertices
            .chain(self.faces.iter().map(|[a, b, c]| format!("f {} {} {}\n", a + 1, b + 1, c + 1)))
            .collect()
    }

    /// Returns the attributes of an MJCF `<mesh>` that needs no file.
    pub fn attributes(&self) -> [(&'static str, String); 2] {
        let vertices = self.vertices.iter().map(|Vec3 { x, y, z }| format!("{x} {y} {z} "));
        let faces = self.faces.iter().map(|[a, b, c]| format!("{a} {b} {c} "));
        [("vertex", vertices.collect()), ("face", faces.collect())]
    }
}

/// Returns the faces' bytes. The count tells binary from text, since both may begin with `solid`.
fn binary_stl(bytes: &[u8]) -> Option<&[u8]> {
    let (header, rest) = bytes.split_first_chunk::<STL_HEADER>()?;
    rest.get(..u32::from_le_bytes(*header.last_chunk()?) as usize * STL_FACE)
}

/// A face is its normal and then its corners.
fn binary_face(face: &[u8]) -> Triangle {
    let number = |index: usize| f64::from(f32::from_le_bytes(face.as_chunks().0[index]));
    [3, 6, 9].map(|first| DVec3::new(number(first), number(first + 1), number(first + 2)))
}

/// Returns the triangles of an OBJ file that has several objects or groups, of which MuJoCo reads only the first.
fn several_objects(text: &str) -> Result<Option<Vec<Triangle>>> {
    let lines = || text.lines().map(str::split_whitespace);
    let mut later = lines().filter_map(|mut words| words.next()).skip_while(|&kind| kind != "f");
    if !later.any(|kind| kind == "o" || kind == "g") {
        return Ok(None);
    }
    let mut vertices = Vec::new();
    let mut triangles = Vec::new();
    for (index, mut words) in lines().enumerate() {
        match words.next() {
            Some("v") => vertices.push(vertex(words, index)?),
            Some("f") => {
                // Vertices count from 1, or back from the latest.
                let corner = |word: &str| match word.split('/').next()?.parse::<isize>().ok()? {
                    back @ ..0 => vertices.get(vertices.len().checked_add_signed(back)?).copied(),
                    number => vertices.get((number as usize).checked_sub(1)?).copied(),
                };
                let corners = words.map(corner).collect::<Option<Vec<_>>>().with_context(|| {
                    format!("its line {} names a vertex that is missing. Export it again", index + 1)
                })?;
                triangles
                    .extend((2..corners.len()).map(|last| [corners[0], corners[last - 1], corners[last]]));
            }
            _ => {}
        }
    }
    Ok(Some(triangles))
}

/// Reads the numbers on the line of this index.
fn vertex(mut words: SplitWhitespace, index: usize) -> Result<DVec3> {
    let mut next = || {
        words
            .next()
            .and_then(|word| word.parse().ok())
            .with_context(|| format!("its line {} is no vertex. Export it again", index + 1))
    };
    Ok(DVec3::new(next()?, next()?, next()?))
}

fn text_stl(text: &str) -> Result<Vec<Triangle>> {
    let mut corners = Vec::new();
    for (index, line) in text.lines().enumerate() {
        let mut words = line.split_whitespace();
        if words.next().is_some_and(|word| word.eq_ignore_ascii_case("vertex")) {
            corners.push(vertex(words, index)?);
        }
    }
    Ok(corners.as_chunks().0.to_vec())
}
