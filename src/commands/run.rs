//! `spine run`.

use std::{
    env,
    fs::File,
    io::{self, IsTerminal, Read},
    sync::{
        Arc,
        atomic::AtomicBool,
        mpsc::{self, RecvTimeoutError},
    },
    thread,
};

use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM},
    flag,
};
use spine_core::{Approvals, Context, CycleSpec, Error, Receipt, Result, Status, text::decode};
use spine_runner::{Host, MAX_PROMPT_BYTES, Request};

use crate::{
    Verdict,
    args::RunArgs,
    output,
    view::{self, ask::Keyboard, live::Live},
};

pub fn run(host: &Host, args: RunArgs, json: bool) -> Result<Verdict> {
    let (prompt, used_stdin) = prompt(&args)?;
    let keyboard = Keyboard::open(!used_stdin);
    let spec = host.resolve(Request {
        prompt,
        agent: args.agent,
        cwd: args.cwd,
        model: args.model,
        effort: args.effort,
        sandbox: args.sandbox,
        approvals: args.approvals.or(keyboard.is_attended().then_some(Approvals::Ask)),
        network: args.network,
        add_dirs: args.add_dirs,
        checks: args.checks,
        trust_checks: args.trust_checks,
        fix: args.fix.unwrap_or(0),
        timeout: args.timeout,
        idle_timeout: args.idle_timeout,
        budget_usd: args.budget,
        params: args.params,
        commit: args.commit,
    })?;
    let receipt = run_here(host, spec, Some(keyboard), args.quiet, &*interrupt_flag()?)?;
    print_receipt(&receipt, json)?;
    Ok(Verdict::good_if(receipt.status == Status::Completed))
}

/// Runs a cycle in this process, and shows it live.
pub fn run_here(
    host: &Host,
    spec: CycleSpec,
    keyboard: Option<Keyboard>,
    quiet: bool,
    interrupted: &AtomicBool,
) -> Result<Receipt> {
    let asker =
        keyboard.filter(|_| spec.settings.approvals == Approvals::Ask).map(|keyboard| (keyboard, person()));
    let cycle = host.dispatch(spec, &person())?;
    let (id, (running, ended)) = (cycle.id(), mpsc::channel::<()>());
    thread::scope(|scope| {
        scope.spawn(move || {
            let pause = |time| ended.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
            if let Err(error) = Live::new(host, id, quiet, asker).and_then(|live| live.watch(pause)) {
                output::warning(&format!("the live view ended, and the cycle goes on: {error}"));
            }
        });
        let _running = running;
        cycle.run(interrupted)
    })?;
    host.receipt(id)
}

pub fn print_receipt(receipt: &Receipt, json: bool) -> Result<()> {
    if json { output::json(receipt) } else { output::line(&view::receipt::render(receipt)) }
}

/// Set by Ctrl-C and its kin. A second Ctrl-C exits at once, and the keeper still stops the agent.
pub fn interrupt_flag() -> Result<Arc<AtomicBool>> {
    let interrupted = Arc::<AtomicBool>::default();
    let register = || {
        flag::register_conditional_shutdown(SIGINT, 130, Arc::clone(&interrupted))?;
        let signals =
            [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|signal| *signal != SIGHUP || !under_nohup());
        signals.map(|signal| flag::register(signal, Arc::clone(&interrupted))).collect::<io::Result<Vec<_>>>()
    };
    register().context("cannot listen for Ctrl-C")?;
    Ok(interrupted)
}

/// Whether hang-ups were already being ignored, which a handler would undo.
fn under_nohup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored =
        status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.is_some_and(|mask| mask & 1 == 1)
}

/// Who is at this terminal.
pub fn person() -> String {
    let name =
        ["USER", "LOGNAME"].into_iter().find_map(|name| env::var(name).ok().filter(|name| !name.is_empty()));
    name.unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()))
}

/// The task, and whether it came from standard input.
fn prompt(args: &RunArgs) -> Result<(String, bool)> {
    match (args.prompt.as_deref(), &args.file) {
        (_, Some(path)) if path.as_os_str() != "-" => {
            let name = path.display().to_string();
            Ok((read_text(File::open(path).context(format_args!("cannot read {name}"))?, &name)?, false))
        }
        (Some(prompt), _) if prompt != "-" => Ok((prompt.to_owned(), false)),
        (None, None) if io::stdin().is_terminal() => Ok((String::new(), false)),
        _ => Ok((read_text(io::stdin(), "standard input")?, true)),
    }
}

pub fn read_text(source: impl Read, name: &str) -> Result<String> {
    let mut bytes = Vec::new();
    source
        .take(MAX_PROMPT_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .context(format_args!("cannot read {name}"))?;
    if bytes.len() > MAX_PROMPT_BYTES {
        return Err(Error::new(format!("{name} is over the limit of 1 MiB"))
            .hint("Leave the material in a file, and tell the agent to read it."));
    }
    decode(&bytes)
        .map_err(|error| Error { message: format!("cannot read {name}: {}", error.message), ..error })
}
