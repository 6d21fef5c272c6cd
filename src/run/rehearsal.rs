//! Finds what would stop a run after its pretraining, before it.

use anyhow::Result;
use zpolicy_downstream::Gathered;
use zpolicy_kernels::Device;
use zpolicy_skills::demos::Demonstrations;

use super::inputs::Inputs;
use crate::config::Config;
use crate::process::StopRequest;

/// Each source gives this many episodes, which settle the skills' columns and sizes.
const EPISODES: usize = 3;

/// Builds the run's trainer on untrained skills, so that every part makes its own checks.
pub fn rehearse(config: &Config, gathered: &mut Gathered, device: &Device, stop: &StopRequest) -> Result<()> {
    let mut inputs = Inputs::of(config);
    inputs.skills.steps = Some(0);
    inputs.skills.prior_steps = inputs.skills.prior_steps.min(1);
    inputs.skills.encoder_steps = 0;
    let mut attempt = |episodes: usize| {
        let sources = gathered.sources.iter_mut().map(|source| first_of(source, episodes)).collect();
        let Gathered { rate_hz, typical_steps, .. } = *gathered;
        let mut sample = Gathered { sources, rate_hz, typical_steps, ..Gathered::default() };
        let (skills, _) = inputs.pretrain(&mut sample, device, &mut ())?;
        let mut config = config.clone().settled_offline();
        let mut trainer = config.trainer(skills)?;
        config.check_fits_a_checkpoint(&trainer)?;
        trainer.take_demonstrations(sample.sources, &mut |_, _| Ok(stop.check()?)).map(drop)
    };
    // A few episodes may be too short, or unlike the rest.
    attempt(EPISODES).or_else(|_| attempt(usize::MAX))
}

fn first_of(source: &mut Demonstrations, count: usize) -> Demonstrations {
    let all = std::mem::take(&mut source.episodes);
    let episodes = Vec::from_iter(all.iter().take(count).cloned());
    let held_out = source.held_out.iter().copied().filter(|&number| number < episodes.len()).collect();
    let first = Demonstrations { episodes, held_out, ..source.clone() };
    source.episodes = all;
    first
}
