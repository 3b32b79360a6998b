//! Access tokens. The timeline holds their hashes, so making or revoking one takes effect on a running server.

use schemars::JsonSchema;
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
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Bearer {
    pub name: String,
    pub scope: Scope,
    #[serde(skip)]
    pub(crate) hash: blake3::Hash,
}

/// A token that has not been revoked.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Token {
    #[serde(flatten)]
    pub bearer: Bearer,
    pub issued_at: Time,
    pub issued_by: String,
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
                let bearer = blake3::Hash::from_hex(hash).ok().map(|hash| Bearer { name, scope, hash });
                tokens.extend(bearer.map(|bearer| Token { bearer, issued_at: event.at, issued_by: by }));
            }
            Some(Payload::TokenRevoked(revoked)) => {
                tokens.retain(|token| token.bearer.hash.to_string() != revoked.hash)
            }
            _ => {}
        }
    }
    Ok(tokens)
}

pub(crate) fn bearer(timeline: &Timeline, hash: blake3::Hash) -> Result<Option<Bearer>> {
    Ok(list(timeline)?.into_iter().map(|token| token.bearer).find(|bearer| bearer.hash == hash))
}

pub(crate) fn random() -> Result<String> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).map_err(|cause| Error::new(format!("cannot get random bytes: {cause}")))?;
    Ok(format!("spine_{}", hex::encode(bytes)))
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
    let token = random()?;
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
    named.into_iter().try_for_each(|token| {
        let hash = token.bearer.hash.to_string();
        record(
            timeline,
            &hash.clone(),
            &TokenRevoked { name: name.to_owned(), hash, by: by.to_owned() }.into(),
        )
    })
}

fn record(timeline: &Timeline, hash: &str, payload: &Payload) -> Result<()> {
    let at = now();
    timeline
        .claim(Fact::apart(EventId::derive(at, &[payload.kind().as_bytes(), hash.as_bytes()]), at, payload))
        .map(drop)
}
