//! A task played live in a browser: from the keys, by a policy, or one skill at a time.
//!
//! The [`Session`] holds every decision and reads no clock. This file paces it and draws it, and the server
//! carries its frames and its inputs on a thread of its own.

mod episode;
mod input;
mod keys;
mod record;
mod screen;
mod server;
mod session;
mod sliders;
#[cfg(test)]
mod tests;

use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use serde_json::json;

use crate::process::{StopRequest, note, warn};
use input::Input;
use record::Outcome;
pub use screen::Screen;
pub use server::Server;
pub use session::{MAX_STEPS, Players, Session};

const FRAME: Duration = Duration::from_micros(33_333);
/// A page answers each frame. If it is silent for this long, as when a tunnel breaks, its keys are let go.
const SILENCE: Duration = Duration::from_secs(2);
const RESET_VIEW: &str = "Digit0";
/// A shell reports Ctrl-C by this status.
const CTRL_C: u8 = 130;

/// Plays until the page or a signal ends it. Even a fault leaves the episodes on disk.
pub fn run(
    session: &mut Session,
    screen: &mut Screen,
    server: &Server,
    stop: &StopRequest,
) -> Result<Outcome> {
    let outcome = play(session, screen, server, stop).inspect_err(|_| match session.close() {
        Ok(outcome) => note(&outcome.to_string()),
        Err(error) => warn(error),
    })?;
    server.part(&outcome.to_string());
    Ok(outcome)
}

fn play(session: &mut Session, screen: &mut Screen, server: &Server, stop: &StopRequest) -> Result<Outcome> {
    let period = Duration::from_secs_f64(session.task.spec().rate_hz.recip());
    let mut heard = None::<Instant>;
    let mut step_began = Instant::now();
    let mut next_frame = Instant::now();
    let mut is_moving = false;
    let mut is_stale = true;
    let mut inputs_taken = 0_u64;
    let mut has_warned = false;
    loop {
        match stop.check() {
            Err(signal) if signal.exit_status() != CTRL_C => return session.close(),
            Err(_) if !has_warned => match session.close() {
                Ok(outcome) => return Ok(outcome),
                Err(error) => {
                    note(&format!(
                        "{error:#}\nMend that and click Finish. Another Ctrl-C loses these episodes"
                    ));
                    has_warned = true;
                    is_stale = true;
                }
            },
            _ => {}
        }
        let wait =
            if is_moving || is_stale { next_frame.saturating_duration_since(Instant::now()) } else { FRAME };
        let first = match server.inputs.recv_timeout(wait) {
            Err(RecvTimeoutError::Disconnected) => bail!("the page's server has stopped"),
            received => received.ok(),
        };
        let mut is_urgent = false;
        for input in first.into_iter().chain(server.inputs.try_iter()) {
            heard = Some(Instant::now());
            if let Input::Down { number, .. } | Input::Latents { number, .. } | Input::Finish { number } =
                input
            {
                inputs_taken = number.max(inputs_taken);
            }
            match input {
                Input::Finish { .. } => {
                    if let Ok(outcome) = session.close() {
                        return Ok(outcome);
                    }
                }
                Input::Shown => continue,
                Input::Left => heard = None,
                Input::Joined => {}
                Input::Orbit { right, up, closer } => screen.orbit(right, up, closer),
                Input::Down { code, .. } if code == RESET_VIEW => screen.reset(),
                Input::Down { code, .. } => is_urgent |= session.press(&code)?,
                Input::Up { code } => session.keys.release(&code),
                Input::Blurred => session.keys.release_all(),
                Input::Latents { z, .. } => session.slide(&z),
            }
            is_stale = true;
        }
        let is_watched = heard.is_some_and(|heard| heard.elapsed() < SILENCE);
        if !is_watched {
            session.keys.release_all();
        }

        // A key does not wait for the end of the step that is being shown.
        let now = Instant::now();
        if is_urgent {
            is_moving = false;
            next_frame = now;
        }
        // A machine that cannot keep up slows the episode down, and still draws it.
        while (!is_moving || now >= step_began + period) && now.elapsed() < FRAME {
            let was_moving = std::mem::replace(&mut is_moving, is_watched && session.advance(screen.ahead));
            is_stale |= was_moving || is_moving;
            if !is_moving {
                break;
            }
            step_began =
                if was_moving && now < step_began + period + 4 * FRAME { step_began + period } else { now };
        }
        if (is_moving || is_stale) && now >= next_frame {
            // The frame shows the moment at which it will arrive.
            let share = (now + FRAME).saturating_duration_since(step_began).div_duration_f64(period);
            let picture = screen.draw(session.shot(), if is_moving { share.min(1.0) } else { 1.0 })?;
            let mut status = session.status();
            status["moving"] = is_moving.into();
            status["input"] = inputs_taken.into();
            if let Some(buttons) = status["buttons"].as_array_mut().filter(|_| screen.can_move()) {
                buttons.push(json!([RESET_VIEW, "Reset view"]));
            }
            server.show(&status, picture);
            is_stale = false;
            next_frame = (next_frame + FRAME).max(now + FRAME / 2);
        }
    }
}
