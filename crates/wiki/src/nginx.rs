//! The production config. It names no page, so it never needs printing again.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
};

use spine_core::{Context, Error, Result};

use crate::{
    Register, Wiki, files, media,
    name::FALLBACK,
    serve::{NOT_FOUND, REFUSALS, UNKNOWN_HOST},
};

/// One certificate for all ten hosts.
pub struct Tls {
    pub certificate: PathBuf,
    pub key: PathBuf,
    /// Where plain HTTP is sent on to HTTPS. By default port 80, unless other addresses are listened on.
    pub redirect_from: Vec<String>,
}

/// `server` blocks for an `http` block. With no `listen`, the usual ports on every address.
pub fn config(wiki: &Wiki, listen: &[String], tls: Option<&Tls>) -> Result<String> {
    let usual = |port: u16| vec![port.to_string(), format!("[::]:{port}")];
    let own = if listen.is_empty() { usual(if tls.is_some() { 443 } else { 80 }) } else { listen.to_vec() };
    let mut head = listens(&own, if tls.is_some() { " ssl" } else { "" })?;
    let (domain, names) = (&wiki.domain, Register::ALL.map(|register| wiki.host(register)).join(" "));
    let mut redirect = String::new();
    if let Some(tls) = tls {
        let [certificate, key] = [&tls.certificate, &tls.key].map(|path| escaped(path));
        head += &format!(
            "    ssl_certificate \"{}\";\n    ssl_certificate_key \"{}\";\n    ssl_protocols TLSv1.2 TLSv1.3;\n",
            certificate?, key?
        );
        let from = if listen.is_empty() && tls.redirect_from.is_empty() {
            usual(80)
        } else {
            tls.redirect_from.clone()
        };
        let port = own[0].rsplit(':').next().filter(|port| *port != "443").map(|port| format!(":{port}"));
        if !from.is_empty() {
            redirect = format!(
                "\nserver {{\n{}    server_name {names};\n    return 301 https://$host{}$request_uri;\n}}\n",
                listens(&from, "")?,
                port.unwrap_or_default()
            );
        }
    }
    let types: String = media::TYPES
        .iter()
        .map(|(name, endings)| format!("        {name} {};\n", endings.join(" ")))
        .collect();
    let texts = media::TYPES
        .iter()
        .map(|(name, _)| *name)
        .filter(|name| media::is_text(name) && *name != media::HTML);
    let refusal = |(status, text): &(u16, &str)| {
        format!(
            "    error_page {status} /.{status};\n    location = /.{status} {{ internal; default_type text/plain; return {status} {text:?}; }}\n"
        )
    };
    Ok(format!(
        r#"# The ten-register wiki. Include this in nginx's http block.

# Unless another server is this port's default_server, the first one answers for unknown hosts.
server {{
{head}    server_name _.{domain};
    types {{}}
    default_type text/plain;
    charset utf-8;
{malformed}    location / {{ return 404 {UNKNOWN_HOST:?}; }}
}}

server {{
{head}    server_name {names};

    root "{root}/$host";
    disable_symlinks on from=$document_root;
    add_header Cache-Control no-cache always;
    add_header X-Content-Type-Options nosniff always;
    add_header Allow "GET, HEAD" always;
    if_modified_since before;
    max_ranges 1;

    if ($request_method !~ ^(GET|HEAD)$) {{ return 405; }}

    # /Entity is Entity.html. Anything else is an asset, or gets the fallback with status 404.
    location / {{ try_files $uri.html $uri =404; }}
    location ~ /\. {{ return 404; }}
    location ~ /\z {{ try_files ${{uri}}index.html =404; }}
    location = /404 {{ return 404; }}
    location = /404.html {{ internal; try_files $uri /.404; }}
    location = /.404 {{ internal; default_type text/plain; return 404 {NOT_FOUND:?}; }}
    error_page 403 404 =404 /404.html;

{refusals}
    charset utf-8;
    charset_types {texts};
    default_type {unknown};
    types {{
{types}    }}
}}
{redirect}"#,
        root = escaped(&wiki.root)?,
        malformed = refusal(&REFUSALS[0]),
        refusals = REFUSALS.iter().map(refusal).collect::<String>(),
        texts = texts.collect::<Vec<_>>().join(" "),
        unknown = media::UNKNOWN,
    ))
}

/// Whether the wiki's file system ignores case. If so, nginx serves `/noma` as `/Noma`, and no setting stops it.
pub fn ignores_case(wiki: &Wiki) -> bool {
    let (folder, miscased) = (wiki.folder(Register::ALL[0]), FALLBACK.to_uppercase());
    folder.join(&miscased).is_file() && files::open(&folder, miscased.as_bytes()).is_none()
}

fn listens(addresses: &[String], options: &str) -> Result<String> {
    let line = |address: &String| {
        let port = address.trim_start_matches(':');
        let named = address.strip_prefix("localhost:").or_else(|| address.strip_prefix("*:")).unwrap_or(port);
        if address.parse::<SocketAddr>().is_ok() || named.parse::<u16>().is_ok() {
            return Ok(format!("    listen {port}{options};\n"));
        }
        Err(Error::new(format!("`{address}` is not an address to listen on"))
            .hint("Write 8080, 127.0.0.1:8080 or [::]:8080."))
    };
    addresses.iter().map(line).collect()
}

/// An absolute path, for between double quotes.
fn escaped(path: &Path) -> Result<String> {
    let path = std::path::absolute(path).context(format_args!("cannot find {}", path.display()))?;
    match path.to_str().filter(|text| !text.contains(|c: char| c == '$' || c.is_control())) {
        Some(text) => Ok(text.replace('\\', "\\\\").replace('"', "\\\"")),
        None => Err(Error::new(format!("nginx cannot be given the path {}", path.display()))
            .hint("Its config has no way to write `$` or a control character. Rename the folder.")),
    }
}
