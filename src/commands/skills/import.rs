//! `zpolicy skills import`

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use serde_json::json;
use zpolicy_downstream::PoseSpace;
use zpolicy_sim::{Origin, Task, TaskConfig};
use zpolicy_skills::demos::{BAXTER, Column, Role};
use zpolicy_skills::{Import, Nonlinearity, SKILLS_FORMAT, Space};

use crate::process::{Replacing, extended, report};

#[derive(clap::Args)]
pub struct Arguments {
    /// A `state_dict` of linear layers, or of an LSTM and one linear layer
    #[arg(value_name = "FILE.pth|safetensors")]
    file: PathBuf,
    #[arg(long, value_name = "FILE.safetensors")]
    out: PathBuf,
    #[command(flatten)]
    replacing: Replacing,
    /// What a pose holds: a task's actions, names between commas, or `published` for Baxter's left
    /// arm, right arm, left gripper and right gripper
    #[arg(long, value_name = "published|TASK|A,B,...")]
    columns: String,
    /// Poses in a second
    #[arg(long, value_name = "HZ")]
    rate: f64,
    /// Poses in a skill. An MLP's follows from its size
    #[arg(long, value_name = "N")]
    length: Option<usize>,
    /// Between an MLP's layers: tanh, relu, leaky-relu, elu, gelu or silu
    #[arg(long, value_name = "NAME", value_parser = parse_activation)]
    activation: Option<Nonlinearity>,
    /// When an LSTM reads z. After `first` it reads zeros, as published
    #[arg(long, ignore_case = true)]
    feed_z: Option<Feeding>,
    /// The dictionary that holds the weights, if the file has several. Put dots between levels
    #[arg(long)]
    key: Option<String>,
    /// The decoder's name inside a larger model
    #[arg(long)]
    prefix: Option<String>,
    /// The layers in the order that they run, if their names and sizes leave doubt. Others are left out
    #[arg(long, value_name = "A,B,...", value_delimiter = ',')]
    layers: Vec<String>,
    /// A pose is MEAN + SCALE × the output: a tensor's name, one number, or one for each column [default: 0]
    #[arg(long, allow_hyphen_values = true)]
    mean: Option<String>,
    /// See --mean [default: 1]
    #[arg(long, allow_hyphen_values = true)]
    scale: Option<String>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Feeding {
    First,
    Every,
}

/// Takes PyTorch's spellings too, such as `LeakyReLU` and `leaky_relu`.
fn parse_activation(text: &str) -> Result<Nonlinearity, serde_json::Error> {
    serde_json::from_value(text.to_lowercase().replace(['-', '_'], "").replace("leaky", "leaky-").into())
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { ref file, ref out, rate, .. } = arguments;
    let _claim = arguments.replacing.claim_data(out, &["safetensors"], std::slice::from_ref(file))?;
    ensure!((0.01..=10_000.0).contains(&rate), "--rate is {rate}. Give 0.01 to 10000 poses a second");
    let import = Import {
        key: arguments.key,
        prefix: arguments.prefix,
        layers: arguments.layers.iter().map(|name| name.trim().to_owned()).collect(),
        columns: columns(&arguments.columns)?,
        rate_hz: rate,
        length: arguments.length,
        nonlinearity: arguments.activation,
        z_at_every_step: arguments.feed_z.map(|feeding| feeding == Feeding::Every),
        mean: arguments.mean,
        scale: arguments.scale,
    };
    let (skills, layers) = import.read(file)?;
    skills.to_file()?.write(out, SKILLS_FORMAT)?;

    let architecture = &skills.description.architecture;
    let mut lines = vec![
        format!("layers: {}; nothing follows the last", layers.join(", then ")),
        format!(
            "a z of {} gives {} poses at {rate} Hz, one whole pose after another",
            architecture.latent, architecture.length
        ),
    ];
    for (role, meaning) in [
        (Role::Joint, "joints, in radians"),
        (Role::Hand, "hand poses"),
        (Role::Gripper, "grippers, 0 closed to 1 open"),
    ] {
        let names =
            import.columns.iter().filter(|column| column.role == role).map(|column| &column.name).join(", ");
        if !names.is_empty() {
            lines.push(format!("{meaning}: {names}"));
        }
    }
    lines.push(format!("wrote {}", out.display()));
    let object = extended(&skills.description, json!({"layers": layers, "out": out.to_string_lossy()}));
    report(arguments.json, object, &lines.join("\n"))
}

fn columns(text: &str) -> Result<Vec<Column>> {
    if let Ok(origin) = Origin::of(text) {
        let task = Task::new(&TaskConfig { name: origin.name(), ..TaskConfig::default() })?;
        return Ok(PoseSpace::new(&task, Space::Joints)?.columns);
    }
    let names = if text.eq_ignore_ascii_case("published") {
        BAXTER.to_vec()
    } else {
        // A lone word is more likely a mistyped task than a robot of one joint.
        ensure!(
            text.contains(','),
            "--columns {text} is neither `published` nor one of `zpolicy task list`. Put a comma after a single column"
        );
        text.split(',').map(str::trim).filter(|name| !name.is_empty()).collect()
    };
    ensure!(!names.is_empty(), "--columns is empty. Name each column of a pose");
    if let Some(name) = names.iter().duplicates_by(|name| name.to_ascii_lowercase()).next() {
        bail!("--columns names {name} twice. Give each column its own name");
    }
    let role = |name: &str| match name.to_lowercase() {
        name if name.contains("grip") => Role::Gripper,
        name if name.contains("hand.") => Role::Hand,
        _ => Role::Joint,
    };
    Ok(names.into_iter().map(|name| Column::new(name, role(name))).collect())
}
