//! `spine serve`.

use std::{
    env,
    sync::{
        Arc, RwLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use clap::Args;
use serde_json::json;
use spine_app::{App, LiveConfig, logging, services};
use spine_core::{Result, kinds::Scope};
use spine_telegram::Bots;
use spine_web::{Options, Server, tokens};

use crate::{
    cli::{input::person, open::open_quietly, signals::interrupt_flag},
    render::output,
};

const LAST_MESSAGE_TIME: Duration = Duration::from_secs(3);

#[derive(Args)]
pub struct ServeArgs {
    /// The address and port to listen on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7420")]
    pub listen: String,
}

pub fn serve(args: &ServeArgs, json: bool) -> Result<()> {
    logging::to_file(&spine_app::home()?, Some(output::warning));
    let (app, stop) = (open_quietly()?, interrupt_flag()?);
    let owner =
        env::var("SPINE_TOKEN").ok().map(|token| token.trim().to_owned()).filter(|token| !token.is_empty());
    let (live, has_owner) = (LiveConfig::of(&app), owner.is_some());
    let server = bind(&live, &args.listen, owner)?;
    let bots = Arc::new(Bots {
        live: live.clone(),
        url: server.url(),
        stop: Arc::clone(&stop),
        sending: RwLock::default(),
    });
    spine_telegram::start(&bots)?;
    announce(&server, if has_owner { None } else { first_owner_token(app)? }, json)?;
    let dispatcher = services::start(&live, &server.url(), &stop)?;
    let served = server.run(&stop);
    stop.store(true, Ordering::Relaxed);
    bots.finish(LAST_MESSAGE_TIME);
    dispatcher.join().ok();
    served
}

/// `None` if there is one already.
fn first_owner_token(app: App) -> Result<Option<String>> {
    let timeline = &app.timeline;
    if tokens::list(timeline)?.iter().any(|token| token.bearer.scope == Scope::Owner) {
        return Ok(None);
    }
    tokens::issue(timeline, &tokens::free_name(timeline, tokens::OWNER)?, Scope::Owner, &person()).map(Some)
}

fn announce(server: &Server, token: Option<String>, json: bool) -> Result<()> {
    let (address, link) = (server.address(), server.login_link());
    if json {
        output::json_line(&json!({"url": format!("http://{address}"), "login_url": link, "token": token}))?;
    } else {
        output::line(&format!("Listening on http://{address}\nLog in, once and within an hour: {link}"))?;
        if let Some(token) = token {
            output::line(&format!("The owner's token, shown only this once: {token}"))?;
        }
    }
    if !address.ip().is_loopback() {
        output::warning(
            "other machines can reach this address, and tokens travel in the clear: put a TLS proxy in front of it",
        );
    }
    Ok(())
}

fn bind(live: &LiveConfig, listen: &str, owner_token: Option<String>) -> Result<Server> {
    let config = live.get();
    let (url, wiki) = (config.server.url.as_ref().map(|url| url.0.clone()), config.wiki.root.clone());
    Server::bind(listen, Options { live: live.clone(), owner_token, url, wiki })
}

/// Serves the pages on a free port until `stop` is set, having told the log-in link.
pub fn show_pages(app: &App, stop: &Arc<AtomicBool>, tell: impl FnOnce(&str) -> Result<()>) -> Result<()> {
    let server = bind(&LiveConfig::of(app), "127.0.0.1:0", None)?;
    tell(&server.login_link())?;
    server.run(stop)
}
