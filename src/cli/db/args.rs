//! Its command line.

use clap::{Args, Subcommand};

#[derive(Subcommand)]
pub enum Command {
    /// Set up the PostgreSQL timeline that SPINE_DATABASE_URL names, and say where its blobs go
    Init {
        /// s3://BUCKET/PREFIX?region=…&endpoint=…, or a folder that every machine mounts [default: the database]
        #[arg(long, value_name = "PLACE")]
        blobs: Option<String>,
    },
    /// Let workers of this version use its features on a PostgreSQL timeline; older workers go on
    Upgrade,
    /// Give workers database roles that can only read, and record their own cycles
    #[command(subcommand)]
    Role(RoleCommand),
    /// Save the timeline and its blobs while it is in use; later backups add only what is new
    Backup {
        /// A folder, or s3://BUCKET/PREFIX
        place: String,
    },
    /// Fill an empty timeline from a backup
    Restore {
        /// The folder or bucket that `backup` was given
        place: String,
        #[command(flatten)]
        which: Which,
    },
    /// Check that every event can be read, and that every blob is there and matches its hash
    Verify {
        /// Check the backup in this folder or bucket instead
        place: Option<String>,
        #[command(flatten)]
        which: Which,
    },
    /// Copy every event and blob to another timeline; run it again to go on, or to add what is new
    Copy {
        /// A postgres:// URL, `-` to read one from standard input, or another Spine's folder
        target: String,
    },
    /// Show which old tool calls, spans, heartbeats and unused blobs can go; --yes removes them
    Prune {
        /// An age such as 30d, or a day such as 2026-01-24
        #[arg(long, value_name = "TIME", default_value = "90d")]
        before: String,
        /// Remove them
        #[arg(long)]
        yes: bool,
    },
    /// Work out this machine's ledger and indexes again
    Reindex,
}

#[derive(Args)]
pub struct Which {
    /// The latest backup whose name starts with this, such as 2026-01-24 [default: the latest]
    #[arg(long, value_name = "NAME", requires = "place")]
    pub at: Option<String>,
}

#[derive(Subcommand)]
pub enum RoleCommand {
    /// Make a host's role and print its URL, once; for a host that has one, replace its password and labels
    Add {
        host: String,
        /// Let it take the cycles that are sent to this label
        #[arg(long = "label", value_name = "LABEL")]
        labels: Vec<String>,
    },
    /// List the roles
    List,
    /// Shut a host out at once; what it recorded stays
    Remove { host: String },
}
