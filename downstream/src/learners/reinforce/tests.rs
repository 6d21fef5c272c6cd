//! The `reference` preset against `published.safetensors`, which
//! `scripts/reference/reference_vectors.py` makes.

use std::collections::HashMap;

use candle_core::Device;
use zpolicy_kernels::State;
use zpolicy_sim::{Task, TaskConfig};
use zpolicy_skills::demos::{self, HUMAN_LIFTS};
use zpolicy_skills::{FiniteDifferences, Link, Pretraining, Skills, SkillsConfig, Space, Tracker, pretrain};

use super::*;
use crate::episode::tests::with_rewards;
use crate::episode::{Batch, Choice, Counters, Episode, Observation, Transition};
use crate::execution::{PoseSpace, inputs};
use crate::learners::LearnerConfig;
use crate::learners::pytorch::assert_close;
use crate::policy::{ObservationSpace, PolicyConfig, ZPolicy};
use crate::update::POLICY;

fn preset<T: serde::de::DeserializeOwned>(section: &str) -> T {
    let mut table: toml::Table = include_str!("../../../../presets/reference.toml").parse().unwrap();
    let mut values = serde_json::to_value(table.remove(section).unwrap()).unwrap();
    values
        .as_object_mut()
        .unwrap()
        .values_mut()
        .filter(|value| *value == "none")
        .for_each(|value| drop(value.take()));
    serde_json::from_value(values).unwrap()
}

/// The script's formula for weights.
fn fill(state: &mut State, prefix: &str) {
    for (name, weight) in
        state.0.iter_mut().filter_map(|(name, weight)| Some((name.strip_prefix(prefix)?, weight)))
    {
        let first: usize = name.bytes().map(usize::from).sum();
        let values = (first..first + weight.elem_count())
            .map(|index| (0.3 * ((index * index % 1009) as f64).sin()) as f32);
        *weight = Tensor::from_vec(values.collect(), weight.shape(), &Device::Cpu).unwrap();
    }
}

/// The script's decoder, with the published columns and no normalisation.
fn published_skills(config: &SkillsConfig) -> Skills {
    let sources = &[demos::read(HUMAN_LIFTS.as_ref()).unwrap()];
    let config = &SkillsConfig { steps: Some(0), prior_steps: 0, ..config.clone() };
    let job =
        Pretraining { sources, rate_hz: 10.0, typical_steps: 60, config, seed: 0, device: &Device::Cpu };
    let mut file = pretrain(&job, &mut ()).unwrap().0.to_file().unwrap();
    (file.header["mean"], file.header["scale"]) = ([0.0; 16].into(), [1.0; 16].into());
    fill(&mut file.tensors, "decoder.");
    Skills::from_file(&file, &Device::Cpu).unwrap()
}

#[test]
fn the_reference_preset_matches_pytorch_in_outputs_actions_losses_gradients_and_one_step() {
    let file =
        candle_core::safetensors::load_buffer(include_bytes!("published.safetensors"), &Device::Cpu).unwrap();
    let expected: HashMap<_, _> =
        file.iter().map(|(name, tensor)| (name.as_str(), to_host(tensor).unwrap())).collect();
    let skills_config: SkillsConfig = preset("skills");
    let config: LearnerConfig = preset("learner");
    let skills = published_skills(&skills_config);
    let task = Task::new(&TaskConfig::default()).unwrap();
    let robot = PoseSpace::new(&task, Space::Joints).unwrap().columns;
    let link = Link::new(&skills.description.columns, &robot, "Baxter", &[]).unwrap();
    let tracker = Tracker::new(inputs(task.spec()), 10.0, &skills_config);
    let differences = FiniteDifferences::new(&link, &tracker, &Device::Cpu).unwrap();
    let policy_config = PolicyConfig { variable_nseg: true, ..preset("policy") };
    let space = ObservationSpace { vector: 85, ..Default::default() };
    let mut policy = ZPolicy::new(&policy_config, &space, skills.latent(), 0, &Device::Cpu).unwrap();
    let mut weights = policy.parameters.save().unwrap();
    let schedule = config.schedule(Counters::default());
    assert_eq!(
        schedule.adam.learning_rate,
        config.schedule(Counters { episodes: u64::MAX, ..Counters::default() }).adam.learning_rate
    );
    fill(&mut weights, "");
    policy.parameters.load(&weights).unwrap();
    policy.exploration = schedule.exploration as f32;

    let mut memory = policy.initial_memory(1).unwrap();
    let mut reference = [0.0; 16];
    let mut found = HashMap::<&str, Vec<f32>>::new();
    let mut segments = Vec::new();
    for (skill, observation) in expected["observations"].chunks(85).enumerate() {
        let observation = Observation { vector: observation.to_vec(), ..Default::default() };
        let heads =
            policy.forward(&policy.encode([(skill, &observation)], None).unwrap(), &mut memory).unwrap();
        let drawn =
            heads.z.sample(&file["noise"].reshape(((), 64)).unwrap().narrow(0, skill, 1).unwrap()).unwrap();
        let stop = stop_head(&heads.stop_logits, &file["thresholds"].narrow(0, skill, 1).unwrap()).unwrap();
        let names = ["z", "log_probability", "kl", "stop_probability", "stop_log_probability"];
        for (name, tensor) in names.into_iter().zip([
            &drawn.z,
            &drawn.log_probability,
            &drawn.kl,
            &stop.probability,
            &stop.log_probability,
        ]) {
            found.entry(name).or_default().extend(to_host(tensor).unwrap());
        }
        let motion = &mut differences
            .plan(&tracker, &skills.decode(&drawn.z, &[0.0; 16]).unwrap(), &mut reference, skill == 0)
            .unwrap()[0];
        while !motion.is_finished() {
            let mut action = [0.0; 16];
            motion.step(&mut action);
            found.entry("actions").or_default().extend(action);
        }
        let choice = Choice {
            z: to_host(&drawn.z).unwrap(),
            stop: to_host(&stop.stop).unwrap() == [1.0],
            ..Choice::default()
        };
        segments.push(Transition {
            observation,
            choice,
            steps: 10,
            reward: expected["rewards"][skill],
            ..Transition::default()
        });
    }

    let episode = Episode { segments, ..with_rewards(&[]) };
    let mut learner = build(Build {
        editor: None,
        guest: None,
        name: &config.name,
        batch: config.batch,
        own: &config.own,
        policy: &policy,
        task: &task,
        seed: 0,
    })
    .unwrap();
    let batch = &Batch { version: 0, episodes: vec![episode] };
    let context = UpdateContext {
        editor: None,
        policy: &policy,
        batch,
        schedule,
        discount: config.discount(&skills),
        discount_inside: config.discount_inside(&skills),
        group: &Default::default(),
        seed: 0,
    };
    let gradients = learner.gradients(&context, 0).unwrap();
    learner.apply(&context, &gradients).unwrap();
    found.insert(
        "losses",
        ENTRY.metrics[..4].iter().map(|name| gradients.metrics[name].read().unwrap() as f32).collect(),
    );
    found.insert("gradient", to_host(&gradients.networks[POLICY]).unwrap());
    found.insert(
        "weights_after",
        policy.parameters.iter().flat_map(|(_, weight)| to_host(weight).unwrap()).collect(),
    );
    assert_eq!(found["actions"].len(), (9 + 3 * 10) * 16);
    found.iter().for_each(|(name, values)| assert_close(name, values, &expected[name]));
}
