//! Which layer of a network reads which.

use crate::Linear;

/// The network's input, or a layer's output.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Node(pub(super) usize);

/// Layer `n` gives node `n + 1`, and reads an earlier node.
#[derive(Default)]
pub struct Network {
    pub(super) layers: Vec<(Linear, Node)>,
}

impl Network {
    pub const INPUT: Node = Node(0);

    /// Adds layers one after another, of which the first reads `from`. Returns the last one's node.
    pub fn chain<'a>(&mut self, from: Node, layers: impl IntoIterator<Item = &'a Linear>) -> Node {
        layers.into_iter().fold(from, |from, layer| {
            self.layers.push((layer.clone(), from));
            Node(self.layers.len())
        })
    }

    /// Lists the node and the width of each output.
    pub(super) fn leaves(&self) -> impl Iterator<Item = (usize, usize)> {
        (1..)
            .zip(&self.layers)
            .map(|(node, (layer, _))| (node, layer.outputs()))
            .filter(|&(node, _)| self.layers.iter().all(|(_, from)| *from != Node(node)))
    }
}
