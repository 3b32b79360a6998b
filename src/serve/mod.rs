//! `spine serve`.

mod clock;
mod upkeep;

use std::{
    env,
    sync::{Arc, RwLock, atomic::AtomicBool},
    thread,
    time::Duration,
};

use serde::Deserialize;
use serde_json::json;
use spine_core::{Error, Result, kinds::Scope};
use spine_digest::Setup;
use spine_runner::{Home, Host};
use spine_telegram::Desk;
use spine_web::{Server, Site, tokens};

use crate::{
    commands::{interrupt_flag, person},
    config::{self, Config},
    output,
    routine::settings,
};

const LAST_MESSAGE_TIME: Duration = Duration::from_secs(3);

/// The `[server]` table.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    /// Where browsers reach it, for links.
    pub url: Option<Origin>,
}

/// A scheme and a host, with no path.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Origin(pub String);

impl TryFrom<String> for Origin {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let url = reqwest::Url::parse(text.trim())
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https") && url.path() == "/");
        url.map(|url| Self(url.origin().ascii_serialization())).ok_or_else(|| {
            Error::new(format!("`{text}` is not an address like https://spine.example.com, with no path"))
        })
    }
}

pub fn serve(host: Host, listen: &str, json: bool) -> Result<()> {
    let stop = interrupt_flag()?;
    let owner =
        env::var("SPINE_TOKEN").ok().map(|token| token.trim().to_owned()).filter(|token| !token.is_empty());
    // With connections of its own, so that no request waits for its reads.
    let (keeper, has_owner) = (config::open_at(host.home.clone())?, owner.is_some());
    let server = bind(host, listen, owner)?;
    let (address, link, timeline) = (server.address(), server.login_link(), &keeper.timeline);
    let desk = start_routines(&keeper.home, &server.url(), &stop)?;
    let unowned =
        !has_owner && !tokens::list(timeline)?.iter().any(|token| token.bearer.scope == Scope::Owner);
    let token = unowned
        .then(|| {
            tokens::issue(timeline, &tokens::free_name(timeline, tokens::OWNER)?, Scope::Owner, &person())
        })
        .transpose()?;
    if json {
        output::json_line(&json!({"url": format!("http://{address}"), "login_url": link, "token": token}))?;
    } else {
        output::line(&format!("Listening on http://{address}\nLog in, once and within an hour: {link}"))?;
        token.iter().try_for_each(|token| {
            output::line(&format!("The owner's token, shown only this once: {token}"))
        })?;
    }
    if !address.ip().is_loopback() {
        output::warning(
            "other machines can reach this address, and tokens travel in the clear: put a TLS proxy in front of it",
        );
    }
    let stopped = Arc::clone(&stop);
    thread::spawn(move || upkeep::keep_up(&keeper, &stopped));
    let served = server.run(&stop);
    desk.finish(LAST_MESSAGE_TIME);
    served
}

fn opener(home: &Home) -> Box<dyn Fn() -> Result<Host> + Send + Sync> {
    let home = home.clone();
    Box::new(move || config::open_at(home.clone()))
}

fn setup_reader(home: &Home, url: &str) -> Box<dyn Fn() -> Result<Setup> + Send + Sync> {
    let (file, url) = (home.config_file.clone(), url.to_owned());
    Box::new(move || Ok(settings::setup(&Config::load(&file)?, &file, &url)))
}

/// Starts the bots, the schedules and the watch for silences.
fn start_routines(home: &Home, url: &str, stop: &Arc<AtomicBool>) -> Result<Arc<Desk>> {
    let (open, setup) = (opener(home), setup_reader(home, url));
    let desk = Arc::new(Desk {
        open,
        setup,
        warn: output::warning,
        url: url.to_owned(),
        stop: Arc::clone(stop),
        sending: RwLock::default(),
    });
    for (name, bot) in Config::load(&home.config_file)?.telegram {
        spine_telegram::start(name, bot, Arc::clone(&desk))?;
    }
    clock::start(home, &(desk.setup)()?, stop);
    Ok(desk)
}

fn bind(host: Host, listen: &str, owner_token: Option<String>) -> Result<Server> {
    let (home, config) = (host.home.clone(), Config::load(&host.home.config_file)?);
    let site = Site {
        open: opener(&home),
        setup: setup_reader(&home, settings::USUAL_URL),
        owner_token,
        url: config.server.url.map(|url| url.0),
        wiki: config.wiki.root,
    };
    Server::bind(host, listen, site)
}

/// Serves the pages on a free port until `stop` is set, having told the log-in link.
pub fn show_pages(host: Host, stop: &Arc<AtomicBool>, tell: impl FnOnce(&str) -> Result<()>) -> Result<()> {
    let server = bind(host, "127.0.0.1:0", None)?;
    tell(&server.login_link())?;
    server.run(stop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_origin_is_a_web_address_with_no_path() {
        let read = |text: &str| Origin::try_from(text.to_owned()).ok().map(|origin| origin.0);
        assert_eq!(read("https://Spine.example.com/").as_deref(), Some("https://spine.example.com"));
        assert_eq!(["httpss://example.com/", "https://example.com/spine"].map(read), [None, None]);
    }
}
