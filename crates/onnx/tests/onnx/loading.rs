//! Files that are refused, and why.

use std::fs;
use std::path::Path;

use anyhow::Result;
use prost::Message;
use tercet::{Device, Tensor};
use tercet_onnx::{Model, Summary};

use crate::models::{assert_fails, floats, graph, int, load, model, node, subgraph, with};
use crate::proto::{Attribute, Entry, Function, Node};

#[test]
fn one_message_lists_everything_unsupported() -> Result<()> {
    let branch = || subgraph(graph(&[], [node("y = STFT x x")]));
    let mut graph = graph(
        &["x"],
        [
            node("a = Det x"),
            Node { domain: "com.microsoft".into(), ..node("b = Gelu a") },
            with(node("c = Cast b"), "to", int(8)),
            with(node("d = Relu c"), "sharpness", int(1)),
            with(with(node("y = If d"), "then_branch", branch()), "else_branch", branch()),
        ],
    );
    graph.initializers.push(floats("w", &[]));
    graph.initializers[0].element = 13;
    let model = model(graph);
    assert_eq!(
        load(&model).unwrap_err().to_string(),
        "model: cannot run: unsupported ops: Det, STFT, com.microsoft.Gelu; unsupported types: u64; \
         node \"c\" (Cast): unsupported type: string; \
         node \"d\" (Relu): unsupported attribute: sharpness"
    );

    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, model.encode_to_vec())?;
    let summary = Summary::read(&file)?;
    assert_eq!(summary.unsupported_ops, ["Det", "STFT", "com.microsoft.Gelu"]);
    assert_eq!(summary.ops["STFT"], 2);
    Ok(())
}

#[test]
fn a_broken_graph_is_refused() {
    let load = |nodes: &[&str]| load(&model(graph(&["x"], nodes.iter().map(|text| node(text)))));
    assert_fails(load(&["a = Add x y", "y = Relu a"]), "node \"a\" (Add): depends on a cycle");
    assert_fails(load(&["y = Relu z"]), "node \"y\" (Relu): value \"z\": nothing defines it");
    assert_fails(load(&["y = Relu x", "y = Abs x"]), "value \"y\": is defined twice");
    assert_fails(load(&["y = Add x"]), "there are 1, and it needs 2");
    assert_fails(load(&["y z = Relu x"]), "it cannot give 2");
    assert_fails(load(&["y = Concat x"]), "axis: is required");
    load(&["y = Relu a", "a = Abs x"]).expect("nodes out of order are sorted");
}

#[test]
fn an_opset_from_the_future_is_refused() {
    let mut model = model(graph(&["x"], [node("y = Relu x")]));
    model.opsets[0].version = 99;
    assert_fails(load(&model), "opset: 99 is unknown");
}

#[test]
fn nesting_has_a_limit() {
    let nested = |depth| {
        let wrap = |inner, _| {
            let otherwise = subgraph(graph(&[], [node("y = Abs x")]));
            let branch = with(node("y = If x"), "then_branch", subgraph(inner));
            graph(&[], [with(branch, "else_branch", otherwise)])
        };
        let inner = (0..depth).fold(graph(&[], [node("y = Relu x")]), wrap);
        load(&model(graph(&["x"], inner.nodes)))
    };
    nested(24).unwrap();
    assert_fails(nested(25), "more than 24 deep");
    assert_fails(nested(60), "more than 24 deep");

    let mut recursive = model(graph(&["x"], [node("y = F x")]));
    recursive.functions.push(function("F", &["y = F x".into()]));
    assert_fails(load(&recursive), "more than 24 deep");
}

fn function(name: &str, nodes: &[String]) -> Function {
    let (inputs, outputs) = (vec!["x".into()], vec!["y".into()]);
    let nodes = nodes.iter().map(|text| node(text)).collect();
    Function { name: name.into(), inputs, outputs, nodes, ..Default::default() }
}

#[test]
fn functions_that_multiply_are_refused() {
    let mut model = model(graph(&["x"], [node("y = F0 x")]));
    for level in 0..20 {
        let calls = ["a", "b", "y"].map(|output| format!("{output} = F{} x", level + 1));
        model.functions.push(function(&format!("F{level}"), &calls));
    }
    model.functions.push(function("F20", &["y = Relu x".into()]));
    assert_fails(load(&model), "more than 1000000");
}

/// An `If` on `x` whose branches are both the attribute `body` of the function around it.
fn branch_to_body() -> Node {
    let body = || Attribute { reference: "body".into(), ..Default::default() };
    with(with(node("y = If x"), "then_branch", body()), "else_branch", body())
}

#[test]
fn a_subgraph_that_is_given_to_a_function_keeps_the_callers_names() -> Result<()> {
    // Inside the functions, `x` is the condition.
    let call = with(node("y = F c"), "inner", subgraph(graph(&[], [node("y = Neg x")])));
    let mut model = model(graph(&["x", "c"], [call]));
    let passed_on = Attribute { reference: "inner".into(), ..Default::default() };
    let nodes = vec![with(node("y = G x"), "body", passed_on)];
    model.functions.push(Function { nodes, ..function("F", &[]) });
    model.functions.push(Function { nodes: vec![branch_to_body()], ..function("G", &[]) });

    let model = load(&model)?;
    let x = Tensor::from_array([2f32, 3.], model.device())?;
    let c = Tensor::from_array([true], model.device())?;
    assert_eq!(model.run([("x", x), ("c", c)])?["y"].to_vec::<f32>()?, [-2., -3.]);
    Ok(())
}

#[test]
fn a_subgraph_that_uses_itself_is_refused() {
    let mut model = model(graph(&["x"], [node("y = F x")]));
    let mut inner = branch_to_body();
    inner.attributes.pop();
    let defaults = vec![Attribute { name: "body".into(), ..subgraph(graph(&[], [inner])) }];
    let nodes = vec![branch_to_body()];
    model.functions.push(Function { nodes, defaults, ..function("F", &[]) });
    assert_fails(load(&model), "more than 24 deep");
}

#[test]
fn a_file_cut_at_any_byte_is_refused() -> Result<()> {
    let (bytes, device) = (fs::read("fixtures/dense.onnx")?, Device::open("cpu")?);
    for len in 0..bytes.len() {
        assert_fails(Model::from_bytes(&bytes[..len], &device), "not an ONNX model");
    }
    assert_fails(Model::from_bytes("version https://git-lfs.github", &device), "git lfs pull");
    assert_fails(Model::load("absent.onnx", &device), "absent.onnx: cannot be read");
    Ok(())
}

#[test]
fn a_declared_shape_is_checked_against_the_data() {
    for (dims, cause) in [
        (vec![1 << 40, 1 << 40], "impossible"),
        (vec![-1], "impossible"),
        (vec![1 << 33], "there are 4"),
    ] {
        let mut graph = graph(&[], [node("y = Relu w")]);
        graph.initializers.push(floats("w", &[1.0]));
        graph.initializers[0].dims = dims;
        assert_fails(load(&model(graph)), cause);
    }
}

/// A model whose output is the second and third `f32` of a file.
fn external(location: &str) -> Vec<u8> {
    let mut graph = graph(&[], [node("y = Identity w")]);
    let entry = |(key, value): (&str, &str)| Entry { key: key.into(), value: value.into() };
    let external = [("location", location), ("offset", "4")].map(entry).into();
    graph.initializers.push(crate::proto::Tensor {
        dims: vec![2],
        external,
        is_external: true,
        ..floats("w", &[])
    });
    model(graph).encode_to_vec()
}

fn run_file(path: &Path) -> tercet::Result<Vec<f32>> {
    Model::load(path, &Device::open("cpu")?)?.run([] as [(&str, Tensor); 0])?["y"].to_vec()
}

#[test]
fn external_data_stays_in_the_models_folder() -> Result<()> {
    let root = tempfile::tempdir()?;
    let (folder, secret) = (root.path().join("model"), root.path().join("secret"));
    fs::create_dir_all(folder.join("data"))?;
    let data = [1f32, 2., 3.].map(f32::to_le_bytes).concat();
    fs::write(folder.join("data/w"), &data)?;
    fs::write(folder.join("short"), &data[..11])?;
    fs::write(&secret, &data)?;
    let run = |location: &str| {
        fs::write(folder.join("m.onnx"), external(location)).unwrap();
        run_file(&folder.join("m.onnx"))
    };
    assert_eq!(run("data/w")?, [2., 3.]);
    assert_fails(run("../secret"), "outside the model's folder");
    assert_fails(run(secret.to_str().unwrap()), "outside the model's folder");
    assert_fails(run("short"), "cut off");
    assert_fails(run("data"), "not a file");
    assert_fails(run("absent"), "tensor \"w\": external data \"absent\"");
    assert_fails(Model::from_bytes(external("data/w"), &Device::open("cpu")?), "by its path");
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(&secret, folder.join("link"))?;
        assert_fails(run("link"), "outside the model's folder");
    }
    Ok(())
}

#[test]
#[cfg(unix)]
fn links_into_a_download_cache_are_followed() -> Result<()> {
    let (store, snapshot) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let data = [1f32, 2., 3.].map(f32::to_le_bytes).concat();
    for (name, blob, bytes) in [("m.onnx", "1a", external("m.data")), ("m.data", "2b", data)] {
        fs::write(store.path().join(blob), bytes)?;
        std::os::unix::fs::symlink(store.path().join(blob), snapshot.path().join(name))?;
    }
    assert_eq!(run_file(&snapshot.path().join("m.onnx"))?, [2., 3.]);
    Ok(())
}
