//! A sweep as a SLURM job array. The script names only the folder, and each job reads its settings there.

use std::ffi::OsStr;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use zpolicy_kernels::write_atomically;

use super::Sweep;
use crate::jobs::Packing;
use crate::program::launcher;

const SCRIPT: &str = "submit.sh";

fn quoted(word: impl AsRef<OsStr>) -> Result<String> {
    let text = word.as_ref().to_str().context("a path is not Unicode text. Rename its folder")?;
    Ok(format!("'{}'", text.replace('\'', r"'\''")))
}

/// As `0-3,7`.
fn ranges(jobs: &[usize]) -> String {
    let span = |run: &[usize]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    jobs.chunk_by(|a, b| a + 1 == *b).map(span).collect::<Vec<_>>().join(",")
}

/// sbatch reads these lines itself, and knows double quotes.
fn directive(option: &str) -> Result<String> {
    let (name, value) = option
        .trim()
        .trim_start_matches('-')
        .split_once('=')
        .unwrap_or((option.trim().trim_start_matches('-'), ""));
    ensure!(
        name.len() > 1
            && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '-')
            && !value.contains(|letter: char| letter.is_control() || "\"\\".contains(letter)),
        "--sbatch {option:?} must be one long option, such as time=2:00:00, with no double quote, backslash or line end"
    );
    Ok(if value.is_empty() { format!("--{name}") } else { format!("--{name}=\"{value}\"") })
}

impl Sweep {
    pub fn script(&self, jobs: &[usize], packing: &Packing, options: &[String]) -> Result<String> {
        let (threads, at_once) =
            (packing.threads, packing.jobs.map_or(String::new(), |count| format!("%{count}")));
        let ours = format!(
            "--job-name=zpolicy --array={}{at_once} --cpus-per-task={threads} --output=logs/%a.txt --open-mode=append \
             --requeue --signal=B:USR1@90",
            ranges(jobs)
        );
        let mut lines: Vec<_> = ours.split(' ').map(str::to_owned).collect();
        lines.extend((!packing.gpus.is_empty()).then(|| "--gpus=1".to_owned()));
        for option in options {
            lines.push(directive(option)?);
        }
        Ok(format!(
            "#!/bin/sh\n{}exec {} sweep --out {} --job \"$SLURM_ARRAY_TASK_ID\" --threads {threads} --device {}\n",
            String::from_iter(lines.iter().map(|line| format!("#SBATCH {line}\n"))),
            launcher().iter().map(quoted).collect::<Result<Vec<_>>>()?.join(" "),
            quoted(&self.folder.path)?,
            if packing.gpus.is_empty() { "cpu" } else { "cuda:0" },
        ))
    }

    /// Returns the array's id.
    pub fn submit(&self, script: &str) -> Result<String> {
        write_atomically(&self.folder.path.join(SCRIPT), script.as_bytes())?;
        // SLURM reads a % as a pattern anywhere in the log's path, the working folder included.
        let folder = self.folder.path.to_string_lossy();
        let log = folder.contains('%').then(|| format!("--output={}/logs/%a.txt", folder.replace('%', "%%")));
        let output = Command::new("sbatch")
            .args(log)
            .args(["--parsable", SCRIPT])
            .current_dir(&self.folder.path)
            .output();
        let output = output.context("cannot run sbatch. Submit from a login node, or leave out --slurm")?;
        ensure!(
            output.status.success(),
            "sbatch refused {SCRIPT}: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        );
        let id =
            String::from_utf8_lossy(&output.stdout).trim().split(';').next().unwrap_or_default().to_owned();
        write_atomically(&self.folder.path.join("logs/array"), id.as_bytes())?;
        Ok(id)
    }

    /// The id of the array that was last submitted, while any of it is queued or running.
    pub fn live_array(&self) -> Option<String> {
        let id = std::fs::read_to_string(self.folder.path.join("logs/array")).ok()?;
        let listed = Command::new("squeue").args(["--noheader", &format!("--jobs={id}")]).output().ok()?;
        (!listed.stdout.is_empty()).then_some(id)
    }
}
