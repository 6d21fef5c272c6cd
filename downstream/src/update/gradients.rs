//! What one gradient step of a learner yields, by name.

use std::collections::BTreeMap;

use anyhow::Result;
use candle_core::Tensor;
use zpolicy_kernels::{Scalar, to_host};

use crate::distributed::ProcessGroup;

/// The name of the z-policy among the networks.
pub const POLICY: &str = "policy";

/// Metrics by name. Each is a column of `metrics.csv`.
pub type Metrics = BTreeMap<&'static str, f64>;

/// The gradients of one step. In a process group, they are this rank's part of each sum.
pub struct Gradients {
    /// One flat vector for each network that the learner trains.
    pub networks: BTreeMap<&'static str, Tensor>,
    pub metrics: BTreeMap<&'static str, Scalar>,
}

impl Gradients {
    /// Each of `losses` is a scalar, and becomes a metric.
    pub fn new<const N: usize>(
        networks: [(&'static str, Tensor); N],
        losses: &[(&'static str, &Tensor)],
    ) -> Result<Self> {
        let value = |&(name, loss): &(_, &Tensor)| Ok((name, Scalar::of(loss)?));
        Ok(Self { networks: networks.into(), metrics: losses.iter().map(value).collect::<Result<_>>()? })
    }

    pub fn with_metric(mut self, name: &'static str, value: f64) -> Self {
        self.metrics.insert(name, Scalar::Host(value));
        self
    }

    /// Adds the gradients and the metrics of other losses.
    pub fn plus(mut self, mut other: Self) -> Result<Self> {
        for (name, gradient) in other.networks {
            let own = self.networks.remove(name);
            self.networks.insert(name, own.into_iter().try_fold(gradient, |other, own| own + other)?);
        }
        self.metrics.append(&mut other.metrics);
        Ok(self)
    }

    /// Sums everything over the ranks, in one message.
    pub fn all_reduce(mut self, group: &ProcessGroup) -> Result<Self> {
        if group.size() == 1 {
            return Ok(self);
        }
        let mut sums = self.metrics.values().map(Scalar::read).collect::<Result<Vec<_>>>()?;
        for vector in self.networks.values() {
            sums.extend(to_host(vector)?.into_iter().map(f64::from));
        }
        group.sum(&mut sums);
        let mut sums = sums.into_iter();
        self.metrics.values_mut().zip(sums.by_ref()).for_each(|(value, sum)| *value = Scalar::Host(sum));
        for vector in self.networks.values_mut() {
            let own = sums.by_ref().take(vector.elem_count()).map(|sum| sum as f32);
            *vector = Tensor::from_iter(own, vector.device())?;
        }
        Ok(self)
    }
}
