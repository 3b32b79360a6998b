//! `spine mcp`: Spine's cycles as tools, over standard input and output.

mod arguments;
mod caller;

use std::sync::Arc;

use rmcp::{
    ServerHandler, ServiceExt,
    handler::server::wrapper::Parameters,
    model::{CallToolResult, ContentBlock, Implementation, ServerCapabilities, ServerConfig},
    tool, tool_handler, tool_router,
};
use serde_json::json;
use spine_app::{
    App, Order, Subject, Submission, answer_question, ask_for_child, capability::Capability, steer,
};
use spine_core::{Context, Error, Result, text::listed};
use spine_cycles::family;

use crate::caller::Caller;

/// A model reads a diff, so it is cut well short of what Spine keeps.
const MAX_DIFF_BYTES: usize = 60_000;

#[derive(Clone)]
struct Server(Arc<Caller>);

#[tool_router]
impl Server {
    /// An error is an answer for the model, not a fault of the protocol.
    async fn answer(&self, work: impl FnOnce(&Caller) -> Result<String> + Send + 'static) -> CallToolResult {
        let caller = Arc::clone(&self.0);
        match tokio::task::spawn_blocking(move || work(&caller))
            .await
            .unwrap_or_else(|_| Err(Error::new("the tool crashed")))
        {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(error.to_string())]),
        }
    }

    #[tool(description = "Give a task to another coding agent. Returns the cycle's receipt as it stands.")]
    async fn dispatch(&self, Parameters(task): Parameters<arguments::Dispatch>) -> CallToolResult {
        self.answer(move |caller| {
            let arguments::Task { mut request, wait, continue_me } = task.0;
            let id = match &caller.capability {
                Some(capability) => {
                    // Another's cycles are out of its reach, to wait for as to read.
                    for earlier in &mut request.after {
                        *earlier = caller.find(earlier)?.to_string();
                    }
                    ask_for_child(&caller.app, capability, request, continue_me)?
                }
                None if continue_me => {
                    return Err(
                        Error::new("only an agent that Spine runs can be continued").hint("Use `wait`.")
                    );
                }
                None => caller.app.submit(Submission::new(Order::Run(request), &caller.by))?.id,
            };
            if wait { caller.wait(Subject::Cycle(id), None) } else { caller.receipt(Subject::Cycle(id)) }
        })
        .await
    }

    #[tool(
        description = "Wait for a cycle to finish, and return its receipt. If its status is still queued, running or waiting, call again.",
        annotations(read_only_hint = true)
    )]
    async fn wait(&self, Parameters(wait): Parameters<arguments::Wait>) -> CallToolResult {
        self.answer(move |caller| caller.wait(caller.subject(&wait.id)?, wait.timeout_seconds)).await
    }

    #[tool(
        description = "A cycle's receipt: status, checks, changed files and cost. Trust `verified` and `evidence`, not `answer`.",
        annotations(read_only_hint = true)
    )]
    async fn receipt(&self, Parameters(cycle): Parameters<arguments::Cycle>) -> CallToolResult {
        self.answer(move |caller| caller.receipt(caller.subject(&cycle.id)?)).await
    }

    #[tool(description = "What a cycle changed, as a patch.", annotations(read_only_hint = true))]
    async fn diff(&self, Parameters(cycle): Parameters<arguments::Diff>) -> CallToolResult {
        self.answer(move |caller| {
            let changed = match caller.subject(&cycle.id)? {
                Subject::Job(id) => Some(caller.app.job_changes(&caller.app.job(id)?, cycle.guarded)?),
                Subject::Cycle(id) if cycle.guarded => {
                    Some(spine_cycles::guarded_changes(&caller.app.timeline, id)?)
                }
                Subject::Cycle(id) if cycle.branch => Some(caller.app.branch_changes(id)?),
                Subject::Cycle(id) => spine_cycles::changes(&caller.app.timeline, id)?,
            };
            let changed =
                changed.ok_or_else(|| Error::new("its changes are listed once its agent has stopped"))?;
            let shown = &changed.patch[..changed.patch.floor_char_boundary(MAX_DIFF_BYTES)];
            let cut =
                if shown.len() < changed.patch.len() { "\n[cut; read the files for the rest]" } else { "" };
            Ok(format!("{}\n{shown}{cut}", changed.changes.summary()))
        })
        .await
    }

    #[tool(description = "Say something to the agent of a running cycle.")]
    async fn steer(&self, Parameters(said): Parameters<arguments::Steer>) -> CallToolResult {
        self.answer(move |caller| {
            steer(&caller.app, caller.find(&said.id)?, &said.text, None, &caller.by)
                .map(|()| "sent".to_owned())
        })
        .await
    }

    #[tool(name = "answer", description = "Answer a question in the receipt of a waiting cycle.")]
    async fn answer_question(&self, Parameters(said): Parameters<arguments::Answer>) -> CallToolResult {
        self.answer(move |caller| {
            let id = caller.find(&said.id)?;
            answer_question(&caller.app, id, said.question, &said.text, &caller.by)?;
            caller.receipt(caller.subject(&said.id)?)
        })
        .await
    }

    #[tool(
        description = "Carry a spec to a branch: another agent builds it, checks prove it, and a reviewer may read it. Returns the job's receipt as it stands."
    )]
    async fn ship(&self, Parameters(ship): Parameters<arguments::Ship>) -> CallToolResult {
        self.answer(move |caller| caller.ship(ship)).await
    }

    #[tool(
        description = "Merge a ready job, or a cycle's worktree, once its checks pass on the branch's head. Only a status of `merged` means that it was."
    )]
    async fn merge(&self, Parameters(merge): Parameters<arguments::Merge>) -> CallToolResult {
        self.answer(move |caller| caller.merge(&merge.id, merge.fix)).await
    }

    #[tool(description = "Drop a job, or a cycle's worktree. Its work can be recovered for 30 days.")]
    async fn discard(&self, Parameters(named): Parameters<arguments::Cycle>) -> CallToolResult {
        self.answer(move |caller| {
            caller.wake_and_wait(caller.app.discard(caller.subject(&named.id)?, &caller.by)?, None)
        })
        .await
    }

    #[tool(
        name = "continue",
        description = "Ask the agent of a finished cycle, or of a job that has stopped, for more or for changes."
    )]
    async fn go_on(&self, Parameters(said): Parameters<arguments::Steer>) -> CallToolResult {
        self.answer(move |caller| caller.go_on(&said.id, said.text)).await
    }

    #[tool(
        description = "What waits for a decision: questions, work that is ready to merge, and failures.",
        annotations(read_only_hint = true)
    )]
    async fn inbox(&self) -> CallToolResult {
        self.answer(Caller::inbox).await
    }

    #[tool(description = "Stop a cycle and its children. What they changed stays.")]
    async fn cancel(&self, Parameters(cycle): Parameters<arguments::Cycle>) -> CallToolResult {
        self.answer(move |caller| match caller.subject(&cycle.id)? {
            Subject::Job(id) => {
                caller.app.cancel_job(id, &caller.by).and_then(|()| caller.wake_and_wait(id, Some(20)))
            }
            subject @ Subject::Cycle(id) => {
                caller.app.cancel(id, &caller.by).and_then(|()| caller.wait(subject, Some(20)))
            }
        })
        .await
    }

    #[tool(
        description = "Tokens and list-price dollars of a cycle and its children, and what is left of its budget.",
        annotations(read_only_hint = true)
    )]
    async fn cost(&self, Parameters(cost): Parameters<arguments::Cost>) -> CallToolResult {
        self.answer(move |caller| {
            let (app, own) = (&caller.app, caller.capability.as_ref().map(|capability| capability.cycle));
            if let Some(Subject::Job(id)) = cost.id.as_deref().map(|id| caller.subject(id)).transpose()? {
                return Ok(json!(app.job(id)?.spend).to_string());
            }
            let Some(id) = cost.id.map(|id| caller.find(&id)).transpose()?.or(own) else {
                let (zone, now) = (jiff::tz::TimeZone::system(), spine_timeline::now());
                let question =
                    spine_ledger::report::Question { by: Vec::new(), since: None, until: None, zone, now };
                return Ok(json!(app.ledger.report(&app.timeline, &question)?).to_string());
            };
            let mut answer = json!(family::tree_spend(&app.timeline, &app.ledger, id)?);
            answer["budget_left_usd"] =
                json!(family::budget_left(&app.timeline, &app.ledger, &app.record(id)?)?);
            Ok(answer.to_string())
        })
        .await
    }
}

#[tool_handler]
impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let app = &self.0.app;
        let holder = self
            .0
            .capability
            .as_ref()
            .and_then(|capability| app.agents.get(&app.record(capability.cycle).ok()?.queued.spec.agent));
        let agents: Vec<&String> =
            holder.map_or_else(|| app.agents.keys().collect(), |holder| holder.delegate.iter().collect());
        let agents = listed(agents.into_iter().map(String::as_str));
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("spine", env!("CARGO_PKG_VERSION")))
            .with_instructions(format!(
                "Dispatch tasks to other coding agents, and get a receipt for each. The agents are {agents}."
            ))
    }
}

/// Serves until the client closes the connection.
pub fn serve(app: App, capability: Option<&str>, user: &str) -> Result<()> {
    let capability =
        capability.map(|token| Capability::connect(&app.home, &app.timeline, token)).transpose()?;
    let by = capability
        .as_ref()
        .map_or_else(|| user.to_owned(), |capability| format!("the agent of {}", capability.cycle.short()));
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .context("cannot start the MCP server")?;
    let served = runtime.block_on(async {
        let service = Server(Arc::new(Caller { app, capability, by })).serve(rmcp::transport::stdio()).await;
        let hint = "`spine mcp` is for an agent to start, as a stdio server in its MCP settings.";
        service
            .map_err(|cause| Error::new(format!("no MCP client spoke: {cause}")).hint(hint))?
            .waiting()
            .await
            .ok();
        Ok(())
    });
    // A `wait` that nobody is listening to must not keep the process.
    runtime.shutdown_background();
    served
}
