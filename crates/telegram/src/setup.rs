//! Checks a bot, and finds the ids for its config. It confirms no update, so nothing is taken from the bot.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;
use spine_app::BotConfig;
use spine_core::{
    Error, Result,
    kinds::{ChatId, UserId},
    text::one_line,
};
use spine_timeline::Timeline;

use crate::{
    api::Api,
    bot::hold_name,
    updates::{Chat, User},
};

#[derive(Debug, Serialize)]
pub struct Checkup {
    pub bot: String,
    pub username: String,
    pub privacy_mode: bool,
    pub warnings: Vec<String>,
    /// Those that have written lately, and whether the config lists each.
    pub chats: Vec<Seen<ChatId>>,
    pub users: Vec<Seen<UserId>>,
}

#[derive(Debug, Serialize)]
pub struct Seen<Id> {
    pub id: Id,
    pub name: String,
    pub listed: bool,
}

pub fn check_up(timeline: &Timeline, name: &str, config: &BotConfig) -> Result<Checkup> {
    let api = Api::new(config)?;
    let (me, mut warnings) = (api.me()?, Vec::new());
    let privacy_mode = me.can_read_all_group_messages != Some(true);
    if privacy_mode {
        warnings.push(
            "Privacy mode is on, so in a group the bot hears only commands and replies to it, and may miss mentions. \
             Send /setprivacy to @BotFather, choose Disable, then remove the bot from the group and add it again; or make it an admin."
                .to_owned(),
        );
    }
    let has_webhook = api
        .call("getWebhookInfo", &json!({}))
        .is_ok_and(|info| info["url"].as_str().is_some_and(|url| !url.is_empty()));
    // A second poll would break off the server's.
    let updates = match timeline.try_hold(&hold_name(name))? {
        _ if has_webhook => Err(Error::new(
            "The bot has a webhook, so it cannot be polled. Stop the program that set it, and call deleteWebhook.",
        )),
        None => Err(Error::new(
            "`spine serve` is polling this bot, and prints the id of each chat and user that is not listed.",
        )),
        Some(_hold) => api.updates(None, 0).map_err(Error::from),
    };
    let (mut chats, mut users) = (BTreeMap::new(), BTreeMap::new());
    for update in updates.inspect_err(|error| warnings.push(error.message.clone())).unwrap_or_default() {
        let said = update.get("message").unwrap_or(&update["my_chat_member"]);
        let from =
            User::deserialize(&said["from"]).ok().filter(|user| !user.is_bot).map(|user| user.speaker());
        if let Ok(chat) = Chat::deserialize(&said["chat"]) {
            let direct =
                || format!("direct messages from {}", from.as_ref().map_or("someone", |from| &from.name));
            chats.insert(chat.id, chat.title.unwrap_or_else(direct));
        }
        users.extend(from.map(|from| (from.id, from.name)));
    }
    fn seen<Id: PartialEq>(names: BTreeMap<Id, String>, listed: &[Id]) -> Vec<Seen<Id>> {
        names
            .into_iter()
            .map(|(id, name)| Seen { listed: listed.contains(&id), id, name: one_line(&name, 60) })
            .collect()
    }
    Ok(Checkup {
        bot: name.to_owned(),
        username: one_line(&me.username.unwrap_or_default(), 60),
        privacy_mode,
        warnings,
        chats: seen(chats, &config.chats),
        users: seen(users, &config.operators),
    })
}
