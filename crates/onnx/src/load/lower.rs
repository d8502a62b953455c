//! Resolves names to slots, writes out calls of functions, and checks every node.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};

use tercet::{DType, Device, Error, Result};

use super::limits::{self, Functions};
use super::scope::{Argument, Scope};
use super::{file, order, stored};
use crate::error::{Within, ensure, error};
use crate::graph::{Graph, Node, Slot, Work};
use crate::ops::{self, Build, Spec};
use crate::proto::{self, Attribute};
use crate::types;
use crate::value::Places;

/// The most faulty nodes that one error lists.
const MAX_LISTED: usize = 10;

pub struct Lowered<'a> {
    pub graph: Graph,
    pub slots: usize,
    pub constants: Vec<(Slot, Cow<'a, proto::Tensor>)>,
}

pub fn model<'a>(model: &'a proto::Model, places: &'a Places) -> Result<Lowered<'a>> {
    let key = |f: &'a proto::Function| ([&f.domain[..], &f.name, &f.overload], f);
    let mut lowering = Lowering {
        places,
        functions: model.functions.iter().map(key).collect(),
        slots: 0,
        written: 0,
        depth: 0,
        constants: Vec::new(),
        hosted: HashSet::new(),
        missing_ops: BTreeSet::new(),
        missing_types: BTreeSet::new(),
        faults: Vec::new(),
    };
    let graph = model.graph.as_ref().ok_or_else(|| error!(File, "graph", "is missing"))?;
    limits::check(&graph.nodes, &lowering.functions)?;
    let graph = lowering.graph(graph, &Scope::root(file::version(&model.opsets), &[])?);
    // What is unsupported often causes other errors, so it is told first.
    lowering.check_support()?;
    Ok(Lowered { graph: graph?, slots: lowering.slots, constants: lowering.constants })
}

/// Reads `node "fc" (Gemm)`. A node without a name goes by its first output.
pub fn label(node: &proto::Node) -> String {
    let name = [&node.name].into_iter().chain(&node.outputs).find(|name| !name.is_empty());
    format!("node {:?} ({})", name.unwrap_or(&node.name), file::op_name(node))
}

struct Lowering<'a> {
    places: &'a Places,
    functions: Functions<'a>,
    slots: usize,
    /// The nodes so far, and the subgraphs and calls around the current one.
    written: usize,
    depth: usize,
    constants: Vec<(Slot, Cow<'a, proto::Tensor>)>,
    /// The slots that follow from shapes and small constants. They may have any type of the host.
    hosted: HashSet<Slot>,
    missing_ops: BTreeSet<String>,
    missing_types: BTreeSet<String>,
    faults: Vec<Error>,
}

impl<'a> Lowering<'a> {
    fn slot(&mut self) -> Slot {
        self.slots += 1;
        self.slots - 1
    }

    fn graph(&mut self, graph: &'a proto::Graph, around: &Scope<'a, '_>) -> Result<Graph> {
        let mut scope = around.inner();
        let ((inputs, outputs), device) = (file::ports(graph), &self.places.device);
        inputs
            .iter()
            .chain(&outputs)
            .filter_map(|port| port.element)
            .for_each(|t| self.check_type(t, device));
        if !graph.sparse_initializers.is_empty() {
            self.check_type(Err("sparse tensor"), device);
        }
        let inputs: Vec<_> = inputs.iter().map(|_| self.slot()).collect();
        for (info, &slot) in graph.inputs.iter().zip(&inputs) {
            scope.define(&info.name, Some(slot))?;
        }
        for tensor in &graph.initializers {
            let slot =
                scope.names.get(&tensor.name[..]).copied().flatten().unwrap_or_else(|| self.slot());
            scope.names.insert(&tensor.name, Some(slot));
            self.constant(slot, Cow::Borrowed(tensor));
        }
        let mut nodes = Vec::new();
        self.nodes(&graph.nodes, &mut scope, &mut nodes)?;
        let output = |info: &proto::ValueInfo| {
            scope.find(&info.name)?.ok_or_else(|| error!(File, "outputs", "one has no value"))
        };
        Ok(Graph::new(inputs, nodes, graph.outputs.iter().map(output).collect::<Result<_>>()?))
    }

    fn nodes(
        &mut self,
        nodes: &'a [proto::Node],
        scope: &mut Scope<'a, '_>,
        into: &mut Vec<Node>,
    ) -> Result<()> {
        // Only here is it known how often a subgraph that is given to a function is used.
        self.written += nodes.len();
        limits::check_size(self.written, self.depth)?;
        for node in order::sorted(nodes)? {
            let inputs = node.inputs.iter().map(|name| scope.find(name)).collect::<Result<_>>();
            let inputs: Vec<_> = inputs.or_else(|error| Err(error).within(label(node)))?;
            let function = self.functions.get(&[&node.domain[..], &node.op, &node.overload]);
            self.depth += 1;
            let outputs = match function {
                Some(function) => self.call(function, node, &inputs, scope, into),
                None => self.node(node, inputs, scope, into),
            };
            self.depth -= 1;
            let mut outputs = match outputs {
                Ok(outputs) => outputs,
                // Going on finds the model's other faults.
                Err(error) => {
                    self.faults.push(Error::new(error.kind(), label(node), &error));
                    Vec::new()
                }
            };
            outputs.resize_with(node.outputs.len(), || Some(self.slot()));
            node.outputs
                .iter()
                .zip(outputs)
                .try_for_each(|(name, slot)| scope.define(name, slot))?;
        }
        Ok(())
    }

    fn call(
        &mut self,
        function: &'a proto::Function,
        node: &'a proto::Node,
        inputs: &[Option<Slot>],
        caller: &Scope<'a, '_>,
        into: &mut Vec<Node>,
    ) -> Result<Vec<Option<Slot>>> {
        let fits =
            inputs.len() <= function.inputs.len() && node.outputs.len() <= function.outputs.len();
        ensure!(fits, File, "call", "has more inputs or outputs than the function");
        let mut arguments = caller.arguments(node);
        let default = |value: &'a Attribute| Argument { name: &value.name, value, home: None };
        arguments.extend(function.defaults.iter().map(default));
        let version = file::version(&function.opsets).or(caller.version);
        let mut scope = Scope::root(version, &arguments)?;
        for (i, name) in function.inputs.iter().enumerate() {
            scope.define(name, inputs.get(i).copied().flatten())?;
        }
        self.nodes(&function.nodes, &mut scope, into)?;
        function.outputs.iter().map(|name| scope.find(name)).collect()
    }

    /// Gives the slots of the outputs.
    fn node(
        &mut self,
        node: &'a proto::Node,
        inputs: Vec<Option<Slot>>,
        scope: &Scope<'a, '_>,
        into: &mut Vec<Node>,
    ) -> Result<Vec<Option<Slot>>> {
        let Some(operator) = ops::find(&node.op).filter(|_| file::is_standard(&node.domain)) else {
            self.missing_ops.insert(file::op_name(node));
            return Ok(Vec::new());
        };
        let version =
            scope.version.ok_or_else(|| error!(File, "opset", "none is named for this op"))?;
        operator.check_ends(&inputs, node.outputs.len())?;
        let arguments = scope.arguments(node);
        let attributes: Vec<_> = arguments.iter().map(Argument::attribute).collect();
        let Places { host, device } = self.places;
        let hosted = inputs.iter().flatten().all(|slot| self.hosted.contains(slot));
        let spec = Spec::new(node, &attributes, version, host, if hosted { host } else { device });
        let work = match operator.build {
            Build::Alias => return spec.finish().map(|()| inputs),
            Build::Constant => {
                let (slot, mut tensor) = (self.slot(), ops::constant(&spec)?);
                tensor.name = node.outputs[0].clone();
                self.constant(slot, Cow::Owned(tensor));
                return Ok(vec![Some(slot)]);
            }
            Build::Kernel(build) => Work::Kernel(build(&spec)?),
            Build::Control(build) => Work::Control(Box::new(build(&spec, &mut |name| {
                spec.get(name, Attribute::GRAPH)?;
                let given = arguments.iter().find(|given| given.name == name);
                let found = given.and_then(|given| Some((given.value.graph.as_ref()?, given.home)));
                let (graph, home) = found.ok_or_else(|| error!(File, name, "holds no graph"))?;
                Ok((self.graph(graph, home.unwrap_or(scope))?, file::ports(graph).1))
            })?)),
        };
        spec.finish()?;
        let slot = |name: &String| (!name.is_empty()).then(|| self.slot());
        let outputs: Vec<_> = node.outputs.iter().map(slot).collect();
        if matches!(&work, Work::Kernel(kernel) if hosted || kernel.only_describes == Some(0)) {
            self.hosted.extend(outputs.iter().flatten());
        }
        let integers =
            attributes.iter().filter(|a| matches!(a.kind, Attribute::INT | Attribute::INTS));
        into.push(Node {
            label: label(node),
            op: operator.name(),
            version,
            attributes: integers.map(|attribute| attribute.clone().into_owned()).collect(),
            inputs,
            outputs: outputs.clone(),
            work,
            frees: Vec::new(),
        });
        Ok(outputs)
    }

    fn constant(&mut self, slot: Slot, tensor: Cow<'a, proto::Tensor>) {
        let place = stored::place(&tensor, self.places);
        self.check_type(types::dtype(tensor.element), place);
        self.hosted.extend((place == &self.places.host).then_some(slot));
        self.constants.push((slot, tensor));
    }

    fn check_type(&mut self, element: Result<DType, &str>, place: &Device) {
        self.missing_types.extend(ops::supported(element, place).err());
    }

    fn check_support(&self) -> Result<()> {
        let list = |what, names: &BTreeSet<String>| {
            let names: Vec<_> = names.iter().map(String::as_str).collect();
            (!names.is_empty()).then(|| format!("unsupported {what}: {}", names.join(", ")))
        };
        let lists = [list("ops", &self.missing_ops), list("types", &self.missing_types)];
        let mut lines: Vec<_> = lists.into_iter().flatten().collect();
        lines.extend(self.faults.iter().take(MAX_LISTED).map(Error::to_string));
        if self.faults.len() > MAX_LISTED {
            lines.push(format!("and {} more nodes", self.faults.len() - MAX_LISTED));
        }
        ensure!(lines.is_empty(), File, "cannot run", "{}", lines.join("; "));
        Ok(())
    }
}
