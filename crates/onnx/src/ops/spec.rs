//! A node as it is written, for the function that builds its kernel.

use std::borrow::Cow;
use std::cell::Cell;

use tercet::{DType, Device, Result};

use crate::error::{ensure, error};
use crate::proto::{self, Attribute};
use crate::types;

/// The greatest stride, padding or other size in an attribute. Products of two cannot overflow.
pub const MAX_SIZE: i64 = i32::MAX as i64;

pub struct Spec<'a> {
    /// The version of the opset.
    pub version: i64,
    node: &'a proto::Node,
    /// Each attribute, and whether it has been asked for.
    attributes: Vec<(&'a Attribute, Cell<bool>)>,
    host: &'a Device,
    /// Where the node is expected to run.
    place: &'a Device,
}

impl<'a> Spec<'a> {
    pub fn new(
        node: &'a proto::Node,
        attributes: &'a [Cow<Attribute>],
        version: i64,
        host: &'a Device,
        place: &'a Device,
    ) -> Self {
        let attributes =
            attributes.iter().map(|attribute| (&**attribute, Cell::new(false))).collect();
        Self { version, node, attributes, host, place }
    }

    /// An attribute that nothing asked for might change the result, so it is refused.
    pub fn finish(&self) -> Result<()> {
        match self.attributes.iter().find(|(_, asked)| !asked.get()) {
            Some((unknown, _)) => Err(error!(File, "unsupported attribute", "{}", unknown.name)),
            None => Ok(()),
        }
    }

    /// Accepts attributes that do not change the result.
    pub fn ignore(&self, names: &[&str]) {
        let named =
            self.attributes.iter().filter(|(attribute, _)| names.contains(&&attribute.name[..]));
        named.for_each(|(_, asked)| asked.set(true));
    }

    pub fn host(&self) -> &Device {
        self.host
    }

    pub fn inputs(&self) -> usize {
        self.node.inputs.len()
    }

    pub fn outputs(&self) -> usize {
        self.node.outputs.len()
    }

    pub fn wants(&self, output: usize) -> bool {
        self.node.outputs.get(output).is_some_and(|name| !name.is_empty())
    }

    pub fn get(&self, name: &str, kind: i32) -> Result<Option<&'a Attribute>> {
        let Some((attribute, asked)) = self.attributes.iter().find(|(a, _)| a.name == name) else {
            return Ok(None);
        };
        asked.set(true);
        ensure!(attribute.kind == kind, File, name, "is an attribute of the wrong type");
        Ok(Some(attribute))
    }

    pub fn required<T>(&self, name: &str, get: fn(&Self, &str) -> Result<Option<T>>) -> Result<T> {
        get(self, name)?.ok_or_else(|| error!(File, name, "is required"))
    }

    pub fn int(&self, name: &str) -> Result<Option<i64>> {
        Ok(self.get(name, Attribute::INT)?.map(|attribute| attribute.int))
    }

    pub fn ints(&self, name: &str) -> Result<Option<Vec<i64>>> {
        Ok(self.get(name, Attribute::INTS)?.map(|attribute| attribute.ints.clone()))
    }

    pub fn flag(&self, name: &str, default: bool) -> Result<bool> {
        Ok(self.int(name)?.map_or(default, |value| value != 0))
    }

    /// The attribute `axis`.
    pub fn axis(&self, default: isize) -> Result<isize> {
        Ok(self.int("axis")?.map_or(default, signed))
    }

    pub fn axes(&self, name: &str) -> Result<Option<Vec<isize>>> {
        Ok(self.ints(name)?.map(|axes| axes.into_iter().map(signed).collect()))
    }

    /// A number that is at least 1.
    pub fn count(&self, name: &str) -> Result<Option<usize>> {
        self.int(name)?.map(|count| bounded(name, count, 1)).transpose()
    }

    pub fn sizes(&self, name: &str, least: i64) -> Result<Option<Vec<usize>>> {
        let sizes =
            |list: Vec<_>| list.into_iter().map(|size| bounded(name, size, least)).collect();
        self.ints(name)?.map(sizes).transpose()
    }

    pub fn float(&self, name: &str) -> Result<Option<f64>> {
        Ok(self.get(name, Attribute::FLOAT)?.map(|attribute| attribute.float.into()))
    }

    pub fn float_or(&self, name: &str, default: f64) -> Result<f64> {
        Ok(self.float(name)?.unwrap_or(default))
    }

    pub fn floats(&self, name: &str) -> Result<Option<Vec<f64>>> {
        Ok(self.get(name, Attribute::FLOATS)?.map(|a| a.floats.iter().map(|&x| x.into()).collect()))
    }

    pub fn string(&self, name: &str) -> Result<Option<String>> {
        Ok(self.get(name, Attribute::STRING)?.map(|a| String::from_utf8_lossy(&a.string).into()))
    }

    /// The meaning of a string attribute. The first choice is the default.
    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let Some(given) = self.string(name)?.filter(|given| !given.is_empty()) else {
            return Ok(choices[0].1);
        };
        let names: Vec<_> = choices.iter().map(|(name, _)| name).collect();
        let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&given));
        chosen
            .map(|choice| choice.1)
            .ok_or_else(|| error!(File, name, "{given:?} is not one of {names:?}"))
    }

    /// An element type. The code 0 leaves it open.
    pub fn dtype(&self, name: &str) -> Result<Option<DType>> {
        self.int(name)?.filter(|&code| code != 0).map(|code| self.element(code)).transpose()
    }

    pub fn element(&self, code: i64) -> Result<DType> {
        let dtype = super::supported(types::dtype(code), self.place);
        dtype.map_err(|name| error!(DType, "unsupported type", "{name}"))
    }

    pub fn tensor(&self, name: &str) -> Result<Option<&'a proto::Tensor>> {
        Ok(self.get(name, Attribute::TENSOR)?.and_then(|attribute| attribute.tensor.as_deref()))
    }
}

pub fn signed(value: i64) -> isize {
    value.clamp(isize::MIN as i64, isize::MAX as i64) as isize
}

pub fn bounded(subject: &str, size: i64, least: i64) -> Result<usize> {
    let fits = (least..=MAX_SIZE).contains(&size);
    ensure!(fits, Argument, subject, "{size} is not from {least} to {MAX_SIZE}");
    Ok(size as usize)
}
