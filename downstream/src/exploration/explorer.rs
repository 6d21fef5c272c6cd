//! A learned distance between observations, and any map that is measured by it.

use anyhow::Result;
use zpolicy_kernels::stateful;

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

stateful!(Explorer, own => { "distance": own.distance, "map": own.map });
