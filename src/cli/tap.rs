//! `spine wire tap`: a proxy that changes no byte. Whatever else fails, the bytes keep flowing.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    os::unix::process::ExitStatusExt,
    process::Stdio,
    sync::mpsc::{self, RecvTimeoutError, Sender},
    thread,
    time::Duration,
};

use serde_json::Value;
use spine_agents::{Agent, AgentConfig, codex::tap::Tap};
use spine_app::App;
use spine_core::{Context, DriverKind, Error, Result};
use spine_process::Launch;
use spine_runner::Tapped;

use crate::{
    cli::{input::person, open::open, verdict::Verdict},
    render::output,
};

/// A longer line is passed on in pieces, and not read.
const MAX_LINE_BYTES: u64 = 64 << 20;

enum Traffic {
    /// Not yet passed on. Empty once the client has closed its end.
    FromClient(Vec<u8>),
    /// Already passed on. Empty once Codex has closed its end.
    FromCodex(Vec<u8>),
}

pub fn tap(command: &[String]) -> Result<Verdict> {
    let (program, args) = command.split_first().ok_or_else(|| Error::new("no command was given"))?;
    let spawned = Launch::new(program, args).command().stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
    let mut codex = spawned.context(format_args!("cannot start {program}"))?;
    let (tell, traffic) = mpsc::channel();
    let (pass, passed) = mpsc::channel::<Vec<u8>>();
    let (mut input, replies) =
        codex.stdin.take().zip(codex.stdout.take()).ok_or_else(|| Error::new("the command has no pipes"))?;
    thread::spawn(move || {
        passed.iter().take_while(|line| !line.is_empty()).try_for_each(|line| input.write_all(&line))
    });
    pump(io::stdin(), io::sink(), tell.clone(), Traffic::FromClient);
    pump(replies, io::stdout(), tell, Traffic::FromCodex);

    let app = open();
    let listener = app.as_ref().map_err(Clone::clone).and_then(|app| listener(app, command));
    let mut listener = listener
        .inspect_err(|error| output::warning(&format!("nothing is checked or recorded: {error}")))
        .ok();
    let mut troubled = false;
    loop {
        let heard = match (traffic.recv_timeout(Duration::from_millis(40)), &mut listener) {
            (Ok(Traffic::FromCodex(line)), _) if line.is_empty() => break,
            (Err(RecvTimeoutError::Disconnected), _) => break,
            (Ok(Traffic::FromClient(line)), listener) => {
                let heard = listener
                    .as_mut()
                    .zip(message(&line))
                    .map(|(listener, message)| listener.client_says(&message));
                pass.send(line).ok();
                heard.map_or(Ok(()), |(findings, recorded)| {
                    for finding in findings {
                        output::warning(&Error::from(finding).to_string());
                    }
                    recorded
                })
            }
            (Ok(Traffic::FromCodex(line)), Some(listener)) => {
                message(&line).map_or(Ok(()), |message| listener.codex_says(&message))
            }
            (Err(RecvTimeoutError::Timeout), Some(listener)) => listener.flush(),
            (_, None) => Ok(()),
        };
        if let Some(error) = heard.err().filter(|_| !std::mem::replace(&mut troubled, true)) {
            output::warning(&format!("some turns are not recorded: {error}"));
        }
    }
    drop(pass);
    if let Some(Err(error)) = listener.map(Tapped::close) {
        output::warning(&error.to_string());
    }
    let status = codex.wait().context("cannot wait for the command")?;
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(Verdict::Passed(code.and_then(|code| u8::try_from(code).ok()).unwrap_or(1)))
}

fn listener<'a>(app: &'a App, command: &[String]) -> Result<Tapped<'a>> {
    let end = command.iter().position(|word| word == "app-server").filter(|end| *end > 0);
    let end = end.ok_or_else(|| Error::new("the tap understands only `codex app-server`"))?;
    let config = AgentConfig {
        driver: Some(DriverKind::Codex),
        command: Some(command[..end].to_vec()),
        ..AgentConfig::default()
    };
    let agent = Agent::locate("codex", config, &app.home.cache)?;
    let protocol =
        agent.protocol().inspect_err(|error| output::warning(&format!("messages are not checked: {error}")));
    Ok(Tapped::new(app, agent, Tap::new(protocol.ok()), person()))
}

fn message(line: &[u8]) -> Option<Value> {
    serde_json::from_slice(line).ok().filter(Value::is_object)
}

/// Copies lines from `source` to `copy`, and tells of each. An empty one marks the end.
fn pump(
    source: impl Read + Send + 'static,
    mut copy: impl Write + Send + 'static,
    tell: Sender<Traffic>,
    wrap: fn(Vec<u8>) -> Traffic,
) {
    thread::spawn(move || {
        let mut source = BufReader::new(source);
        loop {
            let mut line = Vec::new();
            let read = (&mut source).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).unwrap_or(0);
            // Told first, so that a reply is always heard before whatever the client does about it.
            if read == 0
                || tell.send(wrap(line.clone())).is_err()
                || copy.write_all(&line).and_then(|()| copy.flush()).is_err()
            {
                return tell.send(wrap(Vec::new()));
            }
        }
    });
}
