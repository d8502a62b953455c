//! Asks the Hugging Face Hub about a file, and for its bytes.
//!
//! `hf-hub` 0.4 reads a file's commit from a ranged GET, where mirrors give it only for a HEAD.
//! Version 1.0 asks with a HEAD, but brings over 200 crates.

use std::io::{self, Write};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use ureq::{Agent, AgentBuilder, RedirectAuthHeaders, Request, Response};

use crate::error::{Parsed, require};

const REDIRECTS: u32 = 5;
/// How long a connection may be silent.
const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Hub {
    pub(crate) endpoint: String,
    pub(crate) token: Option<String>,
}

/// What the Hub says of a file.
pub(crate) enum Answer {
    Present {
        commit: String,
        size: Option<u64>,
    },
    /// There is no commit if the model or the revision is absent too.
    Absent {
        commit: Option<String>,
    },
}

impl Hub {
    pub(crate) fn url(&self, id: &str, revision: &str, name: &str) -> String {
        format!("{}/{id}/resolve/{revision}/{name}", self.endpoint.trim_end_matches('/'))
    }

    /// The Hub tells the commit when it sends a client on to the file's store, and the store does
    /// not. A renamed model sends it elsewhere on the Hub first.
    pub(crate) fn ask(&self, url: &str) -> Parsed<Answer> {
        let mut request = self.authorised(agent(0).head(url))?;
        let hub = request.request_url().map_err(explain)?.as_url().clone();
        let (mut place, mut commit, mut size) = (hub.clone(), None, None);
        for _ in 0..REDIRECTS {
            let response = match request.set("accept-encoding", "identity").call() {
                Err(ureq::Error::Status(404, response)) => {
                    return Ok(Answer::Absent { commit: commit_of(&response) });
                }
                other => other.map_err(explain)?,
            };
            (commit, size) = (commit.or(commit_of(&response)), size.or(size_of(&response)));
            let Some(next) = response.header("location") else { break };
            place = place.join(next).map_err(|error| format!("a bad redirect: {error}"))?;
            let is_hub =
                place.host() == hub.host() && [hub.scheme(), "https"].contains(&place.scheme());
            // A store's address may be signed for a GET alone.
            if commit.is_some() && (size.is_some() || !is_hub) {
                break;
            }
            let next = agent(0).request_url("HEAD", &place);
            request = if is_hub { self.authorised(next)? } else { next };
        }
        let commit = commit.ok_or_else(|| format!("{url} names no commit"))?;
        Ok(Answer::Present { commit, size })
    }

    /// Writes a file to `out`, under a progress bar. Only its `size` shows that a reply with no
    /// length of its own was cut off.
    pub(crate) fn download(
        &self,
        url: &str,
        name: &str,
        size: Option<u64>,
        out: &mut impl Write,
    ) -> Parsed<()> {
        let request = self.authorised(agent(REDIRECTS).get(url))?;
        let response = request.set("accept-encoding", "identity").call().map_err(explain)?;
        require!(is_plain(&response), "{name}: the Hub sent it compressed");
        let size = size.or(size_of(&response));
        let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {eta}");
        let bar = ProgressBar::with_draw_target(size, indicatif::ProgressDrawTarget::stderr())
            .with_style(style.expect("the template is valid"))
            .with_message(name.to_owned());
        let copied = io::copy(&mut bar.wrap_read(response.into_reader()), out);
        let got = copied.map_err(|error| format!("{name}: {error}"))?;
        let size = size.unwrap_or(got);
        require!(got == size, "{name}: {got} bytes arrived, not {size}");
        Ok(())
    }

    fn authorised(&self, request: Request) -> Parsed<Request> {
        let Some(token) = &self.token else { return Ok(request) };
        // `ureq` would quote the header that it refuses.
        let is_sound = token.bytes().all(|byte| byte.is_ascii_graphic());
        require!(is_sound, "the Hub's token has a character that no token has; check HF_TOKEN");
        Ok(request.set("authorization", &format!("Bearer {token}")))
    }
}

fn agent(redirects: u32) -> Agent {
    let builder = AgentBuilder::new().try_proxy_from_env(true).redirects(redirects);
    // A connection from the pool has lost its timeout.
    let builder = builder.timeout_read(PATIENCE).max_idle_connections(0);
    builder.redirect_auth_headers(RedirectAuthHeaders::SameHost).build()
}

fn commit_of(response: &Response) -> Option<String> {
    let is_hash =
        |text: &&str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    response.header("x-repo-commit").filter(is_hash).map(String::from)
}

fn size_of(response: &Response) -> Option<u64> {
    let is_the_file = response.status() == 200 && is_plain(response);
    let own = response.header("content-length").filter(|_| is_the_file);
    response.header("x-linked-size").or(own)?.parse().ok()
}

fn is_plain(response: &Response) -> bool {
    response.header("content-encoding").is_none_or(|encoding| encoding == "identity")
}

fn explain(error: ureq::Error) -> String {
    match error {
        ureq::Error::Status(401 | 403, _) => {
            "no such path, and the Hub has no such model or wants a token in HF_TOKEN".into()
        }
        ureq::Error::Status(status, _) => format!("the Hub refused, with status {status}"),
        ureq::Error::Transport(error) => format!("cannot reach the Hub: {error}"),
    }
}
