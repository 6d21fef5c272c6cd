//! What makes a sweep's ranking less than a fair and finished comparison.

use std::collections::BTreeMap;

use itertools::Itertools;
use zpolicy_plots::{CHANGE_THE_RETURN, fixed};

use super::Sweep;
use super::ranking::{Ranking, Row};
use crate::config::{Config, Key, Layer};
use crate::run::CONFIG;

/// Under different values of these, a score or a success is that of another problem.
const CHANGE_THE_PROBLEM: [&str; 11] = [
    "task.name",
    "task.arguments",
    "task.reset_options",
    "task.goals",
    "task.set",
    "task.held_out",
    "task.evaluate_on",
    "task.score",
    "task.success_key",
    "task.success_at",
    "eval.episodes",
];
/// These change how many skills an episode has.
const CHANGE_THE_SKILLS: [&str; 6] = [
    "skills.length",
    "skills.min_length",
    "skills.execute",
    "skills.decoder",
    "policy.max_skills",
    "policy.variable_nseg",
];
/// A note names this many runs, and counts the rest.
const NAMED: usize = 3;

/// Each finished job's `config.toml`, as far as it may change on a resume or changes the return.
type StoredSettings = BTreeMap<usize, Layer>;

/// A run lacks the keys that do not apply to it, which is no difference.
fn differs<'a>(layers: impl Iterator<Item = &'a Layer>, key: &str) -> bool {
    !layers.filter_map(|layer| layer.0.get(key)).all_equal()
}

fn is_varied(ranking: &Ranking, key: &str) -> bool {
    differs(ranking.points.iter().map(|row| &row.settings), key)
}

fn may_change(key: &Key) -> bool {
    !key.is_fixed && !key.is_path()
}

fn first_of(names: &[String]) -> String {
    match names.len().saturating_sub(NAMED) {
        0 => names.join("; "),
        rest => format!("{}; and {rest} more", names[..NAMED].join("; ")),
    }
}

fn below_prior(ranking: &Ranking) -> Option<String> {
    let quantity = *ranking.quantities().first()?;
    let best = ranking.points.first()?;
    let [after, prior] = [best.val(quantity)?, best.earlier(quantity, "prior")?];
    let [shown_after, shown_prior] = [after, prior].map(|value| fixed(value, ranking.decimals(quantity)));
    (after < prior && shown_after != shown_prior).then(|| {
        format!("The first point ends below its prior alone, with a {quantity} of {shown_after} against {shown_prior}.")
    })
}

fn cost_of_skills(ranking: &Ranking) -> Option<String> {
    let key = CHANGE_THE_SKILLS.into_iter().find(|key| is_varied(ranking, key))?;
    let paid = ranking
        .points
        .iter()
        .filter_map(|row| Some(row.summed_up("skill_cost")? * row.summed_up("skills_used")?));
    let (least, most) = paid.minmax().into_option()?;
    let [least, most] = [least, most].map(|cost| fixed(cost, ranking.decimals("return")));
    (least != most).then(|| {
        format!(
            "The task charges for each skill, so its return favours values of {key} with fewer skills. \
             The points pay from {least} to {most} in an episode."
        )
    })
}

impl Sweep {
    /// Sorts the points by what can be compared, and says what cannot.
    pub(super) fn rank(&self, ranking: &mut Ranking) {
        let read = |&(job, _): &(usize, _)| {
            let all = Layer::read(&self.run_folder(job).file(CONFIG)).ok()?;
            Some((job, all.only(|key| may_change(key) || CHANGE_THE_RETURN.contains(&&*key.name))))
        };
        let stored: StoredSettings = ranking.jobs().filter_map(read).collect();
        // The runs' own settings count too, since a horizon may follow from other settings or from a resume.
        let varied =
            CHANGE_THE_RETURN.into_iter().chain(["policy.max_skills"]).find(|key| is_varied(ranking, key));
        let key = varied.or_else(|| CHANGE_THE_RETURN.into_iter().find(|key| differs(stored.values(), key)));
        ranking.caveat = key.map(|key| {
            format!("Returns under different values of {key} do not compare, so points that differ only in return share a rank.")
        });
        let manifests = ranking.jobs().map(|(job, _)| self.run_folder(*job).manifest());
        let versions = manifests.filter_map(|manifest| manifest["software"].as_object().cloned()).flatten();
        ranking.changed_code = versions.unique().map(|(name, _)| name).duplicates().sorted().collect();
        ranking.sort();
        ranking.notes = self.notes(ranking, &stored);
    }

    fn notes(&self, ranking: &Ranking, stored: &StoredSettings) -> Vec<String> {
        let Ranking { points, failures, runs, finished, .. } = ranking;
        let mut notes = Vec::new();
        if finished < runs {
            let failed =
                if failures.is_empty() { String::new() } else { format!(" {} failed.", failures.len()) };
            notes.push(format!(
                "Only {finished} of {runs} runs have finished, and the rest do not count.{failed}"
            ));
        }
        let planned = self.plan.points.len();
        if points.len() < planned {
            notes.push(format!(
                "Points with no finished run ({} of {planned}) are not ranked.",
                planned - points.len()
            ));
        }
        if !ranking.changed_code.is_empty() {
            notes.push(format!(
                "The runs had different code, so their results do not compare and share a rank: {}.",
                first_of(&ranking.changed_code)
            ));
        }
        let changed = self.changed_runs(points, stored);
        if !changed.is_empty() {
            notes.push(format!("Not run as planned, so the comparison is not even: {}.", first_of(&changed)));
        }
        let untested = ranking.jobs().filter(|(_, scores)| scores.test.is_none());
        let untested = untested.map(|(job, _)| self.name(*job)).collect_vec();
        if !untested.is_empty() {
            notes.push(format!(
                "Not tested since it last trained: {}. Continue the sweep to test it.",
                first_of(&untested)
            ));
        }
        if let Some(key) = CHANGE_THE_PROBLEM.into_iter().find(|key| is_varied(ranking, key))
            && self.plan.benchmark.is_none()
        {
            notes.push(format!(
                "The points differ in {key}, so a better rank may only mean an easier problem."
            ));
        }
        if self.plan.benchmark.is_none() {
            notes.extend(below_prior(ranking).into_iter().chain(cost_of_skills(ranking)));
        }
        notes
    }

    /// Names each run whose settings are not the planned ones, with those that it has instead.
    fn changed_runs(&self, points: &[Row], stored: &StoredSettings) -> Vec<String> {
        let mut changed = Vec::new();
        for row in points {
            let Ok(chosen) = self.settings(row.jobs[0].0) else { continue };
            let Ok(planned) = Config::new(&chosen).and_then(|config| Layer::of(&config)) else { continue };
            for (job, own) in row.jobs.iter().filter_map(|(job, _)| Some((*job, stored.get(job)?))) {
                // A run works out each `auto` itself, and a default may have been another when all of them ran.
                let changes = own.only(|key| {
                    let value = &own.0[&*key.name];
                    may_change(key)
                        && key.name != "seed"
                        && planned.0.get(&*key.name).is_some_and(|asked| !asked.is_null() && asked != value)
                        && (chosen.0.contains_key(&*key.name) || differs(stored.values(), &key.name))
                });
                if !changes.0.is_empty() {
                    changed.push(format!("{} has {}", self.name(job), changes.to_words().join(" ")));
                }
            }
        }
        changed
    }
}
