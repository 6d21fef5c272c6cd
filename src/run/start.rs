//! Starts a new run.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use serde_json::{Value, json};
use zpolicy_downstream::checkpoint::{Header, TrainingStatus};
use zpolicy_downstream::python::Raised;
use zpolicy_downstream::{Draws, Gathered, Score, Trainer, adapt_skills, scripted_count};
use zpolicy_kernels::{Device, sha256, write_atomically};
use zpolicy_sim::{Origin, Task, TaskConfig, words};
use zpolicy_skills::demos::Demonstration;
use zpolicy_skills::{SKILLS_FORMAT, Skills};

use super::checkpoints::find_checkpoint;
use super::folder::{DEMONSTRATIONS, INITIAL, PRETRAINING, RunFolder, SKILLS};
use super::init_from::{check_observations_stay, inherited_settings};
use super::rehearsal::rehearse;
use super::software::software;
use super::training::{Ready, Run};
use super::writer::Writer;
use crate::config::{Config, Layer, has_users_demos, lay_over, over_saved, with_recipe_of_environment};
use crate::process::{Interrupted, Log, StopRequest, outcome};
use crate::run::pretraining::{describe_source, gather, pretrain_skills};

/// `chosen` is a preset or a file, and `overrides` the command line. `pretrained` is a skill file that
/// holds just what these settings would pretrain.
pub fn start(
    chosen: Layer,
    overrides: &Layer,
    out: Option<&Path>,
    pretrained: Option<&Path>,
    device: &Device,
) -> Result<Run> {
    let stop = StopRequest::listen()?;
    let chosen = with_recipe_of_environment(lay_over(chosen, overrides))?;
    let mut config = Config::new(&chosen)?;
    if let Some(path) = &config.train.init_from {
        config = Config::new(&over_saved(inherited_settings(path)?, &chosen))?;
    }
    let archives = config.task.archives()?;
    let (folder, lock) = RunFolder::create(out, &Origin::of(&config.task.name)?.short_name())?;
    let kept = Vec::from_iter(archives.values().map(|(stem, _)| stem.as_str()));
    let mut store = || {
        for name in config.task.tasks_mut() {
            if let Some((stem, archive)) = archives.get(name) {
                *name = folder.keep_task(stem, archive)?;
            }
        }
        crate::run::slurm::mark(&folder)?;
        folder.write_config(&config, None)
    };
    store().inspect_err(|_| folder.discard(&lock, &kept))?;
    let mut writer = Writer::new(folder, lock, stop)?;
    let error = match begin(&mut writer, config, overrides, pretrained, device) {
        Ok(ready) => return Run::new(writer, ready),
        Err(error) => writer.explain(error),
    };
    if !error.is::<Interrupted>() {
        ensure!(
            !writer.folder.file(PRETRAINING).exists(),
            "{error:#}\nThe pretraining is kept. Continue with `zpolicy train --resume {}` and any settings",
            writer.folder.0.display()
        );
        writer.folder.discard(&writer.lock, &kept);
    }
    Err(error)
}

/// Gets the skills and the untrained policy, and writes all that comes before training.
pub(super) fn begin(
    writer: &mut Writer,
    config: Config,
    overrides: &Layer,
    pretrained: Option<&Path>,
    device: &Device,
) -> Result<Ready> {
    let mut config = config.fitted_to_data(&mut writer.log)?.settled_offline();
    writer.log.say(&format!("recipe: {}", config.recipe.as_deref().unwrap_or_default()));
    let asked = config.clone();
    config.check_for_task(overrides)?.iter().for_each(|warning| writer.log.warn(warning));
    let mut gathered = demonstrations(&mut config, overrides, pretrained.is_some(), writer)?;
    let (mut trainer, mut inputs) = untrained(writer, &mut config, &mut gathered, pretrained, device)?;
    config.check_fits_a_checkpoint(&trainer)?;
    let Writer { folder, log, stop, .. } = writer;
    trainer.hierarchy().skills.to_file()?.write(&folder.file(SKILLS), SKILLS_FORMAT)?;
    let taken = trainer.take_demonstrations(gathered.sources, &mut |done, count| {
        if done == 0 {
            log.start_bar("encoding demonstrations", 0, count as u64);
        }
        log.advance_bar(done as u64, String::new(), "");
        Ok(stop.check()?)
    })?;
    log.end_bar();
    taken.notes.iter().for_each(|note| log.say(note));
    taken.warning.iter().for_each(|warning| log.warn(warning));
    for source in &trainer.hierarchy().skills.description.sources {
        log.say(&describe_source(source));
        inputs.push(json!({"name": source.name, "sha256": source.sha256, "credit": source.credit}));
    }
    trainer.hierarchy().warnings().iter().for_each(|warning| log.warn(warning));
    for change in config.changes_from(&asked)? {
        if overrides.0.contains_key(change.key)
            && change.from != "\"auto\""
            && (asked.skills.file.is_some() || !asked.decoder_ignores(change.key))
            && !change.to.ends_with(".safetensors\"")
        {
            let cause = if asked.skills.is_flat() {
                "flat control has no skills"
            } else {
                "the skills are already trained"
            };
            log.warn(&format!("{}={} has no effect, since {cause}", change.key, change.from));
        }
    }
    let software = software(trainer.task(), &config.learner);
    folder.write_manifest(inputs, &software)?;

    let mut header = Header {
        software,
        standing: TrainingStatus::default(),
        before: Score::default(),
        prior: None,
        prior_validation: None,
        config: config.shareable()?,
        overridden: overrides.0.keys().map(|&key| key.to_owned()).collect(),
    };
    if trainer.task().can().is_simulated() {
        score_untrained(&mut header, &mut trainer, &config, log, stop)?;
    }
    trainer.keep_demonstrations_in(&folder.file(DEMONSTRATIONS))?;
    // Until now a resume needs the settings as they were asked for, to find its pretraining again.
    folder.write_config(&config, Some(trainer.task()))?;
    Ok(Ready { config, trainer, header, saved: Vec::new() })
}

/// Fills in the scores of the prior and of the policy before training.
fn score_untrained(
    header: &mut Header,
    trainer: &mut Trainer,
    config: &Config,
    log: &mut Log,
    stop: &StopRequest,
) -> Result<()> {
    let starts_there =
        config.policy.from_prior && !config.learner.is_in_python() || trainer.hierarchy().editor.is_some();
    let go_on = || Ok(stop.check()?);
    let counts = [config.eval.episodes, config.train.validation_episodes];
    let [before, validation] = trainer.validate(Draws::Greedy, counts, go_on)?;
    // An untrained policy that starts from the prior is the prior, unless it may stop.
    let is_prior = starts_there && !config.policy.variable_nseg && config.train.init_from.is_none();
    let mut validation_steps = before.env_steps.max(validation.env_steps);
    let prior = if config.skills.is_flat() {
        None
    } else if is_prior {
        Some([before, validation])
    } else {
        let scores = trainer.validate(Draws::Prior, counts, go_on)?;
        validation_steps += scores[0].env_steps.max(scores[1].env_steps);
        Some(scores)
    };
    header.prior_validation = prior.map(|[_, validation]| validation);
    let prior = prior.map(|[whole, _]| whole);
    prior.iter().for_each(|prior| log.say(&format!("the prior alone: {}", outcome(prior))));
    log.say(&format!("before training: {}", outcome(&before)));
    header.standing =
        TrainingStatus { validation: Some(validation), validation_steps, ..TrainingStatus::default() };
    header.before = before;
    header.prior = prior;
    Ok(())
}

/// Gathers the demonstrations that pretraining or the learner needs.
fn demonstrations(
    config: &mut Config,
    overrides: &Layer,
    is_pretrained: bool,
    writer: &mut Writer,
) -> Result<Gathered> {
    let Writer { log, stop, .. } = writer;
    let pretrains = config.pretrains();
    let Config { skills, learner, task, train, .. } = config;
    if !learner.uses_demonstrations() && !pretrains {
        if has_users_demos(skills) {
            log.warn(&format!(
                "skills.demos is not used, since no skills are pretrained and {} replays none. See learner.demo_share",
                learner.name
            ));
        }
        return Ok(Gathered::default());
    }
    let task = Task::new(task)?;
    // Such a task's random play has no observations, so only pretraining can use it.
    if !pretrains && !task.can().model && !task.can().expert && !task.can().play {
        skills.scripted = Some(0);
    }
    skills.scripted = Some(scripted_count(skills));
    if !pretrains && skills.demos.is_empty() && skills.scripted == Some(0) {
        ensure!(
            !["learner.demo_share", "learner.demo_starts"]
                .iter()
                .any(|key| overrides.0.get(key).is_some_and(|share| share != 0.0)),
            "learner.demo_share and learner.demo_starts need demonstrations. Give them in skills.demos"
        );
        ensure!(
            learner.offline_steps() == 0,
            "{} learns from demonstrations. Give them in skills.demos",
            learner.name
        );
        log.warn("skills.demos is not set, so the learner goes without demonstrations");
        learner.forgo_demonstrations();
        return Ok(Gathered::default());
    }
    let sets_lengths = learner.patience.is_none() || train.demo_multiple.is_some();
    if is_pretrained && !learner.uses_demonstrations() && !sets_lengths {
        return Ok(Gathered::default());
    }
    let mut gathered = gather(config, true, log, stop)?;
    let mut can_be_replayed = false;
    // Multiplied demonstrations tell nothing of how hard the task is.
    let counted = gathered.sources.iter().filter(|_| config.skills.multiply == 0);
    config.train.fit_length_to(counted.flat_map(|source| &source.episodes).map(Demonstration::steps).sum());
    config.learner.patience.get_or_insert(gathered.patience());
    if !gathered.can_be_cloned(&task) {
        config.learner.refit_without_demonstrations();
    }
    if config.learner.values_demonstrations() {
        let mixes_rewards = !config.stays_offline() && !config.demos.skip_check;
        can_be_replayed =
            gathered.check_for_replay(&task, config.setup(task.clone()).replay_purpose(), mixes_rewards)?;
    }
    ensure!(
        config.learner.settle_demo_share(can_be_replayed),
        "{}, or set learner.demo_share=0 and learner.offline_steps=0",
        gathered.warnings.first().map_or("there is no demonstration to replay. Give some", String::as_str)
    );
    gathered.warnings.drain(..).for_each(|warning| log.warn(&warning));
    if config.learner.uses_demonstrations() {
        adopt_instructions(&mut config.task, &task, &gathered, log);
    }
    Ok(gathered)
}

/// A policy reads instructions if its task has them, or its demonstrations have several. It knows the words of both.
fn adopt_instructions(config: &mut TaskConfig, task: &Task, gathered: &Gathered, log: &mut Log) {
    let episodes = gathered.sources.iter().flat_map(|source| &source.episodes);
    let sentences = episodes.filter_map(|episode| episode.instruction.as_ref());
    let shown = sentences.filter(|text| words(text).next().is_some()).collect_vec();
    let own = task.spec().instructions.as_ref().map(|own| &own.vocabulary);
    if !config.vocabulary.is_empty() || own.is_none() && (task.orders().is_some() || shown.iter().all_equal())
    {
        return;
    }
    let texts = shown.iter().copied().chain(own.into_iter().flatten());
    config.vocabulary = texts.flat_map(|text| words(text)).sorted().dedup().collect();
    if own.is_none() {
        log.say(&format!("the policy reads the demonstrations' instructions, and is told {:?}. To choose, set task.instruction", shown[0]));
        config.instruction = Some(shown[0].clone());
    }
}

/// Also makes `config` tell where the skills came from, and returns the file that was copied in.
fn untrained(
    writer: &mut Writer,
    config: &mut Config,
    gathered: &mut Gathered,
    pretrained: Option<&Path>,
    device: &Device,
) -> Result<(Trainer, Vec<Value>)> {
    let Writer { folder, log, stop, .. } = writer;
    if let Some(path) = &config.train.init_from {
        let (path, initial) = find_checkpoint(path, None, log)?;
        let source = Layer::from_json(&initial.header.config)?;
        let input = copy_in(&path, folder.file(INITIAL))?;
        *config = Config::new(
            &Layer::of(config)?
                .under(&source.only(|key| key.is_fixed && !key.is_path() && key.name.starts_with("skills."))),
        )?;
        config.skills.file = None;
        config.train.init_from = Some(INITIAL.into());
        let mut trainer = config.trainer(initial.skills(device)?)?;
        let earlier = Config::new(&source)?.task;
        let fits = check_observations_stay(&earlier, &*Task::new(&config.task)?, log);
        trainer.actor.hierarchy.load(&initial.tensors).and(fits).with_context(|| {
            format!(
                "the {} policy in {} does not fit. Keep the task's observations and its set in their order, and the number of task.goals and the policy's sizes as they were",
                earlier.name,
                path.display()
            )
        })?;
        Ok((trainer, vec![input]))
    } else if let Some(path) = config.skills.file.clone() {
        let skills = Skills::read(&path, device)?;
        ensure!(
            !config.skills.is_flat() || skills.description.architecture.is_flat(),
            "skills.decoder=none is flat control, which has no use for {}. Set skills.file=none",
            path.display()
        );
        let trainer = adapt_skills(skills, &*Task::new(&config.task)?, &config.demos, &config.skills)
            .and_then(|skills| config.trainer(skills))
            .map_err(
                |error| if error.is::<Raised>() { error } else { error.context(path.display().to_string()) },
            )?;
        let skills = &mut config.skills;
        skills.file = Some(SKILLS.into());
        if gathered.sources.is_empty() {
            skills.demos.clear();
            skills.scripted_tasks.clear();
            skills.multiply = 0;
            skills.scripted = Some(0);
        }
        Ok((trainer, vec![copy_in(&path, folder.file(SKILLS))?]))
    } else {
        let skills = if config.skills.is_flat() {
            let task = Task::new(&config.task)?;
            let spec = task.spec();
            let mut skills =
                Skills::none(spec.action_names().into_iter(), spec.choices.len() == 1, spec.rate_hz, device)?;
            skills.description.adapters.clone_from(&gathered.adapters);
            skills
        } else if let Some(path) = pretrained {
            Skills::read(path, device)?
        } else {
            rehearse(config, gathered, device, stop)?;
            pretrain_skills(config, gathered, folder.file(PRETRAINING), device, log, stop)?
        };
        Ok((config.trainer(skills)?, Vec::new()))
    }
}

/// Copies an input into the run, which then stands alone. Returns its entry in the manifest.
fn copy_in(input: &Path, copy: PathBuf) -> Result<Value> {
    let bytes = std::fs::read(input).with_context(|| format!("cannot read {}", input.display()))?;
    write_atomically(&copy, &bytes)?;
    Ok(json!({"name": input, "sha256": sha256(&bytes)}))
}
