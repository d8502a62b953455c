//! Headless Chromium, driven through its DevTools protocol on a pair of pipes.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::process::command;
use crate::provide::is_root;

/// How long anything may take that should be quick, on a busy machine.
const PATIENCE: Duration = Duration::from_secs(120);

/// With these it reaches nothing but the test's own server.
const FLAGS: [&str; 8] = [
    "--headless",
    "--remote-debugging-pipe",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

/// WebGPU on the software driver that Chromium carries.
pub const WEBGPU: &[&str] = &["--enable-unsafe-webgpu", "--use-webgpu-adapter=swiftshader"];

pub struct Chromium {
    child: Child,
    requests: ChildStdin,
    messages: Receiver<Value>,
    calls: Cell<u64>,
    log: PathBuf,
    _profile: TempDir,
}

impl Chromium {
    /// Starts a browser with a new profile, and with its own messages in the file `log`.
    pub fn start(program: &Path, flags: &[&str], log: PathBuf) -> Result<Self> {
        let profile = tempfile::tempdir()?;
        // It wants the pipes as descriptors 3 and 4, which a shell can arrange and `Command` cannot.
        let mut child = command("sh")
            .args(["-c", r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >&2"#])
            .arg(program)
            .args(FLAGS.iter().chain(flags))
            .arg(format!("--user-data-dir={}", profile.path().display()))
            // Its sandbox refuses to run as root.
            .args(is_root()?.then_some("--no-sandbox"))
            // The library path may lead to another Vulkan loader than its own.
            .env_remove("LD_LIBRARY_PATH")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(&log)?)
            .spawn()?;
        let (requests, replies) =
            child.stdin.take().zip(child.stdout.take()).context("no pipes")?;
        let (sender, messages) = mpsc::channel();
        thread::spawn(move || {
            let texts = BufReader::new(replies).split(0);
            let mut messages = texts.map_while(|text| serde_json::from_slice(&text.ok()?).ok());
            messages.try_for_each(|message| sender.send(message))
        });
        Ok(Self { child, requests, messages, calls: Cell::new(0), log, _profile: profile })
    }

    /// A new, blank tab.
    pub fn tab(&self) -> Result<Tab<'_>> {
        let target = self.call(None, "Target.createTarget", json!({ "url": "about:blank" }))?;
        let wish = json!({ "targetId": target["targetId"], "flatten": true });
        let session = self.call(None, "Target.attachToTarget", wish)?["sessionId"].take();
        Ok(Tab { browser: self, session })
    }

    fn call(&self, session: Option<&Value>, method: &str, params: Value) -> Result<Value> {
        let id = self.calls.replace(self.calls.get() + 1);
        let mut request = json!({ "id": id, "method": method, "params": params });
        if let Some(session) = session {
            request["sessionId"] = session.clone();
        }
        let silent = || format!("Chromium did not answer {method}; see {}", self.log.display());
        (&self.requests).write_all(format!("{request}\0").as_bytes()).with_context(silent)?;
        loop {
            let mut message = self.messages.recv_timeout(PATIENCE).with_context(silent)?;
            if message["id"] == id {
                ensure!(message["error"].is_null(), "{method}: {}", message["error"]);
                return Ok(message["result"].take());
            }
        }
    }
}

impl Drop for Chromium {
    fn drop(&mut self) {
        if self.call(None, "Browser.close", json!({})).is_err() {
            drop(self.child.kill());
        }
        drop(self.child.wait());
    }
}

pub struct Tab<'a> {
    browser: &'a Chromium,
    session: Value,
}

impl Tab<'_> {
    pub fn call(&self, method: &str, params: Value) -> Result<Value> {
        self.browser.call(Some(&self.session), method, params)
    }

    /// Loads a page, and runs its scripts.
    pub fn visit(&self, url: &str) -> Result<()> {
        let error = &self.call("Page.navigate", json!({ "url": url }))?["errorText"];
        ensure!(error.is_null(), "cannot load {url}: {error}");
        self.wait_until("location.protocol == 'http:' && document.readyState == 'complete'")
    }

    /// The value of a JavaScript expression.
    pub fn evaluate(&self, expression: &str) -> Result<Value> {
        let wish = json!({ "expression": expression, "returnByValue": true, "awaitPromise": true });
        let mut reply = self.call("Runtime.evaluate", wish)?;
        ensure!(reply["exceptionDetails"].is_null(), "{expression}: {}", reply["result"]);
        Ok(reply["result"]["value"].take())
    }

    /// The text of the element that a CSS selector finds.
    pub fn text(&self, selector: &str) -> Result<String> {
        let text = self.evaluate(&format!("document.querySelector('{selector}').textContent"))?;
        Ok(serde_json::from_value(text)?)
    }

    pub fn wait_until(&self, condition: &str) -> Result<()> {
        let start = Instant::now();
        while self.evaluate(condition)? != true {
            ensure!(start.elapsed() < PATIENCE, "waited in vain for {condition}");
            thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    }

    /// Saves a PNG picture of the window.
    pub fn screenshot(&self, path: &Path) -> Result<()> {
        let shot = self.call("Page.captureScreenshot", json!({}))?;
        Ok(fs::write(path, BASE64_STANDARD.decode(shot["data"].as_str().context("no picture")?)?)?)
    }
}
