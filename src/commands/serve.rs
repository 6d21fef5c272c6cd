//! `zpolicy serve`

use std::net::{IpAddr, Ipv4Addr, TcpListener};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::Policy;
use crate::process::{report, secret, warn};
use crate::serve::serve;

/// A key on the command line would show in the list of processes.
const KEY_VARIABLE: &str = "ZPOLICY_API_KEY";
const MIN_KEY_LETTERS: usize = 16;

#[derive(clap::Args)]
pub struct Arguments {
    /// A run folder or a checkpoint
    #[arg(value_name = "RUN")]
    path: PathBuf,
    /// Any settings
    #[arg(value_name = "KEY=VALUE")]
    settings: Vec<String>,
    /// The address to listen on. The link is not encrypted, so prefer an SSH tunnel to another one
    #[arg(long, value_name = "ADDRESS", default_value_t = Ipv4Addr::LOCALHOST.into())]
    host: IpAddr,
    /// 0 takes any that is free
    #[arg(long, value_name = "N", default_value_t = 8000)]
    port: u16,
    /// Print the host, the port and the key as one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(Arguments { path, settings, host, port, json }: Arguments) -> Result<()> {
    let key = std::env::var(KEY_VARIABLE).or_else(|_| secret())?;
    ensure!(
        key.len() >= MIN_KEY_LETTERS && key.bytes().all(|letter| letter.is_ascii_graphic()),
        "{KEY_VARIABLE} needs at least {MIN_KEY_LETTERS} printable ASCII letters, with no spaces. Lengthen it, or unset it for a random key"
    );
    let policy = Policy::load(path, &Vec::from_iter(settings.iter().map(String::as_str)))?;
    let listener = TcpListener::bind((host, port)).with_context(|| {
        format!("cannot listen on {host}, port {port}. Choose another with --port or --host")
    })?;
    let port = listener.local_addr()?.port();
    if !host.is_loopback() {
        warn(format!(
            "other machines can reach {host}, and the key and the pictures cross the network unencrypted"
        ));
    }
    let text = format!("serving with host {host}, port {port} and api_key {key}");
    report(json, json!({"host": host, "port": port, "api_key": key}), &text)?;
    serve(listener, &key, policy)
}
