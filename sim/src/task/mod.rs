//! A task of any origin, as the maker of its environments.

mod bare;
mod checkup;
mod config;
mod drive;
mod episode;
pub mod parts;
mod recorded;
mod scene;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

pub use bare::BarePhysics;
pub use checkup::Checkup;
pub use config::{Physics, RewardKind, TaskConfig};
pub use recorded::Relabelled;
pub use scene::{Expert, GOALS, Looks, Parts};

use crate::catalogue::Origin;
use crate::environment::{Capabilities, Environment, Placement, Spec, Split};
use crate::hands::Hands;
use crate::mujoco::{Model, Simulation};
use crate::outside::{Adapter, Maker};
use crate::render::Renderer;
use crate::task_file::TaskFile;
use crate::tasks::Build;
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
        let for_gym = [
            ("arguments", !config.arguments.is_empty()),
            ("rate_hz", config.rate_hz.is_some()),
            ("success_key", config.success_key.is_some()),
            ("success_at", config.success_at.is_some()),
            ("score", config.score.is_some()),
            ("goal_key", config.goal_key.is_some()),
        ];
        if let Some((key, _)) =
            for_gym.iter().find(|(_, is_set)| *is_set && !matches!(origin, Origin::Gym(_)))
        {
            bail!("task.{key} is for gym:ID tasks, and {} takes none. Leave it out", config.name);
        }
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
            Origin::BuiltIn(entry) => match &entry.build {
                Build::Code(code) => scene(
                    Source::BuiltIn(entry.name, code),
                    Model::from_xml(&(code.model)(config.physics, Looks::Dropped))?,
                )?,
                Build::File(text, package) => TaskFile::packaged(entry.name, text, package, config.physics)
                    .and_then(|(file, model)| scene(Source::File(Box::new(file)), model))
                    .with_context(|| format!("cannot use {}", entry.name))?,
            },
            Origin::File(path) => TaskFile::open(path, config.physics)
                .and_then(|(file, model)| scene(Source::File(Box::new(file)), model))
                .with_context(|| format!("cannot use the task in {}", path.display()))?,
            Origin::Gym(id) => outside(crate::gym::open(id, config)?),
            Origin::Added(added) => outside((added.spec.clone(), added.maker.clone())),
        };
        let task = Self { config: config.clone(), world };
        ensure!(
            config.goals.is_empty() || task.has_goals(),
            "{} has no goals for task.goals to choose from. Leave it out",
            config.name
        );
        if config.camera.is_some() {
            task.renderer()?;
        }
        Ok(Arc::new(task))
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

    pub fn can(&self) -> Capabilities {
        self.spec().can
    }

    pub fn has_goals(&self) -> bool {
        self.scene().is_ok_and(|scene| !scene.parts.goals.is_empty())
    }

    /// In their order.
    pub fn goal_names(&self) -> Vec<String> {
        self.scene()
            .map_or(Vec::new(), |scene| scene.parts.goals.iter().map(|goal| goal.name.clone()).collect())
    }

    /// The name and weight of each term of the reward, where those are known.
    pub fn reward_terms(&self) -> Vec<(&str, f64)> {
        self.scene().map_or(Vec::new(), |scene| scene.reward_terms())
    }

    /// Where to get demonstrations for it, if its file says.
    pub fn demonstration_source(&self) -> Option<&str> {
        match &self.scene().ok()?.source {
            Source::File(file) => file.sheet.demonstrations.source.as_deref(),
            Source::BuiltIn(..) => None,
        }
    }

    /// The model as MJCF.
    pub fn xml(&self) -> Result<String> {
        self.scene()?.xml()
    }

    /// Those that a task file's model was read from.
    pub fn model_files(&self) -> Vec<PathBuf> {
        match self.scene().map(|scene| &scene.source) {
            Ok(Source::File(file)) => file.files.contents.keys().map(PathBuf::from).collect(),
            _ => Vec::new(),
        }
    }

    /// A task file with all that its model reads, as one archive. `None` for any other task.
    pub fn archive(&self) -> Result<Option<Vec<u8>>> {
        match self.scene().map(|scene| &scene.source) {
            Ok(Source::File(file)) if matches!(Origin::of(&self.config.name)?, Origin::File(_)) => {
                file.to_archive().map(Some)
            }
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
        self.scene()?.renderer(self.config.camera.as_deref())
    }

    /// The time, positions and velocities in a snapshot's state, as robosuite stores them.
    pub fn flat_state<'a>(&self, state: &'a [f64]) -> &'a [f64] {
        self.scene().map_or(state, |scene| &state[..scene.model.flat_state_size()])
    }
}
