//! Serves a policy over openpi's WebSocket protocol, to whoever has the key.

mod client;
mod message;

use std::net::TcpListener;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use axum::Router;
use axum::extract::State;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::serve::ListenerExt;
use tokio::sync::Semaphore;
use zpolicy_kernels::sha256;

use crate::Policy;
use crate::process::warn;
use client::Client;

/// Five pictures of 1920 by 1080 fit.
const MAX_REQUEST_BYTES: usize = 32 << 20;
const MAX_CLIENTS: usize = 16;

struct Shared {
    /// Digests are compared, so that the time that it takes tells nothing of the key.
    authorization: String,
    /// Each client gets a twin of it.
    policy: Mutex<Policy>,
    seats: Arc<Semaphore>,
}

/// Runs until the process is stopped.
pub fn serve(listener: TcpListener, key: &str, policy: Policy) -> Result<()> {
    let shared = Shared {
        authorization: sha256(format!("Api-Key {key}").as_bytes()),
        policy: policy.into(),
        seats: Semaphore::new(MAX_CLIENTS).into(),
    };
    let routes = Router::new().route("/", get(upgrade)).route("/healthz", get(async || "OK\n"));
    listener.set_nonblocking(true)?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let listener =
            tokio::net::TcpListener::from_std(listener)?.tap_io(|stream| _ = stream.set_nodelay(true));
        Ok(axum::serve(listener, routes.with_state(Arc::new(shared))).await?)
    })
}

async fn upgrade(
    State(shared): State<Arc<Shared>>,
    headers: HeaderMap,
    socket: WebSocketUpgrade,
) -> Response {
    let given = headers.get(header::AUTHORIZATION).map(|value| sha256(value.as_bytes()));
    if given.as_ref() != Some(&shared.authorization) {
        return (StatusCode::UNAUTHORIZED, "Give the api_key that zpolicy serve printed.\n").into_response();
    }
    let Ok(seat) = shared.seats.clone().try_acquire_owned() else {
        let refusal = format!("{MAX_CLIENTS} clients are connected, which is the limit. Close one.\n");
        return (StatusCode::SERVICE_UNAVAILABLE, refusal).into_response();
    };
    socket.max_message_size(MAX_REQUEST_BYTES).max_frame_size(MAX_REQUEST_BYTES).on_upgrade(
        async move |socket| {
            // A client may leave without a word, as openpi's does.
            _ = converse(socket, &shared).await;
            drop(seat);
        },
    )
}

async fn converse(mut socket: WebSocket, shared: &Shared) -> Result<()> {
    let mut client = Client::new(shared.policy.lock().unwrap_or_else(PoisonError::into_inner).twin()?);
    socket.send(Message::binary(client.metadata()?)).await?;
    while let Some(message) = socket.recv().await {
        let request = match message {
            Ok(Message::Binary(request)) => request,
            Ok(Message::Text(_)) => {
                socket.send(Message::text("a request is binary msgpack, and this one is text")).await?;
                continue;
            }
            Ok(_) => continue,
            Err(error) => {
                let limit = MAX_REQUEST_BYTES >> 20;
                let refusal = format!("{error}. A request has up to {limit} MiB");
                // A client that is still sending may never read the answer.
                if refusal.contains("too long") {
                    warn(format!("a client was refused: {refusal}"));
                }
                return Ok(socket.send(Message::text(refusal)).await?);
            }
        };
        let answer;
        (answer, client) = tokio::task::spawn_blocking(move || (client.answer(&request), client)).await?;
        // openpi's client raises a text frame as an error.
        socket.send(answer.map_or_else(|error| Message::text(format!("{error:#}")), Message::binary)).await?;
    }
    Ok(())
}
