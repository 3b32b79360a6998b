//! `spine run`, `continue` and `retry`.

use std::{
    env,
    fs::File,
    io::{self, IsTerminal, Read},
    sync::{
        atomic::AtomicBool,
        mpsc::{self, RecvTimeoutError},
    },
    thread,
};

use spine_core::{Approvals, Context, Error, Receipt, Request, Result, Status, text::decode};
use spine_runner::{Host, MAX_PROMPT_BYTES, Task};

use crate::{
    Verdict,
    args::{ContinueArgs, CycleOptions, RetryArgs, RunArgs},
    config::Config,
    output,
    routine::settings::check_destination,
    signals::{ignore_suspend, interrupt_flag},
    view::{self, ask::Keyboard, live::Live},
};

pub fn run(host: &Host, args: RunArgs, json: bool) -> Result<Verdict> {
    let said = prompt(args.prompt.as_deref(), args.file.as_deref())?;
    start(host, said, args.options, json, |request| host.resolve(request, &person()))
}

pub fn go_on(host: &Host, args: ContinueArgs, json: bool) -> Result<Verdict> {
    let (id, said) = (host.find(&args.id)?, prompt(Some(&args.text), None)?);
    start(host, said, args.options, json, |changes| host.continuation(id, changes, &person()))
}

pub fn retry(host: &Host, args: RetryArgs, json: bool) -> Result<Verdict> {
    let id = host.find(&args.id)?;
    start(host, (String::new(), false), args.options, json, |changes| host.retry(id, changes, &person()))
}

fn start(
    host: &Host,
    (prompt, used_stdin): (String, bool),
    options: CycleOptions,
    json: bool,
    resolve: impl FnOnce(Request) -> Result<Task>,
) -> Result<Verdict> {
    options.notify.iter().try_for_each(|to| check_destination(&Config::load(&host.home.config_file)?, to))?;
    let keyboard = Keyboard::open(!used_stdin);
    let mut task = resolve(Request {
        prompt,
        agent: options.agent,
        cwd: options.cwd,
        model: options.model,
        effort: options.effort,
        sandbox: options.sandbox,
        approvals: options.approvals,
        attended: !options.detach && keyboard.is_attended(),
        network: options.network.then_some(true),
        add_dirs: Some(options.add_dirs).filter(|dirs| !dirs.is_empty()),
        checks: options.checks,
        trust_checks: options.trust_checks,
        fix: options.fix,
        timeout: options.timeout,
        idle_timeout: options.idle_timeout,
        budget_usd: options.budget,
        params: options.params,
        commit: options.commit,
        worktree: options.worktree,
        on_finish: options.on_finish,
        on: options.on,
        after: Vec::new(),
        from: None,
    })?;
    task.notify = options.notify;
    if options.detach {
        let id = task.id;
        host.dispatch(task)?.detach()?;
        return print_receipt(&host.full_receipt(id)?, json).map(|()| Verdict::Good);
    }
    report(&run_here(host, task, Some(keyboard), options.quiet, &*interrupt_flag()?)?, json)
}

/// Runs a cycle in this process, and shows it live.
pub fn run_here(
    host: &Host,
    task: Task,
    keyboard: Option<Keyboard>,
    quiet: bool,
    interrupted: &AtomicBool,
) -> Result<Receipt> {
    let asker = keyboard
        .filter(|_| task.queued.spec.settings.approvals == Approvals::Ask)
        .map(|keyboard| (keyboard, person()));
    ignore_suspend()?;
    let cycle = host.dispatch(task)?;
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
    host.full_receipt(id)
}

/// Prints a finished cycle's receipt, and gives the verdict that goes with it.
pub fn report(receipt: &Receipt, json: bool) -> Result<Verdict> {
    print_receipt(receipt, json)?;
    Ok(Verdict::good_if(!matches!(receipt.status, Status::Failed | Status::Cancelled)))
}

pub fn print_receipt(receipt: &Receipt, json: bool) -> Result<()> {
    if json { output::json(receipt) } else { output::line(&view::receipt::render(receipt)) }
}

/// Who is at this terminal.
pub fn person() -> String {
    let name =
        ["USER", "LOGNAME"].into_iter().find_map(|name| env::var(name).ok().filter(|name| !name.is_empty()));
    name.unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()))
}

/// The task, and whether it came from standard input.
fn prompt(given: Option<&str>, file: Option<&std::path::Path>) -> Result<(String, bool)> {
    match (given, file) {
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
    decode(&bytes).map_err(|error| error.about(format_args!("cannot read {name}")))
}
