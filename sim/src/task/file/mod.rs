//! A user's own task: a TOML file that chooses parts for an MJCF model.

mod archive;
mod cache;
mod control;
mod draft;
mod goal_space;
mod goals;
mod hands;
mod lookup;
mod observe;
mod placing;
mod resets;
mod rewards;
mod spec;
mod unobserved;
mod urdf;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use glam::DVec3;
use toml::de::{DeTable, DeValue};

use crate::config::{Physics, TaskConfig};
use crate::environment::{Capabilities, GoalTest, Spec};
use crate::mujoco::{Model, ModelFiles, Simulation};
use crate::package::Package;
use crate::render::Camera;
use crate::scene::SceneSource;
use crate::scene::parts::{Observation, Parts, Reads};
pub use draft::draft_task;
use lookup::Lookup;
use spec::{TaskSpec, vector};

const MAX_BYTES: u64 = 1 << 20;

pub struct TaskFile {
    pub spec: TaskSpec,
    pub files: Arc<ModelFiles>,
    text: String,
    /// A copy keeps the format of the archive that it came from. A built-in task is never archived.
    archive_format: Option<u32>,
}

impl TaskFile {
    pub fn success_in_words(&self) -> Option<String> {
        self.spec.success.as_ref().map(|conditions| rewards::in_words(conditions.get_ref(), "and"))
    }

    pub fn failure_in_words(&self) -> Option<String> {
        self.spec.failure.as_ref().map(|conditions| rewards::in_words(conditions.get_ref(), "or"))
    }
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
    paths.sort_by_key(|(span, _)| span.start);
    let mut text = text.to_owned();
    for (span, name) in paths.into_iter().rev() {
        text.replace_range(span, &serde_json::to_string(name)?);
    }
    Ok(text)
}

impl TaskFile {
    pub fn open(path: &Path, physics: Physics) -> Result<(Self, Arc<Model>)> {
        if is_archive(path) {
            let (text, files, format) = archive::read(path)?;
            let mut spec = TaskSpec::parse(&text)?;
            let files = Arc::new(files);
            if format < 2 {
                spec.control.list_actuators();
            }
            let model = cache::compile(&files, spec.patch(physics))?;
            return Self { spec, files, text, archive_format: Some(format) }.with_model(model);
        }
        let text = read_toml(path)?;
        let spec = TaskSpec::parse(&text)?;
        let main = path.with_file_name(&spec.model);
        let files = cache::read(&main).with_context(|| format!("its model, {}", main.display()))?;
        let model = cache::compile(&files, spec.patch(physics)).context("its `fast`")?;
        Self { spec, files, text, archive_format: Some(archive::VERSION) }.with_model(model)
    }

    fn with_model(self, compiled: Arc<Model>) -> Result<(Self, Arc<Model>)> {
        let model = placing::varying(compiled, &self.spec.reset, &self.text)?;
        Ok((self, model))
    }

    /// Opens a built-in task file.
    pub fn packaged(text: &str, package: &Package, physics: Physics) -> Result<(Self, Arc<Model>)> {
        let spec = TaskSpec::parse(text)?;
        let files = package.open(&spec.model)?;
        let file = Self { spec, files, text: text.to_owned(), archive_format: None };
        let model = cache::compile(&file.files, &file.patch(physics))?;
        file.with_model(model)
    }

    /// Returns the MJCF that the stepped model adds to its files. A built-in one drops visual geoms and
    /// textures, to step faster.
    pub fn patch(&self, physics: Physics) -> String {
        let stripping =
            if self.archive_format.is_none() { r#"<compiler discardvisual="true"/>"# } else { "" };
        format!("{}{stripping}", self.spec.patch(physics))
    }

    /// Reports the turns under `[reset]` that look like degrees.
    pub fn turns_past_a_circle(&self) -> Vec<String> {
        let turns = self.spec.reset.bodies.iter().flat_map(|(name, placing)| {
            placing
                .coordinates()
                .into_iter()
                .skip(3)
                .filter_map(move |(key, span)| Some((name, key, span?.0)))
        });
        let wide = turns.filter(|(.., ends)| ends.iter().any(|end| end.abs() > 6.5));
        wide.map(|(name, key, _)| format!("the {key} of {name} goes past a full turn. Give it in radians"))
            .collect()
    }

    pub fn to_archive(&self) -> Result<Option<Vec<u8>>> {
        let write = |format| archive::write(&without_folders(&self.text)?, &self.files.anonymous()?, format);
        self.archive_format.map(write).transpose()
    }

    fn camera(&self, model: &Model) -> Result<Camera> {
        let view = &self.spec.camera;
        let (centre, size) = model.bounds();
        let target = view.target.map_or(centre, vector);
        let eye = view.eye.map_or(target + size * DVec3::new(1.4, -1.1, 0.9), vector);
        ensure!(
            (eye - target).truncate().length() > 0.0,
            "camera.eye is straight over its target. Move it aside"
        );
        let field_of_view = view.field_of_view.map_or(0.6, |angle| angle.0);
        ensure!((0.01..=3.0).contains(&field_of_view), "camera.field_of_view must be from 0.01 to 3 radians");
        Ok(Camera { eye, target, field_of_view })
    }
}

impl SceneSource for TaskFile {
    fn base_spec(&self) -> Spec {
        let TaskSpec { rate_hz, horizon, ref demonstrations, .. } = self.spec;
        let fast_physics = !self.spec.patch(Physics::Fast).is_empty();
        let can = Capabilities { fast_physics, ..Capabilities::default() };
        let goal_test = self
            .spec
            .goal_space
            .as_ref()
            .map(|points| GoalTest { within: points.within.0 as f32, ends: false });
        Spec { rate_hz, horizon, goal_test, layouts: demonstrations.layouts.clone(), can, ..Spec::default() }
    }

    fn parts(&self, model: &Arc<Model>, config: &TaskConfig) -> Result<Parts> {
        let spec = &self.spec;
        let mut lookup = Lookup::new(model, &self.text);
        let controlled = spec.control.resolve(&lookup)?;
        lookup.arms = hands::resolve(&spec.control, model, &lookup, &controlled.drives)?;
        let lookup = &lookup;
        if spec.control.has_grippers() {
            lookup.needs(Reads::Frames);
        }
        let mut resets = resets::build(&spec.reset, lookup, &controlled.drives)?;
        resets.push(placing::build(&spec.reset, model, lookup, &resets)?);
        resets.push(controlled.settle);
        let whole_state = |simulation: &Simulation, out: &mut Vec<f32>| {
            out.extend(simulation.positions().iter().map(|&position| position as f32));
        };
        let mut observations = match spec.observe.qpos {
            true => vec![Observation::new("qpos", &model.position_names(), Box::new(whole_state))],
            false => controlled.observations,
        };
        observations.extend(spec.observe.parts(lookup)?);
        if let Some(points) = &spec.goal_space {
            observations.extend(points.observations(&spec.observe, lookup)?);
        }
        ensure!(
            !observations.is_empty(),
            "nothing is observed. Name some joints or positions under [observe]"
        );
        let columns: Vec<_> = observations.iter().flat_map(|part| &part.group.columns).collect();
        Ok(Parts {
            goals: goals::build(spec, lookup, &columns, config)?,
            noise: spec.observe.noise(lookup, &observations)?,
            drives: controlled.drives,
            resets,
            observations,
            rewards: rewards::rewards(spec, lookup, config.reward)?,
            success: spec.success.as_ref().map(|_| rewards::success(spec, lookup)).transpose()?,
            camera: self.camera(model)?,
            failure: spec.failure.as_ref().map(|_| rewards::failure(spec, lookup)).transpose()?,
            arms: lookup.arms.clone(),
            reads: lookup.reads(),
            ..Parts::default()
        })
    }

    fn xml(&self, physics: Physics) -> Result<String> {
        self.files.flattened(self.spec.patch(physics))
    }

    fn visual_model(&self, physics: Physics) -> Result<(Arc<Model>, [u8; 6])> {
        let compiled = cache::compile(&self.files, self.spec.patch(physics))?;
        Ok((placing::varying(compiled, &self.spec.reset, &self.text)?, self.spec.camera.shown_groups()))
    }

    fn instability_hint(&self, physics: Physics) -> &'static str {
        match self.spec.patch(physics) {
            "" => "try a shorter timestep, integrator=\"implicitfast\" or lower gains in the model",
            _ => "try task.physics=exact",
        }
    }
}
