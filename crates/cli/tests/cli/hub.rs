//! Fetching models, from a mirror on loopback.

use std::path::PathBuf;

use super::mirror::Mirror;
use super::*;

const GENERATE: &str = "generate -d cpu -p there -n 5 -m";

/// Someone with a home of their own, which is also their working folder.
struct User {
    home: TempDir,
    mirror: Mirror,
}

impl User {
    fn new() -> Self {
        Self { home: tempfile::tempdir().unwrap(), mirror: Mirror::at("1") }
    }

    fn run_with(&self, model: &str, variables: &[(&str, &str)]) -> Result<String, String> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tercet"));
        command.env_clear().env("HF_HOME", self.home.path()).current_dir(&self.home);
        command.env("HF_ENDPOINT", format!("http://{}", self.mirror.address));
        printed(command.envs(variables.iter().copied()).args(GENERATE.split(' ')).arg(model))
    }

    fn run(&self, model: &str) -> Result<String, String> {
        self.run_with(model, &[])
    }

    /// No connection can be made to port 0.
    fn offline(&self, model: &str) -> Result<String, String> {
        self.run_with(model, &[("HF_ENDPOINT", "http://127.0.0.1:0")])
    }

    fn cached(&self, model: &str, path: &str) -> PathBuf {
        self.home.path().join(format!("hub/models--tiny--{model}/{path}"))
    }
}

fn wanted() -> Result<String, String> {
    Ok(tercet(MODELS, &format!("{GENERATE} qwen2")).unwrap())
}

#[track_caller]
fn assert_fails(result: Result<String, String>, cause: &str) {
    let error = result.expect_err(cause);
    assert!(error.contains(cause), "{error:?} for {cause:?}");
}

#[test]
fn a_model_is_fetched_once_and_then_needs_no_network() {
    let (user, wanted) = (User::new(), wanted());
    for model in ["tiny/qwen2", "tiny/renamed", "tiny/absolute", "tiny/zipped"] {
        assert_eq!(user.run(model), wanted, "{model}");
        user.mirror.requests();
        assert_eq!(user.run(model), wanted, "{model}");
        assert_eq!(user.mirror.requests(), [""; 0]);
    }
}

#[test]
fn a_file_that_is_cut_off_is_not_kept() {
    let user = User::new();
    for model in ["cut", "closed", "chunked", "linked", "forwarded"] {
        let id = format!("tiny/{model}");
        assert_fails(user.run(&id), &format!("{id}: model.safetensors: "));
        assert!(!user.cached(model, "snapshots/1/model.safetensors").exists());
        assert!(!user.cached(model, "blobs/model.safetensors.incomplete").exists());
        assert_fails(user.offline(&id), &format!("{id}: cannot reach the Hub"));
    }
}

#[test]
#[ignore = "waits for a minute"]
fn a_stalled_connection_is_given_up() {
    assert_fails(User::new().run("tiny/stalled"), "model.safetensors: timed out");
}

#[test]
fn a_download_replaces_what_a_killed_one_left() -> Result<()> {
    let user = User::new();
    let left = user.cached("qwen2", "blobs/model.safetensors.incomplete");
    fs::create_dir_all(user.cached("qwen2", "blobs"))?;
    fs::write(&left, vec![1; 1 << 20])?;
    let usual = left.metadata()?.permissions();
    assert_eq!(user.run("tiny/qwen2"), wanted());
    assert!(!left.exists());
    assert_eq!(user.cached("qwen2", "snapshots/1/config.json").metadata()?.permissions(), usual);
    Ok(())
}

#[test]
fn processes_can_fetch_at_once() {
    let (user, wanted) = (User::new(), wanted());
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(user.run("tiny/qwen2"), wanted));
        }
    });
}

#[test]
fn a_partial_cache_is_filled_from_its_own_commit() -> Result<()> {
    let mut user = User::new();
    user.run("tiny/qwen2").unwrap();
    for name in ["chat_template.jinja", "tokenizer_config.json", "generation_config.json"] {
        fs::remove_file(user.cached("qwen2", "snapshots/1").join(name))?;
    }
    user.mirror = Mirror::at("2");
    assert_eq!(user.run("tiny/qwen2"), wanted());
    assert!(user.cached("qwen2", "snapshots/1/chat_template.jinja").exists());
    assert!(!user.cached("qwen2", "snapshots/2").exists());
    Ok(())
}

#[test]
fn an_absent_file_is_marked_but_the_marker_is_not_needed() -> Result<()> {
    let user = User::new();
    let text = Ok(user.run("tiny/plain").unwrap());
    user.mirror.requests();
    assert_eq!(user.run("tiny/plain"), text);
    assert_eq!(user.mirror.requests(), [""; 0]);
    fs::remove_file(user.cached("plain", ".no_exist/1/chat_template.jinja"))?;
    assert_eq!(user.offline("tiny/plain"), text);
    Ok(())
}

#[test]
fn a_file_from_a_later_commit_hides_nothing() {
    let mut user = User::new();
    // These files are not sound, so the error tells which was found.
    let found = |commit, name| Path::new(commit).join(name).display().to_string();
    assert_fails(user.run("tiny/qwen2/a.gguf"), &found("1", "a.gguf"));
    let text = Ok(user.run("tiny/qwen2").unwrap());
    user.mirror = Mirror::at("2");
    assert_fails(user.run("tiny/qwen2/b.gguf"), &found("2", "b.gguf"));
    assert_fails(user.offline("tiny/qwen2/a.gguf"), &found("1", "a.gguf"));
    assert_fails(user.offline("tiny/qwen2/b.gguf"), &found("2", "b.gguf"));
    assert_eq!(user.offline("tiny/qwen2"), text);
}

#[test]
fn the_token_goes_only_to_the_hub() {
    let user = User::new();
    for model in ["tiny/absolute", "tiny/elsewhere"] {
        user.run_with(model, &[("HF_TOKEN", "secret\r")]).unwrap();
    }
    for head in user.mirror.requests() {
        assert_eq!(head.contains("Bearer secret"), head.contains("Host: 127.0.0.1"), "{head}");
    }
    let error = user.run_with("tiny/qwen2", &[("HF_TOKEN", "secret\rsecret")]).unwrap_err();
    assert!(error.contains("HF_TOKEN") && !error.contains("secret"), "{error}");
}

#[test]
#[cfg(unix)]
fn an_empty_hf_home_is_unset() {
    let user = User::new();
    let home = user.home.path();
    user.run_with("tiny/qwen2", &[("HF_HOME", ""), ("HOME", home.to_str().unwrap())]).unwrap();
    assert!(home.join(".cache/huggingface/hub/models--tiny--qwen2").exists());
}

#[test]
fn a_folder_named_as_the_owner_hides_only_what_is_not_cached() -> Result<()> {
    let user = User::new();
    let text = Ok(user.run("tiny/qwen2").unwrap());
    fs::create_dir(user.home.path().join("tiny"))?;
    assert_eq!(user.run("tiny/qwen2"), text);
    assert_fails(user.run("tiny/plain"), "not as a model on the Hub, because ./tiny exists");
    Ok(())
}

#[test]
fn a_failed_fetch_says_why() -> Result<()> {
    let user = User::new();
    assert_fails(user.run("tiny/401"), "has no such model");
    assert_fails(user.run("tiny/429"), "the Hub refused, with status 429");
    assert_fails(user.run("tiny/503"), "the Hub refused, with status 503");
    let root = user.home.path().join("hub");
    fs::write(&root, "")?;
    assert_fails(user.run("tiny/qwen2"), &format!("cannot write to the cache {}", root.display()));
    Ok(())
}
