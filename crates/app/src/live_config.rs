//! The config as a long-lived process sees it: it follows edits, and outlasts a mistake.

use std::{
    num::NonZeroUsize,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use spine_core::{Error, Result};
use spine_runner::Home;
use spine_timeline::{Access, now};

use crate::{
    app::App,
    config::{Config, FileVersion},
};

/// An editor may empty or move the file just before it writes the new text.
const SAVING_TIME: Duration = Duration::from_millis(500);

/// Its clones share one state, so a mistake is logged once.
#[derive(Clone)]
pub struct LiveConfig {
    home: Home,
    access: Access,
    state: Arc<Mutex<State>>,
}

struct State {
    /// The last one that had no mistake, if there has been one.
    good: Option<Arc<Config>>,
    mistake: Option<Error>,
    read: Option<FileVersion>,
}

impl LiveConfig {
    pub fn of(app: &App) -> Self {
        let state = State { good: Some(Arc::clone(&app.config)), mistake: None, read: app.config.version };
        Self { home: app.home.clone(), access: app.timeline.access().clone(), state: Arc::new(state.into()) }
    }

    /// For a process that must start even if the config has a mistake.
    pub fn load(home: Home, access: Access) -> Self {
        let mut state = State { good: None, mistake: None, read: None };
        state.read(&home);
        Self { home, access, state: Arc::new(state.into()) }
    }

    /// The last config that had no mistake. If there has been none, a stand-in that lets one cycle run at a time.
    pub fn get(&self) -> Arc<Config> {
        self.state().good.clone().unwrap_or_else(|| {
            let mut stand_in = Config::default();
            stand_in.cycles.max_running = NonZeroUsize::MIN;
            Arc::new(stand_in)
        })
    }

    pub fn has_loaded(&self) -> bool {
        self.state().good.is_some()
    }

    /// What is wrong with the file as it is now.
    pub fn mistake(&self) -> Option<Error> {
        self.state().mistake.clone()
    }

    /// With connections of its own.
    pub fn open(&self) -> Result<App> {
        App::with_config(self.home.clone(), &self.access, self.get())
    }

    /// For starting a cycle, whose runner will read the file as it is now.
    pub fn open_unless_broken(&self) -> Result<App> {
        self.mistake().map_or_else(|| self.open(), Err)
    }

    /// Opens `app` again if the config has changed since it was opened, and says whether it had.
    pub fn update(&self, app: &mut App) -> Result<bool> {
        let is_stale = self.state().good.as_ref().is_some_and(|good| !Arc::ptr_eq(good, &app.config));
        if is_stale {
            *app = self.open()?;
        }
        Ok(is_stale)
    }

    /// The same, for a loop that opens its app when it first can.
    pub fn keep_open<'a>(&self, opened: &'a mut Option<App>) -> Result<&'a App> {
        let app = match opened {
            Some(app) => app,
            none => none.insert(self.open()?),
        };
        self.update(app)?;
        Ok(app)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let version = FileVersion::of(&self.home.config_file);
        let is_being_saved =
            version.is_some_and(|file| file.bytes == 0 && now().since(file.saved) < SAVING_TIME);
        if version != state.read && !is_being_saved {
            state.read(&self.home);
        }
        state
    }
}

impl State {
    fn read(&mut self, home: &Home) {
        self.read = FileVersion::of(&home.config_file);
        match Config::load(&home.config_file) {
            Ok(config) => {
                if self.mistake.take().is_some() {
                    tracing::info!("the config is mended");
                }
                self.good = Some(Arc::new(config));
            }
            Err(error) => {
                if self.mistake.as_ref() != Some(&error) {
                    tracing::warn!(
                        "no cycle starts and no schedule fires until the config is mended: {error}"
                    );
                }
                self.mistake = Some(error);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn it_follows_edits_and_keeps_the_last_good_config_through_a_mistake_and_a_save() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path());
        fs::write(&home.config_file, "[cycle]").unwrap();
        let live = LiveConfig::load(home.clone(), Access::default());
        let after = |text: &str| {
            fs::write(&home.config_file, text).unwrap();
            (live.get().cycles.max_running.get(), live.mistake().is_some())
        };
        assert_eq!((after("[cycle]"), live.has_loaded()), ((1, true), false));
        assert_eq!(after("[cycles]\nmax_running = 3"), (3, false));
        assert_eq!(after("[cycles]\nmax_runing = 4\n\n"), (3, true));
        assert_eq!(after("[cycles]\nmax_running = 50000"), (50000, false));

        let mut app = live.open().unwrap();
        assert!(!live.update(&mut app).unwrap());
        after("[cycles]\nmax_running = 6");
        assert!(live.update(&mut app).unwrap());
        assert_eq!(app.cycles.max_running.get(), 6);
    }
}
