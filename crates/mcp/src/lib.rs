//! `spine mcp`: Spine's cycles as tools, over standard input and output.

mod arguments;

use std::{sync::Arc, time::Duration};

use rmcp::{
    ServerHandler, ServiceExt,
    handler::server::wrapper::Parameters,
    model::{CallToolResult, ContentBlock, Implementation, ServerCapabilities, ServerConfig},
    tool, tool_handler, tool_router,
};
use serde_json::json;
use spine_app::{
    App, Order, Submission, answer_question, ask_for_child, capability::Capability, steer, wait,
};
use spine_core::{Context, CycleId, Error, Result, text::listed};
use spine_cycles::family;

/// A model reads a diff, so it is cut well short of what Spine keeps.
const MAX_DIFF_BYTES: usize = 60_000;
const MAX_WAIT: Duration = Duration::from_secs(1800);

struct Caller {
    app: App,
    /// Set for an agent that Spine runs. Without one, the caller is the user.
    capability: Option<Capability>,
    by: String,
}

impl Caller {
    fn find(&self, text: &str) -> Result<CycleId> {
        let id = self.app.find(text)?;
        if let Some(capability) = &self.capability {
            capability.check_reach(&self.app.home, &self.app.timeline, id)?;
        }
        Ok(id)
    }

    fn receipt(&self, id: CycleId) -> Result<String> {
        Ok(self.app.full_receipt(id)?.brief_json())
    }

    fn wait(&self, id: CycleId, seconds: Option<u64>) -> Result<String> {
        // The runner gives its agents an hour per call. Other clients often give up after a minute.
        let usual = if self.capability.is_some() { MAX_WAIT } else { Duration::from_secs(50) };
        wait::for_cycle(&self.app, id, seconds.map_or(usual, Duration::from_secs).min(MAX_WAIT))?;
        self.receipt(id)
    }
}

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
            if wait { caller.wait(id, None) } else { caller.receipt(id) }
        })
        .await
    }

    #[tool(
        description = "Wait for a cycle to finish, and return its receipt. If its status is still queued, running or waiting, call again.",
        annotations(read_only_hint = true)
    )]
    async fn wait(&self, Parameters(wait): Parameters<arguments::Wait>) -> CallToolResult {
        self.answer(move |caller| caller.wait(caller.find(&wait.id)?, wait.timeout_seconds)).await
    }

    #[tool(
        description = "A cycle's receipt: status, checks, changed files and cost. Trust `verified` and `evidence`, not `answer`.",
        annotations(read_only_hint = true)
    )]
    async fn receipt(&self, Parameters(cycle): Parameters<arguments::Cycle>) -> CallToolResult {
        self.answer(move |caller| caller.receipt(caller.find(&cycle.id)?)).await
    }

    #[tool(description = "What a cycle changed, as a patch.", annotations(read_only_hint = true))]
    async fn diff(&self, Parameters(cycle): Parameters<arguments::Diff>) -> CallToolResult {
        self.answer(move |caller| {
            let id = caller.find(&cycle.id)?;
            let changed = if cycle.guarded {
                Some(spine_cycles::guarded_changes(&caller.app.timeline, id)?)
            } else if cycle.branch {
                Some(caller.app.branch_changes(id)?)
            } else {
                spine_cycles::changes(&caller.app.timeline, id)?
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
            caller.receipt(id)
        })
        .await
    }

    #[tool(description = "Stop a cycle and its children. What they changed stays.")]
    async fn cancel(&self, Parameters(cycle): Parameters<arguments::Cycle>) -> CallToolResult {
        self.answer(move |caller| {
            let id = caller.find(&cycle.id)?;
            caller.app.cancel(id, &caller.by)?;
            caller.wait(id, Some(20))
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
