//! A sweep as a SLURM job array. The script names only the folder, and each job reads its settings there.

use std::ffi::OsStr;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use zpolicy_files::{read_text, write_atomically};

use super::Sweep;
use crate::process::launcher;
use crate::search::jobs::Packing;

/// SLURM's default MaxArraySize of 1,001 bounds an array's indices, so each thousand jobs is an array.
const ARRAY_SIZE: usize = 1000;

fn quoted(word: impl AsRef<OsStr>) -> Result<String> {
    let text = word.as_ref().to_str().context("a path is not Unicode text. Rename its folder")?;
    Ok(format!("'{}'", text.replace('\'', r"'\''")))
}

/// Formats job numbers as ranges of their places in an array, such as `0-3,7`.
fn ranges(jobs: &[usize]) -> String {
    let span =
        |run: &[usize]| [run[0], run[run.len() - 1]].iter().dedup().map(|job| job % ARRAY_SIZE).join("-");
    jobs.chunk_by(|a, b| a + 1 == *b).map(span).join(",")
}

/// sbatch reads these lines itself, and knows double quotes.
fn directive(option: &str) -> Result<String> {
    let bare = option.trim().trim_start_matches('-');
    let (name, value) = bare.split_once('=').unwrap_or((bare, ""));
    ensure!(
        name.len() > 1
            && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '-')
            && !value.contains(|letter: char| letter.is_control() || "\"\\".contains(letter)),
        "--sbatch {option:?} must be one long option, such as time=2:00:00, with no double quote, backslash or line end"
    );
    Ok(if value.is_empty() { format!("--{name}") } else { format!("--{name}=\"{value}\"") })
}

fn asks_for_gpu(directive: &str) -> bool {
    let (name, value) = directive.split_once('=').unwrap_or((directive, ""));
    let is_gpu =
        name.starts_with("--gpus") || ["--gres", "--tres-per-task"].contains(&name) && value.contains("gpu");
    is_gpu && value.trim_matches('"').rsplit([':', '=']).next() != Some("0")
}

impl Sweep {
    pub fn scripts(&self, jobs: &[usize], packing: &Packing, options: &[String]) -> Result<Vec<String>> {
        let arrays = jobs.chunk_by(|a, b| a / ARRAY_SIZE == b / ARRAY_SIZE);
        arrays.map(|jobs| self.script(jobs, packing, options)).collect()
    }

    fn script(&self, jobs: &[usize], packing: &Packing, options: &[String]) -> Result<String> {
        let (log, job) = match jobs[0] / ARRAY_SIZE {
            0 => ("%a".to_owned(), "$SLURM_ARRAY_TASK_ID".to_owned()),
            array => (format!("{array}%3a"), format!("$(({} + SLURM_ARRAY_TASK_ID))", array * ARRAY_SIZE)),
        };
        let threads = packing.threads;
        let at_once = packing.jobs.map_or(String::new(), |count| format!("%{count}"));
        let ours = format!(
            "--job-name=zpolicy --array={}{at_once} --cpus-per-task={threads} --output=logs/{log}.txt --open-mode=append \
             --requeue --signal=B:USR1@90",
            ranges(jobs)
        );
        let mut lines: Vec<_> = ours.split(' ').map(str::to_owned).collect();
        lines.extend((!packing.gpus.is_empty()).then(|| "--gpus=1".to_owned()));
        for option in options {
            lines.push(directive(option)?);
        }
        let has_gpu = lines.iter().any(|line| asks_for_gpu(line));
        Ok(format!(
            "#!/bin/sh\n#SBATCH {}\nexec {} sweep --out {} --job \"{job}\" --threads {threads} --device {}\n",
            lines.join("\n#SBATCH "),
            launcher().iter().map(quoted).collect::<Result<Vec<_>>>()?.join(" "),
            quoted(&self.folder.path)?,
            if has_gpu { "cuda:0" } else { "cpu" },
        ))
    }

    /// Returns the arrays' ids, between commas.
    pub fn submit(&self, scripts: &[String]) -> Result<String> {
        let mut ids = Vec::new();
        for (index, script) in scripts.iter().enumerate() {
            let name = if index == 0 { "submit.sh".to_owned() } else { format!("submit-{index}.sh") };
            ids.push(self.submit_one(&name, script)?);
            write_atomically(&self.folder.path.join("logs/array"), ids.join(","))?;
        }
        Ok(ids.join(","))
    }

    fn submit_one(&self, name: &str, script: &str) -> Result<String> {
        write_atomically(&self.folder.path.join(name), script)?;
        // SLURM reads a % as a pattern anywhere in the log's path, the working folder included.
        let folder = self.folder.path.to_string_lossy();
        let log = script.lines().find_map(|line| line.strip_prefix("#SBATCH --output="));
        let log = log
            .filter(|_| folder.contains('%'))
            .map(|log| format!("--output={}/{log}", folder.replace('%', "%%")));
        let output = Command::new("sbatch")
            .args(log)
            .args(["--parsable", name])
            .current_dir(&self.folder.path)
            .output()
            .context("cannot run sbatch. Submit from a login node, or leave out --slurm")?;
        ensure!(
            output.status.success(),
            "sbatch refused {name}: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        );
        Ok(String::from_utf8_lossy(&output.stdout).trim().split(';').next().unwrap_or_default().to_owned())
    }

    /// The ids of the arrays that were last submitted, while any of them is queued or running.
    pub fn live_array(&self) -> Option<String> {
        let id = read_text(&self.folder.path.join("logs/array"), "a list of jobs").ok()?;
        let listed = Command::new("squeue").args(["--noheader", &format!("--jobs={id}")]).output().ok()?;
        (!listed.stdout.is_empty()).then_some(id)
    }
}
