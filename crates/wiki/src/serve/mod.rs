//! The built-in server. It answers as nginx does with the printed config, and adds a preview on loopback.

mod conditions;
mod preview;

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    net::{SocketAddr, TcpListener},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use axum::{
    Router,
    body::Body,
    extract::{Request, State},
    http::{HeaderValue, Method, Response, StatusCode, header, request::Parts},
    serve::ListenerExt,
};
use spine_core::{Context, Error, Result};
use tokio::task::spawn_blocking;

use self::{
    conditions::{Answer, Validators},
    preview::Preview,
};
use crate::{
    Register, Wiki, files, media,
    name::FALLBACK,
    route::{Route, route},
};

pub(crate) const UNKNOWN_HOST: &str = "Unknown host\n";
/// For a register that has lost its fallback.
pub(crate) const NOT_FOUND: &str = "Not found\n";
pub(crate) const REFUSALS: [(u16, &str); 4] = [
    (400, "Bad request\n"),
    (405, "Method not allowed\n"),
    (412, "Precondition failed\n"),
    (416, "Range not satisfiable\n"),
];

const CHUNK_BYTES: u64 = 256 << 10;

pub struct Server {
    listener: TcpListener,
    site: Arc<Site>,
}

struct Site {
    wiki: Wiki,
    preview: Option<Preview>,
}

impl Server {
    /// A bare port is on loopback.
    pub fn bind(wiki: Wiki, listen: &str) -> Result<Self> {
        let port = listen.trim_start_matches(':').parse::<u16>();
        let listener =
            port.map_or_else(|_| TcpListener::bind(listen), |port| TcpListener::bind(("127.0.0.1", port)));
        let listener = listener.map_err(|cause| {
            Error::new(format!("cannot listen on {listen}: {cause}"))
                .hint("Give --listen a free address, such as 127.0.0.1:7421.")
        })?;
        let local = listener.local_addr().is_ok_and(|address| address.ip().is_loopback());
        let preview = if local { Some(Preview::new(&wiki.domain)?) } else { None };
        Ok(Self { listener, site: Arc::new(Site { wiki, preview }) })
    }

    pub fn address(&self) -> Result<SocketAddr> {
        self.listener.local_addr().context("cannot tell the server's address")
    }

    pub fn has_preview(&self) -> bool {
        self.site.preview.is_some()
    }

    /// Serves until `stop` is set.
    pub fn run(self, stop: &AtomicBool) -> Result<()> {
        let serve = async {
            self.listener.set_nonblocking(true)?;
            let listener = tokio::net::TcpListener::from_std(self.listener)?
                .tap_io(|stream| drop(stream.set_nodelay(true)));
            tokio::spawn(
                axum::serve(listener, Router::new().fallback(handle).with_state(self.site)).into_future(),
            );
            while !stop.load(Ordering::Relaxed) {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            Ok(())
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.and_then(|runtime| runtime.block_on(serve)).context("the server failed")
    }
}

async fn handle(State(site): State<Arc<Site>>, request: Request) -> Response<Body> {
    let (request, _) = request.into_parts();
    let answered = spawn_blocking(move || site.answer(&request)).await;
    let mut response =
        answered.ok().and_then(Result::ok).unwrap_or_else(|| plain(500, "The file cannot be read\n"));
    let always = [
        (header::CACHE_CONTROL, "no-cache"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::ALLOW, "GET, HEAD"),
    ];
    response.headers_mut().extend(always.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

impl Site {
    fn answer(&self, request: &Parts) -> io::Result<Response<Body>> {
        let named = request.headers.get(header::HOST).and_then(|host| host.to_str().ok());
        let authority = request.uri.authority().map(|authority| authority.as_str()).or(named);
        let (Route::Files(candidates), Some(authority)) = (route(request.uri.path()), authority) else {
            return Ok(refusal(400));
        };
        let authority = authority.to_ascii_lowercase();
        let (host, port) = authority.split_at(authority.find(':').unwrap_or(authority.len()));
        let previewed = self.preview.as_ref().zip(preview::register_of(host));
        let Some(register) =
            previewed.map(|(_, register)| register).or_else(|| self.wiki.domain.register_of(host))
        else {
            return Ok(plain(404, UNKNOWN_HOST));
        };
        if !matches!(request.method, Method::GET | Method::HEAD) {
            return Ok(refusal(405));
        }
        let Some((status, media_type, mut file)) = self.find(register, &candidates) else {
            return Ok(plain(404, NOT_FOUND));
        };
        let about = file.metadata()?;
        let charset = if media::is_text(media_type) { "; charset=utf-8" } else { "" };
        let mut response =
            Response::builder().status(status).header(header::CONTENT_TYPE, format!("{media_type}{charset}"));
        if let Some((preview, _)) = previewed
            && preview::has_links(media_type, about.len())
        {
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes)?;
            return response.body(preview.rewrite(&bytes, port).into()).map_err(io::Error::other);
        }
        let mut part = 0..about.len();
        if status == StatusCode::OK {
            let validators = Validators::of(&about)?;
            response =
                (response.header(header::ETAG, &validators.tag).header(header::ACCEPT_RANGES, "bytes"))
                    .header(header::LAST_MODIFIED, httpdate::fmt_http_date(validators.modified));
            match validators.answer(&request.headers, about.len()) {
                Answer::Whole => {}
                Answer::NotModified => {
                    response.headers_mut().map(|headers| headers.remove(header::CONTENT_TYPE));
                    return response.status(304).body(Body::empty()).map_err(io::Error::other);
                }
                Answer::Failed => return Ok(refusal(412)),
                Answer::Beyond => {
                    let mut response = refusal(416);
                    let size = HeaderValue::from_str(&format!("bytes */{}", about.len()))
                        .map_err(io::Error::other)?;
                    response.headers_mut().insert(header::CONTENT_RANGE, size);
                    return Ok(response);
                }
                Answer::Part(range) => {
                    let content_range = format!("bytes {}-{}/{}", range.start, range.end - 1, about.len());
                    (response, part) =
                        (response.status(206).header(header::CONTENT_RANGE, content_range), range);
                }
            }
        }
        file.seek(SeekFrom::Start(part.start))?;
        let length = part.end - part.start;
        response
            .header(header::CONTENT_LENGTH, length)
            .body(body(file.take(length))?)
            .map_err(io::Error::other)
    }

    fn find(&self, register: Register, candidates: &[Vec<u8>]) -> Option<(StatusCode, &'static str, File)> {
        let folder = self.wiki.folder(register);
        let tries = candidates.iter().map(|path| (StatusCode::OK, path.as_slice()));
        tries.chain([(StatusCode::NOT_FOUND, FALLBACK.as_bytes())]).find_map(|(status, path)| {
            Some((status, media::type_of(&String::from_utf8_lossy(path)), files::open(&folder, path)?))
        })
    }
}

/// A large file goes a piece at a time, so that memory does not grow with it.
fn body(mut file: io::Take<File>) -> io::Result<Body> {
    fn chunk(file: &mut io::Take<File>) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        file.take(CHUNK_BYTES).read_to_end(&mut bytes).map(|_| bytes)
    }
    if file.limit() <= CHUNK_BYTES {
        return chunk(&mut file).map(Body::from);
    }
    Ok(Body::from_stream(futures_util::stream::try_unfold(file, |mut file| async move {
        let (bytes, file) = spawn_blocking(move || chunk(&mut file).map(|bytes| (bytes, file))).await??;
        io::Result::Ok(if bytes.is_empty() { None } else { Some((bytes, file)) })
    })))
}

fn refusal(status: u16) -> Response<Body> {
    plain(status, REFUSALS.iter().find(|(known, _)| *known == status).map_or("", |(_, text)| text))
}

fn plain(status: u16, text: &'static str) -> Response<Body> {
    let mut response = Response::new(Body::from(text));
    *response.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    response
}
