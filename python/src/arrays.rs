//! Observations and transitions as lists of byte arrays, in the order in which `zpolicy/_arrays.py` reads them.

use bytemuck::{NoUninit, cast_slice};
use pyo3::prelude::*;
use pyo3::types::PyByteArray;
use zpolicy_downstream::python::{Observations, Transitions};

pub type Bytes<'py> = Bound<'py, PyByteArray>;
pub type Seen<'py> = [Bytes<'py>; 7];
pub type Skills<'py> = (Seen<'py>, Seen<'py>, [Bytes<'py>; 3], usize);

pub fn array<'py>(python: Python<'py>, values: &[impl NoUninit]) -> Bytes<'py> {
    PyByteArray::new(python, cast_slice(values))
}

pub fn observations<'py>(python: Python<'py>, own: &Observations) -> Seen<'py> {
    [
        array(python, &own.vector),
        array(python, &own.normalised),
        array(python, &own.prior_centres),
        array(python, &own.prior_deviations),
        array(python, &own.images),
        array(python, &own.tokens),
        array(python, &own.skills),
    ]
}

pub fn transitions<'py>(python: Python<'py>, own: &Transitions) -> Skills<'py> {
    let floats = [&own.z, &own.rewards, &own.discounts].map(|values| array(python, values));
    (observations(python, &own.now), observations(python, &own.next), floats, own.shown)
}
