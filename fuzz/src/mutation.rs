//! Changes to a model's fields. Most changes to its bytes only break the protobuf around them.

use fastrand::Rng;
use prost::Message;

use crate::proto::{Attribute, Dim, Graph, Model, Node, Shape, Tensor};

const EXTREMES: [i64; 8] =
    [i64::MIN, i32::MIN as i64, -1 << 40, 1 << 16, i32::MAX as i64, 1 << 32, 1 << 59, i64::MAX];

fn int(random: &mut Rng) -> i64 {
    if random.u8(..4) == 0 { EXTREMES[random.usize(..EXTREMES.len())] } else { random.i64(-3..7) }
}

fn float(random: &mut Rng) -> f32 {
    let special = [f32::NAN, f32::INFINITY, f32::MAX, f32::MIN_POSITIVE, 0.5];
    if random.bool() { special[random.usize(..special.len())] } else { int(random) as f32 }
}

fn pick<'a, T>(list: &'a mut [T], random: &mut Rng) -> Option<&'a mut T> {
    let place = random.choice(0..list.len())?;
    list.get_mut(place)
}

/// Adds, replaces or removes an item.
fn edit<T>(list: &mut Vec<T>, item: T, random: &mut Rng) {
    match (random.choice(0..list.len()), random.u8(..4)) {
        (None, _) | (_, 0) => list.push(item),
        (Some(place), 1) => drop(list.remove(place)),
        (Some(place), _) => list[place] = item,
    }
}

/// The model with one field changed, unless the bytes are no model or it lacks the chosen field.
pub fn mutate_model(bytes: &[u8], random: &mut Rng) -> Option<Vec<u8>> {
    let mut model = Model::decode(bytes).ok()?;
    match random.u8(..16) {
        0 => pick(&mut model.opsets, random)?.version = random.i64(1..29),
        1 => node(&mut pick(&mut model.functions, random)?.nodes, random)?,
        _ => graph(model.graph.as_mut()?, random)?,
    }
    Some(model.encode_to_vec())
}

fn graph(graph: &mut Graph, random: &mut Rng) -> Option<()> {
    if random.bool() {
        return node(&mut graph.nodes, random);
    }
    let place = random.choice(0..graph.inputs.len() + graph.initializers.len())?;
    let Some(input) = graph.inputs.get_mut(place) else {
        let stored = &mut graph.initializers[place - graph.inputs.len()];
        return fill(stored, random);
    };
    let declared = input.declared.as_mut()?.tensor.as_mut()?;
    let Shape { dims } = declared.shape.as_mut()?;
    match random.u8(..8) {
        0 => declared.element = random.i32(1..17),
        1..5 => edit(dims, Dim { size: Some(random.i64(0..5)), ..Dim::default() }, random),
        // As a constant, it can have other values than the ones that inputs are given.
        _ => {
            let dims = dims.iter().map(|dim| dim.size).collect::<Option<_>>()?;
            let (name, element) = (input.name.clone(), declared.element);
            let mut stored = Tensor { name, dims, element, ..Tensor::default() };
            fill(&mut stored, random)?;
            graph.inputs.remove(place);
            graph.initializers.push(stored);
        }
    }
    Some(())
}

/// Gives a small tensor new values, and sometimes a new shape.
fn fill(tensor: &mut Tensor, random: &mut Rng) -> Option<()> {
    if random.u8(..4) == 0 {
        edit(&mut tensor.dims, random.i64(0..5), random);
    }
    let count = tensor.dims.iter().try_fold(1i64, |count, &size| count.checked_mul(size));
    let places = 0..count.filter(|&count| count <= 32)?;
    tensor.raw.clear();
    match tensor.element {
        1 => tensor.floats = places.map(|_| float(random)).collect(),
        7 => tensor.int64s = places.map(|_| int(random)).collect(),
        _ => tensor.int32s = places.map(|_| int(random) as i32).collect(),
    }
    Some(())
}

fn node(nodes: &mut [Node], random: &mut Rng) -> Option<()> {
    let other = pick(nodes, random)?.clone();
    let node = pick(nodes, random)?;
    let names = [&other.inputs[..], &other.outputs, &[String::new()]].concat();
    match random.u8(..12) {
        0 => node.op = random.choice(Vec::from_iter(tercet_onnx::operators()))?.name().into(),
        1 | 2 => edit(&mut node.inputs, random.choice(names)?, random),
        3 => edit(&mut node.outputs, random.choice(["", "spare"])?.into(), random),
        4 => edit(&mut node.attributes, random.choice(other.attributes)?, random),
        _ => {
            let attribute = pick(&mut node.attributes, random)?;
            if let Some(body) = &mut attribute.graph {
                return graph(body, random);
            }
            if let Some(tensor) = &mut attribute.tensor {
                return fill(tensor, random);
            }
            match attribute.kind {
                Attribute::INT => attribute.int = int(random),
                Attribute::INTS => edit(&mut attribute.ints, int(random), random),
                Attribute::FLOAT => attribute.float = float(random),
                Attribute::FLOATS => edit(&mut attribute.floats, float(random), random),
                _ => return None,
            }
        }
    }
    Some(())
}
