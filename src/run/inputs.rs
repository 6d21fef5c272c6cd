//! The part of a run's settings that its skills depend on.

use anyhow::Result;
use serde::Serialize;
use zpolicy_downstream::{Gathered, add_phrases, as_demonstrated, has_footage, learn_to_see};
use zpolicy_kernels::Device;
use zpolicy_sim::{Task, TaskConfig};
use zpolicy_skills::demos::DemosConfig;
use zpolicy_skills::vision::EncoderForm;
use zpolicy_skills::{Condition, Pretraining, Skills, SkillsConfig, Supervisor, pretrain};

use super::hub::backbone_folder;
use crate::config::{Config, has_users_demos};

/// All that gathering and pretraining may read. So two runs can share their skills just if these are equal.
#[derive(Serialize)]
pub(super) struct Inputs {
    pub seed: u64,
    pub task: TaskConfig,
    pub demos: DemosConfig,
    pub skills: SkillsConfig,
    pub hides_goals: bool,
}

impl Inputs {
    pub fn of(config: &Config) -> Self {
        Self {
            seed: config.seed,
            task: as_demonstrated(&config.task),
            demos: config.demos.clone(),
            skills: config.skills.clone(),
            hides_goals: config.learner.uses_hindsight() || config.skills.finds_events(),
        }
    }

    /// Returns the skills and warnings.
    pub fn pretrain(
        &self,
        gathered: &mut Gathered,
        device: &Device,
        supervisor: &mut dyn Supervisor,
    ) -> Result<(Skills, Vec<String>)> {
        // With no z-policy yet to follow a sentence, the decoder must.
        let hears = self.skills.condition == Some(Condition::Senses) && self.skills.is_played();
        let phrases = if hears { add_phrases(&mut gathered.sources, None)? } else { Vec::new() };
        let form = self.encoder_form(gathered)?;
        let see = |form| {
            let task = Task::new(&self.task)?;
            let backbone = if form == EncoderForm::Keypoints { backbone_folder(&self.skills)? } else { None };
            let how = (form, backbone.as_deref(), &self.skills);
            learn_to_see(&task, &mut gathered.sources, how, (self.seed, device), supervisor)
        };
        let estimator = form.map(see).transpose()?;
        let job = Pretraining {
            sources: &gathered.sources,
            rate_hz: gathered.rate_hz,
            typical_steps: gathered.typical_steps,
            config: &self.skills,
            seed: self.seed,
            device,
        };
        let (mut skills, warnings) = pretrain(&job, supervisor)?;
        skills.description.adapters.clone_from(&gathered.adapters);
        skills.description.phrases = phrases;
        Ok((estimator.into_iter().fold(skills, Skills::seeing_with), warnings))
    }

    /// Works out `skills.encoder`.
    fn encoder_form(&self, gathered: &Gathered) -> Result<Option<EncoderForm>> {
        if let Some(chosen) = self.skills.encoder {
            return Ok(chosen.form());
        }
        if !has_users_demos(&self.skills) {
            return Ok(None);
        }
        let task = Task::new(&self.task)?;
        let can_see =
            !task.images().is_empty() && gathered.sources.iter().all(|source| has_footage(&task, source));
        // Drawn frames come with labels. Keypoints need none to find the objects.
        Ok(can_see.then_some(if task.has_cameras() { EncoderForm::Small } else { EncoderForm::Keypoints }))
    }
}
