//! Turns a URDF into MJCF. MuJoCo's own parser does that, once its meshes are found and readable. What URDF
//! cannot say is then added.

mod collada;
mod completion;
mod locate;
mod mesh;
mod xml;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use roxmltree::Node;

use crate::mujoco::ModelFiles;
use locate::Locator;
use mesh::Mesh;
use xml::{Edits, children, line};

/// MuJoCo is shown the meshes in this folder, which is on no disk.
const STAGE: &str = "/meshes";
/// These settings of the compiler hold unless the URDF has its own. Fixed links such as `tool0` keep their
/// names, and the impossible inertias that ROS lets pass are mended.
const COMPILER: [(&str, &str); 4] =
    [("fusestatic", "false"), ("balanceinertia", "true"), ("boundmass", "1e-6"), ("boundinertia", "1e-12")];

/// One mesh file at one scale.
struct Asset {
    /// MuJoCo tells meshes apart by their files' stems alone, so each is staged under a name of its own.
    name: String,
    staged: String,
    path: String,
    scale: Option<String>,
    converted: Option<Mesh>,
}

/// Returns `None` unless the file at this absolute path is URDF, whatever its name. Otherwise it returns the
/// files as they are on the disk, and then as converted. The main one keeps its path, and holds MJCF.
pub fn convert(main: &str) -> Result<Option<[ModelFiles; 2]>> {
    let mut sources = ModelFiles::new(main, BTreeMap::new());
    let mut text = xml::without_comments(read_into(&mut sources, main)?);
    let root = text.split('<').skip(1).find(|tag| !tag.starts_with(['!', '?']));
    if root.is_none_or(|tag| !tag.starts_with("robot")) {
        return Ok(None);
    }
    xml::declare_prefixes(&mut text);
    // The physics needs no visual shape, so one that cannot be used must not stop it.
    let files = translate(&text, &mut sources, true).or_else(|_| translate(&text, &mut sources, false))?;
    Ok(Some([sources, files]))
}

fn translate(text: &str, sources: &mut ModelFiles, has_stand_ins: bool) -> Result<ModelFiles> {
    let (urdf, assets) = stage(text, sources, has_stand_ins)?;
    let main = &sources.main;
    let mut contents = BTreeMap::from([(main.to_owned(), urdf.into_bytes())]);
    for asset in &assets {
        let converted = asset.converted.as_ref().map(|mesh| mesh.to_obj().into_bytes());
        contents
            .insert(asset.staged.clone(), converted.unwrap_or_else(|| sources.contents[&asset.path].clone()));
    }
    let (model, mjcf) = ModelFiles::new(main, contents).flatten("")?;

    let document = xml::parse(&mjcf)?;
    let root = document.root_element();
    let mut edits = Edits::default();
    let mut contents = BTreeMap::new();
    for node in children(root, "asset").flat_map(|all| children(all, "mesh")) {
        let Some(asset) = assets.iter().find(|asset| node.attribute("name") == Some(&asset.name)) else {
            continue;
        };
        // A converted mesh has no file to name, so its numbers go into the model.
        if let Some(mesh) = &asset.converted {
            edits.remove(node, "file");
            edits.remove(node, "content_type");
            mesh.attributes().into_iter().for_each(|(name, numbers)| edits.set(node, name, numbers));
        } else {
            edits.set(node, "file", &asset.path);
            contents.insert(asset.path.clone(), sources.contents[&asset.path].clone());
        }
    }
    // MuJoCo writes the inertias as they were given, and not this setting.
    children(root, "compiler").for_each(|node| edits.set(node, "balanceinertia", true));
    completion::complete(&model, root, &mut edits)?;
    contents.insert(main.to_owned(), edits.apply(&mjcf).into_bytes());
    Ok(ModelFiles::new(main, contents))
}

fn read_into<'a>(sources: &'a mut ModelFiles, path: &str) -> Result<&'a [u8]> {
    if !sources.contents.contains_key(path) {
        let held: usize = sources.contents.values().map(Vec::len).sum();
        let size = std::fs::metadata(path)?.len() + held as u64;
        ensure!(
            size <= ModelFiles::MAX_BYTES,
            "the model's files are over 1 GiB together. Simplify its meshes"
        );
        sources.contents.insert(path.to_owned(), std::fs::read(path)?);
    }
    Ok(&sources.contents[path])
}

/// Returns the URDF as MuJoCo is to see it, and its meshes. Visual shapes are dropped, as is MuJoCo's default. With
/// `has_stand_ins`, a link that has no others keeps them.
fn stage(text: &str, sources: &mut ModelFiles, has_stand_ins: bool) -> Result<(String, Vec<Asset>)> {
    let document = xml::parse(text)?;
    let robot = document.root_element();
    let is_macro = |node: &Node| node.tag_name().namespace().is_some_and(|space| space.contains("xacro"));
    if let Some(node) = robot.children().find(is_macro) {
        bail!("line {} is a macro of xacro. Expand the file first: xacro FILE -o robot.urdf", line(node));
    }
    let mut edits = Edits::default();
    let section = children(robot, "mujoco").next();
    let compiler = section.and_then(|section| children(section, "compiler").next());
    let given = |name: &str| compiler.and_then(|compiler| compiler.attribute(name));
    let defaults = COMPILER.into_iter().filter(|(name, _)| given(name).is_none());
    let settings = defaults.chain([("strippath", "false"), ("discardvisual", "false")]);
    if let Some(compiler) = compiler {
        settings.for_each(|(name, value)| edits.set(compiler, name, value));
        edits.remove(compiler, "meshdir");
        edits.remove(compiler, "assetdir");
    } else {
        let element = format!(
            "<compiler{}/>",
            String::from_iter(settings.map(|(name, value)| format!(" {name}='{value}'")))
        );
        match section {
            Some(section) => edits.append(section, &element),
            None => edits.append(robot, &format!("<mujoco>{element}</mujoco>")),
        }
    }

    let locator = Locator {
        folder: Path::new(&sources.main).with_file_name(""),
        meshdir: given("meshdir").or(given("assetdir")).unwrap_or_default().into(),
        strippath: given("strippath") == Some("true"),
    };
    let mut assets = Vec::new();
    for link in children(robot, "link") {
        let is_shown = match given("discardvisual") {
            Some(value) => value == "false",
            None => has_stand_ins && children(link, "collision").next().is_none(),
        };
        children(link, "visual").filter(|_| !is_shown).for_each(|shape| edits.delete(shape));
        let shapes = children(link, "collision").chain(children(link, "visual").filter(|_| is_shown));
        for node in shapes.flat_map(|shape| children(shape, "geometry").flat_map(|all| children(all, "mesh")))
        {
            let filename = node.attribute("filename").unwrap_or_default();
            let staged = locator.find(filename).and_then(|path| add_asset(&mut assets, sources, &path, node));
            edits.set(
                node,
                "filename",
                staged.with_context(|| format!("line {}, the mesh {filename}", line(node)))?,
            );
        }
    }
    Ok((edits.apply(text), assets))
}

/// Returns the staged path of the mesh that `node` names.
fn add_asset(assets: &mut Vec<Asset>, sources: &mut ModelFiles, path: &Path, node: Node) -> Result<String> {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let path = ModelFiles::resolve(path)?;
    let scale = node.attribute("scale").map(str::to_owned);
    if let Some(known) = assets.iter().find(|known| known.path == path && known.scale == scale) {
        return Ok(known.staged.clone());
    }
    let mut name = stem.to_string();
    if assets.iter().any(|known| known.name.eq_ignore_ascii_case(&name)) {
        name = format!("{stem}~{}", assets.len());
    }
    let extension = Path::new(&path).extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let converted = Mesh::read(&extension, read_into(sources, &path)?)?;
    let staged = format!("{STAGE}/{name}.{}", if converted.is_some() { "obj" } else { &extension });
    assets.push(Asset { name, staged: staged.clone(), path, scale, converted });
    Ok(staged)
}
