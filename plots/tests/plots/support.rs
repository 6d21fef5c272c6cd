use std::fs;
use std::path::{Path, PathBuf};

use clap::{Args, FromArgMatches};
use tempfile::TempDir;
use zpolicy_plots::{CurveOptions, FigureOptions, Frame, plot};

/// A row of the exported numbers.
#[derive(Debug, PartialEq, serde::Deserialize)]
pub struct Row {
    pub group: String,
    pub x: f64,
    pub value: f64,
    /// NaN where there is no interval.
    #[serde(deserialize_with = "nan_if_empty")]
    pub low: f64,
    #[serde(deserialize_with = "nan_if_empty")]
    pub high: f64,
    pub runs: usize,
    #[serde(default)]
    pub panel: String,
}

fn nan_if_empty<'de, D: serde::Deserializer<'de>>(cell: D) -> Result<f64, D::Error> {
    Ok(<Option<f64> as serde::Deserialize>::deserialize(cell)?.unwrap_or(f64::NAN))
}

/// Reads the figure's flags as the command does.
pub fn figure(flags: &str) -> FigureOptions {
    let command = FigureOptions::augment_args(clap::Command::new("plot").no_binary_name(true));
    FigureOptions::from_arg_matches(&command.get_matches_from(flags.split(' '))).unwrap()
}

/// A scratch folder with `runs` inside it, and the options that plot them.
pub struct Study {
    folder: TempDir,
    pub options: CurveOptions,
    pub figure: FigureOptions,
    /// Of the latest plot, one to a line.
    pub warnings: String,
}

impl Study {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let options = CurveOptions { paths: vec![folder.path().join("runs")], ..CurveOptions::default() };
        Self { folder, options, figure: FigureOptions::default(), warnings: String::new() }
    }

    pub fn of(table: impl AsRef<[u8]>) -> Self {
        let study = Self::new();
        study.write("log.csv", table);
        study
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join("runs").join(name)
    }

    pub fn output(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    /// One of our run folders, with a return every 100 steps.
    pub fn add_run(&self, name: &str, config: &str, returns: &[f64]) {
        let rows = returns.iter().zip(1..).map(|(value, row)| format!("{row},{},{value}\n", 100 * row));
        self.write(
            &format!("{name}/metrics.csv"),
            format!("episodes,env_steps,return\n{}", rows.collect::<String>()),
        );
        self.write(&format!("{name}/config.toml"), config);
    }

    pub fn try_plot(&mut self, out: &Path) -> anyhow::Result<Vec<u8>> {
        let mut warnings = Vec::new();
        let plotted = plot(&self.options, &self.figure, &[out.to_owned()], &mut warnings);
        self.warnings = warnings.join("\n");
        plotted.map(|_| fs::read(out).unwrap())
    }

    pub fn bytes(&mut self, extension: &str) -> Vec<u8> {
        self.try_plot(&self.output(&format!("out.{extension}"))).unwrap()
    }

    pub fn text(&mut self, extension: &str) -> String {
        String::from_utf8(self.bytes(extension)).unwrap()
    }

    pub fn rows(&mut self) -> Vec<Row> {
        csv::Reader::from_reader(&self.bytes("csv")[..]).deserialize().map(Result::unwrap).collect()
    }

    pub fn points(&mut self) -> Vec<(f64, f64)> {
        self.rows().iter().map(|row| (row.x, row.value)).collect()
    }

    /// The message of a plot that must fail and write nothing.
    pub fn error(&mut self) -> String {
        let out = self.output("refused.png");
        let error = self.try_plot(&out).map(|bytes| bytes.len()).unwrap_err();
        assert!(!out.exists());
        format!("{error:#}")
    }
}

#[track_caller]
pub fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

pub fn event_files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = paths.filter(|path| path.to_string_lossy().contains("tfevents")).collect();
    files.sort();
    files
}

/// Runs a script with the Python that has TensorBoard, and returns what it prints.
pub fn python(script: &str, argument: &Path) -> String {
    let program = std::env::var_os("ZPOLICY_TEST_PYTHON")
        .expect("set ZPOLICY_TEST_PYTHON to a Python with tensorboard");
    let output = std::process::Command::new(program).args(["-c", script]).arg(argument).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// A red square that crosses a blue ramp.
pub fn frames(count: usize, width: usize, height: usize) -> Vec<Frame> {
    let pixel = |frame: usize, at: usize| match (at % width, at / width) {
        (x, 8..24) if (2 * frame..2 * frame + 16).contains(&x) => [220, 40, 40],
        (x, _) => [30, 60, 100 + (100 * x / width) as u8],
    };
    let pixels = |frame| (0..width * height).flat_map(|at| pixel(frame, at)).collect();
    (0..count).map(|frame| Frame { width, height, pixels: pixels(frame) }).collect()
}
