//! MuJoCo Warp, which takes the physics steps of a scene's environments, all at once, in a worker.
//!
//! Each environment keeps its own state, and sends it with its segment. Resets, rewards, observations and
//! snapshots are therefore those of native MuJoCo. `zpolicy_warp.py` describes the arrays.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};

use crate::config::TaskConfig;
use crate::environment::Diverged;
use crate::mujoco::{ModelFiles, Simulation};
use crate::scene::{Scene, Segment, Stepper};
use crate::worker::{Program, SharingWorker, WorkerFault, lock};

const PROGRAM: Program = Program {
    modules: &[["zpolicy_warp", include_str!("zpolicy_warp.py")]],
    class: "Worlds",
    package: "mujoco-warp",
};

/// Only a process's first worker says that it has no GPU.
static IS_FIRST: AtomicBool = AtomicBool::new(true);

/// The versions of the packages that every worker runs.
static SOFTWARE: OnceLock<BTreeMap<String, String>> = OnceLock::new();

/// Gathers the segments that environments announce. The first that needs its answer sends those of all.
pub struct Warp {
    recipe: Value,
    files: Arc<ModelFiles>,
    patch: String,
    timeout: f64,
    /// These are the numbers in a state, and the commands and noise of one step.
    state: usize,
    commands: usize,
    /// The worker starts when it is first needed.
    worker: Mutex<Option<SharingWorker>>,
    gathered: Mutex<(Vec<Request>, Ticket)>,
}

struct Request {
    state: Vec<f64>,
    segment: Segment,
}

/// This will hold the steps in the longest segment, and the rows [worlds × steps × (state + 1)].
type Ticket = Arc<OnceLock<Result<(usize, Vec<f32>), WorkerFault>>>;

impl Warp {
    /// `patch` is what the scene's model added to its files.
    pub fn new(
        scene: &Scene,
        files: &Arc<ModelFiles>,
        patch: &str,
        config: &TaskConfig,
    ) -> Result<Arc<Self>> {
        ensure!(
            !scene.model.varies(),
            "MuJoCo Warp's worlds share one model, and [reset] draws a scale, a mass, a friction or a fixed body's place. \
             Leave those out, or set task.simulator=mujoco"
        );
        let drives = scene.parts.drives.iter().enumerate();
        let wires = drives.map(|(action, drive)| drive.wires(action)).collect::<Option<Vec<_>>>().context(
            "MuJoCo Warp takes position targets, and these joints take speeds. Give control.target_reach \
             in the task file, or set task.simulator=mujoco",
        )?;
        let state = Simulation::new(&scene.model)?.moving_state().len();
        let actions = wires.len();
        let recipe = json!({
            "main": files.main, "wires": wires.concat(), "state": state, "actions": actions,
            "substeps": scene.substeps, "worlds": config.worlds, "threads": 1,
        });
        let files = files.clone();
        let patch = patch.to_owned();
        let timeout = config.timeout;
        let (worker, gathered) = Default::default();
        Ok(Arc::new(Self { recipe, files, patch, timeout, state, commands: 2 * actions, worker, gathered }))
    }

    /// Starts a worker, and loads the model into it.
    pub fn start(&self) -> Result<SharingWorker> {
        let mut recipe = self.recipe.clone();
        recipe["warns"] = IS_FIRST.swap(false, Ordering::Relaxed).into();
        let main = self.files.patched(&self.patch)?;
        let files = self.files.contents.iter();
        let files = files.map(|(name, bytes)| (name, if *name == self.files.main { &main } else { bytes }));
        let (sizes, contents): (Vec<_>, Vec<_>) =
            files.map(|(name, bytes)| (json!([name, bytes.len()]), &bytes[..])).unzip();
        let loaded = SharingWorker::start(&PROGRAM, &recipe, self.timeout).and_then(|mut worker| {
            let (software, _) = worker.ask("load", sizes.into(), &contents.concat(), 0)?;
            let _ = SOFTWARE.set(serde_json::from_slice(&software)?);
            Ok(worker)
        });
        loaded.map_err(|error| anyhow!("{error:#}\nTo do without MuJoCo Warp, set task.simulator=mujoco"))
    }

    /// It is empty if no worker can start, which the first step will explain.
    pub fn software(&self) -> BTreeMap<String, String> {
        if SOFTWARE.get().is_none() {
            let _ = self.start();
        }
        SOFTWARE.get().cloned().unwrap_or_default()
    }

    fn exchange(&self, requests: &[Request]) -> Result<(usize, Vec<f32>)> {
        let longest = requests.iter().map(|request| request.segment.commands.len()).max().unwrap_or(0);
        let states = requests.iter().flat_map(|request| &request.state).map(|&value| value as f32);
        let modes = requests.iter().map(|request| f32::from(request.segment.has_targets));
        let commands = requests.iter().flat_map(|request| {
            request.segment.commands.iter().copied().chain(std::iter::repeat(f32::NAN)).take(longest)
        });
        let given = Vec::from_iter(states.chain(modes).chain(commands).map(f32::to_le_bytes));
        let worlds = requests.len();
        let steps = longest / self.commands;
        let count = worlds * steps * (self.state + 1);
        let mut started = lock(&self.worker);
        let worker = match &mut *started {
            Some(worker) => worker,
            None => started.insert(self.start()?),
        };
        Ok((steps, worker.ask("step", json!([worlds, steps]), given.as_flattened(), count)?.1))
    }
}

/// Stands for one environment's place in the latest exchange that it took part in.
pub struct World {
    warp: Arc<Warp>,
    ticket: Ticket,
    number: usize,
    /// The steps of the answer that have not been taken.
    steps: Range<usize>,
}

impl World {
    pub fn new(warp: Arc<Warp>) -> Self {
        Self { warp, ticket: Ticket::default(), number: 0, steps: 0..0 }
    }
}

impl Stepper for World {
    fn send(&mut self, simulation: &Simulation, segment: Segment) {
        self.steps = 0..segment.commands.len() / self.warp.commands;
        let request = Request { state: simulation.moving_state(), segment };
        let (requests, ticket) = &mut *lock(&self.warp.gathered);
        (self.number, self.ticket) = (requests.len(), ticket.clone());
        requests.push(request);
    }

    fn has_steps(&self) -> bool {
        !self.steps.is_empty()
    }

    fn forget(&mut self) {
        (self.ticket, self.steps) = Default::default();
    }

    fn advance(&mut self, simulation: &mut Simulation) -> Result<()> {
        let answer = self.ticket.get_or_init(|| {
            let (requests, _) = std::mem::take(&mut *lock(&self.warp.gathered));
            self.warp.exchange(&requests).map_err(WorkerFault::from)
        });
        let (steps, rows) = answer.as_ref().map_err(Clone::clone)?;
        let width = self.warp.state + 1;
        let step = self.steps.next().context("no step was sent")?;
        let row = &rows[(self.number * steps + step) * width..][..width];
        ensure!(
            row[width - 1] == 0.0 && row.iter().all(|value| value.is_finite()),
            Diverged("the simulation became unstable on MuJoCo Warp".to_owned())
        );
        simulation.set_moving_state(&Vec::from_iter(row[..width - 1].iter().map(|&value| f64::from(value))));
        Ok(())
    }
}
