//! Finds the file that a URDF's `filename` means, with or without ROS.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use itertools::Itertools;

use super::xml;

/// A package is looked for beside this many of the folders above the URDF.
const NEAR_FOLDERS: usize = 4;
/// It may lie this many folders deep in one of those, or in one of the search path.
const NEAR_DEPTH: usize = 2;
const PATH_DEPTH: usize = 5;

pub struct Locator {
    /// The URDF is in this folder.
    pub folder: PathBuf,
    /// These two are from its `<mujoco><compiler>`.
    pub meshdir: PathBuf,
    pub strippath: bool,
}

/// Returns the folders in which ROS 1 and ROS 2 look for packages.
fn ros_search_path() -> impl Iterator<Item = PathBuf> {
    let folders = |name| Vec::from_iter(std::env::split_paths(&std::env::var_os(name).unwrap_or_default()));
    let installed = folders("AMENT_PREFIX_PATH").into_iter().map(|prefix| prefix.join("share"));
    folders("ROS_PACKAGE_PATH").into_iter().chain(installed).filter(|folder| folder.is_dir())
}

/// Splits an address into its package and the path within that.
fn in_package(address: &str) -> Option<(&str, &str)> {
    let (package, rest) = match address.split_once("$(find ") {
        Some((_, rest)) => rest.split_once(')')?,
        None => address.strip_prefix("package://").or(address.strip_prefix("model://"))?.split_once('/')?,
    };
    Some((package.trim(), rest.trim_start_matches('/')))
}

/// A package's name is in its `package.xml`, and is mostly its folder's too.
fn is_package(folder: &Path, package: &str) -> bool {
    let declares = || {
        let text = xml::without_comments(&std::fs::read(folder.join("package.xml")).ok()?);
        let manifest = xml::parse(&text).ok()?;
        Some(xml::children(manifest.root_element(), "name").next()?.text()?.trim() == package)
    };
    folder.ends_with(package) || declares() == Some(true)
}

/// Looks for a package's file in a folder and up to `depth` below it, nearest first.
fn search(root: &Path, depth: usize, package: &str, rest: &str) -> Option<PathBuf> {
    let mut level = vec![root.to_owned()];
    for below in 0..=depth {
        if below > 0 {
            let entries = level.iter().flat_map(|folder| folder.read_dir().into_iter().flatten().flatten());
            let shown = entries.filter(|entry| !entry.file_name().to_string_lossy().starts_with('.'));
            level = shown.map(|entry| entry.path()).filter(|path| path.is_dir()).sorted().collect();
        }
        if let Some(folder) =
            level.iter().find(|folder| folder.join(rest).is_file() && is_package(folder, package))
        {
            return Some(folder.join(rest));
        }
    }
    None
}

impl Locator {
    pub fn find(&self, filename: &str) -> Result<PathBuf> {
        let address = filename.trim().replace('\\', "/");
        let found = self.find_address(&address).or_else(|| self.find_address(&address.replace("%20", " ")));
        found.with_context(|| match in_package(&address) {
            Some((package, rest)) => format!(
                "cannot find {rest} in a package {package}. Put that package beside the URDF's own, \
                 or add its folder to ROS_PACKAGE_PATH"
            ),
            None => "cannot find it. Give its path from the URDF's folder".to_owned(),
        })
    }

    fn find_address(&self, address: &str) -> Option<PathBuf> {
        let existing = |path: PathBuf| path.is_file().then_some(path);
        let meshes = self.folder.join(&self.meshdir);
        let by_name = || existing(meshes.join(Path::new(address).file_name()?));
        let near = || self.folder.ancestors().take(NEAR_FOLDERS).filter(|folder| folder.parent().is_some());
        let from_above = |path: &str| near().find_map(|folder| existing(folder.join(path)));
        let as_written = || {
            let Some((package, rest)) = in_package(address) else {
                let path = address.strip_prefix("file://").unwrap_or(address);
                return existing(meshes.join(path)).or_else(|| from_above(path));
            };
            let own = self.folder.ancestors().find_map(|folder| search(folder, 0, package, rest));
            own.or_else(|| ros_search_path().find_map(|root| search(&root, PATH_DEPTH, package, rest)))
                .or_else(|| near().find_map(|folder| search(folder, NEAR_DEPTH, package, rest)))
                // A package that was copied out of its workspace often loses its name.
                .or_else(|| from_above(rest))
        };
        self.strippath.then(by_name).flatten().or_else(as_written).or_else(by_name)
    }
}
