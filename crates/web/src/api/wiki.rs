//! The wiki's grid, uploads and history. No route gives a wiki's file back: its scripts would run with the reader's log-in.

use axum::http::StatusCode;
use spine_core::{EventId, Fact, kinds::WikiPublished};
use spine_timeline::now;
use spine_wiki::{Item, Outcome, Published, Register, Replace, Wiki};

use crate::{
    call::{Answer, Call, Params, json},
    problem::{Problem, Refuse},
};

/// `None` if the config names none.
pub fn configured(call: &Call<'_>) -> Result<Option<Wiki>, Problem> {
    call.shared.options.wiki.as_deref().map(Wiki::open).transpose().refuse(StatusCode::NOT_FOUND, call.app)
}

pub fn required(call: &Call<'_>) -> Result<Wiki, Problem> {
    let message = "this server has no wiki; set `root` under `[wiki]` in its config, and start it again";
    configured(call)?.ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, message))
}

pub fn grid(call: &Call<'_>) -> Answer {
    call.query.only(&[])?;
    json(StatusCode::OK, &required(call)?.grid()?)
}

fn needed<'a>(params: &'a Params, key: &str) -> Result<&'a str, Problem> {
    params.get(key).ok_or_else(|| Problem::bad(format!("give the parameter `{key}`")))
}

pub fn upload(call: &Call<'_>) -> Answer {
    let (wiki, query, app) = (required(call)?, &call.query, call.app);
    query.only(&[&["register", "name", "asset", "replace"]])?;
    let register = wiki.register(needed(query, "register")?).refuse(StatusCode::BAD_REQUEST, app)?;
    let item =
        if query.parsed("asset")? == Some(true) { Item::asset } else { Item::page }(needed(query, "name")?);
    let item = item.refuse(StatusCode::BAD_REQUEST, app)?;
    let replace = if query.parsed("replace")? == Some(true) { Replace::Asked } else { Replace::Never };
    json(StatusCode::OK, &publish(call, &wiki, (register, &item), call.body, replace)?)
}

pub fn versions(call: &Call<'_>) -> Answer {
    call.query.only(&[&["register", "name", "asset"]])?;
    let wiki = required(call)?;
    let (register, item) = named_file(call, &wiki, &call.query)?;
    json(StatusCode::OK, &wiki.versions(register, &item)?)
}

pub fn restore(call: &Call<'_>) -> Answer {
    call.query.only(&[&["register", "name", "asset", "version"]])?;
    json(StatusCode::OK, &put_back(call, &call.query)?)
}

/// The file whose history is asked about.
pub fn named_file(call: &Call<'_>, wiki: &Wiki, params: &Params) -> Result<(Register, Item), Problem> {
    let register = wiki.register(needed(params, "register")?).refuse(StatusCode::BAD_REQUEST, call.app)?;
    let item = wiki.item_named(register, needed(params, "name")?, params.parsed("asset")? == Some(true));
    Ok((register, item.refuse(StatusCode::NOT_FOUND, call.app)?))
}

/// Restores the version that `params` name, or else the last.
pub fn put_back(call: &Call<'_>, params: &Params) -> Result<Published, Problem> {
    let wiki = required(call)?;
    let (register, item) = named_file(call, &wiki, params)?;
    let bytes = wiki
        .read_version(register, &item, params.parsed("version")?)
        .refuse(StatusCode::NOT_FOUND, call.app)?;
    publish(call, &wiki, (register, &item), &bytes, Replace::Asked)
}

fn publish(
    call: &Call<'_>,
    wiki: &Wiki,
    (register, item): (Register, &Item),
    bytes: &[u8],
    replace: Replace,
) -> Result<Published, Problem> {
    let published = wiki.put(register, item, bytes, replace).map_err(|error| match error.hints.first() {
        Some(hint) if hint == spine_wiki::ASK_TO_REPLACE => {
            let message =
                format!("{}. Choose `replace` to overwrite it; the old one is kept.", error.message);
            Problem::new(StatusCode::CONFLICT, message)
        }
        Some(hint) if hint == spine_core::error::DISK_FULL => error.into(),
        _ => Problem::of(StatusCode::BAD_REQUEST, &error),
    })?;
    if published.outcome != Outcome::Unchanged {
        let (at, file, by) = (now(), published.file.clone(), call.bearer.name.clone());
        let id = EventId::derive(at, &[file.as_bytes(), &at.micros().to_be_bytes()]);
        let event = WikiPublished { file, bytes: bytes.len(), replaced: published.replaced, by };
        call.app.timeline.claim(Fact::apart(id, at, &event.into()))?;
    }
    Ok(published)
}
