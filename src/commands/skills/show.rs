//! `zpolicy skills show`

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use serde_json::{Value, json};
use zpolicy_downstream::gather_demonstrations;
use zpolicy_plots::{Section, check_chart_path, check_video, write_chart};
use zpolicy_skills::demos::{self, Demonstrations};
use zpolicy_skills::events::World;
use zpolicy_skills::{Condition, Description, SkillDiagnostics, Skills, SkillsConfig, Space};

use super::events::EventFigure;
use super::figure::{Figure, unit};
use super::prior_evaluation::{FILM_SIZE, PriorEvaluation};
use crate::commands::machine::Machine;
use crate::commands::paths_and_settings;
use crate::config::{Config, Layer, preset_or_file};
use crate::process::{Replacing, extended, redrawable, report, warn};
use crate::run::{CONFIG, describe_source};

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(value_name = "FILE.safetensors")]
    file: PathBuf,
    /// Demonstrations to use in place of the held-out ones that the file keeps, and any settings.
    /// With task.name=NAME, the robot performs the skills
    #[arg(value_name = "PATH | KEY=VALUE")]
    words: Vec<String>,
    #[arg(long, value_name = "FILE.png|svg|pdf")]
    out: PathBuf,
    /// Where to film the robot [default: beside --out, as a GIF]
    #[arg(long, value_name = "FILE.gif|mp4")]
    video: Option<PathBuf>,
    #[command(flatten)]
    replacing: Replacing,
    /// A preset or a TOML file of settings
    #[arg(long, value_name = "PRESET|FILE.toml")]
    config: Option<String>,
    #[command(flatten)]
    machine: Machine,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let (paths, words) = paths_and_settings(arguments.words);
    let chosen = preset_or_file(arguments.config.as_deref())?.under(&Layer::from_words(&words)?);
    let config = Config::new(&chosen)?;
    let has_task = chosen.0.contains_key("task.name");
    ensure!(
        has_task || (arguments.video.is_none() && config.skills.map.is_empty()),
        "--video and skills.map need a robot. Add task.name=NAME"
    );
    ensure!(
        words.iter().all(|word| !word.starts_with("skills.objects")),
        "the skills' objects were settled in pretraining. Give skills.objects to `train` or `skills pretrain`"
    );
    let out = &arguments.out;

    check_chart_path(out)?;
    let video_was_named = arguments.video.is_some();
    let video = has_task.then(|| arguments.video.unwrap_or_else(|| out.with_extension("gif")));
    video.iter().try_for_each(|video| check_video(video, FILM_SIZE))?;
    video.iter().chain([out]).try_for_each(|path| arguments.replacing.check(path, []))?;

    let skills = Skills::read(&arguments.file, &arguments.machine.start()?)?;
    let description = skills.description.clone();
    // Such skills read demonstrations as their task does. A run's own settings are beside its skills.
    let lacks_task = !has_task && !paths.is_empty() && description.architecture.conditioned;
    let of_run = arguments.file.with_file_name(CONFIG);
    let reading = match of_run.to_str().filter(|_| lacks_task && of_run.is_file()) {
        Some(path) => Config::new(&preset_or_file(Some(path))?.under(&chosen))?,
        None => config.clone(),
    };
    let cannot_show = || format!("cannot show {}", arguments.file.display());
    let sources = load(paths, &description, &reading)?;
    let advice = if lacks_task && !of_run.is_file() {
        " without the skills' task in task.name or --config"
    } else {
        ""
    };
    let data = if sources.is_empty() { "held-out data" } else { "the given demonstrations" };
    let shown = match &description.events {
        Some(world) => of_events(&description, world, &sources),
        None => of_segments(&skills, &sources, data, config.seed),
    };
    let Shown { sections, lines, object } = shown.with_context(|| cannot_show() + advice)?;
    let evaluation =
        has_task.then(|| PriorEvaluation::new(skills, &chosen)).transpose().with_context(cannot_show)?;
    write_chart(out, sections)?;
    redrawable(out);

    let mut lines = description.sources.iter().map(describe_source).chain(lines).collect_vec();
    let mut object = extended(
        json!({"out": out, "video": video, "sources": description.sources, "performance": null}),
        object,
    );
    if let Some((evaluation, video)) = evaluation.zip(video.as_ref()) {
        evaluation.hierarchy.warnings().iter().for_each(warn);
        let scores = evaluation.score()?;
        lines.extend(scores.lines());
        match (video_was_named || evaluation.task.can().render).then(|| evaluation.film(video)) {
            Some(Ok(())) => {
                redrawable(video);
                lines.push(format!("wrote {}", video.display()));
            }
            Some(Err(error)) if video_was_named => return Err(error),
            unmade => {
                unmade.and_then(Result::err).iter().for_each(warn);
                object["video"].take();
            }
        }
        object["performance"] = serde_json::to_value(scores)?;
    }
    lines.push(format!("wrote {}", out.display()));
    report(arguments.json, object, &lines.join("\n"))
}

/// The figure, with what the report says of it in words and as JSON.
struct Shown {
    sections: Vec<Section>,
    lines: Vec<String>,
    object: Value,
}

fn of_events(skills: &Description, world: &World, sources: &[Demonstrations]) -> Result<Shown> {
    let figure = EventFigure::new(skills, world, sources)?;
    let lengths = figure.events.iter().map(|event| event.end - event.start).collect_vec();
    let names = skills.context_names();
    let named = |columns: &[usize]| columns.iter().map(|&column| names[column]).collect_vec();
    let objects = world.objects.iter().zip(&world.rewarded).map(|(own, rewarded)| {
        json!({"name": own.name, "columns": named(&own.columns), "place": named(&own.place), "rewarded": rewarded})
    });
    let kinds = world.kinds.iter().map(|kind| {
        let objects = kind.effects.iter().map(|effect| &world.objects[effect.object].name).collect_vec();
        json!({"objects": objects, "chosen": kind.places_seen().is_some(), "events": kind.events, "steps": kind.steps})
    });
    let object =
        json!({"skill_lengths": lengths, "objects": objects.collect_vec(), "kinds": kinds.collect_vec()});
    Ok(Shown { sections: figure.sections(), lines: skills.world_in_words(), object })
}

fn of_segments(skills: &Skills, sources: &[Demonstrations], data: &str, seed: u64) -> Result<Shown> {
    let description = &skills.description;
    let diagnostics = SkillDiagnostics::new(skills, sources, seed)?;
    let mut lines = Vec::new();
    let stretches = &diagnostics.rebuilt;
    let sweeps = &diagnostics.latents.sweeps;
    let codes = &diagnostics.latents.codes;
    let error = (!stretches.is_empty()).then(|| diagnostics.error(stretches, |_| true));
    let lengths =
        stretches.iter().flat_map(|stretch| stretch.spans.iter().map(|span| span.len())).collect_vec();
    lines.push(match error {
        Some(error) => format!(
            "{data}, cut into {} skills: error {error:.4}{} on {} moving columns",
            lengths.len(),
            unit(description),
            diagnostics.moving.len()
        ),
        None if !codes.is_empty() => {
            "the file keeps no held-out data, so the use of its codes is unknown".into()
        }
        None if description.architecture.imported.is_some() => {
            "an imported decoder has no encoder, so skills are drawn from N(0, I)".into()
        }
        None => {
            "the file keeps no held-out data, so skills are drawn from N(0, I). Give demonstrations".into()
        }
    });
    let mut used = sweeps.iter().filter(|sweep| sweep.is_used).map(|sweep| sweep.latent).collect_vec();
    used.extend(codes.iter().positions(|code| code.share > 0.0));
    let (count, kind) = if codes.is_empty() { (sweeps.len(), "latents") } else { (codes.len(), "codes") };
    if codes.is_empty() || error.is_some() {
        lines.push(format!("{} of {count} {kind} are in use", used.len()));
    }
    let object = json!({
        "error": error, "skill_lengths": lengths, "used_latents": used,
        "code_shares": codes.iter().map(|code| code.share).collect_vec(),
    });
    Ok(Shown {
        sections: Figure { skills: description, diagnostics: &diagnostics, data }.sections(),
        lines,
        object,
    })
}

fn load(paths: Vec<String>, skills: &Description, config: &Config) -> Result<Vec<Demonstrations>> {
    let paths = paths.into_iter().map(PathBuf::from);
    // The task's model turns joint angles into hand poses, and its actions into targets.
    let sources = if skills.space() == Space::Hands || skills.architecture.conditioned && paths.len() > 0 {
        let wanted = SkillsConfig {
            demos: paths.collect(),
            space: skills.space(),
            scripted: Some(0),
            condition: (!skills.architecture.observations.is_empty()).then_some(Condition::Observation),
            learn: config.skills.learn,
            trim: false,
            prior_steps: 0,
            ..Default::default()
        };
        gather_demonstrations(&config.task, &config.demos, &wanted, config.seed, false, &|| Ok(()))?.sources
    } else {
        paths.map(|path| demos::load(&path, &config.demos, skills.rate_hz)).collect::<Result<_>>()?
    };
    for source in &sources {
        source.warnings.iter().for_each(|warning| warn(format!("{}: {warning}", source.source)));
    }
    Ok(sources)
}
