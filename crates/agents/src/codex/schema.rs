//! The installed Codex's own schema, cached per binary.

use std::{
    fs,
    io::Write,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use serde_json::Value;
use spine_core::{Context, Error, Result};

use crate::{Agent, install::CODEX, wire::Protocol};

/// The schema, from the cache if this binary has been seen. `version`, where known, catches a shim whose
/// target has changed while the shim has not.
pub fn protocol(agent: &Agent, version: Option<&str>) -> Result<Protocol> {
    let path = cache_path(agent)?;
    let cached = fs::read(&path).ok().and_then(|bytes| serde_json::from_slice::<Protocol>(&bytes).ok());
    if let Some(protocol) = cached.filter(|cached| version.is_none_or(|version| version == cached.version)) {
        return Ok(protocol);
    }
    let protocol = generate(agent).map_err(|error| {
        error.hint(format!(
            "Spine needs the schema of `codex app-server`, and is tested with Codex {}.",
            CODEX.version
        ))
    })?;
    // Without a cache the next run is slower, and no less right.
    save(&path, &protocol).ok();
    Ok(protocol)
}

fn cache_path(agent: &Agent) -> Result<PathBuf> {
    let file =
        fs::metadata(&agent.program).context(format_args!("cannot read {}", agent.program.display()))?;
    let stamp =
        (&agent.program, &agent.config.command, file.ino(), file.len(), file.ctime(), file.ctime_nsec());
    let hash = blake3::hash(format!("{stamp:?} {}", env!("CARGO_PKG_VERSION")).as_bytes());
    Ok(agent.cache.join("schemas").join(format!("codex-{}.json", &hash.to_hex()[..16])))
}

fn save(path: &Path, protocol: &Protocol) -> std::io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&serde_json::to_vec(protocol)?)?;
    file.persist(path)?;
    Ok(())
}

fn generate(agent: &Agent) -> Result<Protocol> {
    let folder = tempfile::tempdir().context("cannot create a temporary folder")?;
    let out = folder.path().to_string_lossy();
    agent.launch(["app-server", "generate-json-schema", "--experimental", "--out", &out]).run()?.success()?;
    let load = |name: &str| -> Result<Value> {
        let bytes = fs::read(folder.path().join(format!("{name}.json"))).map_err(|_| {
            Error::new(format!("{} wrote no {name}.json, so it may not be Codex", agent.program.display()))
        })?;
        let mut schema =
            serde_json::from_slice(&bytes).context(format_args!("Codex's {name}.json is not JSON"))?;
        drop_prose(&mut schema);
        Ok(schema)
    };
    let mut protocol =
        Protocol { title: CODEX.title.to_owned(), version: agent.version()?, ..Protocol::default() };
    let mut define = |schema: &mut Value| {
        if let Some(Value::Object(definitions)) =
            schema.as_object_mut().and_then(|schema| schema.remove("definitions"))
        {
            protocol.definitions.extend(definitions);
        }
    };
    let mut replies = Vec::new();
    for (method, params) in methods(&load("ServerRequest")?) {
        let name = params["$ref"].as_str().and_then(|name| name.rsplit('/').next()?.strip_suffix("Params"));
        if let Some(mut reply) = name.and_then(|name| load(&format!("{name}Response")).ok()) {
            define(&mut reply);
            replies.push((method, reply));
        }
    }
    let mut requests = load("ClientRequest")?;
    define(&mut requests);
    protocol.replies.extend(replies);
    protocol.methods.extend(methods(&requests).chain(methods(&load("ClientNotification")?)));
    Ok(protocol)
}

fn methods(messages: &Value) -> impl Iterator<Item = (String, Value)> {
    messages["oneOf"].as_array().into_iter().flatten().filter_map(|message| {
        let method = message["properties"]["method"]["enum"][0].as_str()?;
        let no_fields = || serde_json::json!({"type": ["object", "null"]});
        Some((method.to_owned(), message["properties"].get("params").cloned().unwrap_or_else(no_fields)))
    })
}

/// Descriptions are most of the bytes. A *field* called `title` has an object as its value, and stays.
fn drop_prose(schema: &mut Value) {
    match schema {
        Value::Object(fields) => {
            fields
                .retain(|key, value| !(matches!(key.as_str(), "description" | "title") && value.is_string()));
            for item in fields.values_mut() {
                drop_prose(item);
            }
        }
        Value::Array(items) => items.iter_mut().for_each(drop_prose),
        _ => {}
    }
}
