//! Folders and GGUF files as users have them, sound or not.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;
use tercet::io::{Format, GgufValue, TensorSet};

use super::*;

/// A copy of a family's folder, with these settings. Null removes one.
fn edited(family: &str, settings: Value) -> TempDir {
    let copy = tempfile::tempdir().unwrap();
    for entry in fs::read_dir(folder(family)).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), copy.path().join(entry.file_name())).unwrap();
    }
    let path = copy.path().join("config.json");
    let mut config: serde_json::Map<_, _> =
        serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    config.extend(settings.as_object().unwrap().clone());
    config.retain(|_, value| !value.is_null());
    // As Windows' editors save it.
    fs::write(&path, format!("\u{feff}{:#}", Value::from(config)).replace('\n', "\r\n")).unwrap();
    copy
}

#[test]
fn older_settings_and_shards_load() -> Result<()> {
    let scaling = json!({"type": "linear", "factor": 3.0});
    let copy = edited(
        "linear",
        json!({"rope_parameters": null, "rope_theta": 100, "rope_scaling": scaling, "head_dim": null}),
    );
    let path = copy.path().join("model.safetensors");
    let weights = TensorFile::open(&path)?.load_all(&CPU)?;
    TensorSet::from_iter(&weights).save_sharded(path.with_added_extension("index.json"), 20_000)?;
    fs::remove_file(path).unwrap();
    assert!(error("linear", &load(&copy, &CPU)?, 96)? < 2e-5);
    Ok(())
}

#[test]
fn a_folder_that_cannot_run_says_why() {
    for (settings, cause) in [
        (json!({"model_type": "mamba"}), "config.json: the architecture \"mamba\" is not one of"),
        (json!({"hidden_size": null}), "missing field `hidden_size`"),
        (json!({"hidden_act": "relu"}), "the activation \"relu\""),
        (json!({"rope_scaling": {"rope_type": "yarn"}}), "the rope scaling \"yarn\""),
        (json!({"quantization_config": {"quant_method": "awq"}}), "quantised with \"awq\""),
        (json!({"num_key_value_heads": 0}), "4 heads cannot share 0"),
        (json!({"num_hidden_layers": 1u64 << 40}), "layers are not 1 to 1024"),
        (json!({"head_dim": 1u64 << 40}), "the width of a head"),
        (json!({"head_dim": 1 << 22}), "the width of a head"),
        (json!({"num_attention_heads": 1 << 24, "head_dim": 8}), "the width of all heads"),
        (json!({"rms_norm_eps": -1}), "the epsilon of the norms is -1"),
        (json!({"num_hidden_layers": 3}), "the tensor layers.2.input_layernorm.weight is missing"),
        (json!({"num_hidden_layers": 1}), "has more than the 1 layers"),
        (json!({"tie_word_embeddings": false}), "the tensor lm_head.weight is missing"),
        (
            json!({"intermediate_size": 96}),
            "f16[64, 32], where the configuration needs floats [96, 32]",
        ),
    ] {
        let copy = edited("qwen2", settings);
        assert_refused(load(&copy, &CPU), cause);
        let convert =
            |files: Pretrained| files.save_gguf(copy.path().join("a.gguf"), Quant::Q8_0, |_| {});
        assert_refused(Pretrained::open(&copy).and_then(convert), cause);
    }
    for name in ["config.json", "model.safetensors", "tokenizer.json"] {
        let copy = edited("qwen2", json!({}));
        let (path, open) = (copy.path().join(name), || Pretrained::open(&copy)?.tokenizer());
        fs::write(&path, &fs::read(&path).unwrap()[..300]).unwrap();
        assert_refused(open(), name);
        fs::remove_file(&path).unwrap();
        assert_refused(open(), name);
    }
    assert_refused(Pretrained::open(folder("qwen2").join("model.safetensors")), "name the folder");
    for typo in ["fixtures/qwen4", "./absent/model", "absent/model.gguf", "absent.gguf"] {
        assert_refused(Pretrained::open(typo), &format!("load: {typo}: "));
    }
}

#[test]
fn a_damaged_tokenizer_is_an_error_and_no_panic() -> Result<()> {
    let copy = edited("qwen2", json!({}));
    let path = copy.path().join("tokenizer.json");
    let sound = fs::read_to_string(&path).unwrap();
    let open = |text: &str| {
        fs::write(&path, text).unwrap();
        Pretrained::open(&copy)?.tokenizer()
    };
    let with = |key: &str, value: Value| {
        let mut json: Value = serde_json::from_str(&sound).unwrap();
        json[key] = value;
        open(&json.to_string())
    };
    assert_refused(open(&sound[..sound.find("\"decoder\"").unwrap() + 16]), "EOF while parsing");
    let normalizer = json!({"type": "Precompiled", "precompiled_charsmap": 1});
    assert_refused(with("normalizer", normalizer), "tokenizer.json: the tokenizer is damaged");
    let absent = json!([{"SpecialToken": {"id": "absent", "type_id": 0}}]);
    let frame =
        json!({"type": "TemplateProcessing", "single": absent, "pair": [], "special_tokens": {}});
    assert_refused(with("post_processor", frame)?.encode("a"), "the tokenizer is damaged");
    Ok(())
}

#[test]
fn a_gguf_file_that_cannot_run_says_why() -> Result<()> {
    let path = gguf("qwen2", Quant::Q4_0)?;
    let sound = fs::read(&path).unwrap();
    let file = TensorFile::from_bytes("sound.gguf", sound.clone())?;
    let tokens = file.gguf_metadata()["tokenizer.ggml.tokens"].as_array().unwrap();
    let long = "a".repeat(2000);
    let lengthened = tokens.iter().map(|token| token.as_str().unwrap());
    let lengthened = lengthened.map(|token| if token.starts_with("<|") { &long } else { token });
    let cases: [(_, GgufValue, _); 9] = [
        ("general.architecture", "gemma".into(), "the architecture \"gemma\""),
        ("qwen2.block_count", "two".into(), "qwen2.block_count cannot be \"two\""),
        ("qwen2.expert_count", 8u32.into(), "8 experts"),
        ("split.count", 2u16.into(), "one of 2 parts"),
        ("tokenizer.ggml.pre", "falcon".into(), "the pre-tokenizer \"falcon\""),
        ("tokenizer.ggml.model", "bert".into(), "the tokenizer \"bert\""),
        ("tokenizer.ggml.merges", vec!["no such"].into(), "the tokenizer: "),
        ("tokenizer.ggml.merges", vec!["no\n such"].into(), "the tokenizer: "),
        ("tokenizer.ggml.tokens", Vec::from_iter(lengthened).into(), "token has 2000 bytes"),
    ];
    for (key, value, cause) in cases {
        let table = file.load_quantized("token_embd.weight", &CPU)?;
        let mut set = TensorSet::new().with_quantized("token_embd.weight", &table);
        for (key, value) in file.gguf_metadata().clone().into_iter().chain([(key.into(), value)]) {
            set = set.with_gguf_metadata(key, value);
        }
        set.save(&path, Format::Gguf)?;
        assert_refused(Pretrained::open(&path).and_then(|files| files.tokenizer()), cause);
    }
    fs::write(&path, &sound[..sound.len() - 100]).unwrap();
    assert_refused(Pretrained::open(&path), "cut short");
    Ok(())
}

#[test]
fn a_gguf_file_converts_again() -> Result<()> {
    let (first, second) = (gguf("llama3", Quant::Q8_0)?, gguf("gpt2", Quant::Q8_0)?);
    Pretrained::open(&first)?.save_gguf(&second, Quant::Q8_0, |_| {})?;
    assert_eq!(fs::read(&first).unwrap(), fs::read(&second).unwrap());

    // Rows of 32 are not whole blocks of Q4_K.
    let mut formats = Vec::new();
    Pretrained::open(&first)?
        .save_gguf(&second, Quant::Q4_K, |tensor| formats.extend(tensor.quant))?;
    assert_eq!(formats, [&[Quant::Q8_0][..], &[Quant::Q5_0; 14]].concat());
    assert!(error("llama3", &load(&second, &CPU)?, 96)? < 0.3);
    Ok(())
}

#[test]
fn a_template_has_what_transformers_gives_it() -> Result<()> {
    let copy = edited("qwen2", json!({}));
    let template = "{% if tools is none %}\r\n{%- generation %}{{ strftime_now('%Y %b')[:2] }}{% endgeneration %}{% endif %}";
    fs::write(copy.path().join("chat_template.jinja"), template).unwrap();
    let tokenizer = Pretrained::open(&copy)?.tokenizer()?;
    assert_eq!(tokenizer.decode(&tokenizer.chat(&[])?)?, "20");
    Ok(())
}
