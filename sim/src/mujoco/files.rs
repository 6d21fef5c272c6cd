//! A model's files, exactly as MuJoCo asks for them. It reads through this file's callbacks, so its
//! own rules find includes and assets, and what it read can be kept and served again.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail, ensure};
use itertools::{Itertools, chain};

use super::Model;
use super::bindings::*;
use super::library::{guarded, load_once};
use crate::threads::lock;

#[derive(Default)]
pub struct ModelFiles {
    /// This is the absolute path of the MJCF file.
    pub main: String,
    /// Files are keyed by the absolute path that each had when it was first read.
    pub contents: BTreeMap<String, Vec<u8>>,
    /// Each patch is compiled once, since a run builds its task several times and meshes are slow.
    compiled: Mutex<BTreeMap<String, Arc<Model>>>,
}

#[derive(Default)]
struct FileProvider<'a> {
    /// If these files are given, the disk is not read. The bytes are served in place of the main one.
    kept: Option<(&'a ModelFiles, Vec<u8>)>,
    /// MuJoCo loads meshes on several threads.
    read: Mutex<BTreeMap<String, Vec<u8>>>,
}

impl ModelFiles {
    /// All of a model's files together may have this many bytes.
    pub const MAX_BYTES: u64 = 1 << 30;

    pub fn new(main: &str, contents: BTreeMap<String, Vec<u8>>) -> Self {
        Self { main: main.to_owned(), contents, ..Self::default() }
    }

    /// Holds a model that names no other file.
    pub fn of_text(mjcf: String) -> Self {
        const MAIN: &str = "/model/main.xml";
        Self::new(MAIN, [(MAIN.to_owned(), mjcf.into_bytes())].into())
    }

    /// Returns the absolute path by which a main file is known.
    pub fn resolve(main: &Path) -> Result<String> {
        ensure!(main.is_file(), "cannot find it. Check the path");
        // If the file is a link, its includes and assets are still beside the link.
        let whole = std::path::absolute(main)?;
        let main = whole.with_file_name("").canonicalize()?.join(whole.file_name().unwrap_or_default());
        Ok(main.to_str().context("its path is not Unicode text. Rename its folder")?.to_owned())
    }

    pub fn read(main: &Path) -> Result<Self> {
        let main = Self::resolve(main)?;
        let roots = std::fs::read_dir("/")
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|entry| entry.path().to_str().map(str::to_owned))
            .collect_vec();
        let provider = FileProvider::default();
        let (model, _) = provider.compile(&main, &roots, false)?;
        let contents = provider.read.into_inner()?;
        Ok(Self { main, contents, compiled: Mutex::new([(String::new(), model)].into()) })
    }

    /// Renames the folders, so that an archive does not tell where its maker keeps things. A folder keeps its
    /// name only if a relative path in the model's own text needs it.
    pub fn anonymous(&self) -> Result<Self> {
        let parts = |path: &str| path.split(['/', '\\']).map(|part| part.replace("&amp;", "&")).collect_vec();
        let above = |path: &str| parts(path.rsplit_once('/').unwrap_or_default().0);
        let mut folders =
            chain!([&self.main], self.contents.keys()).flat_map(|path| above(path)).collect_vec();
        let mut needed = BTreeSet::from(["", ".", ".."].map(str::to_owned));
        for text in self.contents.values() {
            with_paths_changed(text, |path, is_folder| {
                match (path.starts_with('/'), is_folder) {
                    (false, _) => needed.extend(parts(path)),
                    (true, true) => folders.extend(parts(path)),
                    (true, false) => folders.extend(above(path)),
                }
                String::new()
            });
        }
        folders.retain(|folder| needed.insert(folder.clone()));
        let hide = |part: &str| {
            let place = folders.iter().position(|folder| *folder == part.replace("&amp;", "&"));
            place.map_or(part.to_owned(), |place| format!("hidden-folder-{}", place + 1))
        };
        let rename = |path: &str| path.split('/').map(hide).join("/");
        let contents = self
            .contents
            .iter()
            .map(|(path, bytes)| (rename(path), with_paths_changed(bytes, |path, _| rename(path))));
        let files = Self::new(&rename(&self.main), contents.collect());
        files.compile("").context(
            "the model does not load without its folders' names. Give its files by relative paths",
        )?;
        Ok(files)
    }

    /// `patch` is MJCF that is read as if it ended the main file, so its options win.
    pub fn compile(&self, patch: &str) -> Result<Arc<Model>> {
        let mut compiled = lock(&self.compiled);
        if !compiled.contains_key(patch) {
            compiled.insert(patch.to_owned(), self.compile_kept(patch, false)?.0);
        }
        Ok(compiled[patch].clone())
    }

    /// Also returns the model as one MJCF text, with its includes in place. Assets are still named by file.
    pub fn flatten(&self, patch: &str) -> Result<(Arc<Model>, String)> {
        self.compile_kept(patch, true)
    }

    /// Returns the main file with `patch` at its end.
    pub fn patched(&self, patch: &str) -> Result<Vec<u8>> {
        let text = self.contents.get(&self.main).context("the model's main file is missing")?;
        let end = text
            .windows(8)
            .rposition(|tag| tag == b"</mujoco")
            .or(patch.is_empty().then_some(0))
            .context("the model is not MJCF")?;
        Ok([&text[..end], patch.as_bytes(), &text[end..]].concat())
    }

    fn compile_kept(&self, patch: &str, flattens: bool) -> Result<(Arc<Model>, String)> {
        let provider = FileProvider { kept: Some((self, self.patched(patch)?)), ..FileProvider::default() };
        provider.compile(&self.main, self.contents.keys(), flattens)
    }
}

impl FileProvider<'_> {
    /// MuJoCo takes no mount on `/`, so the first folder of `main` and of each of `paths` gets one.
    fn compile<'p>(
        &self,
        main: &'p String,
        paths: impl IntoIterator<Item = &'p String>,
        flattens: bool,
    ) -> Result<(Arc<Model>, String)> {
        load_once()?;
        let root = |path: &String| {
            CString::new(path.match_indices('/').nth(1).map_or(&path[..], |(end, _)| &path[..end]))
        };
        let roots = paths.into_iter().chain([main]).map(root).collect::<Result<BTreeSet<_>, _>>()?;
        let main = CString::new(main.clone())?;
        let provider = mjpResourceProvider {
            // MuJoCo takes a folder's path to be longer than the prefix, and cuts a shorter one wrongly.
            prefix: c"".as_ptr(),
            open: Some(open),
            read: Some(serve),
            close: Some(close),
            // The header calls these two optional, but they are called regardless.
            mount: Some(accept_mount),
            unmount: Some(accept_mount),
            modified: None,
            write: None,
            data: std::ptr::from_ref(self).cast_mut().cast(),
        };
        // SAFETY: the file system is set up before use, and is freed before `provider` and `self`.
        unsafe {
            let mut system: mjVFS = std::mem::zeroed();
            let system = &raw mut system;
            mj_defaultVFS(system);
            for root in &roots {
                mj_mountVFS(system, root.as_ptr(), &provider);
            }
            let compiled = guarded(|| compile_in(system, &main, flattens));
            mj_deleteVFS(system);
            compiled?
        }
    }

    /// The bytes stay where they are for as long as the provider lives.
    fn find(&self, name: &str) -> Option<*const [u8]> {
        if let Some((kept, main)) = &self.kept {
            return Some(&raw const if name == kept.main { main } else { kept.contents.get(name)? }[..]);
        }
        let mut read = lock(&self.read);
        if !read.contains_key(name) {
            let path = Some(PathBuf::from(name))
                .filter(|path| path.exists())
                .or_else(|| beside_include(name, &read))?;
            let facts = std::fs::metadata(&path).ok()?;
            let held = read.values().map(Vec::len).sum::<usize>();
            (facts.is_file() && facts.len() + held as u64 <= ModelFiles::MAX_BYTES).then_some(())?;
            read.insert(name.to_owned(), std::fs::read(path).ok()?);
        }
        Some(&raw const read[name][..])
    }
}

/// # Safety
/// The file system is valid.
unsafe fn compile_in(system: *const mjVFS, main: &CStr, flattens: bool) -> Result<(Arc<Model>, String)> {
    let mut error = [0; 1024];
    // SAFETY: each buffer's length is passed with it, and the spec is freed once, after its last use.
    unsafe {
        let rejected = |cause: *const c_char| {
            let cause = CStr::from_ptr(cause).to_string_lossy();
            bail!("MuJoCo rejects the model: {}", cause.trim().replace('\n', "; "))
        };
        let spec = mj_parseXML(main.as_ptr(), system, error.as_mut_ptr(), error.len() as c_int);
        if spec.is_null() {
            return rejected(error.as_ptr());
        }
        let mut compile = || {
            let compiled = mj_compile(spec, system);
            if compiled.is_null() {
                return rejected(mjs_getError(spec));
            }
            let model = Model::adopt(compiled);
            let mut text = vec![0_u8];
            let mut needed = if flattens { 1 << 20 } else { 0 };
            while needed > 0 {
                text.resize(needed as usize + 1, 0);
                let room = error.len() as c_int;
                needed =
                    mj_saveXMLString(spec, text.as_mut_ptr().cast(), needed + 1, error.as_mut_ptr(), room);
            }
            ensure!(needed == 0, "MuJoCo cannot write this model as MJCF");
            Ok((model, CStr::from_bytes_until_nul(&text)?.to_string_lossy().into_owned()))
        };
        let compiled = compile();
        mj_deleteSpec(spec);
        compiled
    }
}

/// Replaces the value of each XML attribute that names a file or a folder. `change` is told whether it is a
/// folder. A mesh or an image stays as it is.
fn with_paths_changed(bytes: &[u8], mut change: impl FnMut(&str, bool) -> String) -> Vec<u8> {
    let is_xml =
        bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii_start().starts_with(b"<");
    let mut changed = Vec::new();
    let mut rest = bytes;
    while is_xml && let Some(at) = rest.iter().position(|&byte| byte == b'=') {
        let name = rest[..at].trim_ascii_end().rsplit(u8::is_ascii_whitespace).next().unwrap_or_default();
        changed.extend(&rest[..=at]);
        rest = &rest[at + 1..];
        if (name.starts_with(b"file") || name.ends_with(b"dir"))
            && let [quote @ (b'"' | b'\''), inside @ ..] = rest.trim_ascii_start()
            && let Some(end) = inside.iter().position(|byte| byte == quote)
        {
            changed.push(*quote);
            changed.extend(change(&String::from_utf8_lossy(&inside[..end]), name.ends_with(b"dir")).bytes());
            rest = &inside[end..];
        }
    }
    changed.extend(rest);
    changed
}

/// MuJoCo takes an included file's `meshdir` or `texturedir` from the main file's folder, where the robot's
/// makers meant its own. So an asset that is not found is looked for from each included file's folder.
fn beside_include(name: &str, read: &BTreeMap<String, Vec<u8>>) -> Option<PathBuf> {
    let name = Path::new(name);
    read.iter().filter(|(path, _)| path.ends_with(".xml")).find_map(|(path, text)| {
        let folder = Path::new(path).parent()?;
        let text = String::from_utf8_lossy(text);
        let value = |key: &str| text.split_once(key)?.1.split(['"', '\'']).nth(1).map(str::to_owned);
        let own = ["meshdir", "texturedir", "assetdir"].into_iter().filter_map(value);
        let tails = || name.ancestors().skip(1).filter_map(|above| name.strip_prefix(above).ok());
        own.flat_map(|assets| tails().map(move |tail| folder.join(&assets).join(tail)))
            .filter(|candidate| candidate.is_file())
            .max_by_key(|candidate| candidate.components().count())
    })
}

/// # Safety
/// The resource is MuJoCo's, from the provider above.
unsafe fn contents(resource: *mut mjResource) -> Option<*const [u8]> {
    unsafe {
        let provider = &*(*(*resource).provider).data.cast::<FileProvider>();
        provider.find(CStr::from_ptr((*resource).name).to_str().ok()?)
    }
}

unsafe extern "C-unwind" fn open(resource: *mut mjResource) -> c_int {
    unsafe { contents(resource) }.is_some().into()
}

unsafe extern "C-unwind" fn serve(resource: *mut mjResource, buffer: *mut *const c_void) -> c_int {
    let Some(bytes) = (unsafe { contents(resource) }) else { return -1 };
    unsafe { *buffer = bytes.cast() };
    bytes.len().try_into().unwrap_or(-1)
}

unsafe extern "C-unwind" fn close(_: *mut mjResource) {}

unsafe extern "C-unwind" fn accept_mount(_: *mut mjResource) -> c_int {
    1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_include_is_found_in_a_folder_with_a_short_path() {
        let texts = [
            ("/a/main.xml", "<mujoco><include file='step.xml'/></mujoco>"),
            ("/a/step.xml", "<mujoco><option timestep='0.25'/></mujoco>"),
        ];
        let contents = texts.map(|(path, text)| (path.to_owned(), text.into())).into();
        assert_eq!(ModelFiles::new(texts[0].0, contents).compile("").unwrap().timestep(), 0.25);
    }
}
