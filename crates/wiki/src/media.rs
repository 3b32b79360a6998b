//! Media types. The built-in server and the printed nginx config both come from this one table.

pub const HTML: &str = "text/html";
pub const CSS: &str = "text/css";
pub const UNKNOWN: &str = "application/octet-stream";

pub const TYPES: &[(&str, &[&str])] = &[
    (HTML, &["html", "htm"]),
    (CSS, &["css"]),
    ("text/javascript", &["js", "mjs"]),
    ("text/plain", &["txt", "md"]),
    ("text/csv", &["csv"]),
    ("text/vtt", &["vtt"]),
    ("application/json", &["json", "map"]),
    ("application/manifest+json", &["webmanifest"]),
    ("application/xml", &["xml"]),
    ("application/atom+xml", &["atom"]),
    ("application/rss+xml", &["rss"]),
    ("application/xhtml+xml", &["xhtml"]),
    ("application/pdf", &["pdf"]),
    ("application/epub+zip", &["epub"]),
    ("application/wasm", &["wasm"]),
    ("application/zip", &["zip"]),
    ("image/svg+xml", &["svg"]),
    ("image/png", &["png"]),
    ("image/jpeg", &["jpg", "jpeg"]),
    ("image/gif", &["gif"]),
    ("image/webp", &["webp"]),
    ("image/avif", &["avif"]),
    ("image/heic", &["heic"]),
    ("image/bmp", &["bmp"]),
    ("image/x-icon", &["ico"]),
    ("font/woff", &["woff"]),
    ("font/woff2", &["woff2"]),
    ("font/ttf", &["ttf"]),
    ("font/otf", &["otf"]),
    ("audio/mpeg", &["mp3"]),
    ("audio/mp4", &["m4a"]),
    ("audio/ogg", &["ogg", "opus"]),
    ("audio/flac", &["flac"]),
    ("audio/wav", &["wav"]),
    ("video/mp4", &["mp4"]),
    ("video/quicktime", &["mov"]),
    ("video/webm", &["webm"]),
    ("model/gltf-binary", &["glb"]),
];

/// In lower case.
pub fn extension(path: &str) -> Option<String> {
    let (stem, ending) = path.rsplit('/').next()?.rsplit_once('.')?;
    if stem.is_empty() { None } else { Some(ending.to_ascii_lowercase()) }
}

pub fn type_of(path: &str) -> &'static str {
    let ending = extension(path).unwrap_or_default();
    TYPES.iter().find(|(_, endings)| endings.contains(&ending.as_str())).map_or(UNKNOWN, |(name, _)| name)
}

/// Whether it is sent as UTF-8.
pub fn is_text(media_type: &str) -> bool {
    media_type.starts_with("text/")
}

pub fn is_binary(path: &str) -> bool {
    let media_type = type_of(path);
    media_type != UNKNOWN && !is_text(media_type) && !media_type.contains("html")
}
