//! `config.toml`.

use std::{fs, io, path::Path};

use anyhow::Context;

use crate::rules::guard::GuardMode;

#[derive(Debug, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub guard: GuardMode,
}

impl Config {
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let parse = || match fs::read_to_string(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            text => anyhow::Ok(toml::from_str(&text?)?),
        };
        parse().with_context(|| path.display().to_string())
    }
}
