//! The arguments of `spine wiki`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use spine_core::{Sandbox, Usd, time::Limit};
use spine_wiki::{Accent, Domain, Entity, Replace, check::Deployment};

use crate::cli::input::parse;

#[derive(Args)]
pub struct WikiArgs {
    /// The wiki's folder [default: the one that you are in, or else `root` under [wiki] in the config]
    #[arg(long, global = true, value_name = "DIR")]
    pub root: Option<PathBuf>,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Make the ten folders, their fallback pages, and registers.toml
    Init {
        /// What follows each register's digit [default: foo]
        #[arg(long, value_parser = parse::<Domain>)]
        domain: Option<Domain>,
    },
    /// Write a starter page in each register where an entity has none
    New {
        #[arg(value_parser = parse::<Entity>)]
        entity: Entity,
        /// A CSS colour
        #[arg(long, value_name = "COLOUR", value_parser = parse::<Accent>)]
        accent: Option<Accent>,
    },
    /// Publish a page or an asset
    Put {
        #[command(flatten)]
        place: Place,
        /// The file, or `-` to read standard input
        file: PathBuf,
        #[command(flatten)]
        force: Force,
    },
    /// List the earlier versions of a page or an asset
    History(Place),
    /// Bring back an earlier version
    Restore {
        #[command(flatten)]
        place: Place,
        /// Its number [default: the last]
        version: Option<u64>,
    },
    /// Show which entities have which pages
    List,
    /// Find dead links, colliding names and missing pages
    Check(CheckArgs),
    /// Serve the wiki, and preview it on loopback
    Serve {
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7421")]
        listen: String,
    },
    /// Print nginx's `server` blocks
    Nginx(NginxArgs),
    /// Have an agent write an entity's ten pages, and publish them if they pass the check
    Commission(Box<CommissionArgs>),
    /// Publish a commission's draft after mending it, if it passes the check
    Publish {
        #[arg(value_parser = parse::<Entity>)]
        entity: Entity,
        /// The folder that holds it
        draft: PathBuf,
        #[command(flatten)]
        force: Force,
    },
}

#[derive(Args)]
pub struct Place {
    /// A digit, a host such as 3.foo, or a register's name
    pub register: String,
    /// The entity, or an asset's path such as img/logo.png
    #[arg(value_name = "ENTITY")]
    pub name: String,
    /// Take the name as an asset's path, whatever it ends in
    #[arg(long)]
    pub asset: bool,
}

#[derive(Args, Clone, Copy)]
pub struct Force {
    /// Replace what somebody has written; the old version is kept
    #[arg(long, short, alias = "replace", alias = "overwrite")]
    force: bool,
}

impl From<Force> for Replace {
    fn from(Force { force }: Force) -> Self {
        if force { Self::Asked } else { Self::Never }
    }
}

#[derive(Args)]
pub struct CheckArgs {
    /// Only these entities' pages
    #[arg(value_name = "ENTITY", value_parser = parse::<Entity>)]
    pub entities: Vec<Entity>,
    /// Also check a deployment: one server's address, or with no value the ten hosts over HTTPS
    #[arg(long, value_name = "URL", value_parser = parse::<Deployment>)]
    pub url: Option<Option<Deployment>>,
    /// Count starters and empty pages as problems
    #[arg(long)]
    pub finished: bool,
    /// Take the entities' pages from this folder, as if they were published
    #[arg(long, value_name = "DIR", requires = "entities", conflicts_with = "url")]
    pub draft: Option<PathBuf>,
}

#[derive(Args)]
pub struct NginxArgs {
    /// An address or port; it can be repeated [default: 80, or 443 with TLS]
    #[arg(long, value_name = "ADDR")]
    pub listen: Vec<String>,
    /// Use HTTPS, with the certificate that certbot keeps for the first host
    #[arg(long)]
    pub tls: bool,
    /// Use HTTPS, with this certificate for all ten hosts
    #[arg(long, value_name = "FILE", requires = "tls_key", alias = "cert")]
    pub tls_cert: Option<PathBuf>,
    /// That certificate's key
    #[arg(long, value_name = "FILE", requires = "tls_cert", alias = "key")]
    pub tls_key: Option<PathBuf>,
    /// With TLS, send plain HTTP at this address on to HTTPS [default: 80, unless --listen is given]
    #[arg(long, value_name = "ADDR")]
    pub redirect_from: Vec<String>,
}

#[derive(Args)]
pub struct CommissionArgs {
    #[arg(value_parser = parse::<Entity>)]
    pub entity: Entity,
    /// Material to draw on; it can be repeated
    #[arg(long = "source", value_name = "FILE_OR_URL")]
    pub sources: Vec<String>,
    /// A CSS colour
    #[arg(long, value_name = "COLOUR", value_parser = parse::<Accent>)]
    pub accent: Option<Accent>,
    #[command(flatten)]
    pub force: Force,
    /// The agent, by its name in the config [default: codex]
    #[arg(long, short, value_name = "NAME")]
    pub agent: Option<String>,
    /// The model [default: the agent's own]
    #[arg(long, short)]
    pub model: Option<String>,
    /// The reasoning effort, in the agent's words
    #[arg(long)]
    pub effort: Option<String>,
    /// Hand the check's problems back to the agent, up to N times
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub fix: u32,
    /// workspace-write or danger-full-access
    #[arg(long, value_name = "LEVEL", default_value = "workspace-write", value_parser = parse::<Sandbox>)]
    pub sandbox: Sandbox,
    /// Let the agent's commands use the network
    #[arg(long)]
    pub network: bool,
    /// Stop after this long [default: 30m]
    #[arg(long, value_name = "TIME", value_parser = parse::<Limit>)]
    pub timeout: Option<Limit>,
    /// Stop once the cycle has cost more than this, at list prices
    #[arg(long, value_name = "USD", value_parser = parse::<Usd>)]
    pub budget: Option<Usd>,
    /// Print only the receipt
    #[arg(long, short)]
    pub quiet: bool,
}
