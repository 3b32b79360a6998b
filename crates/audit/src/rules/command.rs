//! A fix as the command of its cloud.

use spine_core::kinds::Cloud;

use crate::{
    fix::{Cli, Fix},
    gce::Gcloud,
    hetzner::Hcloud,
};

pub fn command(fix: Fix<'_>, cloud: Cloud) -> String {
    let cli: &dyn Cli = match cloud {
        Cloud::Gce => &Gcloud,
        Cloud::Hetzner => &Hcloud,
    };
    cli.command(fix).unwrap_or_else(|| "# No command does this.".to_owned())
}
