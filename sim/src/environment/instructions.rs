//! Turns an episode's sentence into tokens.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Environment, Spec, TokenSpec};
use crate::config::TaskConfig;

const MAX_WORDS: usize = 48;
const MAX_VOCABULARY: usize = 50_000;
/// A message lists this many of the known words.
const LISTED: usize = 100;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Instructions {
    /// It is sorted. A word's token is its place plus 1.
    pub vocabulary: Vec<String>,
    given: Option<String>,
}

/// Letter case and punctuation do not count.
pub fn words(sentence: &str) -> impl Iterator<Item = String> {
    sentence
        .split(|letter: char| !letter.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
}

impl Instructions {
    pub fn tokens(&self, sentence: &str) -> Result<Vec<u32>> {
        let token = |word: String| {
            let place = self.vocabulary.binary_search(&word).ok().with_context(|| {
                let known = self.vocabulary[..LISTED.min(self.vocabulary.len())].join(", ");
                format!("the word `{word}` is unknown. Reword it, or train with it in task.vocabulary. Known words: {known}")
            })?;
            Ok(place as u32 + 1)
        };
        let count = words(sentence).count();
        ensure!((1..=MAX_WORDS).contains(&count), "it has {count} words. Give 1 to {MAX_WORDS}");
        let mut tokens = words(sentence).map(token).collect::<Result<Vec<_>>>()?;
        tokens.resize(MAX_WORDS, 0);
        Ok(tokens)
    }
}

impl Spec {
    /// Adds an instruction to the observation, if the task has sentences of its `own` or is given any.
    pub(crate) fn instruct(&mut self, config: &TaskConfig, own: &[String]) -> Result<()> {
        let texts = match &config.vocabulary[..] {
            [] if own.is_empty() => config.instruction.as_slice(),
            [] => own,
            stored => stored,
        };
        let vocabulary = Vec::from_iter(BTreeSet::from_iter(texts.iter().flat_map(|text| words(text))));
        ensure!(
            vocabulary.len() <= MAX_VOCABULARY,
            "a vocabulary has up to {MAX_VOCABULARY} words. Shorten task.vocabulary"
        );
        if !texts.is_empty() {
            self.tokens.push(TokenSpec {
                name: "instruction".to_owned(),
                length: MAX_WORDS,
                vocabulary: vocabulary.len() + 1,
            });
            let instructions = Instructions { vocabulary, given: config.instruction.clone() };
            config
                .instruction
                .iter()
                .try_for_each(|given| instructions.tokens(given).map(drop))
                .context("task.instruction")?;
            self.instructions = Some(instructions);
        }
        Ok(())
    }

    /// Returns `task.instruction`, which an environment gives in place of its own.
    pub fn given_instruction(&self) -> Option<String> {
        self.instructions.as_ref()?.given.clone()
    }

    /// Returns all of [`Self::tokens`], which end with any instruction's.
    pub fn tokens_of(&self, environment: &dyn Environment) -> Result<Vec<u32>> {
        let mut tokens = environment.tokens()?;
        if let Some(instructions) = &self.instructions {
            let sentence =
                environment.instruction().context("the policy needs an instruction. Set task.instruction")?;
            tokens.extend(
                instructions.tokens(&sentence).with_context(|| format!("the instruction {sentence:?}"))?,
            );
        }
        Ok(tokens)
    }
}
