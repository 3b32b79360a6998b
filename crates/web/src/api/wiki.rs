//! The wiki's grid, and uploads. No route gives a wiki's file back: its scripts would run with the reader's log-in.

use axum::http::StatusCode;
use spine_core::{EventId, Fact, kinds::WikiPublished};
use spine_timeline::now;
use spine_wiki::{Item, Outcome, Replace, Wiki};

use crate::{
    call::{Answer, Call, json},
    problem::{Problem, Refuse},
};

/// `None` if the config names none.
pub fn configured(call: &Call<'_>) -> Result<Option<Wiki>, Problem> {
    call.shared.options.wiki.as_deref().map(Wiki::open).transpose().refuse(StatusCode::NOT_FOUND, call.app)
}

fn required(call: &Call<'_>) -> Result<Wiki, Problem> {
    let message = "this server has no wiki; set `root` under `[wiki]` in its config, and start it again";
    configured(call)?.ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, message))
}

pub fn grid(call: &Call<'_>) -> Answer {
    call.query.only(&[])?;
    json(StatusCode::OK, &required(call)?.grid()?)
}

pub fn upload(call: &Call<'_>) -> Answer {
    let (wiki, query, app) = (required(call)?, &call.query, call.app);
    query.only(&[&["register", "name", "asset", "replace"]])?;
    let needed = |key| query.get(key).ok_or_else(|| Problem::bad(format!("give the parameter `{key}`")));
    let register = wiki.register(needed("register")?).refuse(StatusCode::BAD_REQUEST, app)?;
    let item = if query.parsed("asset")? == Some(true) { Item::asset } else { Item::page }(needed("name")?);
    let item = item.refuse(StatusCode::BAD_REQUEST, app)?;
    let replace = if query.parsed("replace")? == Some(true) { Replace::Asked } else { Replace::Never };
    let published =
        wiki.put(register, &item, call.body, replace).map_err(|error| match error.hints.first() {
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
        let event = WikiPublished { file, bytes: call.body.len(), replaced: published.replaced, by };
        app.timeline.claim(Fact::apart(id, at, &event.into()))?;
    }
    json(StatusCode::OK, &published)
}
