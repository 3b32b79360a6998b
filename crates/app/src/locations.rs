//! Where the environment says that Spine's files and its database are.

use std::{env, path::PathBuf};

use etcetera::BaseStrategy;
use spine_core::{Error, Result};
use spine_runner::Home;
use spine_timeline::Access;

pub fn home() -> Result<Home> {
    let variable = |name: &str| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let home = match variable("SPINE_HOME") {
        Some(folder) => Home::at(&folder),
        None => {
            let usual = etcetera::choose_base_strategy().map_err(|_| {
                Error::new("there is no home folder to keep Spine's files in").hint("Set SPINE_HOME.")
            })?;
            let config_file = usual.config_dir().join("spine/config.toml");
            Home { config_file, data: usual.data_dir().join("spine"), cache: usual.cache_dir().join("spine") }
        }
    };
    Ok(Home { cache: variable("SPINE_CACHE_DIR").unwrap_or(home.cache), ..home })
}

pub fn database_access() -> Access {
    Access::from_variables(|name| env::var_os(name).map(|value| value.to_string_lossy().into_owned()))
}
