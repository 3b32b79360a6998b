//! `spine telegram`.

use clap::Subcommand;
use spine_app::{App, BotConfig};
use spine_core::{Result, text::not_one_of};
use spine_telegram::{Checkup, check_up};

use crate::{
    cli::verdict::Verdict,
    render::{
        output,
        output::{DIM, GREEN},
    },
};

#[derive(Subcommand)]
pub enum Command {
    /// Check a bot's token, and show the ids to put in the config
    Setup {
        /// Its name in the config [default: all of them, or a new one]
        bot: Option<String>,
        /// The variable that holds the token [default: TELEGRAM_TOKEN]
        #[arg(long, value_name = "NAME")]
        token_env: Option<String>,
        /// A Bot API server of your own
        #[arg(long, value_name = "URL")]
        api_url: Option<String>,
    },
}

pub fn run(app: &App, Command::Setup { bot, token_env, api_url }: Command, json: bool) -> Result<Verdict> {
    let config = &app.config;
    let mut bots = config.telegram.clone();
    bots.retain(|name, _| bot.as_ref().is_none_or(|wanted| wanted == name));
    if bots.is_empty() {
        let (name, known) = (
            bot.unwrap_or_else(|| "main".to_owned()),
            config.telegram.keys().map(String::as_str).collect::<Vec<_>>(),
        );
        if !known.is_empty() && token_env.is_none() {
            return Err(not_one_of(&name, &known).hint("For a new bot, give --token-env."));
        }
        bots.insert(name, BotConfig::default());
    }
    let mut checkups = Vec::new();
    for (name, mut bot) in bots {
        (bot.token_env, bot.api_url) =
            (token_env.clone().unwrap_or(bot.token_env), api_url.clone().unwrap_or(bot.api_url));
        let checkup = bot.check().and_then(|()| check_up(&app.timeline, &name, &bot))?;
        if !json {
            print(app, &checkup, &bot, config.telegram.contains_key(&name))?;
        }
        checkups.push(checkup);
    }
    if json {
        output::json(&checkups)?;
    }
    Ok(Verdict::Good)
}

fn print(app: &App, checkup: &Checkup, bot: &BotConfig, configured: bool) -> Result<()> {
    output::line(&format!(
        "{GREEN}✓{GREEN:#} The token in {} is that of @{}.",
        bot.token_env, checkup.username
    ))?;
    for warning in &checkup.warnings {
        output::warning(warning);
    }
    let chats = checkup.chats.iter().map(|chat| ("chat", chat.id.0, &chat.name, chat.listed));
    let seen: Vec<_> =
        chats.chain(checkup.users.iter().map(|user| ("user", user.id.0, &user.name, user.listed))).collect();
    for (what, id, name, listed) in &seen {
        output::line(&format!(
            "  {what} {id:>15}  {name}{DIM}{}{DIM:#}",
            if *listed { " (listed)" } else { "" }
        ))?;
    }
    if seen.is_empty() {
        output::line(&format!(
            "No message is waiting. Add the bot to your group, send /start@{} there, and run this again.",
            checkup.username
        ))?;
    }
    if configured {
        return Ok(());
    }
    // Anyone can write to a bot, so no id is filled in unseen.
    let api_url = Some(&bot.api_url)
        .filter(|url| **url != BotConfig::default().api_url)
        .map(|url| format!("api_url = {}\n", serde_json::json!(url)));
    output::line(&format!(
        "\nAdd this to {}, with the ids that you know, and run `spine serve`:\n\n\
         [telegram.{}]\ntoken_env = \"{}\"\n{}agent = \"codex\"\ncwd = \"~/your-project\"\n\
         chats = []        # a direct chat has its person's id\noperators = []    # these users can run commands on this machine",
        app.home.config_file.display(),
        checkup.bot,
        bot.token_env,
        api_url.unwrap_or_default()
    ))
}
