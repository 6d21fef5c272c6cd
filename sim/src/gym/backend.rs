//! Makes a backend of the rows that a worker sends. A row holds the outcome, the vector, the true state, and then
//! the bytes of any text and pictures, four to a float.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use itertools::Itertools;

use crate::environment::{End, ImageSpec, Step};
use crate::external::{Backend, Report};
use crate::worker::bytes;

/// The outcome is the reward, success or NaN, terminated, truncated, and the score or NaN.
const OUTCOME_COLUMNS: usize = 5;

/// Stands for one environment that lives in a worker.
pub trait Remote: Send {
    /// These two do not wait.
    fn request_reset(&mut self, seed: u32);

    fn request_steps(&mut self, actions: Vec<Vec<f32>>);

    /// Waits for the rows that answer the latest request.
    fn rows(&mut self) -> Result<VecDeque<Vec<f32>>>;

    /// These four are as in [`Backend`].
    fn info(&self) -> Vec<(String, f64)>;

    fn scripted_action(&mut self) -> Result<Vec<f32>> {
        bail!("the worlds of a VectorEnv have no scripted expert")
    }

    fn enable_drawing(&mut self) -> Result<()> {
        Ok(())
    }

    fn draw(&mut self, _width: usize, _height: usize) -> Result<Vec<u8>> {
        bail!("the worlds of a VectorEnv do not draw themselves")
    }
}

/// Cuts an answer into its line of JSON and the rest.
pub fn split_line(answer: &[u8]) -> Result<(&[u8], &[u8])> {
    answer.splitn(2, |&byte| byte == b'\n').collect_tuple().context("the worker gave no answer")
}

/// Says what a row holds.
pub struct RowLayout {
    pub vector: usize,
    pub true_state: usize,
    /// An instruction has this many floats. It is UTF-8, padded with spaces.
    pub text: usize,
    /// Each image is made from a picture that has these axes.
    pub pictures: Vec<(ImageSpec, Vec<usize>)>,
    pub is_blank: bool,
}

impl RowLayout {
    pub fn floats(&self) -> usize {
        let bytes: usize = self.pictures.iter().map(|(_, axes)| axes.iter().product::<usize>()).sum();
        OUTCOME_COLUMNS + self.vector + self.true_state + self.text + bytes.div_ceil(4)
    }

    pub fn over(self: &Arc<Self>, remote: impl Remote + 'static) -> Box<dyn Backend> {
        Box::new(GymBackend {
            remote,
            layout: self.clone(),
            is_awaiting: false,
            ahead: VecDeque::new(),
            rest: Vec::new(),
        })
    }
}

struct GymBackend<R> {
    remote: R,
    layout: Arc<RowLayout>,
    is_awaiting: bool,
    /// These are steps that the worker has taken and the caller has not.
    ahead: VecDeque<Vec<f32>>,
    /// This is all that follows the vector in the latest row.
    rest: Vec<f32>,
}

impl<R: Remote> GymBackend<R> {
    fn next(&mut self) -> Result<Report> {
        if std::mem::take(&mut self.is_awaiting) {
            self.ahead.clear();
            self.ahead = self.remote.rows()?;
        }
        let mut row = self.ahead.pop_front().context("the environment was stepped past its end")?;
        let [success, terminated, truncated] = [1, 2, 3].map(|at| row[at] > 0.0);
        let end = terminated.then_some(End::Terminal).or(truncated.then_some(End::TimeLimit));
        let score = Some(row[4]).filter(|score| !score.is_nan());
        let step = Step { reward: row[0], success, is_unjudged: row[1].is_nan(), score, end };
        row.drain(..OUTCOME_COLUMNS);
        self.rest = row.split_off(self.layout.vector);
        Ok(Report { observation: row, step })
    }
}

impl<R: Remote> Backend for GymBackend<R> {
    fn expect_reset(&mut self, seed: u32) {
        self.remote.request_reset(seed);
        self.is_awaiting = true;
    }

    fn expect_steps(&mut self, actions: Vec<Vec<f32>>) {
        if !actions.is_empty() {
            self.remote.request_steps(actions);
            self.is_awaiting = true;
        }
    }

    fn reset(&mut self, seed: u32) -> Result<Vec<f32>> {
        if !self.is_awaiting {
            self.expect_reset(seed);
        }
        Ok(self.next()?.observation)
    }

    fn step(&mut self, action: &[f32]) -> Result<Report> {
        if !self.is_awaiting && self.ahead.is_empty() {
            self.expect_steps(vec![action.to_vec()]);
        }
        self.next()
    }

    fn images(&self) -> Result<Vec<u8>> {
        let mut unread = &bytes(&self.rest[self.layout.true_state + self.layout.text..])[..];
        let mut images = Vec::new();
        for (image, axes) in &self.layout.pictures {
            let pixels = unread.split_off(..axes.iter().product()).context("the row is cut short")?;
            images.extend(if self.layout.is_blank { image.blank() } else { image.adapt(pixels, axes)? });
        }
        Ok(images)
    }

    fn instruction(&self) -> Option<String> {
        let text = bytes(&self.rest[self.layout.true_state..][..self.layout.text]);
        (!text.is_empty()).then(|| String::from_utf8_lossy(&text).trim().to_owned())
    }

    fn true_state(&self) -> Vec<f32> {
        self.rest[..self.layout.true_state].to_vec()
    }

    fn info(&self) -> Vec<(String, f64)> {
        self.remote.info()
    }

    fn scripted_action(&mut self) -> Result<Vec<f32>> {
        self.remote.scripted_action()
    }

    fn enable_drawing(&mut self) -> Result<()> {
        self.remote.enable_drawing()
    }

    fn draw(&mut self, width: usize, height: usize) -> Result<Vec<u8>> {
        self.remote.draw(width, height)
    }
}
