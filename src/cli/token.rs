//! `spine token`.

use clap::{Args, Subcommand};
use serde_json::json;
use spine_app::App;
use spine_core::{Result, kinds::Scope, text::one_line};
use spine_web::tokens;

use crate::{
    cli::input::{parse, person},
    render::{output, style::local, table},
};

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct TokenArgs {
    #[command(subcommand)]
    pub command: Option<TokenCommand>,
    #[command(flatten)]
    pub new: NewToken,
}

#[derive(Subcommand)]
pub enum TokenCommand {
    /// Make a token and print it, once; `spine token` alone does the same
    New(NewToken),
    /// List the tokens' names and scopes
    List,
    /// Make a token stop working, at once
    Revoke { name: String },
}

#[derive(Args)]
pub struct NewToken {
    /// Who will use it; what they send is recorded under this name
    pub name: Option<String>,
    /// ingest, read, dispatch, merge or owner
    #[arg(long, default_value = "ingest", value_parser = parse::<Scope>)]
    pub scope: Scope,
}

pub fn token(app: &App, args: TokenArgs, json: bool) -> Result<()> {
    let meant =
        args.new.name.as_deref().and_then(|name| spine_core::text::nearest(name, ["list", "new", "revoke"]));
    if let Some(meant) = meant.filter(|_| args.command.is_none()) {
        return Err(spine_core::Error::new(format!("did you mean `spine token {meant}`?"))
            .hint("`spine token new NAME` makes a token of any name."));
    }
    match args.command.unwrap_or(TokenCommand::New(args.new)) {
        TokenCommand::New(NewToken { name, scope }) => {
            let name = match name {
                Some(name) => name,
                None => tokens::free_name(&app.timeline, scope.as_str())?,
            };
            let token = tokens::issue(&app.timeline, &name, scope, &person())?;
            if json {
                return output::json(&json!({"name": name, "scope": scope, "token": token}));
            }
            output::aside(&format!("Made `{name}`, with the scope {scope}. It is shown only this once."));
            output::line(&token)
        }
        TokenCommand::List if json => output::json(&tokens::list(&app.timeline)?),
        TokenCommand::List => {
            let rows = tokens::list(&app.timeline)?.into_iter().map(|token| {
                let made = local(token.issued_at, "%Y-%m-%d %H:%M");
                vec![
                    one_line(&token.bearer.name, 64),
                    token.bearer.scope.to_string(),
                    made,
                    one_line(&token.issued_by, 40),
                ]
            });
            table::print(&["NAME", "SCOPE", "MADE", "BY"], rows.collect())
        }
        TokenCommand::Revoke { name } => {
            tokens::revoke(&app.timeline, &name, &person())?;
            if json {
                output::json(&json!({"revoked": name}))
            } else {
                output::line(&format!("Revoked `{name}`."))
            }
        }
    }
}
