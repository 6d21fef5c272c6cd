//! Generates sentences for orders of goals, from each goal's phrases.

use anyhow::{Result, bail, ensure};
use itertools::{Itertools, chain};
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;

use super::Goal;
use crate::environment::{words, words_of};

/// A sentence has one of the first before its first phrase, and one of the second before each other.
const OPENINGS: [&str; 5] = ["", "", "", "first ", "please "];
const JOINS: [&str; 7] = [", then ", ", then ", " and then ", ", next ", ", and after that ", " and ", ", "];
const LAST_JOIN: &str = ", and finally ";
/// A clause names a goal that fits it better than any other by this much, which is half a word of its own.
const MARGIN: f32 = 0.5;

/// Lists all the text that sentences are made of in training.
pub fn pieces(goals: &[Goal]) -> Vec<String> {
    let joins = chain!(OPENINGS, JOINS, [LAST_JOIN]).map(str::to_owned);
    goals.iter().flat_map(|goal| goal.phrases.iter().cloned()).chain(joins).collect()
}

/// Refuses phrases that could not word every order. Goals may go without any.
pub fn check(goals: &[Goal]) -> Result<()> {
    if goals.iter().all(|goal| goal.phrases.is_empty() && goal.held_out_phrases.is_empty()) {
        return Ok(());
    }
    let known = words_of(&pieces(goals));
    for Goal { name, phrases, held_out_phrases, .. } in goals {
        ensure!(
            !phrases.is_empty()
                && phrases.iter().chain(held_out_phrases).all(|phrase| words(phrase).next().is_some()),
            "the goal {name} has no phrases, or an empty one. Give every goal some"
        );
        for word in held_out_phrases.iter().flat_map(|phrase| words(phrase)) {
            ensure!(
                known.contains(&word),
                "a held-out phrase of {name} has `{word}`, which a policy could never learn. Use the words of the other phrases"
            );
        }
    }
    Ok(())
}

pub fn sentence(goals: &[Goal], order: &[usize], is_held_out: bool, rng: &mut ChaCha8Rng) -> String {
    let mut sentence = String::new();
    let last_joins = [&JOINS[..], &[LAST_JOIN]].concat();
    for (index, &goal) in order.iter().enumerate() {
        let Goal { phrases, held_out_phrases, .. } = &goals[goal];
        let joins: &[&str] = match index {
            0 => &OPENINGS,
            _ if index + 1 == order.len() => &last_joins,
            _ => &JOINS,
        };
        sentence.extend(joins.choose(rng).copied());
        let phrases = if is_held_out && !held_out_phrases.is_empty() { held_out_phrases } else { phrases };
        sentence.extend(phrases.choose(rng).map(String::as_str));
    }
    sentence
}

/// Finds the goal that each clause of a sentence names. It decides what is scored, and no policy is told.
pub fn named_in(goals: &[Goal], sentence: &str) -> Result<Vec<usize>> {
    let known = Vec::from_iter(goals.iter().map(|goal| words_of(&goal.phrases)));
    let owners = |word: &String| known.iter().filter(|own| own.contains(word)).count();
    let joins = words_of(&pieces(&[]));
    let mut order = Vec::new();
    for part in sentence.split([',', ';', '.']) {
        for clause in Vec::from_iter(words(part)).split(|word| joins.contains(word) && owners(word) == 0) {
            // A word counts for less the more goals share it, and double if it is in the goal's name.
            let fit = |goal: usize| {
                let own = clause.iter().filter(|word| known[goal].contains(*word)).sorted().dedup();
                let weight =
                    |word: &String| if words(&goals[goal].name).any(|own| own == *word) { 2.0 } else { 1.0 };
                own.map(|word| weight(word) / owners(word) as f32).sum::<f32>()
            };
            let best = (0..goals.len()).map(fit).fold(0.0, f32::max);
            match Vec::from_iter((0..goals.len()).filter(|&goal| best > 0.0 && fit(goal) > best - MARGIN))[..]
            {
                [] => {}
                [only] => order.push(only),
                ref several => bail!(
                    "in task.instruction, `{}` may mean {}. Reword it, or say what is scored in task.goals",
                    clause.join(" "),
                    several.iter().map(|&goal| &goals[goal].name).join(" or ")
                ),
            }
        }
    }
    Ok(order.into_iter().unique().collect())
}
