//! One Python process, and the socket to it. `worker.py` describes the messages.

use std::collections::{HashMap, VecDeque};
use std::ffi::OsString;
use std::io::{BufReader, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::{OnceLock, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use serde_json::{Value, json};

const CHOOSE_PYTHON: &str = "ZPOLICY_PYTHON";
/// A worker gets this long to exit before it is killed.
const GRACE: Duration = Duration::from_secs(2);

/// Python would import from the working folder first, and that may be someone else's run.
const SCRIPT: &str = concat!("import sys; sys.path[:] = filter(None, sys.path); ", include_str!("worker.py"));
const COMMON: [&str; 2] = ["zpolicy_worker", include_str!("zpolicy_worker.py")];

#[derive(Clone)]
pub struct Program {
    /// The worker loads these in this order, each as its name and its source.
    pub modules: &'static [[&'static str; 2]],
    /// Jobs go to instances of this class of the last module.
    pub class: &'static str,
    /// The user must install this.
    pub package: &'static str,
    /// The class is made from this.
    pub recipe: Value,
    /// A worker that has not answered in this many seconds counts as hung.
    pub timeout: f64,
}

static PYTHON: OnceLock<OsString> = OnceLock::new();

/// Sets the interpreter for workers, unless `ZPOLICY_PYTHON` does.
pub fn use_python(path: OsString) {
    PYTHON.get_or_init(|| path);
}

/// A worker raised, died or hung. All that was learned before still holds.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct WorkerFault(String);

impl From<anyhow::Error> for WorkerFault {
    fn from(error: anyhow::Error) -> Self {
        Self(format!("{error:#}"))
    }
}

pub fn floats(bytes: &[u8]) -> Vec<f32> {
    bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect()
}

/// Undoes [`floats`].
pub fn bytes(floats: &[f32]) -> Vec<u8> {
    Vec::from_iter(floats.iter().copied().map(f32::to_le_bytes)).into_flattened()
}

pub struct Worker {
    socket: BufReader<UnixStream>,
    child: Child,
    timeout: f64,
    /// These jobs go out together in the next message.
    queued: Vec<Value>,
    /// This lists the environment of each job that has no answer yet.
    awaited: VecDeque<usize>,
    answers: HashMap<usize, Vec<u8>>,
    fault: Option<WorkerFault>,
    /// The thread that started the process ends when this is dropped.
    _keeper: mpsc::Sender<()>,
}

impl Worker {
    pub fn start(program: &Program) -> Result<Self> {
        let Program { modules, class, package, ref recipe, timeout } = *program;
        let chosen = std::env::var_os(CHOOSE_PYTHON).filter(|path| !path.is_empty());
        let python = chosen.or(PYTHON.get().cloned()).unwrap_or("python3".into());
        let (ours, theirs) = UnixStream::pair()?;
        let mut command = Command::new(&python);
        let patience = Some(Duration::from_secs_f64(timeout));
        ours.set_read_timeout(patience)?;
        ours.set_write_timeout(patience)?;
        // What an environment prints must not mix with results, and Ctrl-C is for this process alone.
        command
            .args(["-uc", SCRIPT, &recipe.to_string(), &std::process::id().to_string(), package, class])
            .args(COMMON)
            .args(modules.as_flattened())
            .stdin(OwnedFd::from(theirs))
            .stdout(std::io::stderr())
            .process_group(0);
        if std::env::var_os("OMP_NUM_THREADS").is_none() {
            command.env("OMP_NUM_THREADS", recipe["threads"].to_string());
        }
        // Linux kills the worker when the thread that started it ends, so that thread does nothing else.
        let (started, spawned) = mpsc::channel();
        let (keeper, released) = mpsc::channel::<()>();
        std::thread::spawn(move || {
            let _ = started.send(command.spawn());
            drop(command);
            let _ = released.recv();
        });
        let child = spawned.recv()?.map_err(|error| {
            anyhow!(
                "cannot start {}: {error}. Set {CHOOSE_PYTHON} to a Python that has {package}",
                python.display()
            )
        })?;
        Ok(Self {
            socket: BufReader::new(ours),
            child,
            timeout,
            queued: Vec::new(),
            awaited: VecDeque::new(),
            answers: HashMap::new(),
            fault: None,
            _keeper: keeper,
        })
    }

    pub fn queue(&mut self, environment: usize, verb: &str, argument: Value) {
        self.queued.push(json!([environment, verb, argument]));
        self.awaited.push_back(environment);
    }

    /// A failure shows when an answer is read.
    pub fn send(&mut self) {
        if !self.queued.is_empty() && self.fault.is_none() {
            let line = format!("{}\n", Value::from(std::mem::take(&mut self.queued)));
            let _ = self.socket.get_mut().write_all(line.as_bytes());
        }
    }

    /// Waits for the answer to this environment's latest job, and keeps the other answers for their owners.
    pub fn answer(&mut self, environment: usize) -> Result<Vec<u8>> {
        self.send();
        while self.fault.is_none()
            && let Some(owner) = self.awaited.pop_front()
        {
            match self.receive() {
                Ok(bytes) => _ = self.answers.insert(owner, bytes),
                Err(cause) => self.fault = Some(WorkerFault(cause)),
            }
        }
        match &self.fault {
            Some(fault) => Err(fault.clone().into()),
            None => Ok(self.answers.remove(&environment).unwrap_or_default()),
        }
    }

    fn receive(&mut self) -> Result<Vec<u8>, String> {
        let mut header = [0; 5];
        let mut bytes = Vec::new();
        let read = self.socket.read_exact(&mut header).and_then(|()| {
            let [_, length @ ..] = header;
            bytes.resize(u32::from_le_bytes(length) as usize, 0);
            self.socket.read_exact(&mut bytes)
        });
        match read {
            Ok(()) if header[0] == 0 => Ok(bytes),
            Ok(()) => Err(String::from_utf8_lossy(&bytes).trim_end().to_owned()),
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => {
                let _ = self.child.kill();
                Err(format!(
                    "a Python worker hung: it gave no answer in {} s, and was killed. If it is only slow, raise task.timeout",
                    self.timeout
                ))
            }
            Err(_) => Err(format!(
                "a Python worker died ({}). Look above for anything that it printed",
                self.end().map_or("cause unknown".to_owned(), |status| status.to_string())
            )),
        }
    }

    fn end(&mut self) -> std::io::Result<ExitStatus> {
        let _ = self.socket.get_ref().shutdown(std::net::Shutdown::Both);
        let started = Instant::now();
        while self.child.try_wait()?.is_none() && started.elapsed() < GRACE {
            std::thread::sleep(Duration::from_millis(2));
        }
        let _ = self.child.kill();
        self.child.wait()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.end();
    }
}
