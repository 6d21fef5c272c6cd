//! MuJoCo Warp, which takes the physics steps of a scene's environments, all at once, in a worker.
//!
//! Each environment keeps its own state, and sends it with its segment. Resets, rewards, observations and
//! snapshots are therefore those of native MuJoCo. `zpolicy_warp.py` describes the arrays.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Context, Result, anyhow, ensure};
use serde::Serialize;
use serde_json::json;

use crate::config::TaskConfig;
use crate::environment::Diverged;
use crate::mujoco::{Model, ModelFiles, Simulation};
use crate::threads::lock;
use crate::worker::{Program, SharingWorker, WorkerFault, bytes};

/// Only a process's first worker says that it has no GPU.
static IS_FIRST: AtomicBool = AtomicBool::new(true);

/// The versions of the packages that every worker runs.
static SOFTWARE: OnceLock<BTreeMap<String, String>> = OnceLock::new();

/// Tells how an action sets one control, to `bias` + `gain` × a value. The value is the clipped action. With a
/// `position` in `qpos` and not −1, it is a target that lies `reach` × that from there, within `low` and `high`.
#[derive(Clone, Default, Serialize)]
pub struct Wire {
    pub action: usize,
    pub control: usize,
    pub position: isize,
    pub reach: f32,
    pub low: f32,
    pub high: f32,
    pub gain: f64,
    pub bias: f64,
}

/// Gathers the segments that environments announce. The first that needs its answer sends those of all.
pub struct Warp {
    program: Program,
    files: Arc<ModelFiles>,
    patch: String,
    /// These are the numbers in a state, and the commands and noise of one step.
    state: usize,
    commands: usize,
    /// The worker starts when it is first needed.
    worker: Mutex<Option<SharingWorker>>,
    gathered: Mutex<(Vec<Request>, Ticket)>,
}

struct Request {
    state: Vec<f64>,
    /// [steps × 2 × actions]: each step's commands, and then the noise on each measured pose.
    commands: Vec<f32>,
    has_targets: bool,
}

/// This will hold the steps in the longest segment, and the rows [worlds × steps × (state + 1)].
type Ticket = Arc<OnceLock<Result<(usize, Vec<f32>), WorkerFault>>>;

impl Warp {
    /// `patch` is what the model added to its files. Each action has its `wires`, if it can be sent at all.
    pub fn new(
        model: &Arc<Model>,
        files: Arc<ModelFiles>,
        patch: String,
        wires: Option<Vec<Vec<Wire>>>,
        substeps: usize,
        config: &TaskConfig,
    ) -> Result<Arc<Self>> {
        ensure!(
            !model.varies(),
            "MuJoCo Warp's worlds share one model, and [reset] draws a scale, a mass, a friction or a fixed body's place. \
             Leave those out, or set task.simulator=mujoco"
        );
        let wires = wires.context(
            "MuJoCo Warp takes position targets, and these joints take speeds. Give control.target_reach \
             in the task file, or set task.simulator=mujoco",
        )?;
        let state = Simulation::new(model)?.moving_state().len();
        let actions = wires.len();
        let recipe = json!({
            "main": files.main, "wires": wires.concat(), "state": state, "actions": actions,
            "substeps": substeps, "worlds": config.worlds, "threads": 1,
        });
        Ok(Arc::new(Self {
            program: Program {
                modules: &[["zpolicy_warp", include_str!("zpolicy_warp.py")]],
                class: "Worlds",
                package: "mujoco-warp",
                recipe,
                timeout: config.timeout,
            },
            files,
            patch,
            state,
            commands: 2 * actions,
            worker: Mutex::default(),
            gathered: Mutex::default(),
        }))
    }

    /// Starts a worker, and loads the model into it.
    pub fn start(&self) -> Result<SharingWorker> {
        let mut program = self.program.clone();
        program.recipe["warns"] = IS_FIRST.swap(false, Ordering::Relaxed).into();
        let main = self.files.patched(&self.patch)?;
        let files = self
            .files
            .contents
            .iter()
            .map(|(name, bytes)| (name, if *name == self.files.main { &main } else { bytes }));
        let (sizes, contents): (Vec<_>, Vec<_>) =
            files.map(|(name, bytes)| (json!([name, bytes.len()]), &bytes[..])).unzip();
        SharingWorker::start(program)
            .and_then(|mut worker| {
                let (software, _) = worker.ask("load", sizes.into(), &contents.concat(), 0)?;
                let _ = SOFTWARE.set(serde_json::from_slice(&software)?);
                Ok(worker)
            })
            .map_err(|error| anyhow!("{error:#}\nTo do without MuJoCo Warp, set task.simulator=mujoco"))
    }

    /// It is empty if no worker can start, which the first step will explain.
    pub fn software(&self) -> BTreeMap<String, String> {
        if SOFTWARE.get().is_none() {
            let _ = self.start();
        }
        SOFTWARE.get().cloned().unwrap_or_default()
    }

    fn exchange(&self, requests: &[Request]) -> Result<(usize, Vec<f32>)> {
        let longest = requests.iter().map(|request| request.commands.len()).max().unwrap_or(0);
        let states = requests.iter().flat_map(|request| &request.state).map(|&value| value as f32);
        let modes = requests.iter().map(|request| f32::from(request.has_targets));
        let commands = requests.iter().flat_map(|request| {
            request.commands.iter().copied().chain(std::iter::repeat(f32::NAN)).take(longest)
        });
        let given = bytes(&Vec::from_iter(states.chain(modes).chain(commands)));
        let worlds = requests.len();
        let steps = longest / self.commands;
        let count = worlds * steps * (self.state + 1);
        let mut started = lock(&self.worker);
        let worker = match &mut *started {
            Some(worker) => worker,
            None => started.insert(self.start()?),
        };
        Ok((steps, worker.ask("step", json!([worlds, steps]), &given, count)?.1))
    }
}

/// Stands for one environment's place in the latest exchange that it took part in.
pub struct World {
    warp: Arc<Warp>,
    ticket: Ticket,
    number: usize,
    /// The steps of the answer that have not been taken.
    pub steps: Range<usize>,
}

impl World {
    pub fn new(warp: Arc<Warp>) -> Self {
        Self { warp, ticket: Ticket::default(), number: 0, steps: 0..0 }
    }

    /// Asks for a segment's steps from this state, without waiting for them. `has_targets` is as in
    /// [`crate::Notice::Steps`].
    pub fn send(&mut self, simulation: &Simulation, commands: Vec<f32>, has_targets: bool) {
        self.steps = 0..commands.len() / self.warp.commands;
        let state = simulation.moving_state();
        let (requests, ticket) = &mut *lock(&self.warp.gathered);
        self.number = requests.len();
        self.ticket = ticket.clone();
        requests.push(Request { state, commands, has_targets });
    }

    /// Drops the steps that were sent and not taken.
    pub fn forget(&mut self) {
        *self = Self::new(self.warp.clone());
    }

    /// Sets the state to that after the next step. Frames and contacts are left as they were.
    pub fn advance(&mut self, simulation: &mut Simulation) -> Result<()> {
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
