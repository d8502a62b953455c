//! The subcommands for language models, on a tiny one.

use std::io::Write;
use std::process::{Output, Stdio};

use serde_json::Value;

use super::*;

fn generate(folder: impl AsRef<Path>, arguments: &str) -> Result<Value, String> {
    let text = tercet(folder, &format!("generate --json --dtype F32 -d cpu {arguments}"))?;
    Ok(serde_json::from_str(&text).unwrap())
}

#[test]
fn generate_prints_text_or_json() {
    let line = "-m qwen3 --prompt there --max-tokens 9";
    let reply = generate(MODELS, line).unwrap();
    assert_eq!(reply["tokens"].as_array().unwrap().len(), 9);
    assert_eq!(reply["finish"], "max_tokens");
    assert!(reply["timings"]["decode_tokens_per_second"].as_f64() > Some(0.0));
    let text = tercet(MODELS, &format!("generate {line} --dtype f32 --device cpu,cpu")).unwrap();
    assert_eq!(text, format!("{}\n", reply["text"].as_str().unwrap()));
    for change in ["--seed 1", "--temperature 0", "--raw"] {
        assert_ne!(
            generate(MODELS, &format!("{line} {change}")).unwrap()["tokens"],
            reply["tokens"]
        );
    }
    assert_eq!(generate(MODELS, "-m gpt2 -p there -t 0 -n 999").unwrap()["finish"], "context");
}

#[test]
fn a_quantised_file_runs_alone() -> Result<()> {
    let folder = tempfile::tempdir()?;
    fs::create_dir(folder.path().join("out"))?;
    let mut command = Command::new(env!("CARGO_BIN_EXE_tercet"));
    let output = folder.path().join("out/tiny.gguf");
    command.args(["quantize", "llama3", "--quant", "q6_k"]).arg(output).current_dir(MODELS);
    assert!(String::from_utf8(command.output()?.stdout)?.ends_with("15 in Q8_0, 5 in f32\n"));

    let listing = tercet(&folder, "inspect out/tiny.gguf").unwrap();
    assert!(
        listing.contains("  llama.block_count: 2\n")
            && listing.contains("embd.weight: Q8_0[320, 32]")
    );
    let line = "-p there -t 0 -n 3";
    let [packed, whole] = [(folder.path(), "out/tiny.gguf"), (MODELS.as_ref(), "llama3")]
        .map(|(folder, model)| generate(folder, &format!("-m {model} {line}")).unwrap());
    assert_eq!(packed["tokens"], whole["tokens"]);
    let times = tercet(&folder, "bench -m out/tiny.gguf -d cpu --prefill 20 --decode 5").unwrap();
    assert!(times.starts_with("prefill 20: ") && times.contains("\ndecode 5: "), "{times}");
    let onto_itself = tercet(&folder, "quantize out/tiny.gguf ./out/tiny.gguf").unwrap_err();
    assert!(onto_itself.contains("is the model itself"));
    Ok(())
}

#[test]
fn each_failure_is_one_message() {
    let long = format!("generate -m gpt2 -d cpu -p {}", "~".repeat(96));
    for (line, cause) in [
        (&long[..], "a prompt of 96 tokens leaves no room in the model's context of 96"),
        ("generate -m gpt2 -d cpu --prompt=", "the prompt is empty"),
        ("generate -m absent.gguf -d cpu -p a", "absent.gguf: "),
        ("generate -m gpt2 -d cpu,tpu -p a", "tpu"),
        ("chat -m gpt2 -d cpu", "gpt2 has no chat template"),
        ("quantize gpt2 out.bin", "must end in .gguf"),
        ("quantize gpt2 absent/out.gguf", "no such folder"),
        ("bench --shape llama-9 -d cpu", "is not one of smollm2-135m"),
    ] {
        let error = tercet(MODELS, line).unwrap_err();
        assert!(error.starts_with("error: ") && error.contains(cause), "{line}: {error}");
        assert_eq!(error.lines().count(), 1, "{error}");
    }
}

#[test]
fn chat_remembers_until_it_is_cleared() -> Result<()> {
    let chat = |input: &str| -> Result<Vec<String>> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tercet"));
        command.args("chat -m qwen2 -d cpu -t 0 -n 2".split(' ')).current_dir(MODELS);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        child.stdin.take().unwrap().write_all(input.as_bytes())?;
        let Output { status, stderr, .. } = child.wait_with_output()?;
        assert!(status.success());
        let log = String::from_utf8(stderr)?;
        Ok(log
            .lines()
            .filter_map(|line| Some(line.split_once(" tokens of prompt")?.0.into()))
            .collect())
    };
    let [first, second, third] =
        &chat("\u{feff}there\r\n\r\nthere\n/clear\nthere\n/exit\nthere\n")?[..]
    else {
        panic!("there should be three replies");
    };
    assert!(second.parse::<u32>()? > first.parse()? && first == third);
    Ok(())
}

#[test]
fn bench_quantises_only_random_weights() {
    let error = tercet(MODELS, "bench -m gpt2 -d cpu --quant Q4_0").unwrap_err();
    assert!(error.contains("cannot be used with"), "{error}");
}
