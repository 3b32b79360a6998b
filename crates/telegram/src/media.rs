//! Fetches a message's files for the agent, and transcribes its voice notes.

use std::{
    env, fs, io,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use reqwest::blocking::multipart;
use serde_json::Value;
use spine_app::Transcriber;
use spine_core::{
    Context, Error, Result,
    error::root_cause,
    kinds::{Attachment, Media},
    text::{one_line, printable},
};
use spine_process::Launch;

use crate::{
    api::{self, MAX_FILE_BYTES, Refusal},
    bot::Bot,
};

const TRANSCRIPTION_TIME: Duration = Duration::from_secs(300);
const DOWNLOAD_ATTEMPTS: u32 = 4;
const FOLDER_PREFIX: &str = "spine-chat-";
/// Files outlast their cycle, since its conversation may be continued.
const KEEPING_TIME: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Default)]
pub struct Fetched {
    pub heard: Option<String>,
    pub files: Vec<PathBuf>,
}

/// The sender chose the name, so only its harmless characters are kept.
fn safe_name(place: usize, name: Option<&str>) -> String {
    let name = name
        .unwrap_or("file")
        .chars()
        .map(|c| if c.is_alphanumeric() || "._-".contains(c) { c } else { '_' });
    format!("{}-{}", place + 1, spine_core::text::tail(&name.collect::<String>(), 100))
}

/// Those beside `new` that have its owner. A link is neither followed nor removed.
fn remove_old_folders(new: &Path) -> io::Result<()> {
    let owner = fs::metadata(new)?.uid();
    let is_old = |about: fs::Metadata| {
        let age = about.modified().ok().and_then(|changed| changed.elapsed().ok());
        about.is_dir() && about.uid() == owner && age > Some(KEEPING_TIME)
    };
    for entry in fs::read_dir(new.parent().unwrap_or(new))?.flatten() {
        if entry.file_name().to_string_lossy().starts_with(FOLDER_PREFIX)
            && entry.metadata().is_ok_and(is_old)
        {
            fs::remove_dir_all(entry.path()).ok();
        }
    }
    Ok(())
}

impl Bot<'_> {
    /// Files go to a new temporary folder: Spine's own is hidden from agents, and an agent could plant links in its own.
    pub(crate) fn fetch(&self, attachments: &[Attachment], only_voice: bool) -> Result<Fetched> {
        let config = self.config();
        let mut fetched = Fetched::default();
        let wanted: Vec<&Attachment> =
            attachments.iter().filter(|each| !only_voice || each.media == Media::Voice).collect();
        if wanted.is_empty() {
            return Ok(fetched);
        }
        let folder = tempfile::Builder::new()
            .prefix(FOLDER_PREFIX)
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir();
        let folder = folder.context("cannot make a folder for the files")?;
        remove_old_folders(folder.path()).ok();
        for (place, attachment) in wanted.into_iter().enumerate() {
            let unheard = || {
                Error::new("I cannot listen to voice notes yet.").hint(format!(
                    "Type it, or add `transcribe` under [telegram.{}] in the config.",
                    self.name
                ))
            };
            let transcriber = (attachment.media == Media::Voice)
                .then(|| config.transcribe.as_ref().ok_or_else(unheard))
                .transpose()?;
            let path = folder.path().join(safe_name(place, attachment.name.as_deref()));
            fs::write(&path, self.download(attachment)?).context("cannot save a file")?;
            match transcriber {
                None => fetched.files.push(path),
                Some(transcriber) => {
                    let heard = transcribe(transcriber, &path)
                        .map_err(|error| error.about("The voice note could not be transcribed"))?;
                    fetched.heard = Some(
                        fetched
                            .heard
                            .map_or_else(|| heard.clone(), |earlier| format!("{earlier}\n\n{heard}")),
                    );
                }
            }
        }
        if !fetched.files.is_empty() {
            drop(folder.keep());
        }
        Ok(fetched)
    }

    fn download(&self, attachment: &Attachment) -> Result<Vec<u8>> {
        if attachment.bytes.is_some_and(|bytes| bytes > MAX_FILE_BYTES) {
            return Err(Error::new("Telegram gives a bot no file over 20 MB.")
                .hint("Put it where the agent can reach it, and send its path or URL."));
        }
        for attempt in 1..DOWNLOAD_ATTEMPTS {
            match self.api.download(&attachment.file_id) {
                Err(Refusal::Wait(pause)) => thread::sleep(pause.min(Duration::from_secs(60))),
                Err(Refusal::Unavailable(_)) => thread::sleep(Duration::from_secs(1 << attempt)),
                done => return Ok(done?),
            }
        }
        self.api.download(&attachment.file_id).map_err(|refusal| Error::from(refusal).hint("Send it again."))
    }
}

fn transcribe(transcriber: &Transcriber, file: &Path) -> Result<String> {
    let text = match (&transcriber.url, transcriber.command.split_first()) {
        (Some(url), _) => by_endpoint(transcriber, url, file)?,
        (None, Some((program, args))) => {
            let (path, placed) = (file.to_string_lossy(), args.iter().any(|arg| arg.contains("{file}")));
            let args = args
                .iter()
                .map(|arg| arg.replace("{file}", &path))
                .chain((!placed).then(|| path.to_string()));
            // Beside the note, so that whatever else it writes goes with it.
            Launch::new(program, args)
                .in_folder(file.parent().unwrap_or(file))
                .run_within(TRANSCRIPTION_TIME, &[])?
                .success()?
        }
        (None, None) => String::new(),
    };
    Some(printable(text.trim()))
        .filter(|text| !text.is_empty())
        .ok_or_else(|| Error::new("no words were found in it"))
}

fn by_endpoint(transcriber: &Transcriber, url: &str, file: &Path) -> Result<String> {
    let base = url.trim().trim_end_matches('/');
    let url = if base.ends_with("/v1") { format!("{base}/audio/transcriptions") } else { base.to_owned() };
    let form = multipart::Form::new()
        .text("model", transcriber.model.clone().unwrap_or_else(|| "whisper-1".to_owned()));
    let mut request = api::client(&url, TRANSCRIPTION_TIME)?
        .post(&url)
        .multipart(form.file("file", file).context("cannot read the voice note")?);
    if let Some(name) = &transcriber.key_env {
        request = request.bearer_auth(
            env::var(name).map_err(|_| Error::new(format!("the variable {name} is not set")))?.trim(),
        );
    }
    let reply = request.send().and_then(|reply| Ok((reply.status(), reply.bytes()?)));
    let (status, body) = reply.map_err(|cause| Error::new(root_cause(&cause.without_url())))?;
    // Its own message may quote the key, and this one goes to a chat.
    let text = serde_json::from_slice::<Value>(&body)
        .ok()
        .and_then(|reply| Some(reply.get("text")?.as_str()?.to_owned()));
    text.filter(|_| status.is_success()).ok_or_else(|| {
        Error::new(format!("the endpoint answered {} with no text", one_line(&status.to_string(), 60)))
            .hint("Check `url`, `model` and `key_env` under `transcribe`.")
    })
}
