//! What the names of values and of attributes mean at one place in a model.

use std::borrow::Cow;
use std::collections::HashMap;

use tercet::Result;

use crate::error::{ensure, error};
use crate::graph::Slot;
use crate::ops::NEWEST_OPSET;
use crate::proto::{self, Attribute};

/// The names of one graph, or of one call of a function.
pub struct Scope<'a, 's> {
    /// `None` is an input that the function's caller left out.
    pub names: HashMap<&'a str, Option<Slot>>,
    outer: Option<&'s Self>,
    pub version: Option<i64>,
    /// The attributes of the call.
    arguments: &'s [Argument<'a, 's>],
}

/// An attribute that a function is called with.
#[derive(Clone, Copy)]
pub struct Argument<'a, 's> {
    pub name: &'a str,
    pub value: &'a Attribute,
    /// Where it is written, which is where the names in a subgraph belong. `None` for a default.
    pub home: Option<&'s Scope<'a, 's>>,
}

impl<'a, 's> Scope<'a, 's> {
    pub fn root(version: Option<i64>, arguments: &'s [Argument<'a, 's>]) -> Result<Self> {
        if let Some(version) = version {
            let known = (1..=NEWEST_OPSET).contains(&version);
            ensure!(known, File, "opset", "{version} is unknown; the newest is {NEWEST_OPSET}");
        }
        Ok(Self { names: HashMap::new(), outer: None, version, arguments })
    }

    pub fn inner(&'s self) -> Self {
        Self { names: HashMap::new(), outer: Some(self), ..*self }
    }

    pub fn find(&self, name: &str) -> Result<Option<Slot>> {
        match (self.names.get(name), self.outer) {
            _ if name.is_empty() => Ok(None),
            (Some(slot), _) => Ok(*slot),
            (None, Some(outer)) => outer.find(name),
            (None, None) => Err(error!(File, format_args!("value {name:?}"), "nothing defines it")),
        }
    }

    pub fn define(&mut self, name: &'a str, slot: Option<Slot>) -> Result<()> {
        let fresh = name.is_empty() || self.names.insert(name, slot).is_none();
        ensure!(fresh, File, format_args!("value {name:?}"), "is defined twice");
        Ok(())
    }

    /// A node's attributes, with the call's in place of references to them.
    pub fn arguments(&'s self, node: &'a proto::Node) -> Vec<Argument<'a, 's>> {
        let resolve = |value: &'a Attribute| {
            let name = &value.name[..];
            if value.reference.is_empty() {
                return Some(Argument { name, value, home: Some(self) });
            }
            let given = self.arguments.iter().find(|given| given.name == value.reference)?;
            Some(Argument { name, ..*given })
        };
        node.attributes.iter().filter_map(resolve).collect()
    }
}

impl<'a> Argument<'a, '_> {
    /// The value, under the name that it has here.
    pub fn attribute(&self) -> Cow<'a, Attribute> {
        if self.value.name == self.name {
            return Cow::Borrowed(self.value);
        }
        Cow::Owned(Attribute { name: self.name.into(), ..self.value.clone() })
    }
}
