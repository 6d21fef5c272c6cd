//! Serves the page on the loopback, to whoever has its address and to no other site.
//!
//! The address holds a random token. Every request must also name the loopback as its host, which stops DNS
//! rebinding, and any origin that it gives must be the page's own.

use std::net::{Ipv4Addr, TcpListener};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use axum::Router;
use axum::body::Bytes;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::serve::ListenerExt;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::input::Input;

const FILES: [(&str, &str, &str); 4] = [
    ("", "text/html; charset=utf-8", include_str!("page.html")),
    ("page.js", "text/javascript; charset=utf-8", include_str!("page.js")),
    ("link.js", "text/javascript; charset=utf-8", include_str!("link.js")),
    ("page.css", "text/css; charset=utf-8", include_str!("page.css")),
];
const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; frame-ancestors 'none'",
    ),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
    ("cache-control", "no-store"),
];
const MAX_MESSAGE_BYTES: usize = 1 << 18;
/// A slow link skips frames, and never holds more than this many. So it does not fall behind.
const FRAMES_IN_FLIGHT: usize = 3;
/// A page hears something this often, so that it can tell a still scene from a stalled link.
const HEARTBEAT: Duration = Duration::from_millis(500);
/// The program waits this long for its pages to hear that it has finished.
const PARTING: Duration = Duration::from_secs(2);

/// A frame is its status as JSON, and its picture.
type Frame = Option<(String, Bytes)>;

pub struct Server {
    pub address: String,
    pub port: u16,
    pub inputs: Receiver<Input>,
    frames: watch::Sender<Frame>,
    farewell: watch::Sender<String>,
}

#[derive(Clone)]
struct Channels {
    inputs: Sender<Input>,
    frames: watch::Receiver<Frame>,
    /// Each page subscribes for as long as it is connected.
    farewell: watch::Sender<String>,
}

impl Server {
    /// Port 0 takes any that is free.
    pub fn start(port: u16) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).with_context(|| {
            format!("cannot listen on port {port}. Choose another with --port, or leave that out")
        })?;
        listener.set_nonblocking(true)?;
        let port = listener.local_addr()?.port();
        let token = crate::process::secret()?;
        let (sender, inputs) = channel();
        let (frames, receiver) = watch::channel(None);
        let farewell = watch::Sender::new(String::new());

        let mut routes = Router::new().route(&format!("/{token}/socket"), get(upgrade));
        for (name, kind, text) in FILES {
            routes = routes.route(
                &format!("/{token}/{name}"),
                get(async move || ([(header::CONTENT_TYPE, kind)], text)),
            );
        }
        let routes = routes.fallback(async || refusal()).layer(from_fn(guard)).with_state(Channels {
            inputs: sender,
            frames: receiver,
            farewell: farewell.clone(),
        });
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        std::thread::spawn(move || {
            runtime.block_on(async {
                let listener = tokio::net::TcpListener::from_std(listener)?;
                axum::serve(listener.tap_io(|stream| _ = stream.set_nodelay(true)), routes).await
            })
        });
        Ok(Self { address: format!("http://127.0.0.1:{port}/{token}/"), port, inputs, frames, farewell })
    }

    pub fn show(&self, status: &Value, picture: Vec<u8>) {
        self.frames.send_replace(Some((json!({"status": status}).to_string(), picture.into())));
    }

    /// Tells the pages what was written. Nothing else makes a page say that the program has finished.
    pub fn part(&self, words: &str) {
        self.farewell.send_replace(json!({"farewell": words}).to_string());
        let began = Instant::now();
        while self.farewell.receiver_count() > 0 && began.elapsed() < PARTING {
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

fn refusal() -> Response {
    (StatusCode::FORBIDDEN, "Open the whole address that zpolicy play printed, with its last slash.\n")
        .into_response()
}

/// The port may differ from ours, since SSH can forward from another.
fn is_own(headers: &HeaderMap) -> bool {
    let Some(host) = headers.get(header::HOST).and_then(|host| host.to_str().ok()) else { return false };
    host.parse::<Authority>().is_ok_and(|host| ["127.0.0.1", "localhost", "[::1]"].contains(&host.host()))
        && headers.get(header::ORIGIN).is_none_or(|origin| *origin == format!("http://{host}"))
}

async fn guard(request: Request, next: Next) -> Response {
    let mut response = if is_own(request.headers()) { next.run(request).await } else { refusal() };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

async fn upgrade(State(channels): State<Channels>, socket: WebSocketUpgrade) -> Response {
    socket.max_message_size(MAX_MESSAGE_BYTES).max_frame_size(MAX_MESSAGE_BYTES).on_upgrade(
        async move |socket| {
            _ = converse(socket, &channels).await;
            _ = channels.inputs.send(Input::Left);
        },
    )
}

/// Runs until the page leaves, or says what no page says.
async fn converse(mut socket: WebSocket, channels: &Channels) -> Result<()> {
    let mut frames = channels.frames.clone();
    let mut in_flight = 0_usize;
    let mut farewell = channels.farewell.subscribe();
    let mut heartbeat = tokio::time::interval(HEARTBEAT);
    frames.mark_changed();
    channels.inputs.send(Input::Joined)?;
    loop {
        tokio::select! {
            _ = heartbeat.tick() => socket.send(Message::text("{}")).await?,
            changed = farewell.changed() => {
                changed?;
                let words = farewell.borrow_and_update().clone();
                socket.send(Message::text(words)).await?;
            }
            changed = frames.changed(), if in_flight < FRAMES_IN_FLIGHT => {
                changed?;
                let Some((status, picture)) = frames.borrow_and_update().clone() else { continue };
                socket.send(Message::text(status)).await?;
                socket.send(Message::Binary(picture)).await?;
                in_flight += 1;
            }
            message = socket.recv() => {
                let Message::Text(text) = message.context("the page has left")?? else { continue };
                let input = serde_json::from_str(&text)?;
                in_flight = in_flight.saturating_sub(matches!(input, Input::Shown).into());
                channels.inputs.send(input)?;
            }
        }
    }
}
