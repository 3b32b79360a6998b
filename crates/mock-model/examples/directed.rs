//! The scripted model, directed through files in a folder, for `scripts/record-logs`.
//!
//! It writes its address to `url`, and a line with the API of each call to `served`. A call that offers tools takes the
//! first line of `steps` whose `cue` is in its request: `{"cue": …, "text": …}` or `{"cue": …, "tool": …, "args": …}`.

use std::{
    env, fs,
    io::{self, Write},
    path::{Path, PathBuf},
    thread,
};

use serde_json::Value;
use spine_mock_model::{ScriptedModel, Step};

fn main() -> io::Result<()> {
    let folder = PathBuf::from(env::args_os().nth(1).ok_or_else(|| io::Error::other("name a folder"))?);
    let (model, ours) = (ScriptedModel::start()?, folder.clone());
    model.choose(move |request| Some(answer(&ours, request).unwrap_or_else(|_| Step::refuse(500))));
    fs::write(folder.join("url"), model.url())?;
    loop {
        thread::park();
    }
}

fn answer(folder: &Path, request: &str) -> io::Result<Step> {
    let body: Value = serde_json::from_str(request)?;
    let apis = [("contents", "google"), ("messages", "anthropic"), ("input", "openai")];
    let (_, api) = apis.into_iter().find(|(key, _)| body.get(key).is_some()).unwrap_or_default();
    writeln!(fs::File::options().create(true).append(true).open(folder.join("served"))?, "{api}")?;
    let steps = fs::read_to_string(folder.join("steps"))?;
    let mut steps: Vec<Value> = steps.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    let fits = |step: &Value| {
        body["tools"].get(0).is_some() && request.contains(step["cue"].as_str().unwrap_or_default())
    };
    let Some(step) = steps.iter().position(fits).map(|index| steps.remove(index)) else {
        return Ok(Step::say("Done."));
    };
    fs::write(folder.join("steps"), String::from_iter(steps.iter().map(|step| format!("{step}\n"))))?;
    Ok(match step["tool"].as_str() {
        Some(tool) => Step::tool(tool, step["args"].clone()),
        None => Step::say(step["text"].as_str().unwrap_or_default()),
    })
}
