//! The parts of the config that refer to each other: bots, schedules, and where news goes.

use std::{
    fs,
    path::{Path, PathBuf},
};

use spine_core::{Error, Result, Time, kinds::Destination, text::not_one_of};
use spine_digest::Setup;

use crate::config::Config;

/// Where the pages are, if nothing says otherwise.
pub const USUAL_URL: &str = "http://127.0.0.1:7420";

/// When the config was last saved.
pub fn saved(file: &Path) -> Option<Time> {
    fs::metadata(file).and_then(|file| file.modified()).ok().map(Time::from)
}

pub fn setup(config: &Config, file: &Path, url: &str) -> Setup {
    let first_bot = config.telegram.keys().next().map(|bot| Destination { bot: bot.clone(), place: None });
    Setup {
        fleet: config.fleet.clone(),
        digest: config.digest.clone(),
        schedules: config.schedules.clone(),
        saved: saved(file).unwrap_or_else(spine_timeline::now),
        notify: config.fleet.notify.clone().or(first_bot),
        url: config.server.url.as_ref().map_or(url, |url| &url.0).to_owned(),
    }
}

/// Refuses a destination that no bot would send to.
pub fn check_destination(config: &Config, to: &Destination) -> Result<()> {
    let Some(bot) = config.telegram.get(&to.bot) else {
        let names: Vec<&str> = config.telegram.keys().map(String::as_str).collect();
        let message = if names.is_empty() {
            format!("there is no bot `{}`", to.bot)
        } else {
            not_one_of(&to.bot, &names).message
        };
        return Err(Error::new(message).hint("A bot is a [telegram.NAME] table in the config."));
    };
    match to.place {
        Some(place) if !bot.chats.contains(&place.chat) => {
            Err(Error::new(format!("{} is not among the `chats` of `{}`", place.chat, to.bot)))
        }
        None if bot.chats.is_empty() => Err(Error::new(format!("the bot `{}` has no `chats`", to.bot))
            .hint("`spine telegram setup` shows their ids.")),
        _ => Ok(()),
    }
}

/// Makes their paths absolute, and checks what they name.
pub fn finish(config: &mut Config, locate: impl Fn(&Path) -> PathBuf) -> Result<()> {
    let folders = config
        .telegram
        .values_mut()
        .map(|bot| &mut bot.cwd)
        .chain(config.schedules.values_mut().map(|schedule| &mut schedule.cwd));
    folders.flatten().for_each(|folder| *folder = locate(folder));
    let programs = config
        .telegram
        .values_mut()
        .filter_map(|bot| bot.transcribe.as_mut()?.command.first_mut())
        .filter(|program| program.contains('/'));
    let backups = config
        .schedules
        .values_mut()
        .filter_map(|schedule| schedule.to.as_mut())
        .filter(|to| !to.contains("://"));
    programs.chain(backups).for_each(|path| *path = locate(Path::new(path)).to_string_lossy().into_owned());

    let agents: Vec<&str> = config
        .agents
        .keys()
        .map(String::as_str)
        .chain(spine_agents::install::PACKAGES.iter().map(|package| package.name))
        .collect();
    let agent = |name: Option<&str>| {
        name.filter(|name| !agents.contains(name)).map_or(Ok(()), |name| Err(not_one_of(name, &agents)))
    };
    let destination = |to: &Option<Destination>| to.iter().try_for_each(|to| check_destination(config, to));
    let bots = config
        .telegram
        .iter()
        .map(|(name, bot)| (format!("telegram.{name}"), bot.check().and(agent(Some(&bot.agent)))));
    let schedules = config.schedules.iter().map(|(name, schedule)| {
        // A worker's agents are in its own config.
        let local = schedule.agent().filter(|_| schedule.on.is_none());
        (format!("schedules.{name}"), schedule.check().and(agent(local)).and(destination(&schedule.notify)))
    });
    let others = [
        ("fleet".to_owned(), destination(&config.fleet.notify)),
        ("digest".to_owned(), agent(config.digest.narrator.as_deref())),
    ];
    bots.chain(schedules)
        .chain(others)
        .try_for_each(|(table, checked)| checked.map_err(|error| error.about(format_args!("[{table}]"))))
}
