//! Turns `task.*` settings into a [`Task`], whether they name a built-in task, a file or another simulator.

mod archives;
pub mod bare_physics;
pub mod builtin;
pub mod checkup;
mod data;
pub mod file;
mod goals;
pub mod origin;
pub mod recorded;
mod set;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, bail, ensure};

use crate::config::{RewardKind, Simulator, TaskConfig};
use crate::environment::{Capabilities, Environment, ImageSpec, Placement, Spec};
use crate::external::{BackendFactory, ExternalEnv, Scoring};
use crate::gym::OgBench;
use crate::kinematics::Hands;
use crate::mujoco::Simulation;
use crate::render::Renderer;
use crate::render::cameras::Cameras;
use crate::scene::{Drive, MujocoEnv, Scene, Source};
use builtin::{Build, TaskEntry};
use file::TaskFile;
use origin::Origin;

/// Makes the environments of one task. Only [`Task::new`] asks where the task comes from.
pub struct Task {
    config: TaskConfig,
    spec: Arc<Spec>,
    new_environment: Box<dyn Fn() -> Result<Box<dyn Environment>> + Send + Sync>,
    /// Another simulator has no scene, since only its resets and steps are known.
    scene: Option<Arc<Scene>>,
    /// This scene's hands are the task's. A set has no one scene, and takes those of its first task.
    with_hands: Option<Arc<Scene>>,
    file: Option<TaskFile>,
    renderer: OnceLock<Renderer>,
}

impl Task {
    pub fn new(config: &TaskConfig) -> Result<Arc<Self>> {
        let origin = Origin::of(&config.name)?;
        check_settings_apply(config, &origin)?;
        let name = origin.short_name();
        let from_file = |file: TaskFile| Ok(Self::from_scene(file.scene(&name, config)?, Some(file), config));
        let task = match &origin {
            Origin::BuiltIn(entry) => match &entry.build {
                Build::Code(code) => Self::from_scene(code.scene(name, config)?, None, config),
                Build::File(text, package) => TaskFile::packaged(text, package)
                    .and_then(from_file)
                    .with_context(|| format!("cannot use {name}"))?,
            },
            Origin::File(path) => TaskFile::open(path)
                .and_then(from_file)
                .with_context(|| format!("cannot use the task in {}", path.display()))?,
            Origin::Gym(id) => {
                let (spec, factory) = crate::gym::open(id, config)?;
                Self::from_backend(spec, factory, config)
            }
            Origin::Data(_) => Self::of(config, Arc::new(data::spec(origin.name(), config)?), || {
                bail!(
                    "a data set alone has no environment to act in. Name one with task.name=gym:ID, or run the policy \
                     by `zpolicy serve` or `zpolicy export`"
                )
            }),
            Origin::Added(added) => {
                let mut spec = added.spec.clone();
                spec.instruct(config, &[])?;
                Self::from_backend(spec, added.factory.clone(), config)
            }
        };
        ensure!(
            config.goals.is_empty() || task.has_goals(),
            "{} has no goals for task.goals to choose from. Leave it out",
            config.name
        );
        for (key, is_set) in [("blank", config.blank), ("crop", !config.crop.is_empty())] {
            ensure!(
                !is_set || !task.images().is_empty() && !matches!(origin, Origin::Added(_)),
                "task.{key} has no picture to {key}. Set task.cameras, or leave it out"
            );
        }
        if config.camera.is_some() {
            task.renderer()?;
        }
        for (key, is_set) in
            [("shortened", config.shortened > 0.0), ("one_hot", config.one_hot), ("shuffle", config.shuffle)]
        {
            ensure!(
                !is_set || task.orders().is_some(),
                "task.{key} is for orders of goals in task.set, and there are none. Leave it out"
            );
        }
        let is_set = !config.set.is_empty() || !config.held_out.is_empty();
        ensure!(
            task.can().is_simulated() || !is_set && config.worlds.is_none(),
            "{} is no simulator, so it is in no task.set and has no task.worlds. Leave them out",
            config.name
        );
        ensure!(
            is_set || config.evaluate_on.is_none(),
            "task.evaluate_on chooses within task.set, which is empty. Leave it out"
        );
        ensure!(
            !is_set || !task.has_goals() || task.orders().is_some(),
            "task.held_out leaves nothing to train on. Add to task.set"
        );
        Ok(Arc::new(if is_set && !task.has_goals() { task.with_others()? } else { task }))
    }

    /// Returns a task that has no scene.
    fn of(
        config: &TaskConfig,
        spec: Arc<Spec>,
        new_environment: impl Fn() -> Result<Box<dyn Environment>> + Send + Sync + 'static,
    ) -> Self {
        Self {
            config: config.clone(),
            spec,
            new_environment: Box::new(new_environment),
            scene: None,
            with_hands: None,
            file: None,
            renderer: OnceLock::new(),
        }
    }

    fn from_scene(scene: Scene, file: Option<TaskFile>, config: &TaskConfig) -> Self {
        let scene = Arc::new(scene);
        Self {
            scene: Some(scene.clone()),
            with_hands: (!scene.parts.arms.is_empty()).then(|| scene.clone()),
            file,
            ..Self::of(config, scene.spec.clone(), move || {
                Ok(Box::new(MujocoEnv::new(scene.clone())?.on_warp()))
            })
        }
    }

    fn from_backend(mut spec: Spec, factory: BackendFactory, config: &TaskConfig) -> Self {
        let is_sparse = config.reward == RewardKind::Sparse;
        // A success that stays is paid once, since nothing after it counts.
        let ends_on_success = config.end_on_success || is_sparse && spec.success_stays;
        let scoring = Scoring { is_sparse, ends_on_success };
        spec.goal_test.iter_mut().for_each(|test| test.ends |= ends_on_success);
        spec.horizon = config.horizon.unwrap_or(spec.horizon);
        let spec = Arc::new(spec);
        Self::of(config, spec.clone(), move || {
            spec.check_bounded()?;
            Ok(Box::new(ExternalEnv::new(spec.clone(), factory()?, scoring)))
        })
    }

    pub fn environment(&self) -> Result<Box<dyn Environment>> {
        (self.new_environment)()
    }

    /// Fails if MuJoCo Warp is to step the model and cannot load it.
    pub fn check_simulator(&self) -> Result<()> {
        self.scene.iter().flat_map(|scene| &scene.warp).try_for_each(|warp| warp.start().map(drop))
    }

    /// Returns the version of each package that steps it, or a hash of it if it is the user's own.
    pub fn software(&self) -> BTreeMap<String, String> {
        let mut software = self.spec.software.clone();
        if let Some(scene) = &self.scene {
            software.insert("mujoco".into(), crate::MUJOCO_VERSION.into());
            software.extend(scene.warp.iter().flat_map(|warp| warp.software()));
        }
        software
    }

    pub fn spec(&self) -> &Spec {
        &self.spec
    }

    pub fn images(&self) -> &[ImageSpec] {
        &self.spec.images
    }

    pub fn config(&self) -> &TaskConfig {
        &self.config
    }

    fn scene(&self) -> Result<&Arc<Scene>> {
        self.scene.as_ref().with_context(|| {
            if self.spec.members.is_set() {
                return "a set of tasks has no one model to export or state to copy. Leave task.set out".to_owned();
            }
            format!(
                "{} runs outside zpolicy's MuJoCo, so it has no model to export, no state to copy and no task.camera. \
                 Those need a built-in task or a task file",
                self.spec.name
            )
        })
    }

    /// Fails, saying why, unless its state can be copied.
    pub fn check_has_model(&self) -> Result<()> {
        self.scene().map(drop)
    }

    pub fn check_can_render(&self) -> Result<()> {
        ensure!(
            !self.can().only_lockstep,
            "the worlds of {} cannot be filmed. If it also runs as a single environment, film or record it with task.worlds=none",
            self.spec.name
        );
        ensure!(
            self.can().is_simulated(),
            "{} is no simulator, so its episodes cannot be filmed",
            self.spec.name
        );
        ensure!(
            self.can().render,
            "{} cannot be filmed, since it does not draw itself. A Gymnasium environment does if it lists \
             rgb_array in metadata[\"render_modes\"], and its render returns the picture",
            self.spec.name
        );
        Ok(())
    }

    pub fn can(&self) -> Capabilities {
        self.spec.can
    }

    /// Tells whether it has a notion of success. Another simulator shows that only by running an episode,
    /// which also fails if `task.success_key` or `task.score` names what it does not report.
    pub fn has_success(&self) -> Result<bool> {
        if let Some(scene) = &self.scene {
            return Ok(scene.parts.success.is_some() || self.has_goals());
        }
        if !self.can().is_simulated() {
            // On a real robot, a person tells it if the environment does not.
            return Ok(self.can().real);
        }
        let mut environment = self.environment()?;
        let action = vec![0.0; self.spec.actions.len()];
        environment.reset(Placement::val(0))?;
        loop {
            let step = environment.step(&action)?;
            if step.end.is_some() {
                return Ok(!step.is_unjudged);
            }
        }
    }

    /// Lists the name and weight of each reward term. Another simulator's terms are unknown.
    pub fn reward_terms(&self) -> Vec<(&str, f64)> {
        self.scene.iter().flat_map(|scene| scene.parts.reward_terms()).collect()
    }

    /// Tells where to get demonstrations, if the task file says.
    pub fn demonstration_source(&self) -> Option<&str> {
        self.file.as_ref()?.spec.demonstrations.source.as_deref()
    }

    /// Returns the files to read for the user's `paths`, and then one of this many episodes of its oracles' play, if it
    /// has any. It stops if `go_on` fails.
    pub fn demonstration_files(
        &self,
        paths: &[PathBuf],
        episodes: usize,
        go_on: &dyn Fn() -> Result<()>,
    ) -> Result<Vec<PathBuf>> {
        let Some(ogbench) = OgBench::named(&self.spec.name) else { return Ok(paths.to_vec()) };
        let timeout = self.config.timeout;
        let play =
            (self.can().play && episodes > 0).then(|| ogbench.play(episodes, timeout, go_on)).transpose()?;
        paths.iter().chain(&play).map(|path| ogbench.rewarded(path, timeout)).collect()
    }

    /// Returns the model as MJCF.
    pub fn xml(&self) -> Result<String> {
        let Source { files, patch, .. } = &self.scene()?.source;
        Ok(if self.file.is_some() {
            files.flatten(patch)?.1
        } else {
            String::from_utf8(files.patched(patch)?)?
        })
    }

    /// Lists the files that a task file's model was read from.
    pub fn model_files(&self) -> Vec<PathBuf> {
        self.file.iter().flat_map(|file| file.files.contents.keys()).map(PathBuf::from).collect()
    }

    /// Packs a user's task file with all that its model reads. Any other task gives `None`.
    pub fn archive(&self) -> Result<Option<Vec<u8>>> {
        self.file.as_ref().map_or(Ok(None), |file| file.to_archive())
    }

    pub fn has_hands(&self) -> bool {
        self.with_hands.is_some()
    }

    pub fn hands(&self) -> Result<Hands> {
        let Some(scene) = &self.with_hands else {
            let fix = if self.file.is_some() {
                "Name one under [control.hands]"
            } else {
                "Use a built-in robot or a task file"
            };
            bail!("hand poses and multiplying need a hand, and {} has none. {fix}", self.spec.name)
        };
        let mut scratch = Simulation::new(&scene.model)?;
        let mut rng = Placement::val(0).rng();
        scene.parts.resets.iter().for_each(|reset| reset(&mut scratch, &mut rng));
        Hands::new(scratch, &scene.parts.arms, &scene.spec)
    }

    /// Names the positions that follow the time in a snapshot's state. A joint with no name is called by its
    /// number, as in recordings, unless it is observed.
    pub fn position_names(&self) -> Vec<String> {
        let Some(Scene { model, .. }) = self.scene.as_deref() else { return Vec::new() };
        model
            .position_names(false)
            .into_iter()
            .zip(model.position_names(true))
            .map(|(own, numbered)| if self.spec.position_column(&own).is_some() { own } else { numbered })
            .collect()
    }

    /// Flags each of [`Self::position_names`] that is the robot's: a driven joint's, or of a part that one carries.
    pub fn robot_positions(&self) -> Vec<bool> {
        let Some(Scene { model, parts, .. }) = self.scene.as_deref() else { return Vec::new() };
        let mut flags = vec![false; model.position_names(false).len()];
        for driven in parts.drives.iter().filter_map(Drive::joint) {
            for joint in model.joints_under(driven.body) {
                flags[joint.position] = joint.is_scalar();
            }
        }
        flags
    }

    /// Tells whether its images can be drawn from its states.
    pub fn has_cameras(&self) -> bool {
        self.scene.as_ref().is_some_and(|scene| scene.rig.is_some())
    }

    pub fn cameras(&self) -> Result<Cameras> {
        Cameras::new(self.scene()?.rig.as_ref().context("the task observes no camera. Set task.cameras")?)
    }

    pub fn renderer(&self) -> Result<&Renderer> {
        if let Some(renderer) = self.renderer.get() {
            return Ok(renderer);
        }
        self.new_renderer().map(|renderer| self.renderer.get_or_init(|| renderer))
    }

    pub fn new_renderer(&self) -> Result<Renderer> {
        self.scene()?.renderer(self.config.camera.as_deref())
    }

    /// Counts the time, positions and velocities that begin a snapshot's state, and that robosuite stores.
    pub fn flat_state_size(&self) -> usize {
        self.scene.as_ref().map_or(0, |scene| scene.model.flat_state_size())
    }
}

/// Refuses the settings that a task of this origin would ignore.
fn check_settings_apply(config: &TaskConfig, origin: &Origin) -> Result<()> {
    let name = &config.name;
    let is_data = matches!(origin, Origin::Data(_));
    ensure!(
        is_data || config.observations.is_empty(),
        "task.observations is for a data set alone, and {name} has its own. Leave it out"
    );
    let for_gym = [
        ("arguments", config.arguments.is_empty()),
        ("action_limits", config.action_limits.is_empty() || is_data),
        ("rate_hz", config.rate_hz.is_none() || is_data),
        ("success_key", config.success_key.is_none()),
        ("success_at", config.success_at.is_none()),
        ("score", config.score.is_none()),
        ("goal_key", config.goal_key.is_none()),
        ("state_key", config.state_key.is_none()),
    ];
    for (key, is_unset) in for_gym {
        ensure!(
            is_unset || matches!(origin, Origin::Gym(_)),
            "task.{key} is for gym:ID tasks, and {name} takes none. Leave it out"
        );
    }
    ensure!(
        config.env_args.is_none() || name.starts_with(crate::gym::ROBOSUITE),
        "task.env_args is for gym:robosuite/NAME, and not {name}. Set task.env_args=none"
    );
    if config.simulator == Simulator::Warp {
        ensure!(
            matches!(origin, Origin::File(_) | Origin::BuiltIn(TaskEntry { build: Build::File(..), .. })),
            "MuJoCo Warp steps kitchen and task files of position targets, and not {name}. Leave task.simulator out"
        );
        ensure!(config.delay == 0, "MuJoCo Warp cannot hold the robot for task.delay. Leave one out");
    }
    if let Origin::Added(_) = origin {
        ensure!(config.cameras.is_empty(), "{name} declares its own images. Leave task.cameras out");
    }
    if let Origin::Added(_) | Origin::Gym(_) | Origin::Data(_) = origin {
        ensure!(
            config.delay == 0,
            "task.delay is for built-in tasks and task files, and {name} is neither. Leave it out"
        );
        ensure!(
            config.weights.is_empty(),
            "the reward of {name} has no terms for task.weights. Leave it out"
        );
    }
    Ok(())
}
