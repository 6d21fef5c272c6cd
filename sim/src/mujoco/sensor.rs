//! A model's sensors.

use std::ops::Range;

use anyhow::Result;

use super::bindings::*;
use super::{Model, entry};

#[derive(Clone, Debug)]
pub struct Sensor {
    /// These index [`Simulation::sensor_values`](super::Simulation::sensor_values).
    pub values: Range<usize>,
    /// It reads forces or accelerations, as a touch sensor does.
    pub needs_forces: bool,
}

impl Model {
    pub fn sensor(&self, name: &str) -> Result<Sensor> {
        let raw = self.raw();
        let id = self.find(mjOBJ_SENSOR, raw.nsensor, "sensor", name)?;
        let first = entry!(raw.sensor_adr[id < nsensor]: i32) as usize;
        Ok(Sensor {
            values: first..first + entry!(raw.sensor_dim[id < nsensor]: i32) as usize,
            needs_forces: entry!(raw.sensor_needstage[id < nsensor]: mjtStage) == mjSTAGE_ACC,
        })
    }

    /// Lists the names of the sensors that have one.
    pub fn sensors(&self) -> Vec<String> {
        self.names(mjOBJ_SENSOR, self.raw().nsensor).into_iter().filter(|name| !name.is_empty()).collect()
    }
}
