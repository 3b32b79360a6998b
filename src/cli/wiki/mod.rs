//! `spine wiki`. Only a commission opens the timeline.

mod args;
mod commission;

use std::{
    env,
    fs::File,
    io,
    path::{Path, PathBuf},
};

pub use args::WikiArgs;
use args::{CheckArgs, Command, NginxArgs, Place};
use serde_json::json;
use spine_core::{Context, Error, Result};
use spine_wiki::{
    Item, Register, Replace, Wiki,
    check::{Deployment, Options},
    draft::{Delivery, Draft},
    nginx::{self, Tls},
    read_limited,
    serve::Server,
};

use crate::{
    cli::{signals::interrupt_flag, verdict::Verdict},
    render::{output, wiki as shown},
};

pub fn run(WikiArgs { root, command }: WikiArgs, json: bool) -> Result<Verdict> {
    let root = root.map_or_else(usual_root, Ok)?;
    let open = || Wiki::open(&root);
    match command {
        Command::Init { domain } => {
            Wiki::init(&root, domain).and_then(|(wiki, made)| shown::made(&wiki, &made, json))
        }
        Command::New { entity, accent } => {
            shown::published(&open()?.start(&entity, &accent.unwrap_or_default())?, json)
        }
        Command::Put { place, file, force } => put(&open()?, &place, &file, force.into(), json),
        Command::History(place) => {
            let wiki = open()?;
            let (register, item) = kept(&wiki, &place)?;
            shown::versions(&wiki.versions(register, &item)?, json)
        }
        Command::Restore { place, version } => {
            let wiki = open()?;
            let (register, item) = kept(&wiki, &place)?;
            shown::one(wiki.restore(register, &item, version)?, json)
        }
        Command::List => shown::grid(&open()?.grid()?, json),
        Command::Serve { listen } => serve(open()?, &listen, json),
        Command::Nginx(args) => print_nginx(&open()?, args, json),
        Command::Check(args) => return check(&open()?, args, json),
        Command::Commission(args) => return commission::commission(&open()?, *args, json),
        Command::Publish { entity, draft, force } => {
            match (Draft { wiki: &open()?, entity: &entity, folder: draft }).publish(force.into())? {
                Delivery::Published(pages) => shown::published(&pages, json),
                Delivery::Refused(checked) => return shown::checked(&checked, json).map(|()| Verdict::Bad),
            }
        }
    }
    .map(|()| Verdict::Good)
}

fn usual_root() -> Result<PathBuf> {
    let here = env::current_dir().context("cannot find the current folder")?;
    if let Some(root) = Wiki::around(&here) {
        return Ok(root.to_owned());
    }
    let configured =
        spine_app::home().ok().map(|home| spine_app::Config::load(&home.config_file)).transpose()?;
    Ok(configured.and_then(|config| config.wiki.root).unwrap_or(here))
}

fn put(wiki: &Wiki, place: &Place, file: &Path, replace: Replace, json: bool) -> Result<()> {
    let (register, source) = (wiki.register(&place.register)?, file.display().to_string());
    let item = if place.asset { Item::asset(&place.name) } else { Item::guess(&place.name, &source) }?;
    let bytes = match source.as_str() {
        "-" => read_limited(io::stdin(), "standard input"),
        _ => read_limited(File::open(file).context(format_args!("cannot read {source}"))?, &source),
    };
    let published = wiki.put(register, &item, &bytes?, replace)?;
    if let Some(warning) = published.warning.as_ref().filter(|_| !json) {
        output::warning(warning);
    }
    shown::one(published, json)
}

fn kept(wiki: &Wiki, place: &Place) -> Result<(Register, Item)> {
    let register = wiki.register(&place.register)?;
    Ok((register, wiki.item_named(register, &place.name, place.asset)?))
}

fn check(wiki: &Wiki, args: CheckArgs, json: bool) -> Result<Verdict> {
    let deployment = args.url.map(|url| url.map_or_else(|| Deployment::public(wiki), Ok)).transpose()?;
    let (draft, deployment) = (args.draft.as_deref(), deployment.as_ref());
    let checked = spine_wiki::check::check(
        wiki,
        &Options { entities: &args.entities, draft, finished: args.finished, deployment },
    )?;
    shown::checked(&checked, json)?;
    Ok(Verdict::good_if(checked.problems.is_empty()))
}

fn serve(wiki: Wiki, listen: &str, json: bool) -> Result<()> {
    let (stop, server) = (interrupt_flag()?, Server::bind(wiki.clone(), listen)?);
    let (address, first) = (server.address()?, Register::ALL[0]);
    let page = wiki.grid()?.entities.first().map(|row| wiki.address(first, &row.name.page()));
    let path = page.as_ref().and_then(|page| page.split_once('/')).map_or("", |(_, path)| path);
    let preview = server.has_preview().then(|| format!("http://{first}.localhost:{}/{path}", address.port()));
    if json {
        output::json_line(&json!({"url": format!("http://{address}"), "preview": preview}))?;
    } else {
        output::line(&format!("Listening on http://{address} for 0.{0} to 9.{0}", wiki.domain))?;
        if let Some(preview) = &preview {
            output::line(&format!("Preview: {preview}"))?;
        }
    }
    server.run(&stop)
}

fn print_nginx(wiki: &Wiki, args: NginxArgs, json: bool) -> Result<()> {
    let certbot = Path::new("/etc/letsencrypt/live").join(wiki.host(Register::ALL[0]));
    let files = args
        .tls_cert
        .zip(args.tls_key)
        .or(args.tls.then(|| (certbot.join("fullchain.pem"), certbot.join("privkey.pem"))));
    if files.is_none() && !args.redirect_from.is_empty() {
        return Err(Error::new("--redirect-from has no HTTPS to send readers to")
            .hint("Add --tls, or --tls-cert and --tls-key."));
    }
    let tls = files.map(|(certificate, key)| Tls { certificate, key, redirect_from: args.redirect_from });
    let config = nginx::config(wiki, &args.listen, tls.as_ref())?;
    if tls.is_none() && wiki.domain.as_str().rsplit('.').next() == Some("foo") {
        output::warning("browsers open .foo only over HTTPS: add --tls, unless a proxy in front provides it");
    }
    if nginx::ignores_case(wiki) {
        output::warning(
            "this disk ignores letter case, so nginx would serve /noma as /Noma: move the wiki, or use `spine wiki serve`",
        );
    }
    if json { output::json(&json!({"config": config})) } else { output::verbatim(&config) }
}
