//! The Bot API. Its URLs hold the token, so no error leaves here with one in it.

use std::{io::Read, time::Duration};

use reqwest::{
    Url,
    blocking::{Client, RequestBuilder, multipart},
};
use serde_json::{Value, json};
use spine_app::BotConfig;
use spine_core::{Error, Result, error::root_cause, kinds::ChatId, text::one_line};

use crate::updates::User;

/// Telegram holds a poll open this long.
pub const POLL_SECONDS: u64 = 25;
const PATIENCE: Duration = Duration::from_secs(POLL_SECONDS + 20);
/// Telegram serves nothing larger to a bot.
pub const MAX_FILE_BYTES: u64 = 20 << 20;

#[derive(Debug, PartialEq, Eq)]
pub enum Refusal {
    /// Too many requests.
    Wait(Duration),
    Moved(ChatId),
    /// Another poller, or a webhook.
    Conflict(String),
    /// Asking again would get the same answer.
    Rejected(String),
    /// The network, the server or the token. It may pass.
    Unavailable(String),
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Wait(_) => Self::new("Telegram asks for a pause"),
            Refusal::Moved(chat) => Self::new(format!("the chat is now {chat}")),
            Refusal::Conflict(why) => Self::new(format!("Telegram answers 409: {why}"))
                .hint("Another program polls with this token, or the bot has a webhook. `spine telegram setup` tells which."),
            Refusal::Rejected(why) => Self::new(format!("Telegram refuses: {why}")),
            Refusal::Unavailable(why) => Self::new(why),
        }
    }
}

pub struct Api {
    client: Client,
    url: String,
    token: String,
}

/// A client for `url`. Loading the system's certificates is slow, and plain HTTP needs none.
pub fn client(url: &str, patience: Duration) -> Result<Client> {
    let parsed = check_url(url)?;
    let builder = Client::builder().timeout(patience).redirect(reqwest::redirect::Policy::none());
    let builder = if parsed.scheme() == "http" { builder.tls_certs_only([]).no_proxy() } else { builder };
    builder.build().map_err(|cause| Error::new(format!("cannot make an HTTP client: {}", root_cause(&cause))))
}

pub fn check_url(url: &str) -> Result<Url> {
    let parsed = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    parsed.ok_or_else(|| Error::new(format!("`{}` is not an http or https URL", one_line(url, 80))))
}

impl Api {
    pub fn new(config: &BotConfig) -> Result<Self> {
        let url = config.api_url.trim().trim_end_matches('/').to_owned();
        Ok(Self { token: config.token()?, client: client(&url, PATIENCE)?, url })
    }

    pub fn call(&self, method: &str, params: &Value) -> Result<Value, Refusal> {
        self.send(self.post(method).header("content-type", "application/json").body(params.to_string()))
    }

    /// `sendDocument`, with a file of text.
    pub fn upload(&self, params: &Value, name: &str, text: &str) -> Result<Value, Refusal> {
        let field = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let form = params
            .as_object()
            .into_iter()
            .flatten()
            .fold(multipart::Form::new(), |form, (key, value)| form.text(key.clone(), field(value)));
        let file = multipart::Part::bytes(text.as_bytes().to_vec()).file_name(name.to_owned());
        self.send(self.post("sendDocument").multipart(form.part("document", file)))
    }

    pub fn me(&self) -> Result<User> {
        let me = self.call("getMe", &json!({}))?;
        serde_json::from_value(me)
            .map_err(|_| Error::new(format!("{} is not a Bot API server", self.url)).hint("Check `api_url`."))
    }

    /// `None` as the offset confirms nothing.
    pub fn updates(&self, offset: Option<i64>, seconds: u64) -> Result<Vec<Value>, Refusal> {
        // The list persists between calls, so whatever another program once set is replaced.
        let mut params =
            json!({"timeout": seconds, "allowed_updates": ["message", "callback_query", "my_chat_member"]});
        if let Some(offset) = offset {
            params["offset"] = offset.into();
        }
        Ok(if let Value::Array(updates) = self.call("getUpdates", &params)? { updates } else { Vec::new() })
    }

    pub fn download(&self, file_id: &str) -> Result<Vec<u8>, Refusal> {
        let file = self.call("getFile", &json!({"file_id": file_id}))?;
        let path = file["file_path"]
            .as_str()
            .ok_or_else(|| Refusal::Rejected("the file is no longer available".to_owned()))?;
        let reply = self.client.get(format!("{}/file/bot{}/{path}", self.url, self.token)).send();
        let reply = reply
            .and_then(|reply| reply.error_for_status())
            .map_err(|cause| self.unreachable(&cause.without_url()))?;
        let mut bytes = Vec::new();
        if reply.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).map_err(|cause| self.unreachable(&cause))?
            as u64
            > MAX_FILE_BYTES
        {
            return Err(Refusal::Rejected("the file is too big".to_owned()));
        }
        Ok(bytes)
    }

    fn post(&self, method: &str) -> RequestBuilder {
        self.client.post(format!("{}/bot{}/{method}", self.url, self.token))
    }

    fn send(&self, request: RequestBuilder) -> Result<Value, Refusal> {
        let reply = request.send().and_then(|reply| Ok((reply.status().as_u16(), reply.bytes()?)));
        let (status, body) = reply.map_err(|cause| self.unreachable(&cause.without_url()))?;
        let mut body: Value =
            serde_json::from_slice(&body).ok().filter(Value::is_object).unwrap_or_else(|| json!({}));
        if body["ok"] == true {
            return Ok(body["result"].take());
        }
        let (why, parameters) =
            (self.clean(body["description"].as_str().unwrap_or("no reason given")), &body["parameters"]);
        // A proxy's own 400 or 403 is no verdict of Telegram's.
        Err(match (body["error_code"].as_u64(), parameters["migrate_to_chat_id"].as_i64()) {
            (_, Some(chat)) => Refusal::Moved(ChatId(chat)),
            (Some(429), _) => Refusal::Wait(Duration::from_secs(
                parameters["retry_after"].as_u64().unwrap_or(5).min(86_400),
            )),
            (Some(409), _) => Refusal::Conflict(why),
            (Some(401 | 404), _) => Refusal::Unavailable(format!(
                "Telegram does not accept the token ({why}); get a new one from @BotFather"
            )),
            (Some(400 | 403 | 413), _) => Refusal::Rejected(why),
            _ => Refusal::Unavailable(format!("Telegram answers {status}: {why}")),
        })
    }

    fn unreachable(&self, cause: &(dyn std::error::Error + 'static)) -> Refusal {
        Refusal::Unavailable(format!("cannot reach Telegram: {}", self.clean(&root_cause(cause))))
    }

    fn clean(&self, text: &str) -> String {
        one_line(&text.replace(self.token.rsplit(':').next().unwrap_or(&self.token), "[token]"), 300)
    }
}
