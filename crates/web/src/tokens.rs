//! Access tokens. The timeline holds their hashes, so making or revoking one takes effect on a running server.

use serde::Serialize;
use spine_core::{
    Error, EventId, Fact, Payload, Result, Time,
    kinds::{Scope, TokenIssued, TokenRevoked},
    text::one_line,
};
use spine_timeline::{Query, Timeline, now};

/// The name of the first token, and of `SPINE_TOKEN`.
pub const OWNER: &str = "owner";

/// Who is asking.
#[derive(Clone, Debug, Serialize)]
pub struct Bearer {
    pub name: String,
    pub scope: Scope,
}

/// A token that has not been revoked.
#[derive(Debug, Serialize)]
pub struct Token {
    #[serde(flatten)]
    pub bearer: Bearer,
    pub issued_at: Time,
    pub issued_by: String,
    #[serde(skip)]
    hash: String,
}

/// A token is random and long, so a plain hash is as good as a slow one. Hashes compare in constant time.
pub(crate) fn hash(token: &str) -> blake3::Hash {
    blake3::hash(token.as_bytes())
}

pub fn list(timeline: &Timeline) -> Result<Vec<Token>> {
    let mut tokens = Vec::new();
    for event in timeline.read(
        &Query { until: Some(timeline.head()?), ..Query::default() }
            .kinds(&[TokenIssued::KIND, TokenRevoked::KIND]),
    )? {
        match event.payload() {
            Some(Payload::TokenIssued(TokenIssued { name, scope, hash, by })) => {
                tokens.push(Token {
                    bearer: Bearer { name, scope },
                    issued_at: event.at,
                    issued_by: by,
                    hash,
                });
            }
            Some(Payload::TokenRevoked(revoked)) => tokens.retain(|token| token.hash != revoked.hash),
            _ => {}
        }
    }
    Ok(tokens)
}

pub(crate) fn bearer(timeline: &Timeline, hash: blake3::Hash) -> Result<Option<Bearer>> {
    let token = list(timeline)?
        .into_iter()
        .find(|token| blake3::Hash::from_hex(&token.hash).is_ok_and(|known| known == hash));
    Ok(token.map(|token| token.bearer))
}

/// `stem`, or else `stem-2`, `stem-3` and so on.
pub fn free_name(timeline: &Timeline, stem: &str) -> Result<String> {
    let taken = list(timeline)?;
    let mut names =
        std::iter::once(stem.to_owned()).chain((2..).map(|number: u64| format!("{stem}-{number}")));
    Ok(names.find(|name| taken.iter().all(|token| token.bearer.name != *name)).unwrap_or_default())
}

/// Returns the token itself, which cannot be had again.
pub fn issue(timeline: &Timeline, name: &str, scope: Scope, by: &str) -> Result<String> {
    if !(1..=64).contains(&name.len()) || !name.chars().all(|c| c.is_alphanumeric() || "-_.@".contains(c)) {
        return Err(Error::new(format!("`{}` cannot name a token", one_line(name, 70)))
            .hint("Use up to 64 letters, digits and `-_.@`."));
    }
    if list(timeline)?.iter().any(|token| token.bearer.name == name) {
        return Err(Error::new(format!("there is already a token named `{name}`"))
            .hint(format!("Choose another name, or run `spine token revoke {name}` first.")));
    }
    let mut random = [0; 24];
    getrandom::fill(&mut random).map_err(|cause| Error::new(format!("cannot get random bytes: {cause}")))?;
    let token = format!("spine_{}", hex::encode(random));
    let hash = hash(&token).to_string();
    record(
        timeline,
        &hash.clone(),
        &TokenIssued { name: name.to_owned(), scope, hash, by: by.to_owned() }.into(),
    )?;
    Ok(token)
}

pub fn revoke(timeline: &Timeline, name: &str, by: &str) -> Result<()> {
    let named: Vec<Token> = list(timeline)?.into_iter().filter(|token| token.bearer.name == name).collect();
    if named.is_empty() {
        return Err(Error::new(format!("no token is named `{}`", one_line(name, 70)))
            .hint("`spine token list` shows the names."));
    }
    named.into_iter().try_for_each(|Token { hash, .. }| {
        record(
            timeline,
            &hash.clone(),
            &TokenRevoked { name: name.to_owned(), hash, by: by.to_owned() }.into(),
        )
    })
}

fn record(timeline: &Timeline, hash: &str, payload: &Payload) -> Result<()> {
    let (at, kind, data) = (now(), payload.kind().to_owned(), payload.to_data());
    let id = EventId::derive(at, &[kind.as_bytes(), hash.as_bytes()]);
    timeline.claim(Fact { id, at, kind, trace_id: None, span_id: None, parent_id: None, data }).map(drop)
}
