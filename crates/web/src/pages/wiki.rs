//! The wiki's grid, and the form that uploads to it. Pages are only linked to, at their own domains.

use maud::{Markup, html};
use spine_core::{
    kinds::Scope,
    text::{exposed, grouped, is_web_address},
};
use spine_wiki::{Grid, Item, MAX_FILE_BYTES, Register, Row, State, Wiki, route::link_to};

use super::{Frame, Live};
use crate::{
    api::wiki::configured,
    call::{Answer, Call, link},
    headers::header_text,
};

const MAX_ROWS: usize = 300;
/// Where `spine wiki serve` listens unless it is told otherwise.
const PREVIEW: &str = "http://{}.localhost:7421";

/// Where the registers are served, with `{}` for the digit. Who reaches Spine on loopback has the preview at hand.
pub fn served_at(call: &Call<'_>, wiki: &Wiki) -> String {
    let host = header_text(call.headers, "host").unwrap_or_default();
    let is_local = ["127.", "localhost", "[::1]"].iter().any(|start| host.starts_with(start))
        && call.shared.options.url.is_none();
    match call.app.config.wiki.url.as_deref().filter(|url| is_web_address(&url.replace("{}", "0"))) {
        Some(url) => url.trim_end_matches('/').to_owned(),
        None if is_local && !wiki.domain.as_str().ends_with("localhost") => PREVIEW.to_owned(),
        None => format!("//{{}}.{}", wiki.domain),
    }
}

pub fn url_of(served_at: &str, register: Register, item: &Item) -> String {
    served_at.replace("{}", &register.to_string()) + &link_to(item.path())
}

fn none() -> Markup {
    html! {
        h1 { "Wiki" }
        p.empty { "This server has no wiki. Run " code { "spine wiki init" } ", and set " code { "root" } " under " code { "[wiki]" } " in the config." }
    }
}

pub fn grid(call: &Call<'_>) -> Answer {
    let frame = Frame::new(call, "/wiki")?;
    let Some(wiki) = configured(call)? else { return frame.show("Wiki", Live::Never, none()) };
    let (grid, may_upload) = (wiki.grid()?, call.bearer.scope.allows(Scope::Dispatch));
    let served_at = served_at(call, &wiki);
    let wanted = call.query.get("q").unwrap_or_default().to_lowercase();
    let rows: Vec<&Row> =
        grid.entities.iter().filter(|row| row.name.as_str().to_lowercase().contains(&wanted)).collect();
    let main = html! {
        h1 { "0." (wiki.domain) " to 9." (wiki.domain) }
        p.dim {
            (grid.summary()) "."
            @if served_at == PREVIEW { " Pages open in the preview on this machine, which " code { "spine wiki serve" } " runs." }
        }
        .toolbar.wiki {
            form.filters action="/wiki" role="search" {
                input type="search" name="q" value=[call.query.get("q")] placeholder="Find an entity" aria-label="Find an entity" data-key="/";
            }
            p.buttons { a href="/wiki/history" { "History" } @if may_upload { a href="/wiki/upload" { "Upload" } } }
        }
        @if grid.entities.is_empty() {
            p.empty { "There is no entity yet. Run " code { "spine wiki new ENTITY" } ", or upload a page." }
        } @else {
            table.registers {
                thead { tr { th scope="col" { "Entity" } @for register in Register::ALL { th scope="col" { (register) span { " " (wiki.voice(register).name) } } } } }
                tbody { @for row in rows.iter().take(MAX_ROWS) { (entity(&wiki, &served_at, row, may_upload)) } }
            }
            @if rows.is_empty() { p.dim { "No entity has that in its name." } }
            @if rows.len() > MAX_ROWS { p.dim { "The first " (MAX_ROWS) " of " (grouped(rows.len() as u64)) ". Search for the others." } }
            p.legend.dim { @for state in [State::Written, State::Starter, State::Missing] { span { span.mark.(state) {} " " (state) } } }
        }
        h2 { "Registers" }
        (voices(&grid))
    };
    frame.show("Wiki", Live::Never, main)
}

fn entity(wiki: &Wiki, served_at: &str, row: &Row, may_upload: bool) -> Markup {
    let name = exposed(row.name.as_str());
    html! {
        tr {
            th scope="row" { (name) }
            @for (register, state) in Register::ALL.into_iter().zip(row.pages) {
                @let label = format!("{name}, {}: {state}", wiki.voice(register).name);
                @let target = match state {
                    State::Missing => may_upload.then(|| link("/wiki/upload", &[("register", &register.to_string()), ("name", row.name.as_str())])),
                    _ => Some(url_of(served_at, register, &row.name.page())),
                };
                td data-digit=(register) {
                    @match target {
                        Some(target) => a href=(target) rel="noreferrer" aria-label=(label) title=(label) data-row[register.index() == 0] { span.mark.(state) {} },
                        None => span.mark.(state) role="img" aria-label=(label) {},
                    }
                }
            }
        }
    }
}

fn voices(grid: &Grid) -> Markup {
    html! {
        dl.facts.voices { @for (digit, voice) in grid.registers.iter().enumerate() { dt { (digit) " " (voice.name) } dd { (voice.description) } } }
    }
}

pub fn upload(call: &Call<'_>) -> Answer {
    let frame = Frame::new(call, "/wiki")?;
    let Some(wiki) = configured(call)? else { return frame.show("Wiki", Live::Never, none()) };
    let chosen = call.query.get("register").and_then(|text| wiki.register(text).ok());
    let main = html! {
        h1 { "Upload to the wiki" }
        @if call.bearer.scope.allows(Scope::Dispatch) {
            form.stack #upload data-limit=(MAX_FILE_BYTES) data-served-at=(served_at(call, &wiki)) {
                label { "An HTML page, or assets" input type="file" name="files" multiple required; }
                label {
                    "Register"
                    select name="register" {
                        @for register in Register::ALL {
                            option value=(register) selected[chosen == Some(register)] { (wiki.host(register)) " · " (wiki.voice(register).name) }
                        }
                    }
                }
                label {
                    "Name"
                    input name="name" value=[call.query.get("name")] placeholder="the file's own" autocapitalize="none" autocorrect="off" spellcheck="false" aria-describedby="names";
                }
                label {
                    "Publish as"
                    select name="kind" {
                        option value="" { "a page if it is HTML, or else an asset" }
                        // A cell of the grid leads here, and stands for a page.
                        option value="page" selected[call.query.get("name").is_some()] { "a page" }
                        option value="asset" { "an asset" }
                    }
                }
                p.dim #names { "An entity such as Noma, or an asset's path such as img/logo.png. With several files, their folder. Letter case counts." }
                p.switches { label { input type="checkbox" name="replace"; " Replace what is there (the old one is kept)" } }
                p.buttons { button.primary { "Publish" } }
                noscript { p.bad { "Uploading needs JavaScript." } }
                ul #uploaded aria-live="polite" {}
            }
        } @else {
            p.empty { "Uploading needs a token with the scope " code { "dispatch" } "." }
        }
        p { a href="/wiki" { "Back to the grid" } }
    };
    frame.show("Upload", Live::Never, main)
}
