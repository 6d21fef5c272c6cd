//! Turns an episode's sentence into tokens.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::config::TaskConfig;

pub const MAX_WORDS: usize = 48;
const MAX_VOCABULARY: usize = 50_000;
/// A message lists this many of the known words.
const LISTED: usize = 100;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Instructions {
    /// It is sorted. A word's token is its place plus 1.
    pub vocabulary: Vec<String>,
    /// This is `task.instruction`.
    pub(super) given: Option<String>,
}

/// Letter case and punctuation do not count.
pub fn words(sentence: &str) -> impl Iterator<Item = String> {
    sentence
        .split(|letter: char| !letter.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
}

pub fn words_of(texts: &[String]) -> BTreeSet<String> {
    texts.iter().flat_map(|text| words(text)).collect()
}

impl Instructions {
    /// Returns `None` unless the task has sentences of its `own` or is given any.
    pub(super) fn new(config: &TaskConfig, own: &[String]) -> Result<Option<Self>> {
        let sources = [&config.vocabulary, own, config.instruction.as_slice()];
        let Some(texts) = sources.into_iter().find(|texts| !texts.is_empty()) else { return Ok(None) };
        let vocabulary = Vec::from_iter(words_of(texts));
        ensure!(
            vocabulary.len() <= MAX_VOCABULARY,
            "a vocabulary has up to {MAX_VOCABULARY} words. Shorten task.vocabulary"
        );
        let instructions = Self { vocabulary, given: config.instruction.clone() };
        if let Some(given) = &config.instruction {
            instructions.tokens(given).context("task.instruction")?;
        }
        Ok(Some(instructions))
    }

    pub fn tokens(&self, sentence: &str) -> Result<Vec<u32>> {
        let token = |word: String| {
            let place = self.vocabulary.binary_search(&word).ok().with_context(|| {
                let known = self.vocabulary.iter().take(LISTED).join(", ");
                format!("the word `{word}` is unknown. Reword it, or train with it in task.vocabulary. Known words: {known}")
            })?;
            anyhow::Ok(place as u32 + 1)
        };
        let count = words(sentence).count();
        ensure!((1..=MAX_WORDS).contains(&count), "it has {count} words. Give 1 to {MAX_WORDS}");
        let mut tokens: Vec<_> = words(sentence).map(token).try_collect()?;
        tokens.resize(MAX_WORDS, 0);
        Ok(tokens)
    }
}
