//! An ACP agent with no model, for tests and benchmarks. It runs each prompt as a `/bin/sh` script.
//!
//! The script is reported as one tool call, and its output is the answer. A script that fails still ends its turn
//! well, as a real agent's failed command does. It finds its session's id in `MOCK_AGENT_SESSION`.
//! For Spine's own messages, the script is the variable `MOCK_AGENT_FIX`, or empty. `MOCK_AGENT_SCRIPT` replaces every
//! prompt, which it finds in `MOCK_AGENT_PROMPT`.

use std::{
    env,
    io::{self, Read, Seek, Write},
    os::unix::process::CommandExt,
    process::{self, Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::SystemTime,
};

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};

/// It has a list price, so cycles have a cost and budgets apply.
const MODEL: &str = "gpt-5.5";
/// How Spine's own messages begin.
const FEEDBACK: &[&str] = &["The task is not done", "Your questions have been answered", "Nobody can answer"];
const MAX_VARIABLE_BYTES: usize = 50_000;
/// What every turn reports, unless it is cancelled.
const INPUT_TOKENS: u64 = 1000;
const OUTPUT_TOKENS: u64 = 100;

/// Answers requests on standard input until it closes.
pub fn serve() -> io::Result<()> {
    let mut turn: Option<Turn> = None;
    let models = json!({"currentModelId": MODEL});
    for line in io::stdin().lines() {
        let message: Value = serde_json::from_str(&line?)?;
        let id = &message["id"];
        match message["method"].as_str().unwrap_or_default() {
            "initialize" => reply(
                id,
                json!({
                    "protocolVersion": 1,
                    "agentInfo": {"name": "mock", "version": "1.0.0"},
                    "agentCapabilities": {"loadSession": true},
                }),
            )?,
            "session/new" => reply(id, json!({"sessionId": unique_id(), "models": models}))?,
            // A session has no state, so any can be resumed.
            "session/load" => reply(id, json!({"models": models}))?,
            "session/set_model" => reply(id, json!({}))?,
            "session/prompt" => turn = Some(Turn::start(id.clone(), &message["params"])?),
            "session/cancel" => {
                if let Some(turn) = turn.take() {
                    turn.cancel();
                }
            }
            _ if id.is_null() => {}
            _ => send(
                json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32601, "message": "no such method"}}),
            )?,
        }
    }
    if let Some(turn) = turn {
        turn.cancel();
    }
    Ok(())
}

struct Turn {
    shell: Pid,
    cancelled: Arc<AtomicBool>,
    reporter: JoinHandle<io::Result<()>>,
}

impl Turn {
    fn start(request: Value, params: &Value) -> io::Result<Self> {
        let session = params["sessionId"].as_str().unwrap_or_default().to_owned();
        let prompt = params["prompt"][0]["text"].as_str().unwrap_or_default();
        let script = if let Ok(script) = env::var("MOCK_AGENT_SCRIPT") {
            script
        } else if FEEDBACK.iter().any(|start| prompt.starts_with(start)) {
            env::var("MOCK_AGENT_FIX").unwrap_or_default()
        } else {
            prompt.to_owned()
        };
        let call = unique_id();
        update(
            &session,
            json!({
                "sessionUpdate": "tool_call", "toolCallId": call, "kind": "execute", "status": "in_progress",
                "title": script, "rawInput": {"command": script},
            }),
        )?;
        // Not a pipe, which a process that the script leaves running would hold open.
        let mut output = tempfile::tempfile()?;
        let mut child = Command::new("/bin/sh")
            .args(["-c", "--", &script])
            .env("MOCK_AGENT_SESSION", &session)
            .env("MOCK_AGENT_PROMPT", &prompt[..prompt.floor_char_boundary(MAX_VARIABLE_BYTES)])
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output.try_clone()?)
            .process_group(0)
            .spawn()?;
        let shell = Pid::from_child(&child);
        let cancelled = Arc::new(AtomicBool::new(false));
        let was_cancelled = Arc::clone(&cancelled);
        let reporter = thread::spawn(move || {
            let status = child.wait()?;
            if was_cancelled.load(Ordering::SeqCst) {
                return reply(&request, json!({"stopReason": "cancelled"}));
            }
            let mut bytes = Vec::new();
            output.rewind()?;
            output.read_to_end(&mut bytes)?;
            let content = json!({"type": "text", "text": String::from_utf8_lossy(&bytes).trim_end()});
            update(
                &session,
                json!({
                    "sessionUpdate": "tool_call_update", "toolCallId": call,
                    "status": if status.success() { "completed" } else { "failed" },
                    "content": [{"type": "content", "content": content}],
                }),
            )?;
            update(&session, json!({"sessionUpdate": "agent_message_chunk", "content": content}))?;
            let usage = json!({
                "inputTokens": INPUT_TOKENS, "outputTokens": OUTPUT_TOKENS, "totalTokens": INPUT_TOKENS + OUTPUT_TOKENS,
            });
            reply(&request, json!({"stopReason": "end_turn", "usage": usage}))
        });
        Ok(Self { shell, cancelled, reporter })
    }

    fn cancel(self) {
        // Once the script has ended, its process id may be another's.
        if !self.reporter.is_finished() {
            self.cancelled.store(true, Ordering::SeqCst);
            kill_process_group(self.shell, Signal::KILL).ok();
        }
        self.reporter.join().ok();
    }
}

fn unique_id() -> String {
    let nanos = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    format!("mock-{}-{nanos}", process::id())
}

fn update(session: &str, update: Value) -> io::Result<()> {
    send(
        json!({"jsonrpc": "2.0", "method": "session/update", "params": {"sessionId": session, "update": update}}),
    )
}

fn reply(id: &Value, result: Value) -> io::Result<()> {
    send(json!({"jsonrpc": "2.0", "id": id, "result": result}))
}

fn send(message: Value) -> io::Result<()> {
    writeln!(io::stdout().lock(), "{message}")
}
