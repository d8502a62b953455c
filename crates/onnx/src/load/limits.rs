//! Measures a model before its functions are written out: a small file can describe a huge graph.

use std::collections::HashMap;

use tercet::{Error, Result};

use crate::error::{ensure, error};
use crate::proto::{Function, Node};

/// How deep subgraphs and calls of functions may nest.
const MAX_DEPTH: usize = 24;

/// The most nodes, with those of a function counted for each call.
const MAX_NODES: usize = 1_000_000;

/// A function's domain, name and overload.
type Key<'a> = [&'a str; 3];

pub type Functions<'a> = HashMap<Key<'a>, &'a Function>;

pub fn too_deep() -> Error {
    error!(Limit, "nesting", "subgraphs and functions are more than {MAX_DEPTH} deep")
}

pub fn check_size(nodes: usize, depth: usize) -> Result<()> {
    ensure!(nodes <= MAX_NODES, Limit, "nodes", "there are more than {MAX_NODES}");
    if depth > MAX_DEPTH { Err(too_deep()) } else { Ok(()) }
}

pub fn check<'a>(nodes: &'a [Node], functions: &Functions<'a>) -> Result<()> {
    count(nodes, 0, functions, &mut HashMap::new()).map(drop)
}

/// `known` has the count of each function, at each depth that it has been met at.
fn count<'a>(
    nodes: &'a [Node],
    depth: usize,
    functions: &Functions<'a>,
    known: &mut HashMap<(Key<'a>, usize), usize>,
) -> Result<usize> {
    check_size(0, depth)?;
    let mut total = 0;
    for node in nodes {
        let key = [&node.domain[..], &node.op, &node.overload];
        if let Some(function) = functions.get(&key) {
            let size = match known.get(&(key, depth)) {
                Some(&size) => size,
                None => count(&function.nodes, depth + 1, functions, known)?,
            };
            known.insert((key, depth), size);
            total += size;
        }
        for graph in node.attributes.iter().flat_map(|attribute| &attribute.graph) {
            total += count(&graph.nodes, depth + 1, functions, known)?;
        }
        total += 1;
        check_size(total, depth)?;
    }
    Ok(total)
}
