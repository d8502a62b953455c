//! ONNX's own node tests, from `../shared/onnx-node` beside the repository.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::sync::LazyLock;

use anyhow::Result;

use crate::cases::{self, Case, Tolerance};
use crate::devices::names;
use crate::notice::notice;

/// The suite's own.
const TOLERANCE: Tolerance = Tolerance { absolute: 1e-7, relative: 1e-3 };

/// The cases in scope, unless the suite is absent.
static SUITE: LazyLock<Option<BTreeMap<String, Case>>> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/onnx-node");
    folder.exists().then(|| {
        let names = std::fs::read_to_string(folder.join("in-scope.txt")).unwrap();
        let names: HashSet<_> = names.lines().collect();
        let mut cases = cases::unpack(&folder.join("cases.tar.xz")).unwrap();
        cases.retain(|name, _| names.contains(&name[..]));
        assert_eq!(cases.len(), names.len());
        cases
    })
});

pub fn suite(test: &str) -> Option<&'static BTreeMap<String, Case>> {
    if SUITE.is_none() {
        notice(format!("skipped {test}: ONNX's node tests are not in ../shared/onnx-node"));
    }
    SUITE.as_ref()
}

/// The cases that are known to fail on a backend.
fn expected_failures(backend: &str) -> HashSet<&'static str> {
    let lines = include_str!("expected-failures.txt").lines();
    let entries = lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(|line| {
        let [name, backends, reason] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else {
            panic!("expected a case, its backends and a reason: {line}");
        };
        assert!(!reason.trim().is_empty());
        (backends == "all" || backends.split(',').any(|listed| listed == backend)).then_some(name)
    });
    entries.flatten().collect()
}

/// The cases for one device. With `TERCET_TEST_SHARE_GPUS` each GPU gets a run of them, as
/// neighbours share kernels.
fn share<'a>(suite: &'a BTreeMap<String, Case>, device: &str) -> BTreeMap<&'a String, &'a Case> {
    let gpus = Vec::from_iter(names().into_iter().filter(|name| name != "cpu"));
    let is_shared = std::env::var_os("TERCET_TEST_SHARE_GPUS").is_some();
    let Some(turn) = gpus.iter().position(|name| is_shared && name == device) else {
        return suite.iter().collect();
    };
    let len = suite.len().div_ceil(gpus.len());
    suite.iter().skip(turn * len).take(len).collect()
}

#[test]
fn exactly_the_expected_cases_fail() -> Result<()> {
    let Some(suite) = suite("the node suite") else { return Ok(()) };
    let mut surprises = Vec::new();
    for device in names() {
        let (backend, chosen) = (device.split(':').next().unwrap(), share(suite, &device));
        let failures = cases::failures(chosen.clone(), TOLERANCE, &device);
        let (ran, all) = (chosen.len(), suite.len());
        notice(format!(
            "{device}: ran {ran} of {all} node tests, and {} pass",
            ran - failures.len()
        ));
        let mut expected = expected_failures(backend);
        expected.retain(|&name| !suite.contains_key(name) || chosen.contains_key(&name.to_owned()));
        for (name, why) in failures.iter().filter(|(name, _)| !expected.contains(&name[..])) {
            surprises.push(format!("{backend}: {name} fails: {why}"));
        }
        for name in expected.iter().filter(|name| !failures.contains_key(**name)) {
            surprises.push(format!("{backend}: {name} passes; take it off the list"));
        }
    }
    assert!(surprises.is_empty(), "{}", surprises.join("\n"));
    Ok(())
}
