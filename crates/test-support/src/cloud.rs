//! A stand-in for a cloud's API, on loopback. It keeps every request.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use reqwest::Url;
use serde_json::{Value, json};

use crate::gce::Fleet;

pub const TOKEN: &str = "cloud-t0ken-9f2";

#[derive(Clone, Debug)]
pub struct Call {
    pub method: String,
    pub url: Url,
    pub headers: String,
    pub body: String,
}

impl Call {
    pub fn query(&self, key: &str) -> Option<String> {
        self.url.query_pairs().find(|(name, _)| name == key).map(|(_, value)| value.into_owned())
    }

    pub fn is_authorized(&self) -> bool {
        self.headers.lines().any(|line| line.ends_with(&format!("uthorization: Bearer {TOKEN}")))
    }
}

pub enum Reply {
    Json(Value),
    Error(u16, String),
    /// Half of the body, and then the connection closes.
    Cut(Value),
    Redirect(String),
}

pub struct Cloud {
    pub url: String,
    calls: Arc<Mutex<Vec<Call>>>,
}

impl Cloud {
    pub fn start(mut answer: impl FnMut(&Call) -> Reply + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let cloud = Self { url: format!("http://{}", listener.local_addr().unwrap()), calls: Arc::default() };
        let (url, calls) = (cloud.url.clone(), Arc::clone(&cloud.calls));
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let call = read(&stream, &url);
                calls.lock().unwrap().push(call.clone());
                write(&stream, answer(&call));
            }
        });
        cloud
    }

    pub fn calls(&self) -> Vec<Call> {
        self.calls.lock().unwrap().clone()
    }
}

fn read(stream: &TcpStream, base: &str) -> Call {
    let mut reader = BufReader::new(stream);
    let head: Vec<String> =
        reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let length =
        head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let (mut body, words) = (String::new(), head[0].split(' ').collect::<Vec<_>>());
    reader.take(length.unwrap_or(0)).read_to_string(&mut body).unwrap();
    let url = format!("{base}{}", words[1]).parse().unwrap();
    Call { method: words[0].to_owned(), url, headers: head[1..].join("\n"), body }
}

fn write(mut stream: &TcpStream, reply: Reply) {
    let (status, header, body, parts) = match reply {
        Reply::Json(body) => (200, "Vary: Origin".to_owned(), body, 1),
        Reply::Cut(body) => (200, "Vary: Origin".to_owned(), body, 2),
        Reply::Error(code, said) => {
            (code, "Retry-After: 0".to_owned(), json!({"error": {"code": code, "message": said}}), 1)
        }
        Reply::Redirect(to) => (307, format!("Location: {to}"), json!({}), 1),
    };
    let body = body.to_string();
    let head =
        format!("HTTP/1.1 {status} X\r\n{header}\r\nContent-Type: application/json\r\nConnection: close");
    write!(stream, "{head}\r\nContent-Length: {}\r\n\r\n{}", body.len(), &body[..body.len() / parts]).ok();
}

/// Compute Engine, with pages of 4, or of 50 for snapshots. No region has regional snapshots.
pub fn compute(fleet: &Fleet, call: &Call) -> Reply {
    let parts: Vec<&str> = call.url.path().split('/').skip(1).collect();
    let number = call.query("pageToken").map_or(0, |token| {
        token.strip_prefix("to+page/").unwrap().strip_suffix('=').unwrap().parse().unwrap()
    });
    match parts[..] {
        _ if !call.is_authorized() => Reply::Error(401, format!("Bad credentials in {}", call.headers)),
        ["compute", "v1", "projects", project, "aggregated", collection] => {
            Reply::Json(fleet.pages(project, collection, 4).swap_remove(number))
        }
        ["compute", "v1", "projects", project, "global", "snapshots"] => {
            Reply::Json(fleet.pages(project, "snapshots", 50).swap_remove(number))
        }
        ["v1", "projects", _] => Reply::Error(403, "The caller does not have permission".to_owned()),
        _ => Reply::Error(404, "Not found".to_owned()),
    }
}
