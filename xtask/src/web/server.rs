//! Serves a folder to this machine only. Browsers load no modules from `file:` addresses.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::{Component, Path};
use std::{fs, thread};

use anyhow::{Context, Result};

/// A server that lasts as long as the process.
pub struct Server {
    /// Reads `http://127.0.0.1:8000`.
    pub origin: String,
}

impl Server {
    pub fn start(folder: &Path, port: u16) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .with_context(|| format!("cannot listen on port {port}; choose another with --port"))?;
        let (origin, folder) = (format!("http://{}", listener.local_addr()?), folder.to_owned());
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                // A browser opens connections that it may never use, so each has a thread.
                let folder = folder.clone();
                thread::spawn(move || answer(&stream, &folder));
            }
        });
        Ok(Self { origin })
    }
}

fn answer(mut stream: &TcpStream, folder: &Path) -> io::Result<()> {
    let lines = BufReader::new(stream.take(1 << 16)).lines().map_while(Result::ok);
    let request = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
    let target = request.first().and_then(|line| line.strip_prefix("GET /"));
    let found = target.and_then(|target| file(folder, target.split([' ', '?']).next()?));
    let (status, (kind, body)) = match found {
        Some(file) => ("200 OK", file),
        None => ("404 Not Found", ("text/plain", b"Not found. Try /digits/\n".into())),
    };
    let headers = "Cache-Control: no-store\r\nConnection: close";
    let content = format!("Content-Type: {kind}\r\nContent-Length: {}", body.len());
    write!(stream, "HTTP/1.1 {status}\r\n{headers}\r\n{content}\r\n\r\n")?;
    stream.write_all(&body)
}

/// The media type and the contents of what `name` means within `folder`.
fn file(folder: &Path, name: &str) -> Option<(&'static str, Vec<u8>)> {
    let inside = Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
    let mut path = inside.then(|| folder.join(name))?;
    path.extend(name.ends_with('/').then_some("index.html"));
    let kind = match path.extension()?.to_str()? {
        "css" => "text/css",
        "html" => "text/html",
        "js" => "text/javascript",
        "wasm" => "application/wasm",
        _ => "application/octet-stream",
    };
    Some((kind, fs::read(path).ok()?))
}

#[test]
fn only_files_inside_the_folder_are_served() -> Result<()> {
    let base = tempfile::tempdir()?;
    let (folder, outside) = (base.path().join("site"), base.path().join("outside.js"));
    fs::create_dir_all(folder.join("page"))?;
    fs::write(folder.join("page/index.html"), "hello")?;
    fs::write(&outside, "")?;
    assert_eq!(file(&folder, "page/"), Some(("text/html", b"hello".into())));
    for name in ["page", "page/absent.js", "../outside.js", &outside.to_string_lossy()] {
        assert_eq!(file(&folder, name), None, "{name}");
    }
    Ok(())
}
