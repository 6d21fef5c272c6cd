//! A scratch folder to run the program in.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;
use zpolicy_downstream::checkpoint::Checkpoint;
use zpolicy_kernels::{Format, TensorFile};

/// A run that takes a moment and learns little.
pub const TINY: &str = "baxter-reach skills.steps=20 skills.prior_steps=5 skills.scripted=4 skills.width=8 policy.width=8 \
    policy.head_width=8 policy.variable_nseg=true learner.batch=4 learner.decay_episodes=40 \
    train.validation_episodes=3 eval.episodes=3 train.validate_every=16 train.pictures=false";

const PROGRAM: &str = env!("CARGO_BIN_EXE_zpolicy");

pub fn zpolicy() -> Command {
    Command::new(PROGRAM)
}

pub fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

pub fn number(object: &Value, key: &str) -> f64 {
    object[key].as_f64().unwrap_or_else(|| panic!("{key} is no number in {object}"))
}

pub fn wait_until(what: &str, seconds: u64, holds: impl Fn() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(seconds), "never saw {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// A working folder, the program to run, and a separate folder for the user's state.
pub struct Desk(TempDir, PathBuf, TempDir);

/// A process that does not outlive its test.
pub struct Background(Option<Child>);

impl Desk {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap(), PROGRAM.into(), TempDir::new().unwrap())
    }

    /// Makes a desk for a program of `examples/rust`, which `cargo test` builds.
    pub fn for_example(name: &str) -> Self {
        let Self(folder, program, state) = Self::new();
        Self(folder, program.with_file_name("examples").join(name), state)
    }

    /// Makes a desk with a tiny run in `run`.
    pub fn with_run(settings: &str) -> Self {
        let desk = Self::new();
        desk.json(&format!("train {TINY} {settings} --out run"));
        desk
    }

    /// With the example arm in this folder.
    pub fn with_arm(folder: &str) -> Self {
        let desk = Self::new();
        fs::create_dir(desk.path(folder)).unwrap();
        for name in ["arm.xml", "foot.obj", "reach.toml"] {
            fs::copy(in_checkout("examples/arm").join(name), desk.path(folder).join(name)).unwrap();
        }
        desk
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    /// Copies in a file of `tests/fixtures`, without its folder.
    pub fn with_fixture(self, path: &str) -> Self {
        let path = in_checkout("tests/fixtures").join(path);
        fs::copy(&path, self.0.path().join(path.file_name().unwrap())).unwrap();
        self
    }

    /// Words are split at spaces. There is no display.
    pub fn command(&self, words: &str) -> Command {
        let mut command = Command::new(&self.1);
        command.envs(std::env::var_os("ZPOLICY_TEST_PYTHON").map(|python| ("ZPOLICY_PYTHON", python)));
        command
            .current_dir(&self.0)
            .env("XDG_STATE_HOME", self.2.path())
            .env_remove("DISPLAY")
            .args(words.split_whitespace());
        command
    }

    /// Returns the JSON object and the standard error of a command that must succeed.
    pub fn json_and_notes(&self, words: &str) -> (Value, String) {
        let output = self.command(words).arg("--json").output().unwrap();
        assert!(output.status.success(), "{words}: {}", stderr(&output));
        (serde_json::from_slice(&output.stdout).unwrap(), stderr(&output))
    }

    pub fn json(&self, words: &str) -> Value {
        self.json_and_notes(words).0
    }

    /// Returns the standard error of a command that must fail, but may print results too.
    pub fn failure(&self, words: &str) -> String {
        let output = self.command(words).output().unwrap();
        assert!(!output.status.success(), "{words}: {}", stderr(&output));
        stderr(&output)
    }

    /// The command must fail without a panic, and say each of `wanted`.
    pub fn refuses(&self, words: &str, wanted: &[&str]) {
        let output = self.command(words).output().unwrap();
        let message = stderr(&output);
        assert!(
            matches!(output.status.code(), Some(1 | 2)) && output.stdout.is_empty(),
            "{words}: {message}"
        );
        assert!(wanted.iter().all(|part| message.contains(part)), "{words}: {message}");
    }

    pub fn spawn(&self, words: &str) -> Background {
        Background::of(self.command(words))
    }

    pub fn python(&self, script: &str) -> String {
        let python = std::env::var_os("ZPOLICY_TEST_PYTHON").expect("run the tests with scripts/test");
        let output = Command::new(python).current_dir(&self.0).args(["-c", script]).output().unwrap();
        assert!(output.status.success(), "{}", stderr(&output));
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn checkpoints(&self, run: &str) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.path(run).join("checkpoints")).into_iter().flatten();
        let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        paths.retain(|path| path.extension().is_some_and(|kind| kind == "safetensors"));
        paths.sort();
        paths
    }

    /// The bits of every tensor in the last checkpoint.
    pub fn state(&self, run: &str) -> BTreeMap<String, Vec<u64>> {
        let tensors = Checkpoint::read(self.checkpoints(run).last().unwrap()).unwrap().tensors.0;
        let bits = |(name, tensor): (String, candle_core::Tensor)| {
            let values = tensor.flatten_all().unwrap().to_dtype(candle_core::DType::F64).unwrap();
            (name, values.to_vec1().unwrap().into_iter().map(f64::to_bits).collect())
        };
        tensors.into_iter().map(bits).collect()
    }

    /// The rows of one tensor of the demonstrations that a run replays.
    pub fn demonstrations(&self, run: &str, name: &str) -> Vec<Vec<f32>> {
        let parts = fs::read_dir(self.path(run).join("demonstrations")).unwrap();
        let parts = BTreeSet::from_iter(parts.map(|entry| entry.unwrap().path()));
        let read = |path: &PathBuf| TensorFile::read(path, Format { name: "replay", version: 1 }).unwrap();
        parts.iter().flat_map(|path| read(path).tensors.0[name].to_vec2().unwrap()).collect()
    }

    /// A table's rows by column name, without the columns that hold times.
    pub fn table(&self, name: &str) -> Vec<BTreeMap<String, String>> {
        let text = self.read(name);
        let header = text.lines().next().unwrap().split(',');
        let row = |line: &str| {
            let cells = header.clone().zip(line.split(',')).filter(|(name, _)| !name.contains("second"));
            cells.map(|(name, cell)| (name.to_owned(), cell.to_owned())).collect()
        };
        text.lines().skip(1).map(row).collect()
    }

    /// A run's metrics, without the row of step 0.
    pub fn updates(&self, run: &str) -> Vec<BTreeMap<String, String>> {
        let rows = self.table(&format!("{run}/metrics.csv")).into_iter();
        rows.filter(|row| row["episodes"] != "0").collect()
    }

    pub fn assert_same_runs(&self, first: &str, second: &str) {
        assert!(self.state(first) == self.state(second), "{first} and {second} end in different states");
        assert_eq!(self.table(&format!("{first}/metrics.csv")), self.table(&format!("{second}/metrics.csv")));
    }

    /// Gives a stopped run two more updates. A run that must be caught in the middle is started with no
    /// end, since on a loaded machine a short one could finish first.
    pub fn end_soon(&self, run: &str) {
        let config = format!("{run}/config.toml");
        let episodes = 4 * (self.updates(run).len() + 2);
        self.write(
            &config,
            self.read(&config).replace("episodes = 100000000", &format!("episodes = {episodes}")),
        );
    }

    /// Waits until the run has logged this many updates.
    pub fn wait_for_rows(&self, run: &str, rows: usize) {
        let table = || fs::read_to_string(self.path(run).join("metrics.csv")).unwrap_or_default();
        wait_until(&format!("{run} make progress"), 300, || table().matches('\n').count() >= 2 + rows);
    }
}

impl Background {
    pub fn of(mut command: Command) -> Self {
        Self(Some(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()))
    }

    pub fn signal(&self, name: &str) {
        let command = format!("kill -s {name} {}", self.0.as_ref().unwrap().id());
        assert!(Command::new("sh").args(["-c", &command]).status().unwrap().success());
    }

    pub fn finish(mut self) -> Output {
        self.0.take().unwrap().wait_with_output().unwrap()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take() {
            let _ = (child.kill(), child.wait());
        }
    }
}
