//! A user's own task: a TOML file that chooses parts for an MJCF model.

mod archive;
mod cache;
mod control;
mod draft;
mod goals;
mod hands;
pub mod lookup;
mod observe;
mod placing;
pub mod resets;
mod rewards;
mod spec;
mod urdf;
mod values;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use toml::de::{DeTable, DeValue};

use crate::config::{Physics, TaskConfig};
use crate::environment::{Capabilities, GoalTest, Spec};
use crate::mujoco::ModelFiles;
use crate::package::Package;
use crate::render::DEFAULT_GROUPS;
use crate::scene::{Observation, Parts, Scene, Source};
use archive::MAX_BYTES;
pub use draft::draft_task;
use lookup::Lookup;
use spec::TaskSpec;

pub struct TaskFile {
    pub spec: TaskSpec,
    pub files: Arc<ModelFiles>,
    pub text: String,
    /// A copy keeps the format of the archive that it came from. A built-in task is never archived.
    archive_format: Option<u32>,
}

fn is_archive(path: &Path) -> bool {
    path.extension().is_some_and(|kind| kind.eq_ignore_ascii_case("zip"))
}

fn read_toml(path: &Path) -> Result<String> {
    let facts = std::fs::metadata(path).context("cannot find it. Check the path")?;
    ensure!(
        facts.is_file() && facts.len() <= MAX_BYTES,
        "it is not a file of up to 1 MiB. Give the task's TOML file"
    );
    zpolicy_files::read_text(path, "the task's TOML file")
}

/// Tells a task file from a file of settings, by the model that it names.
pub fn is_task_file(path: &Path) -> bool {
    let names_model = |text: String| DeTable::parse_recoverable(&text).0.get_ref().contains_key("model");
    path.is_file() && (is_archive(path) || read_toml(path).is_ok_and(names_model))
}

/// Returns the text that holds a task's `[settings]`. An archive's were stored with its run.
pub fn settings_text(path: &Path) -> Result<String> {
    if is_archive(path) { Ok(String::new()) } else { read_toml(path) }
}

/// Tells whether a task file or an archive has `[control.hands]`. One that cannot be read has none.
pub fn names_hands(path: &Path) -> bool {
    let text = if is_archive(path) { archive::read_text(path) } else { read_toml(path) };
    text.and_then(|text| TaskSpec::parse(&text)).is_ok_and(|spec| !spec.control.hands.is_empty())
}

/// Cuts the folders from the paths in `model` and `[settings]`, neither of which an archive reads.
fn without_folders(text: &str) -> Result<String> {
    let table = DeTable::parse(text)?;
    let mut paths = Vec::new();
    let mut values =
        Vec::from_iter(["model", "settings"].into_iter().filter_map(|key| table.get_ref().get(key)));
    while let Some(value) = values.pop() {
        match value.get_ref() {
            DeValue::Table(inner) => values.extend(inner.values()),
            DeValue::Array(items) => values.extend(items.iter()),
            DeValue::String(path) if path.contains('/') => {
                paths.push((value.span(), zpolicy_files::without_folder(path)))
            }
            _ => {}
        }
    }

    let mut text = text.to_owned();
    for (span, name) in paths.into_iter().sorted_by_key(|(span, _)| span.start).rev() {
        text.replace_range(span, &serde_json::to_string(name)?);
    }
    Ok(text)
}

impl TaskFile {
    pub fn open(path: &Path) -> Result<Self> {
        if is_archive(path) {
            let (text, files, format) = archive::read(path)?;
            let mut spec = TaskSpec::parse(&text)?;
            if format < 2 {
                spec.control.actuators.get_or_insert_default();
            }
            return Ok(Self {
                spec,
                files: cache::shared(files.into())?,
                text,
                archive_format: Some(format),
            });
        }
        let text = read_toml(path)?;
        let spec = TaskSpec::parse(&text)?;
        let main = path.with_file_name(&spec.model);
        let files = cache::read(&main).with_context(|| format!("its model, {}", main.display()))?;
        Ok(Self { spec, files, text, archive_format: Some(archive::VERSION) })
    }

    /// Opens a built-in task file.
    pub fn packaged(text: &str, package: &Package) -> Result<Self> {
        let spec = TaskSpec::parse(text)?;
        Ok(Self { files: package.open(&spec.model)?, spec, text: text.to_owned(), archive_format: None })
    }

    pub fn to_archive(&self) -> Result<Option<Vec<u8>>> {
        let write = |format| archive::write(&without_folders(&self.text)?, &self.files.anonymous()?, format);
        self.archive_format.map(write).transpose()
    }

    pub fn scene(&self, name: &str, config: &TaskConfig) -> Result<Scene> {
        let spec = &self.spec;
        let patch = if config.physics == Physics::Fast { spec.fast.clone() } else { String::new() };
        let is_stripped = self.archive_format.is_none() && spec.reset.bodies.is_empty();
        let source = Source { files: self.files.clone(), patch, is_stripped };
        let is_patched = !source.patch.is_empty();
        let compiled = if is_patched { source.compile().context("its `fast`") } else { source.compile() }?;
        let instability_hint = match is_patched {
            true => "try task.physics=exact",
            false => "try a shorter timestep, integrator=\"implicitfast\" or lower gains in the model",
        };
        let model = placing::varying(&spec.reset.bodies, &Lookup::new(&compiled, &self.text))?;
        let parts = Parts { instability_hint, ..self.parts(Lookup::new(&model, &self.text), config)? };
        let base = Spec {
            name: name.to_owned(),
            rate_hz: spec.rate_hz,
            horizon: spec.horizon,
            goal_test: spec
                .goal_space
                .as_ref()
                .map(|points| GoalTest { within: points.within.0 as f32, ends: config.end_on_success }),
            layouts: spec.demonstrations.layouts.clone(),
            can: Capabilities { fast_physics: !spec.fast.is_empty(), ..Capabilities::default() },
            ..Spec::default()
        };
        Scene::new(base, source, model, parts, config)
    }

    fn parts(&self, mut lookup: Lookup, config: &TaskConfig) -> Result<Parts> {
        let spec = &self.spec;
        let mut parts = spec.control.resolve(&lookup)?;
        lookup.arms = hands::resolve(&spec.control.hands, &lookup, &parts.drives)?;
        parts.resets.splice(..0, resets::build(&spec.reset, &lookup, &parts.drives)?);
        if spec.observe.qpos {
            let columns = lookup.model.position_names(false).into_iter().zip(0..);
            parts.observations =
                vec![Observation::each("qpos", columns, |state, index: usize| state.positions()[index])];
        }
        parts.observations.extend(spec.observe.parts(spec.goal_space.as_ref(), &lookup)?);
        ensure!(
            !parts.observations.is_empty(),
            "nothing is observed. Name some joints or positions under [observe]"
        );
        if let Some(given) = &spec.success {
            lookup.success =
                Some(given.get_ref().all_hold(&lookup).context(lookup.line(given) + ", success")?);
        }
        if let Some(given) = &spec.failure {
            lookup.failure =
                Some(given.get_ref().any_holds(&lookup).context(lookup.line(given) + ", failure")?);
        }
        let columns = Vec::from_iter(parts.observations.iter().flat_map(|part| part.group.columns.clone()));
        Ok(Parts {
            goals: goals::build(&spec.goals, &spec.order, &lookup, &columns, config)?,
            noise: spec.observe.noise(&lookup, &parts.observations)?,
            rewards: rewards::build(&spec.rewards, !spec.goals.is_empty(), &lookup, config.reward)?,
            camera: spec.camera.camera(lookup.model)?,
            groups: spec.camera.groups.clone().unwrap_or(DEFAULT_GROUPS.into()),
            success: lookup.success,
            failure: lookup.failure,
            arms: lookup.arms,
            reads: lookup.reads.get(),
            ..parts
        })
    }
}
