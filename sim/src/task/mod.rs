//! A task of any origin, as the maker of its environments.

mod bare;
mod checkup;
mod config;
mod drive;
mod episode;
pub mod parts;
mod scene;

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

pub use bare::BarePhysics;
pub use checkup::Checkup;
pub use config::{Physics, RewardKind, TaskConfig};
pub use scene::{Expert, Looks, Parts};

use crate::catalogue::Origin;
use crate::environment::{Environment, Placement, Snapshot, Spec, Split};
use crate::hands::Hands;
use crate::mujoco::{Model, Simulation};
use crate::outside::{Adapter, Maker};
use crate::render::Renderer;
use crate::task_file::TaskFile;
use scene::{Scene, Source};

pub struct Task {
    config: TaskConfig,
    world: World,
}

enum World {
    Scene(Arc<Scene>),
    /// Another simulator, of which only steps and resets are known.
    Outside(Arc<Spec>, Maker),
}

impl Task {
    pub fn new(config: &TaskConfig) -> Result<Arc<Self>> {
        let origin = Origin::of(&config.name)?;
        ensure!(
            config.arguments.is_empty() || matches!(origin, Origin::Gym(_)),
            "task.arguments is for gym:ID tasks, and {} takes none. Leave it out",
            config.name
        );
        ensure!(
            config.weights.is_empty() || matches!(origin, Origin::BuiltIn(_) | Origin::File(_)),
            "the reward of {} has no terms for task.weights. Leave it out",
            config.name
        );
        let scene = |source, model| Ok(World::Scene(Arc::new(Scene::new(source, model, config)?)));
        let outside = |(spec, maker): (Spec, Maker)| {
            World::Outside(Arc::new(Spec { horizon: config.horizon.unwrap_or(spec.horizon), ..spec }), maker)
        };
        let world = match origin {
            Origin::BuiltIn(entry) => scene(
                Source::BuiltIn(entry, config.physics),
                Model::from_xml(&(entry.model)(config.physics, Looks::Dropped))?,
            )?,
            Origin::File(path) => TaskFile::open(path)
                .and_then(|(file, model)| scene(Source::File(Box::new(file)), model))
                .with_context(|| format!("cannot use the task in {}", path.display()))?,
            Origin::Gym(id) => outside(crate::gym::open(id, config)?),
            Origin::Added(added) => outside((added.spec.clone(), added.maker.clone())),
        };
        Ok(Arc::new(Self { config: config.clone(), world }))
    }

    pub fn spec(&self) -> &Spec {
        match &self.world {
            World::Scene(scene) => &scene.spec,
            World::Outside(spec, _) => spec,
        }
    }

    pub fn config(&self) -> &TaskConfig {
        &self.config
    }

    fn scene(&self) -> Result<&Arc<Scene>> {
        match &self.world {
            World::Scene(scene) => Ok(scene),
            World::Outside(spec, _) => bail!(
                "{} runs outside zpolicy's MuJoCo, so it cannot be filmed, recorded, exported or copied. \
                 Those need a built-in task or a task file",
                spec.name
            ),
        }
    }

    /// Fails, saying why, unless its state can be copied and drawn.
    pub fn check_has_model(&self) -> Result<()> {
        self.scene().map(drop)
    }

    pub fn is_outside(&self) -> bool {
        matches!(self.world, World::Outside(..))
    }

    pub fn has_expert(&self) -> bool {
        self.scene().is_ok_and(|scene| scene.parts.expert.is_some())
    }

    /// The name and weight of each term of the reward, where those are known.
    pub fn reward_terms(&self) -> Vec<(&str, f64)> {
        let terms = self.scene().into_iter().flat_map(|scene| &scene.parts.rewards);
        terms.map(|term| (term.name.as_str(), term.weight)).collect()
    }

    /// The model as MJCF.
    pub fn xml(&self) -> Result<String> {
        self.scene()?.xml()
    }

    /// A task file with all that its model reads, as one archive. `None` for any other task.
    pub fn archive(&self) -> Result<Option<Vec<u8>>> {
        match self.scene().map(|scene| &scene.source) {
            Ok(Source::File(file)) => file.to_archive().map(Some),
            _ => Ok(None),
        }
    }

    pub fn environment(&self) -> Result<Box<dyn Environment>> {
        Ok(match &self.world {
            World::Scene(scene) => Box::new(episode::Episode::new(scene.clone())?),
            World::Outside(spec, make) => {
                Box::new(Adapter::new(spec.clone(), make()?, self.config.end_on_success))
            }
        })
    }

    pub fn hands(&self) -> Result<Hands> {
        let Some(scene) = self.scene().ok().filter(|scene| !scene.parts.arms.is_empty()) else {
            bail!("hand poses and multiplying need a built-in robot, and {} is none", self.spec().name)
        };
        let mut scratch = Simulation::new(&scene.model)?;
        let mut stream = Placement { split: Split::Val, episode: 0 }.stream();
        scene.parts.resets.iter().for_each(|reset| reset(&mut scratch, &mut stream));
        Hands::new(scratch, &scene.parts.arms, &scene.spec)
    }

    /// The names of the positions that follow the time in [`Self::flat_state`].
    pub fn position_names(&self) -> Vec<String> {
        self.scene().map_or(Vec::new(), |scene| scene.model.position_names())
    }

    pub fn renderer(&self) -> Result<Renderer> {
        self.scene()?.renderer()
    }

    /// The time, positions and velocities in a snapshot's state, as robosuite stores them.
    pub fn flat_state<'a>(&self, state: &'a [f64]) -> &'a [f64] {
        self.scene().map_or(state, |scene| &state[..scene.model.flat_state_size()])
    }

    /// Each of some recorded states, whose positions are looked up by name, and whether the goal
    /// holds in it. `None` if the recording lacks one of the model's positions.
    pub fn pose_recording(
        &self,
        rows: usize,
        column: impl Fn(&str) -> Option<Vec<f64>>,
    ) -> Result<Option<Vec<(Snapshot, bool)>>> {
        let World::Scene(scene) = &self.world else { return Ok(None) };
        let names = scene.model.position_names();
        let Some(columns) = names.iter().map(|name| column(name)).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let mut simulation = Simulation::new(&scene.model)?;
        let judge = |row: usize| {
            simulation.positions_mut().iter_mut().zip(&columns).for_each(|(q, column)| *q = column[row]);
            simulation.refresh_frames();
            (Snapshot { steps: row, state: simulation.state() }, (scene.parts.success)(&simulation))
        };
        Ok(Some((0..rows).map(judge).collect()))
    }
}
