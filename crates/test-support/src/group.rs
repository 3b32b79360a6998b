//! A group chat with a bot in it, as its members use it.

use serde_json::{Value, json};
use spine_timeline::now;

use crate::{
    Rig,
    bot_api::{Fake, token},
    eventually,
    served::{Served, TOKEN},
};

pub const BOT: i64 = 7001;
pub const GROUP: i64 = -1_001_234_567_890;
pub const OPERATOR: i64 = 11;
pub const MEMBER: i64 = 22;

pub struct Group {
    pub rig: Rig,
    pub fake: Fake,
}

pub fn text(message: &Value) -> &str {
    message["text"].as_str().or(message["caption"].as_str()).unwrap()
}

impl Group {
    /// `more` follows the bot's own keys in the config.
    pub fn new(more: &str) -> Self {
        let group = Self { rig: Rig::new(), fake: Fake::start() };
        group.configure(more);
        group
    }

    pub fn bot(&self, name: &str, variable: &str) -> String {
        let (url, folder) = (&self.fake.url, self.rig.text_path("repo"));
        format!(
            "[telegram.{name}]\ntoken_env = '{variable}'\napi_url = '{url}'\ncwd = '{folder}'\nchats = [{GROUP}, {OPERATOR}, -55]\noperators = [{OPERATOR}, 7002]\n"
        )
    }

    pub fn configure(&self, more: &str) {
        self.rig.write("spine/draft.toml", &(self.bot("main", "BOT_ONE") + more));
        std::fs::rename(self.rig.path("spine/draft.toml"), self.rig.path("spine/config.toml")).unwrap();
    }

    pub fn command(&self, args: &[&str]) -> std::process::Command {
        let mut command = self.rig.command(args);
        command
            .env("BOT_ONE", token(BOT))
            .env("BOT_TWO", token(7002))
            .env("EARS", "sp33ch-k3y")
            .env("TMPDIR", self.rig.path("tmp"));
        command
    }

    pub fn serve(&self) -> Served {
        Served::by(self.command(&[]).env("SPINE_TOKEN", TOKEN), "127.0.0.1:0")
    }

    /// A message as Telegram would describe it, with any `more` fields.
    pub fn message(&self, from: i64, text: &str, more: Value) -> Value {
        let mut state = self.fake.state();
        state.next_message += 1;
        let mut message = json!({
            "message_id": state.next_message, "date": now().micros() / 1_000_000, "chat": {"id": GROUP, "type": "supergroup", "title": "Fleet"},
            "from": {"id": from, "is_bot": false, "first_name": format!("User {from}")},
        });
        if !text.is_empty() {
            message[if more.get("photo").or(more.get("document")).is_some() { "caption" } else { "text" }] =
                text.into();
        }
        message.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        message
    }

    pub fn say(&self, from: i64, text: &str, more: Value) -> Value {
        let message = self.message(from, text, more);
        self.fake.push(BOT, "message", &message);
        message
    }

    pub fn ask(&self, task: &str) -> Value {
        self.say(OPERATOR, &format!("@spine{BOT}_bot {task}"), json!({}))
    }

    pub fn reply(&self, to: &Value, text: &str) -> Value {
        self.say(OPERATOR, text, json!({"reply_to_message": to}))
    }

    pub fn press(&self, from: i64, message: &Value, label: &str) {
        let button = message["reply_markup"]["inline_keyboard"][0]
            .as_array()
            .unwrap()
            .iter()
            .find(|button| button["text"] == label);
        let press = json!({"id": "1", "from": {"id": from, "is_bot": false}, "message": message, "data": button.unwrap()["callback_data"]});
        self.fake.push(BOT, "callback_query", &press);
    }

    pub fn sent(&self) -> Vec<Value> {
        self.fake.state().messages.clone()
    }

    /// The latest of the bots' messages that has `words`, once there is one.
    #[track_caller]
    pub fn hear(&self, words: &str) -> Value {
        let found = || self.sent().into_iter().rfind(|message| text(message).contains(words));
        eventually(&format!("a message with `{words}`"), || found().is_some());
        found().unwrap()
    }

    /// Returns once the bots have taken every update.
    pub fn drain(&self) {
        eventually("the updates' confirmation", || self.fake.state().updates.values().all(Vec::is_empty));
    }

    /// Returns once all that was due before has been sent, since one chat's messages go in order.
    pub fn flush(&self) {
        let asked = self.say(OPERATOR, "/help", json!({}));
        eventually("help", || {
            self.sent().iter().any(|message| message["reply_parameters"]["message_id"] == asked["message_id"])
        });
        self.fake.state().messages.retain(|message| !text(message).starts_with("Mention me"));
    }

    pub fn cycles(&self) -> Vec<Value> {
        self.rig.json(&["list"]).as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn gave_no_offence(&self) {
        assert_eq!(self.fake.state().offences, [""; 0]);
    }
}
