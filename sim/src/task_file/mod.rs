//! A user's own task: a TOML file that chooses parts for an MJCF model.

mod archive;
mod control;
mod goals;
mod lookup;
mod measures;
mod resets;
mod sheet;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use glam::{DQuat, DVec3};
use toml::de::DeTable;

use crate::catalogue::Origin;
use crate::mujoco::{Model, ModelFiles, Simulation};
use crate::package::Package;
use crate::render::Camera;
use crate::task::parts::Observation;
use crate::task::{Parts, Physics, TaskConfig};
use lookup::Lookup;
use sheet::{Number, Placing, Sheet, Span};

const MAX_BYTES: u64 = 1 << 20;

pub struct TaskFile {
    pub name: String,
    pub sheet: Sheet,
    pub files: Arc<ModelFiles>,
    text: String,
    /// Of the archive that it came from, which a copy keeps.
    format: u32,
}

fn is_archive(path: &Path) -> bool {
    path.extension().is_some_and(|kind| kind.eq_ignore_ascii_case("zip"))
}

fn read_text(path: &Path) -> Result<String> {
    let facts = std::fs::metadata(path).context("cannot find it. Check the path")?;
    ensure!(
        facts.is_file() && facts.len() <= MAX_BYTES,
        "it is not a file of up to 1 MiB. Give the task's TOML file"
    );
    Ok(zpolicy_files::decode(&std::fs::read(path)?)?.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Tells a task file from a file of settings, by the model that it names.
pub fn is_task_file(path: &Path) -> bool {
    let names_model = |text: String| DeTable::parse_recoverable(&text).0.get_ref().contains_key("model");
    path.is_file() && (is_archive(path) || read_text(path).is_ok_and(names_model))
}

/// The text that holds a task's `[settings]`. An archive's were stored with its run.
pub fn settings_text(path: &Path) -> Result<String> {
    if is_archive(path) { Ok(String::new()) } else { read_text(path) }
}

impl TaskFile {
    pub fn open(path: &Path, physics: Physics) -> Result<(Self, Arc<Model>)> {
        let name = Origin::File(path).short_name();
        if is_archive(path) {
            let (text, files, format) = archive::read(path)?;
            let mut sheet = Sheet::parse(&text)?;
            if format < 2 {
                sheet.control.list_actuators();
            }
            let model = files.compile(sheet.patch(physics))?;
            return Ok((Self { name, sheet, files: Arc::new(files), text, format }, model));
        }
        let text = read_text(path)?;
        let sheet = Sheet::parse(&text)?;
        let main = path.with_file_name(&sheet.model);
        let (files, model) =
            ModelFiles::read(&main).with_context(|| format!("its model, {}", main.display()))?;
        let model = match sheet.patch(physics) {
            "" => model,
            patch => files.compile(patch).context("its `fast`")?,
        };
        Ok((Self { name, sheet, files: Arc::new(files), text, format: archive::VERSION }, model))
    }

    /// A built-in one. Its model steps without the shapes and textures that only show.
    pub fn packaged(
        name: &str,
        text: &str,
        package: &Package,
        physics: Physics,
    ) -> Result<(Self, Arc<Model>)> {
        let sheet = Sheet::parse(text)?;
        let files = package.open(&sheet.model)?;
        let model = files.compile(&format!(r#"{}<compiler discardvisual="true"/>"#, sheet.patch(physics)))?;
        Ok((
            Self { name: name.to_owned(), sheet, files, text: text.to_owned(), format: archive::VERSION },
            model,
        ))
    }

    pub fn to_archive(&self) -> Result<Vec<u8>> {
        archive::write(&self.text, &self.files.anonymous(), self.format)
    }

    pub fn parts(&self, model: &Model, config: &TaskConfig) -> Result<Parts> {
        let (sheet, lookup) = (&self.sheet, &Lookup { model, text: &self.text });
        let controlled = sheet.control.resolve(lookup)?;
        let mut resets = resets::build(&sheet.reset, lookup, &controlled.drives)?;
        resets.push(controlled.relax);
        let whole_state = |simulation: &Simulation, out: &mut Vec<f32>| {
            out.extend(simulation.positions().iter().map(|&position| position as f32));
        };
        let mut observations = match sheet.observe.qpos {
            true => vec![Observation::new("qpos", &model.position_names(), Box::new(whole_state))],
            false => controlled.observations,
        };
        observations.extend(self.observations(lookup)?);
        ensure!(
            !observations.is_empty(),
            "nothing is observed. Name some joints or positions under [observe]"
        );
        let columns: Vec<_> = observations.iter().flat_map(|part| &part.group.columns).collect();
        Ok(Parts {
            goals: goals::build(sheet, lookup, &columns, &config.goals)?,
            noise: self.noise(lookup, &observations)?,
            drives: controlled.drives,
            arms: Vec::new(),
            resets,
            observations,
            rewards: measures::rewards(sheet, lookup, config.reward)?,
            success: sheet.success.as_ref().map(|_| measures::success(sheet, lookup)).transpose()?,
            skill_cost: 0.0,
            expert: None,
            camera: self.camera(model)?,
        })
    }

    /// What `[reset]` draws at random and no observation shows, even if it is moved far.
    pub fn unobserved(
        &self,
        simulation: &mut Simulation,
        observe: impl Fn(&Simulation) -> Vec<f32>,
    ) -> Result<Vec<String>> {
        let (model, start, mut names) = (simulation.model().clone(), simulation.state(), Vec::new());
        let lookup = Lookup { model: &model, text: &self.text };
        let mut shows = |change: &dyn Fn(&mut Simulation)| {
            simulation.set_state(&start)?;
            simulation.refresh()?;
            let before = observe(simulation);
            change(simulation);
            simulation.refresh()?;
            anyhow::Ok(observe(simulation) != before)
        };
        let is_drawn = |span: &Span| span.0[0] < span.0[1];
        for (name, _) in self.sheet.reset.joints.iter().filter(|(_, span)| is_drawn(span)) {
            let position = lookup.joint(name)?.position;
            names.extend(
                (!shows(&|state| state.positions_mut()[position] += 0.1)?).then(|| name.get_ref().clone()),
            );
        }
        for (name, &Placing { x, y, z, yaw }) in &self.sheet.reset.bodies {
            let (body, [x, y, z, yaw]) = (
                lookup.body(name)?,
                [x, y, z, yaw].map(|span| 0.1 * f64::from(span.as_ref().is_some_and(is_drawn))),
            );
            let nudge = |state: &mut Simulation| {
                let turn = DQuat::from_rotation_z(yaw) * state.body_orientation(body);
                state.place(body, state.body_position(body) + DVec3::new(x, y, z), turn);
            };
            names.extend((x + y + z + yaw > 0.0 && !shows(&nudge)?).then(|| name.get_ref().clone()));
        }
        Ok(names)
    }

    fn observations(&self, lookup: &Lookup) -> Result<Vec<Observation>> {
        let (chosen, mut parts) = (&self.sheet.observe, Vec::new());
        let joints = chosen.joints.iter().map(|name| lookup.joint(name).map(|_| name.get_ref().clone()));
        parts.extend(control::observe_joints("other", lookup.model, &joints.collect::<Result<Vec<_>>>()?)?);
        for name in &chosen.positions {
            let point = lookup.point(name)?;
            parts.push(Observation::vector(&format!("{}_pos", name.get_ref()), move |state| point.at(state)));
        }
        for name in &chosen.orientations {
            parts.push(Observation::orientation(&format!("{}_quat", name.get_ref()), lookup.body(name)?));
        }
        for [from, to] in &chosen.offsets {
            let (name, from, to) =
                (format!("{}_to_{}", from.get_ref(), to.get_ref()), lookup.point(from)?, lookup.point(to)?);
            parts.push(Observation::vector(&name, move |state| to.at(state) - from.at(state)));
        }
        for (index, part) in parts.iter().enumerate() {
            let name = &part.group.name;
            ensure!(
                parts[..index].iter().all(|other| other.group.name != *name),
                "{name} is observed twice. Remove one"
            );
        }
        Ok(parts)
    }

    fn noise(&self, lookup: &Lookup, parts: &[Observation]) -> Result<Vec<f32>> {
        let mut widths: Vec<_> = parts.iter().map(|part| vec![0.0; part.group.columns.len()]).collect();
        for (name, given) in &self.sheet.observe.noise {
            let key = format!("{}: observe.noise.{}", lookup.line(name), name.get_ref());
            let Some(index) = parts.iter().position(|part| part.group.name == *name.get_ref()) else {
                let groups: Vec<_> = parts.iter().map(|part| &*part.group.name).collect();
                bail!("{key} names nothing that is observed. The groups are {}", groups.join(", "));
            };
            widths[index] = control::one_each(given, widths[index].len(), &key)?;
            ensure!(widths[index].iter().all(|width| *width >= 0.0), "{key} is a half width. Give 0 or more");
        }
        let widths = widths.concat().into_iter().map(|width| width as f32);
        Ok(if self.sheet.observe.noise.is_empty() { Vec::new() } else { widths.collect() })
    }

    fn camera(&self, model: &Model) -> Result<Camera> {
        let (view, (centre, size)) = (&self.sheet.camera, model.bounds());
        let point = |numbers: [Number; 3]| DVec3::from(numbers.map(|number| number.0));
        let target = view.target.map_or(centre, point);
        let eye = view.eye.map_or(target + size * DVec3::new(1.4, -1.1, 0.9), point);
        ensure!(
            (eye - target).truncate().length() > 0.0,
            "camera.eye is straight over its target. Move it aside"
        );
        let field_of_view = view.field_of_view.map_or(0.6, |angle| angle.0);
        ensure!((0.01..=3.0).contains(&field_of_view), "camera.field_of_view must be from 0.01 to 3 radians");
        Ok(Camera { eye, target, field_of_view })
    }
}
