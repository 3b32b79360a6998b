//! `spine token`.

use serde_json::json;
use spine_core::{Result, text::one_line};
use spine_runner::Host;
use spine_web::tokens;

use super::args::{NewToken, TokenArgs, TokenCommand};
use crate::{
    commands::person,
    output,
    view::{local, table},
};

pub fn token(host: &Host, args: TokenArgs, json: bool) -> Result<()> {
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
                None => tokens::free_name(&host.timeline, scope.as_str())?,
            };
            let token = tokens::issue(&host.timeline, &name, scope, &person())?;
            if json {
                return output::json(&json!({"name": name, "scope": scope, "token": token}));
            }
            output::aside(&format!("Made `{name}`, with the scope {scope}. It is shown only this once."));
            output::line(&token)
        }
        TokenCommand::List if json => output::json(&tokens::list(&host.timeline)?),
        TokenCommand::List => {
            let rows = tokens::list(&host.timeline)?.into_iter().map(|token| {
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
            tokens::revoke(&host.timeline, &name, &person())?;
            if json {
                output::json(&json!({"revoked": name}))
            } else {
                output::line(&format!("Revoked `{name}`."))
            }
        }
    }
}
