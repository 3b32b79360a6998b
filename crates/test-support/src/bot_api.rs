//! A strict stand-in for the Bot API, on loopback. It refuses what Telegram documents that it refuses.

use std::{
    collections::{BTreeMap, HashMap},
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex, MutexGuard},
    thread,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

pub type Refusal = (u16, String, Value);

pub fn refusal(code: u16, why: &str) -> Refusal {
    (code, why.to_owned(), Value::Null)
}

/// Called with a method and its parameters before they take effect, and again with `after` set.
pub type Meddler = Box<dyn FnMut(&str, &Value, bool) -> Option<Refusal> + Send>;

#[derive(Default)]
pub struct State {
    /// Each bot's unconfirmed updates, and the number of its latest poll.
    pub updates: HashMap<i64, Vec<Value>>,
    polls: HashMap<i64, u64>,
    pub next_update: i64,
    pub next_message: i64,
    /// What the bots sent, as it now stands.
    pub messages: Vec<Value>,
    pub calls: Vec<(String, Value)>,
    /// Every refusal that a correct client would not have earned.
    pub offences: Vec<String>,
    pub moved: BTreeMap<i64, i64>,
    pub files: HashMap<String, String>,
    pub meddler: Option<Meddler>,
    last_call: HashMap<(i64, i64), Instant>,
}

pub struct Fake {
    pub url: String,
    state: Arc<Mutex<State>>,
}

/// Not of the shape that Spine redacts by itself, so that no test passes for that reason.
pub fn token(bot: i64) -> String {
    format!("{bot}:b0t-s3cret-{bot}")
}

pub fn bot_user(bot: i64) -> Value {
    json!({"id": bot, "is_bot": true, "first_name": format!("Bot {bot}"), "username": format!("spine{bot}_bot")})
}

impl Fake {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = Arc::new(Mutex::new(State { next_update: 1000, ..State::default() }));
        let fake =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), state: Arc::clone(&state) };
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = Arc::clone(&state);
                thread::spawn(move || serve(&stream, &state));
            }
        });
        fake
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn push(&self, bot: i64, kind: &str, content: &Value) {
        let mut state = self.state();
        state.next_update += 1;
        let update = json!({"update_id": state.next_update, kind: content});
        state.updates.entry(bot).or_default().push(update);
    }
}

fn serve(mut stream: &TcpStream, state: &Mutex<State>) -> Option<()> {
    let mut reader = BufReader::new(stream);
    let head: Vec<String> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| {
        head.iter()
            .find_map(|line| Some(line.split_once(": ").filter(|(key, _)| key.eq_ignore_ascii_case(name))?.1))
    };
    let (mut body, length) =
        (String::new(), header("content-length").map_or(0, |length| length.parse().unwrap()));
    reader.take(length).read_to_string(&mut body).ok().filter(|read| *read as u64 == length)?;
    let params = match header("content-type").and_then(|kind| kind.split_once("boundary=")) {
        Some((_, boundary)) => form(&body, boundary),
        None => serde_json::from_str(&body).unwrap_or(json!({})),
    };
    let bot_of = |part: &str| {
        part.strip_prefix("bot")?.split(':').next()?.parse().ok().filter(|bot| part[3..] == token(*bot))
    };
    let path: Vec<&str> = head.first()?.split(' ').nth(1)?.split('/').collect();
    let (status, reply) = match path[1..] {
        ["file", who, "files", id] if bot_of(who).is_some() => (200, state.lock().unwrap().files[id].clone()),
        ["v1", "audio", "transcriptions"]
            if header("authorization") == Some("Bearer sp33ch-k3y") && params["model"] == "ears-1" =>
        {
            (200, json!({"text": params["file"].as_str()?.to_uppercase()}).to_string())
        }
        _ => match bot_of(path[1])
            .ok_or_else(|| refusal(401, "Unauthorized"))
            .and_then(|bot| call(state, stream, bot, path[2], &params))
        {
            Ok(result) => (200, json!({"ok": true, "result": result}).to_string()),
            Err((code, why, parameters)) => (
                code,
                json!({"ok": false, "error_code": code, "description": why, "parameters": parameters})
                    .to_string(),
            ),
        },
    };
    write!(
        stream,
        "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{reply}",
        reply.len()
    )
    .ok()
}

fn form(body: &str, boundary: &str) -> Value {
    let field = |part: &str| {
        let (head, content) = part.split_once("\r\n\r\n")?;
        let (name, content) = (head.split('"').nth(1)?, content.strip_suffix("\r\n")?);
        let is_text = ["caption", "document", "file"].contains(&name);
        Some((
            name.to_owned(),
            serde_json::from_str(content).ok().filter(|_| !is_text).unwrap_or_else(|| json!(content)),
        ))
    };
    body.split(&format!("--{boundary}")).filter_map(field).collect()
}

fn call(
    state: &Mutex<State>,
    stream: &TcpStream,
    bot: i64,
    method: &str,
    params: &Value,
) -> Result<Value, Refusal> {
    let meddle = |after: bool| {
        state
            .lock()
            .unwrap()
            .meddler
            .as_mut()
            .and_then(|meddler| meddler(method, params, after))
            .map_or(Ok(()), Err)
    };
    state.lock().unwrap().calls.push((method.to_owned(), params.clone()));
    meddle(false)?;
    let result = if method == "getUpdates" {
        poll(state, stream, bot, params)
    } else {
        state.lock().unwrap().act(bot, method, params)
    };
    match &result {
        Err((_, why, parameters)) if parameters.get("migrate_to_chat_id").is_none() => {
            state.lock().unwrap().offences.push(format!("{method}: {why}"))
        }
        Ok(result) if *result != json!([]) => meddle(true)?,
        _ => {}
    }
    result
}

fn poll(state: &Mutex<State>, stream: &TcpStream, bot: i64, params: &Value) -> Result<Value, Refusal> {
    let (started, ours) = (
        Instant::now(),
        *state.lock().unwrap().polls.entry(bot).and_modify(|polls| *polls += 1).or_default(),
    );
    let is_closed = || {
        stream.set_nonblocking(true).unwrap();
        let closed = stream
            .peek(&mut [0])
            .map_or_else(|cause| cause.kind() != std::io::ErrorKind::WouldBlock, |read| read == 0);
        stream.set_nonblocking(false).unwrap();
        closed
    };
    loop {
        let mut state = state.lock().unwrap();
        if is_closed() {
            return Ok(json!([]));
        }
        if state.polls[&bot] != ours {
            return Err(refusal(409, "Conflict: terminated by other getUpdates request"));
        }
        let updates = state.updates.entry(bot).or_default();
        updates.retain(|update| update["update_id"].as_i64() >= params["offset"].as_i64());
        // Sooner than asked, which a client must take in its stride.
        if !updates.is_empty()
            || started.elapsed().as_secs() >= params["timeout"].as_u64().unwrap_or(0).min(1)
        {
            return Ok(json!(updates));
        }
        drop(state);
        thread::sleep(Duration::from_millis(10));
    }
}

fn require(holds: bool, why: &str) -> Result<(), Refusal> {
    holds.then_some(()).ok_or_else(|| refusal(400, &format!("Bad Request: {why}")))
}

fn check_text(text: &Value, entities: &Value, most: u64) -> Result<(), Refusal> {
    let units: Vec<u16> = text.as_str().unwrap_or_default().encode_utf16().collect();
    require(!text.as_str().unwrap_or_default().trim().is_empty(), "message text is empty")?;
    require(units.len() as u64 <= most, "message is too long")?;
    entities.as_array().into_iter().flatten().try_for_each(|entity| {
        let [offset, length] = ["offset", "length"].map(|key| entity[key].as_u64().unwrap() as usize);
        require(
            length > 0
                && units.get(offset..offset + length).is_some_and(|span| String::from_utf16(span).is_ok()),
            "can't parse entities",
        )?;
        require(
            entity["type"] != "text_link"
                || entity["url"].as_str().is_some_and(|url| url.starts_with("http")),
            "wrong URL",
        )
    })
}

impl State {
    fn act(&mut self, bot: i64, method: &str, params: &Value) -> Result<Value, Refusal> {
        let keys = match method {
            "getMe" => return Ok(bot_user(bot)),
            "getWebhookInfo" => return Ok(json!({"url": ""})),
            "getFile" => {
                return Ok(json!({"file_path": format!("files/{}", params["file_id"].as_str().unwrap())}));
            }
            "answerCallbackQuery" => {
                return check_text(&params["text"], &Value::Null, 200).map(|()| json!(true));
            }
            "setMessageReaction" => {
                let is_whole = params["chat_id"].is_i64()
                    && params["message_id"].is_i64()
                    && params["reaction"][0]["type"] == "emoji";
                return require(is_whole, "REACTION_INVALID").map(|()| json!(true));
            }
            "sendMessage" => {
                "chat_id message_thread_id text entities link_preview_options disable_notification reply_parameters reply_markup"
            }
            "sendDocument" => {
                "chat_id message_thread_id document caption caption_entities disable_notification reply_parameters reply_markup"
            }
            "editMessageText" => "chat_id message_id text entities link_preview_options reply_markup",
            _ => return Err(refusal(404, "Not Found")),
        };
        params.as_object().unwrap().keys().try_for_each(|key| {
            require(keys.split(' ').any(|known| known == key), &format!("unknown {key}"))
        })?;
        let chat = params["chat_id"].as_i64().unwrap();
        if let Some(to) = self.moved.get(&chat) {
            return Err((
                400,
                "Bad Request: group chat was upgraded to a supergroup chat".to_owned(),
                json!({"migrate_to_chat_id": to}),
            ));
        }
        if self
            .last_call
            .insert((bot, chat), Instant::now())
            .is_some_and(|last| last.elapsed() < Duration::from_secs(1))
        {
            return Err((429, "Too Many Requests: retry after 1".to_owned(), json!({"retry_after": 1})));
        }
        require(params["message_thread_id"] != 1, "message thread not found")?;
        match method {
            "sendDocument" => check_text(&params["caption"], &params["caption_entities"], 1024)?,
            _ => check_text(&params["text"], &params["entities"], 4096)?,
        }
        for button in params["reply_markup"]["inline_keyboard"][0].as_array().into_iter().flatten() {
            let data = button["callback_data"].as_str().map(str::len);
            require(
                data.is_some_and(|bytes| (1..=64).contains(&bytes)) != button["url"].is_string(),
                "BUTTON_DATA_INVALID",
            )?;
        }
        if method == "editMessageText" {
            let is_it = |message: &&mut Value| {
                message["message_id"] == params["message_id"]
                    && message["chat_id"] == chat
                    && message["from"]["id"] == bot
            };
            let message = self
                .messages
                .iter_mut()
                .find(is_it)
                .ok_or_else(|| refusal(400, "Bad Request: message to edit not found"))?;
            require(
                ["text", "entities", "reply_markup"].iter().any(|key| message[key] != params[key]),
                "message is not modified",
            )?;
            ["text", "entities", "reply_markup"]
                .into_iter()
                .for_each(|key| message[key] = params[key].clone());
            return Ok(message.clone());
        }
        self.next_message += 1;
        let mut message = params.clone();
        (message["message_id"], message["from"], message["chat"]) =
            (self.next_message.into(), bot_user(bot), json!({"id": chat}));
        self.messages.push(message.clone());
        Ok(message)
    }
}
