//! From a file to a graph that is ready to run.

pub mod file;
mod fold;
mod limits;
mod lower;
mod order;
mod patterns;
mod recognise;
mod scope;
pub mod stored;

use std::collections::HashSet;
use std::path::Path;

use tercet::Result;

use crate::error::Within;
use crate::graph::Graph;
use crate::proto;
use crate::value::{Places, Value};

/// The graph, and the contents of the slots before a run: constants, and inputs' defaults.
pub fn compile(
    model: &proto::Model,
    path: Option<&Path>,
    places: &Places,
) -> Result<(Graph, Vec<Option<Value>>)> {
    let lower::Lowered { mut graph, slots, constants } = lower::model(model, places)?;
    graph.prune();

    let needed = |graph: &Graph| -> HashSet<_> {
        graph.reads().iter().chain(&graph.inputs).copied().collect()
    };
    let (mut values, mut defaults) = (vec![None; slots], Vec::new());
    let (before, inputs): (_, HashSet<_>) =
        (needed(&graph), graph.inputs.iter().copied().collect());
    for (slot, tensor) in constants.iter().filter(|(slot, _)| before.contains(slot)) {
        let place = stored::place(tensor, places);
        let value =
            stored::load(tensor, path, place).within(format_args!("tensor {:?}", tensor.name));
        let value = Some(Value::from(value?));
        // A caller may replace a default, so nothing is folded from it.
        if inputs.contains(slot) {
            defaults.push((*slot, value));
        } else {
            values[*slot] = value;
        }
    }

    let mut values = fold::constants(&mut graph, values, places)?;
    recognise::fast_ops(&mut graph, &mut values);
    graph.prune();
    let after = needed(&graph);
    for (slot, value) in values.iter_mut().enumerate() {
        value.take_if(|_| !after.contains(&slot));
    }
    for (slot, value) in defaults {
        values[slot] = value;
    }
    Ok((graph, values))
}
