//! `spine mcp`.

use std::{env, path::PathBuf};

use spine_app::{
    App, Home,
    capability::{self, Capability},
};
use spine_core::Result;

use crate::cli::{input::person, open::open};

/// `home` is given by a runner, for its agent.
pub fn mcp(home: Option<&[PathBuf]>) -> Result<()> {
    let token = env::var(capability::VARIABLE).ok();
    let app = match home {
        Some([config_file, data, cache]) => {
            let home = Home { config_file: config_file.clone(), data: data.clone(), cache: cache.clone() };
            let access = Capability::access(&home, token.as_deref().unwrap_or_default());
            let mut app = App::open(home, &access)?;
            app.may_start_dispatcher = false;
            app
        }
        _ => open()?,
    };
    spine_mcp::serve(app, token.as_deref(), &person())
}
