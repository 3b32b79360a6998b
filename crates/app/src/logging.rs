//! Diagnostics. `SPINE_LOG` chooses them, as in `debug` or `spine_dispatch=debug`.

use std::{
    env, fmt,
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::PathBuf,
};

use spine_runner::Home;
use tracing::{Event, Level, Subscriber, field::Field};
use tracing_subscriber::{
    Layer,
    filter::Targets,
    layer::{Context, SubscriberExt},
    registry,
    util::SubscriberInitExt,
};

const VARIABLE: &str = "SPINE_LOG";
/// The log is renamed when it reaches this size, and one older file is kept.
const MAX_FILE_BYTES: u64 = 4 << 20;

/// For a command. It logs to standard error, and only if asked.
pub fn to_terminal() {
    if let Some(wanted) = wanted() {
        registry()
            .with(tracing_subscriber::fmt::layer().with_writer(io::stderr).with_filter(wanted))
            .try_init()
            .ok();
    }
}

/// For a background process, a server or a worker. `warn` is also given each warning.
pub fn to_file(home: &Home, warn: Option<fn(&str)>) {
    let (path, own) =
        (home.logs().join("spine.log"), |level: Level| Targets::new().with_target("spine", level));
    let file = tracing_subscriber::fmt::layer()
        .with_writer(move || LogFile(path.clone()))
        .log_internal_errors(false);
    let file = file.with_filter(wanted().unwrap_or_else(|| own(Level::INFO)));
    registry().with(file).with(warn.map(|warn| Warnings(warn).with_filter(own(Level::WARN)))).try_init().ok();
}

/// A bare level is for Spine's own crates, since a library's messages may hold a URL with a token in it.
fn wanted() -> Option<Targets> {
    let text = env::var(VARIABLE).ok().filter(|text| !text.trim().is_empty())?;
    let asked: Targets = text.trim().parse().unwrap_or_default();
    let own = asked.iter().filter(|(target, _)| target.starts_with("spine"));
    Some(
        Targets::new()
            .with_target("spine", asked.default_level().unwrap_or(Level::INFO.into()))
            .with_targets(own),
    )
}

/// Opened for each line, since many processes share the file and any of them may rename it.
struct LogFile(PathBuf);

impl Write for LogFile {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut file = File::options().append(true).create(true).mode(0o600).open(&self.0)?;
        file.write_all(line)?;
        // By its path, and under the lock, so that only one process renames each file.
        if file.metadata()?.len() >= MAX_FILE_BYTES
            && file.lock().is_ok()
            && fs::metadata(&self.0)?.len() >= MAX_FILE_BYTES
        {
            fs::rename(&self.0, self.0.with_extension("log.1"))?;
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Warnings(fn(&str));

impl<S: Subscriber> Layer<S> for Warnings {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut parts = Vec::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| match field.name() {
            "message" => parts.insert(0, format!("{value:?}")),
            name => parts.push(format!("({name} {value:?})")),
        });
        self.0(&parts.join(" "));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_keeps_its_latest_lines_in_two_bounded_files() {
        let folder = tempfile::tempdir().unwrap();
        let mut log = LogFile(folder.path().join("spine.log"));
        for letter in b'a'..=b'm' {
            log.write_all(&vec![letter; 1 << 20]).unwrap();
        }
        let letters = |name: &str| {
            let mut bytes = fs::read(folder.path().join(name)).unwrap();
            bytes.dedup();
            bytes
        };
        assert_eq!([letters("spine.log.1"), letters("spine.log")], [&b"ijkl"[..], b"m"]);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
    }
}
