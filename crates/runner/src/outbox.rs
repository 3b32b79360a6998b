//! Hands a finished cycle's receipt to those who asked for it, at least once.
//!
//! Each delivery is a file from before the cycle is queued until it has succeeded. A file, and not an event,
//! since a webhook's URL is often its secret.

use std::{
    fs::{self, File},
    io::Write,
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use spine_agents::Launch;
use spine_core::{
    Context, CycleId, Error, Fact, Payload, Receipt, Result, error::root_cause, kinds::HookAttempted,
    text::one_line,
};
use spine_timeline::{Query, now};

use crate::{Host, detached};

/// Seconds before each retry. The last repeats.
const BACKOFF: &[u64] = &[1, 2, 5, 15, 30, 60, 300, 900, 3600];
/// About a week.
const MAX_ATTEMPTS: usize = 175;
/// A courier waits out a pause up to this long. After a longer one, the next Spine command starts another.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Delivery {
    Command {
        command: String,
        cwd: PathBuf,
    },
    Webhook {
        url: String,
    },
    /// Continues the parent's conversation, as the cycle `next`, whose receipt goes where the parent's did.
    Parent {
        parent: CycleId,
        next: CycleId,
        then: Vec<Delivery>,
    },
}

impl Delivery {
    /// A URL, or else a shell command to run in `cwd`.
    pub fn to(target: &str, cwd: PathBuf) -> Result<Self> {
        let refuse = |why: String| {
            Error::new(format!("an on_finish target {why}"))
                .hint("Give a shell command, or an http or https URL.")
        };
        match target.trim() {
            "" => Err(refuse("is empty".to_owned())),
            url if url.starts_with("http://") || url.starts_with("https://") => reqwest::Url::parse(url)
                .map(|_| Self::Webhook { url: url.to_owned() })
                .map_err(|cause| refuse(format!("is not a URL: {cause}"))),
            command => Ok(Self::Command { command: command.to_owned(), cwd }),
        }
    }

    fn label(&self) -> String {
        match self {
            Self::Command { command, .. } => command.split_whitespace().next().unwrap_or_default().to_owned(),
            Self::Webhook { url } => {
                reqwest::Url::parse(url).map(|url| url.origin().ascii_serialization()).unwrap_or_default()
            }
            Self::Parent { parent, .. } => format!("its parent {}", parent.short()),
        }
    }
}

impl Host {
    pub(crate) fn post(&self, id: CycleId, deliveries: &[Delivery]) -> Result<()> {
        let write = |(index, delivery): (usize, &Delivery)| {
            let mut file = File::create(self.home.outbox().join(format!("{id}.{index}")))?;
            file.write_all(&serde_json::to_vec(delivery)?)?;
            file.sync_all()?;
            File::open(self.home.outbox())?.sync_all()
        };
        deliveries.iter().enumerate().try_for_each(write).context("cannot write to the outbox")
    }

    /// For a cycle that will not run here after all.
    pub(crate) fn unpost(&self, id: CycleId) {
        (0..)
            .try_for_each(|index: usize| fs::remove_file(self.home.outbox().join(format!("{id}.{index}"))))
            .ok();
    }

    /// The commands and webhooks of a cycle that is still running.
    pub(crate) fn hooks_of(&self, id: CycleId) -> Vec<Delivery> {
        let files =
            (0..).map_while(|index: usize| fs::read(self.home.outbox().join(format!("{id}.{index}"))).ok());
        files
            .filter_map(|file| serde_json::from_slice(&file).ok())
            .filter(|delivery| !matches!(delivery, Delivery::Parent { .. }))
            .collect()
    }

    /// Starts a courier for each delivery that is due and has none.
    pub(crate) fn send_couriers(&self) -> Result<()> {
        for entry in fs::read_dir(self.home.outbox()).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let Some(id) = cycle_of(&name).filter(|id| !self.home.runs().join(id.to_string()).exists())
            else {
                continue;
            };
            let Some(lock) = File::open(entry.path()).ok().filter(|file| file.try_lock().is_ok()) else {
                continue;
            };
            // It may be for another timeline that this home is sometimes pointed at.
            if self.is_dispatched(id)?
                && self.next_attempt(id, &name)?.is_none_or(|(_, pause)| pause <= PATIENCE)
            {
                detached::spawn(self, detached::COURIER, &name, lock)?;
            }
        }
        Ok(())
    }

    /// The next attempt's number, and how long until it is due. `None` if there is to be none.
    fn next_attempt(&self, id: CycleId, name: &str) -> Result<Option<(usize, Duration)>> {
        let events = self.timeline.read(&Query::cycle(id).kinds(&[HookAttempted::KIND]))?;
        let last = events.iter().rev().find_map(|event| match event.payload() {
            Some(Payload::HookAttempted(attempt)) if attempt.delivery == name => Some((event.at, attempt)),
            _ => None,
        });
        let Some((at, last)) = last else { return Ok(Some((1, Duration::ZERO))) };
        let pause = Duration::from_secs(BACKOFF[last.attempt.clamp(1, BACKOFF.len()) - 1])
            .saturating_sub(now().since(at));
        Ok((!last.delivered && !last.given_up).then_some((last.attempt + 1, pause)))
    }

    /// A courier's work.
    pub(crate) fn deliver(&self, name: &str, interrupted: &AtomicBool) -> Result<()> {
        let (path, id) =
            (self.home.outbox().join(name), cycle_of(name).ok_or_else(|| Error::new("no such delivery"))?);
        let delivery: Delivery = serde_json::from_slice(&fs::read(&path).context("cannot read a delivery")?)
            .context("a delivery is damaged")?;
        while let Some((attempt, pause)) = self.next_attempt(id, name)? {
            if pause > PATIENCE || interrupted.load(Ordering::Relaxed) {
                return Ok(());
            }
            let parent_is_busy =
                matches!(delivery, Delivery::Parent { parent, .. } if !self.has_finished(parent)?);
            if !pause.is_zero() || parent_is_busy {
                thread::sleep(Duration::from_millis(250));
                continue;
            }
            let error = self.attempt(&delivery, &self.full_receipt(id)?).err();
            // That is no attempt. A worker, or the next command, starts another courier.
            if let Some(error) = error.as_ref().filter(|error| error.outage) {
                return Err(error.clone());
            }
            let error = error.map(|error| one_line(&error.sentences(), 400));
            // A refused continuation would be refused again.
            let given_up =
                error.is_some() && (attempt >= MAX_ATTEMPTS || matches!(delivery, Delivery::Parent { .. }));
            let event = HookAttempted {
                delivery: name.to_owned(),
                target: delivery.label(),
                attempt,
                delivered: error.is_none(),
                given_up,
                error,
            };
            self.timeline.claim(Fact::once(id, &format!("{name} {attempt}"), now(), &event.into()))?;
        }
        fs::remove_file(path).context("cannot clear a delivery")
    }

    fn attempt(&self, delivery: &Delivery, receipt: &Receipt) -> Result<()> {
        let body = serde_json::to_vec(receipt).context("cannot encode the receipt")?;
        match delivery {
            Delivery::Parent { parent, next, then } => self.wake(*parent, *next, then, receipt),
            Delivery::Command { command, cwd } => {
                let mut launch = Launch::shell(command).in_folder(cwd);
                launch.env.insert("SPINE_CYCLE".to_owned(), receipt.id.to_string());
                launch.run_within(PATIENCE, &body)?.success().map(drop)
            }
            Delivery::Webhook { url } => {
                // A redirect would turn the POST into a GET, and its 200 would be no delivery.
                let client = reqwest::blocking::Client::builder()
                    .redirect(reqwest::redirect::Policy::none())
                    .timeout(PATIENCE / 2)
                    .build();
                let request =
                    client.map(|client| client.post(url).header("content-type", "application/json"));
                match request.and_then(|request| {
                    request.header("idempotency-key", receipt.id.to_string()).body(body).send()
                }) {
                    Ok(response) if response.status().is_success() => Ok(()),
                    Ok(response) => Err(Error::new(format!("it answered {}", response.status()))),
                    Err(cause) => Err(Error::new(root_cause(&cause.without_url()))),
                }
            }
        }
    }
}

fn cycle_of(name: &str) -> Option<CycleId> {
    name.split_once('.')?.0.parse().ok()
}
