//! A learned distance between observations, and any map that is measured by it.

use anyhow::Result;
use zpolicy_kernels::{State, Stateful};

use super::distance::DistanceNetwork;
use super::map::Map;
use crate::policy::ZPolicy;

pub struct Explorer {
    pub distance: DistanceNetwork,
    pub map: Option<Map>,
}

impl Explorer {
    pub fn new(ZPolicy { space, config, .. }: &ZPolicy, seed: u64) -> Result<Self> {
        let columns = space.goals.as_ref().map_or(0..space.vector, |goals| goals.achieved.clone());
        let map = space.goals.clone().filter(|_| config.map).map(Map::new);
        Ok(Self { distance: DistanceNetwork::new(columns, seed)?, map })
    }
}

impl Stateful for Explorer {
    fn save_as(&self, name: &str, state: &mut State) -> Result<()> {
        self.distance.save_as(&format!("{name}.distance"), state)?;
        self.map.iter().try_for_each(|map| map.save().map(|own| state.nest(&format!("{name}.map"), own)))
    }

    fn load_from(&mut self, name: &str, state: &State) -> Result<()> {
        self.distance.load_from(&format!("{name}.distance"), state)?;
        self.map.iter_mut().try_for_each(|map| {
            map.load(&state.part(&format!("{name}.map"))).and_then(|()| map.measure(&self.distance))
        })
    }
}
