//! What a page can say.

use serde::Deserialize;

/// The status repeats the highest `number` so far, by which a page knows that it has been answered.
#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Input {
    /// `code` is a `KeyboardEvent.code`, so it names a place on the keyboard in any layout.
    Down {
        code: String,
        number: u64,
    },
    Up {
        code: String,
    },
    /// The page has lost the focus, and will not hear its keys go up.
    Blurred,
    /// The camera goes round its target by these radians, and nears it by a factor of e to the `closer`.
    Orbit {
        right: f64,
        up: f64,
        closer: f64,
    },
    Latents {
        z: Vec<f32>,
        number: u64,
    },
    /// A frame has been drawn.
    Shown,
    Finish {
        number: u64,
    },
    /// The server itself says these two.
    #[serde(skip)]
    Joined,
    #[serde(skip)]
    Left,
}
