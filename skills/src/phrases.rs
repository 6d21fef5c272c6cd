//! Sentences as columns that a decoder reads. Each is 1 where its phrase, of one word or two, is in the sentence.

use itertools::Itertools;

/// The group of those columns.
pub const TOLD: &str = "told";
const MAX_PHRASES: usize = 512;

fn phrases_of(words: &[String]) -> impl Iterator<Item = String> {
    words.iter().cloned().chain(words.windows(2).map(|pair| pair.join(" ")))
}

/// Chooses the phrases that tell these sentences apart, each given as its words. Pairs of words keep "red on blue"
/// from "blue on red".
pub fn choose(sentences: &[Vec<String>]) -> Vec<String> {
    let sentences = sentences.iter().sorted().dedup().collect_vec();
    let uses = sentences
        .iter()
        .enumerate()
        .flat_map(|(at, words)| phrases_of(words).unique().map(move |own| (own, at)));
    let telling = uses.into_group_map().into_iter().filter(|(_, uses)| uses.len() < sentences.len());
    // Of phrases that always come together, one will do.
    let ranked = telling
        .sorted_by_key(|(phrase, uses)| (phrase.contains(' '), usize::MAX - uses.len(), phrase.clone()));
    ranked.unique_by(|(_, uses)| uses.clone()).map(|(phrase, _)| phrase).take(MAX_PHRASES).collect()
}

pub fn columns(phrases: &[String]) -> Vec<String> {
    phrases.iter().map(|phrase| format!("{TOLD}.{phrase}")).collect()
}

pub fn values(phrases: &[String], words: &[String]) -> Vec<f32> {
    let own = phrases_of(words).collect_vec();
    phrases.iter().map(|phrase| f32::from(own.contains(phrase))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sentences_differ_by_their_words_and_their_order_and_one_alone_needs_no_phrase() {
        let sentences = ["put red on blue", "put blue on red", "put red on green", "put red on blue"]
            .map(|text| text.split(' ').map(str::to_owned).collect_vec());
        let phrases = choose(&sentences);
        assert!(phrases.iter().all(|phrase| !["put", "on", "red"].contains(&&**phrase)), "{phrases:?}");
        let told = sentences.each_ref().map(|words| values(&phrases, words));
        assert!(told[0] != told[1] && told[0] != told[2] && told[1] != told[2] && told[0] == told[3]);
        assert_eq!(choose(&sentences[..1]), Vec::<String>::new());
    }
}
