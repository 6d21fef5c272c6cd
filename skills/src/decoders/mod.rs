//! The skill models that `skills.decoder` chooses from. A new one is a file, its `mod` line
//! and an entry in [`DECODERS`].

mod closed_loop;
mod dmp;
mod entry;
pub mod events;
mod flat;
mod flow;
mod lstm;
mod mlp;
#[cfg(test)]
mod pytorch;
mod vq;

use anyhow::{Context, Result};

pub use entry::DecoderEntry;

/// The first is the default.
pub static DECODERS: &[DecoderEntry] = &[
    mlp::ENTRY,
    lstm::ENTRY,
    closed_loop::ENTRY,
    dmp::ENTRY,
    flow::ENTRY,
    vq::ENTRY,
    events::ENTRY,
    flat::ENTRY,
];

pub fn find_decoder(name: &str) -> Result<&'static DecoderEntry> {
    DECODERS.iter().find(|entry| entry.name == name).with_context(|| format!("there is no decoder `{name}`"))
}
