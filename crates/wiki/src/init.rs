//! Making a new wiki.

use std::{fs, path::Path};

use spine_core::{Context, Error, Result};

use crate::{
    Domain, Item, Outcome, Register, Wiki, publish,
    settings::{self, Settings},
    starter,
};

impl Wiki {
    /// Makes what is missing, and changes nothing that exists. Gives the files that it made.
    pub fn init(root: &Path, domain: Option<Domain>) -> Result<(Self, Vec<String>)> {
        fs::create_dir_all(root).context(format_args!("cannot create {}", root.display()))?;
        let known = Settings::read(root)?.map(|settings| settings.domain);
        if let Some(known) = known.as_ref().filter(|known| domain.as_ref().is_some_and(|new| new != *known)) {
            return Err(Error::new(format!(
                "{} already holds a wiki, for the domain {known}",
                root.display()
            ))
            .hint("Its pages link to that domain. Use another folder, or leave --domain out."));
        }
        let (mut made, file) = (Vec::new(), root.join(settings::FILE));
        if !file.exists() {
            publish::write(
                &file,
                settings::template(&known.or(domain).unwrap_or_default()).as_bytes(),
                None,
            )?;
            made.push(settings::FILE.to_owned());
        }
        let wiki = Self::open(root)?;
        for register in Register::ALL {
            let (page, fallback) = (starter::fallback(&wiki, register), Item::fallback());
            let published = wiki.add(register, &fallback, page.as_bytes())?;
            if published.outcome == Outcome::Created {
                made.push(published.file);
            }
        }
        Ok((wiki, made))
    }
}
