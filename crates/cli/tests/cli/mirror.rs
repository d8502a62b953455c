//! A mirror of the Hub on loopback, whose every model is the fixture `qwen2`.
//!
//! A model's name picks a quirk. Any `.gguf` file is the fixture's `config.json`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use super::*;

/// Serves until it is dropped.
pub struct Mirror {
    pub address: SocketAddr,
    heads: Arc<Mutex<Vec<String>>>,
    server: Option<JoinHandle<()>>,
}

impl Mirror {
    /// A mirror whose branch `main` is at this commit.
    pub fn at(main: &'static str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, heads) = (listener.local_addr().unwrap(), Arc::new(Mutex::new(Vec::new())));
        let log = Arc::clone(&heads);
        let server = thread::spawn(move || {
            for stream in listener.incoming().map(Result::unwrap) {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n");
                if head.is_empty() {
                    break;
                }
                log.lock().unwrap().push(head.clone());
                // A client may hang up on a reply that it refuses.
                drop(reply(stream, &head, main));
            }
        });
        Self { address, heads, server: Some(server) }
    }

    /// The heads of the requests since the last call.
    pub fn requests(&self) -> Vec<String> {
        std::mem::take(&mut self.heads.lock().unwrap())
    }
}

impl Drop for Mirror {
    fn drop(&mut self) {
        drop(TcpStream::connect(self.address));
        self.server.take().unwrap().join().unwrap();
    }
}

fn reply(mut stream: TcpStream, head: &str, main: &str) -> Result<()> {
    let ["HEAD" | "GET", "", _, model, "resolve", revision, name, ..] =
        head.split([' ', '/']).collect::<Vec<_>>()[..]
    else {
        panic!("{head}")
    };
    let (is_head, port) = (head.starts_with("HEAD"), stream.local_addr()?.port());
    let commit = format!("X-Repo-Commit: {}\r\n", if revision == "main" { main } else { revision });
    let to =
        |host: &str, model| format!("Location: {host}/tiny/{model}/resolve/{revision}/{name}\r\n");
    let file = if name.ends_with(".gguf") { "config.json" } else { name };
    let body = fs::read(format!("{MODELS}/qwen2/{file}")).unwrap_or_default();
    let (len, half) = (body.len(), &body[..body.len() / 2]);
    let length = format!("Content-Length: {len}\r\n");
    let is_weights = !is_head && name == "model.safetensors";
    let (status, headers, body): (_, _, &[u8]) = match model {
        "renamed" => (307, to("", "qwen2"), &[]),
        "absolute" => (307, to(&format!("http://127.0.0.1:{port}"), "qwen2"), &[]),
        "elsewhere" => (307, to(&format!("http://localhost:{port}"), "qwen2"), &[]),
        "401" | "429" | "503" => (model.parse()?, String::new(), &[]),
        _ if len == 0 => (404, commit, &[]),
        "plain" if name == "chat_template.jinja" => (404, commit, &[]),
        "linked" if is_head => {
            (302, format!("{commit}X-Linked-Size: {len}\r\n{}", to("", "401")), &[])
        }
        "forwarded" if is_head => (307, commit + &to("", "qwen2"), &[]),
        "zipped" if is_head => {
            (200, commit + "Content-Encoding: gzip\r\nContent-Length: 9\r\n", &[])
        }
        _ if is_head => (200, commit + &length, &[]),
        "cut" | "stalled" if is_weights => (200, length, half),
        "closed" | "linked" | "forwarded" if is_weights => (200, String::new(), half),
        "chunked" if is_weights => (200, "Transfer-Encoding: chunked\r\n".into(), b"ff\r\nab"),
        _ => (200, length, &body),
    };
    let head = format!("HTTP/1.1 {status} -\r\n{headers}Connection: close\r\n\r\n");
    stream.write_all(&[head.as_bytes(), body].concat())?;
    if model == "stalled" && is_weights {
        stream.read_to_end(&mut Vec::new())?;
    }
    Ok(())
}
