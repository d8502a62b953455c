//! Safetensors files that a JSON index ties into one set, as on the Hugging Face Hub.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::path::{Component, Path};

use serde_json::{Value, json};
use tempfile::TempPath;

use super::entry::Entry;
use super::failure::{Failure, Outcome, require};
use super::format::Container;
use super::source::Source;
use super::write::{Named, byte_len};
use super::{atomic, safetensors};

const INDEX_SUFFIX: &str = ".safetensors.index.json";

/// The names of the tensors in each shard, by the shard's file name.
pub(super) type Index = BTreeMap<String, BTreeSet<String>>;

pub(super) fn parse_index(file: &Source) -> Outcome<Index> {
    let json: Value = serde_json::from_reader(file.reader(0..file.len()))
        .map_err(|error| Failure::file(error).within("the index is cut short or damaged"))?;
    let Some(weight_map) = json["weight_map"].as_object() else {
        return Err(Failure::file("not an index of shards: it has no \"weight_map\""));
    };
    let mut index = Index::new();
    for (tensor, shard) in weight_map {
        let name = shard.as_str().unwrap_or_default();
        require!(is_inside_folder(name), File, "shard {shard} is not a file in the index's folder");
        index.entry(name.into()).or_default().insert(tensor.clone());
    }
    Ok(index)
}

/// Judges the name alone, by every system's rules. Links are followed, since the Hugging Face
/// cache is made of them.
fn is_inside_folder(name: &str) -> bool {
    let descends = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    !name.is_empty() && !name.contains(['\\', ':']) && Path::new(name).components().all(descends)
}

/// Lists the tensors that the index expects of a shard.
pub(super) fn entries(
    shard: &Source,
    mut expected: BTreeSet<String>,
    metadata: &mut BTreeMap<String, String>,
) -> Outcome<Vec<Entry>> {
    let mut entries = shard.read(|| {
        Container::identify(shard)?;
        safetensors::entries(shard, metadata)
    })?;
    entries.retain(|entry| expected.remove(entry.name()));
    match expected.first() {
        Some(name) => Err(Failure::file(format!("lacks {name:?}, which the index puts there"))),
        None => Ok(entries),
    }
}

/// New shards never take an old shard's name, so replacing the index switches the whole set.
pub(super) fn save(
    path: &Path,
    tensors: &[Named],
    metadata: &BTreeMap<String, String>,
    max_bytes: usize,
) -> Outcome<()> {
    let stem = path.file_name().and_then(|name| name.to_str()?.strip_suffix(INDEX_SUFFIX));
    let stem = stem.filter(|stem| is_inside_folder(stem)).unwrap_or_default();
    require!(!stem.is_empty(), Argument, "the index needs a name such as model{INDEX_SUFFIX}");
    let old = Source::open(path).and_then(|index| parse_index(&index)).unwrap_or_default();
    let groups = split(tensors, max_bytes);
    let names = fresh_names(path, stem, groups.len());

    // Until the index is in place, dropping these removes the new shards.
    let mut shards = Vec::new();
    let mut weight_map = BTreeMap::new();
    for (group, name) in groups.into_iter().zip(&names) {
        let shard = path.with_file_name(name);
        let staged = atomic::stage(&shard, |out| safetensors::write(out, group, metadata))?;
        staged.persist_noclobber(&shard).map_err(|failed| failed.error)?;
        shards.push(TempPath::try_from_path(shard)?);
        weight_map.extend(group.iter().map(|(tensor, _)| (tensor, name)));
    }
    let total: u64 = tensors.iter().map(|(_, tensor)| byte_len(tensor) as u64).sum();
    let index = json!({ "metadata": { "total_size": total }, "weight_map": weight_map });
    atomic::replace(path, |out| Ok(writeln!(out, "{index:#}")?))?;
    shards.iter_mut().for_each(|shard| shard.disable_cleanup(true));

    // A file that is not named after this index may belong to another set as well.
    let is_ours = |name: &&String| {
        name.starts_with(&format!("{stem}-"))
            && name.ends_with(".safetensors")
            && !name.contains('/')
    };
    for name in old.keys().filter(is_ours) {
        // The save has taken effect, and an old shard that stays behind only takes up space.
        let _ = fs::remove_file(path.with_file_name(name));
    }
    Ok(())
}

/// Runs of tensors that stay within `max_bytes`, unless one tensor alone is larger.
fn split(tensors: &[Named], max_bytes: usize) -> Vec<&[Named]> {
    let (mut groups, mut rest) = (Vec::new(), tensors);
    while !rest.is_empty() {
        let totals = rest.iter().scan(0usize, |total, (_, tensor)| {
            *total = total.saturating_add(byte_len(tensor));
            Some(*total)
        });
        let fitting = totals.take_while(|&total| total <= max_bytes).count();
        groups.extend(rest.split_off(..fitting.max(1)));
    }
    groups
}

/// The customary names, with a random tag in them if an earlier save left anything behind.
fn fresh_names(index: &Path, stem: &str, count: usize) -> Vec<String> {
    let names = |stem: &str| -> Vec<_> {
        (1..=count).map(|i| format!("{stem}-{i:05}-of-{count:05}.safetensors")).collect()
    };
    let customary = names(stem);
    if index.exists() || customary.iter().any(|name| index.with_file_name(name).exists()) {
        return names(&format!("{stem}-{:08x}", RandomState::new().hash_one(()) as u32));
    }
    customary
}
