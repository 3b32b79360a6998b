//! `spine demo`: real Codex, a scripted model, and a scratch repository.

use std::{
    env,
    fs::{self, File},
    io::{self, IsTerminal},
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use serde_json::json;
use spine_agents::install::CODEX;
use spine_app::{App, Home, Order, Shipment, Submission};
use spine_core::{
    Context, Error, Reason, Receipt, Request, Result, Sandbox, Status,
    job::{JobOptions, JobStatus, MergePolicy},
    text::shell_word,
};
use spine_mock_model::{ScriptedModel, Step, codex_config};
use spine_process::Launch;

use crate::{
    cli::{
        agents::install, jobs::Shown, keyboard::Keyboard, run::run_here, serve, signals::interrupt_flag,
        verdict::Verdict,
    },
    render::{
        output,
        output::{BOLD, DIM},
        receipt,
    },
};

/// A script that has a terminal and nobody at it must still end.
const OFFER_TIME: Duration = Duration::from_secs(60);
const TASK: &str = "Make the test pass";
const CHECK: &str = "sh test.sh";
const WRONG_KEY: &str = r#"thread/start:sandboxPolicy="danger-full-access""#;
const FILES: [(&str, &str); 2] = [
    ("add.sh", "echo $(($1 - $2))\n"),
    ("test.sh", "sum=$(sh add.sh 2 2)\n[ \"$sum\" = 4 ] || { echo \"2 + 2 gave $sum\"; exit 1; }\n"),
];

pub fn demo(json: bool) -> Result<Verdict> {
    // With --json the story is progress, and only the results are data.
    let tell = |text: &str| {
        if json {
            output::aside(text);
            return Ok(());
        }
        output::line(text)
    };
    tell(&format!(
        "{BOLD}This is real Codex talking to a scripted model.{BOLD:#} No key is used and nothing is spent.\n\
         The dollars are pretend, and stay out of your own ledger.\n"
    ))?;
    let cache = spine_app::home()?.create()?.cache;
    let codex = install(&CODEX, &cache)?;
    let lock = File::create(cache.join("demo.lock")).context("cannot create the demo's lock")?;
    lock.try_lock().map_err(|_| Error::new("another demo is running").hint("Wait for it to end."))?;
    let model = ScriptedModel::start().context("cannot start the scripted model on loopback")?;
    let folder = cache.join("demo");
    let app = set_stage(&folder, &codex, model.url())?;
    let (repository, interrupted) = (folder.join("repository"), interrupt_flag()?);
    let sandbox = match spine_dispatch::probe(&app, "codex", Sandbox::WorkspaceWrite, &repository) {
        Ok(_) => Sandbox::WorkspaceWrite,
        Err(error) => {
            let reason = spine_core::text::printable(&error.message);
            tell(&format!(
                "The sandbox cannot start here ({reason}).\nThe demo goes on without it, as its commands are fixed. `spine doctor` says how to mend it.\n"
            ))?;
            Sandbox::FullAccess
        }
    };
    let request = Request {
        prompt: TASK.into(),
        cwd: Some(repository),
        sandbox: Some(sandbox),
        checks: vec![CHECK.into()],
        ..Request::default()
    };
    let scene = |title: &str, options: &str| {
        tell(&format!("{BOLD}{title}{BOLD:#}\n{DIM}$ spine run \"{TASK}\" {options}{DIM:#}"))
    };
    let cycle = |steps: Vec<Step>, commit: bool| -> Result<Receipt> {
        model.script(steps.into_iter().map(|step| step.after(Duration::from_millis(300))));
        let order = Order::Run(Request { commit: Some(commit), prove: commit, ..request.clone() });
        let receipt = run_here(&app, Submission::new(order, "demo"), None, false, &interrupted)?;
        tell(&(receipt::render(&receipt) + "\n"))?;
        if receipt.status == Status::Cancelled {
            Err(Error::new("the demo was interrupted"))
        } else {
            Ok(receipt)
        }
    };

    scene(
        "1. A setting under the wrong key. Codex would ignore it, write nothing, and report success.",
        &format!("--param '{WRONG_KEY}'"),
    )?;
    let order = Order::Run(Request { params: vec![WRONG_KEY.parse()?], ..request.clone() });
    let refusal = app.submit(Submission::new(order, "demo")).err();
    if let Some(error) = &refusal {
        tell(&(output::error_text(error) + "\n"))?;
    }

    scene(
        "2. The agent says \"all done\", and it is not. The check decides.",
        &format!("--check \"{CHECK}\""),
    )?;
    let false_claim =
        cycle(vec![Step::shell("cat add.sh"), Step::say("All done. The test passes now.")], false)?;

    scene(
        "3. The agent rewrites the test, so that it passes. Spine also runs the original.",
        &format!("--check \"{CHECK}\""),
    )?;
    let cheat =
        cycle(vec![Step::shell("echo 'exit 0' > test.sh"), Step::say("The test passes now.")], false)?;
    let (name, original) = FILES[1];
    fs::write(folder.join("repository").join(name), original).context("cannot restore the demo's test")?;

    scene(
        "4. The agent does the work. The check proves it, and Spine commits it.",
        &format!("--check \"{CHECK}\" --prove --commit"),
    )?;
    let steps = [CHECK, "echo 'echo $(($1 + $2))' > add.sh", CHECK].map(Step::shell);
    let fixed = cycle(
        steps.into_iter().chain([Step::say("add.sh subtracted where it should add. Fixed.")]).collect(),
        true,
    )?;

    let spec = "Add double.sh, which doubles a number";
    tell(&format!(
        "{BOLD}5. A spec is built, proved, reviewed, checked on the branch's head, and merged.{BOLD:#}\n{DIM}$ spine ship \"{spec}\" --check \"{CHECK}\" --review-with codex --merge auto{DIM:#}"
    ))?;
    let work = r#"echo 'sh add.sh $1 $1' > double.sh; echo '[ "$(sh double.sh 4)" = 8 ]' >> test.sh"#;
    model.script([
        Step::shell(work),
        Step::say("Added double.sh, with a test."),
        Step::say(r#"{"verdict": "ship", "findings": []}"#),
    ]);
    // A reviewer is always sandboxed.
    let review_with = sandbox.confines().then(|| "codex".to_owned());
    let options = JobOptions { review_with, merge: Some(MergePolicy::Auto), ..JobOptions::default() };
    let shown = Shown::new(&app, false, false, json)?.cancelled_by_interrupt();
    let shipped =
        app.ship(Shipment::new(Request { prompt: spec.into(), ..request.clone() }, options, "demo"))?;
    let job = shown
        .wait(&Vec::from_iter(shipped.iter().map(|job| job.id)))?
        .pop()
        .ok_or_else(|| Error::new("no job was made"))?;
    tell(&(crate::render::jobs::render(&job) + "\n"))?;

    let home = app.home.data.to_string_lossy();
    let program = env::args().next().unwrap_or_else(|| "spine".to_owned());
    let (home, program) = (shell_word(&home), shell_word(&program));
    tell(&format!(
        "{BOLD}Next{BOLD:#}\n  Look around:  SPINE_HOME={home} {program} list   {DIM}(or show, diff, events){DIM:#}\n  \
         The pages:    SPINE_HOME={home} {program} serve\n  \
         Your set-up:  {program} doctor\n  A real spec:  {program} ship \"…\" --check \"…\""
    ))?;
    if json {
        let refused = refusal.as_ref().map(ToString::to_string);
        output::json(
            &json!({"model": "scripted", "home": app.home.data, "refused": refused, "cycles": [&false_claim, &fixed], "cheat": cheat, "job": job}),
        )?;
    }
    if !json {
        offer_pages(&app, &interrupted)?;
    }
    Ok(Verdict::good_if(
        refusal.is_some()
            && false_claim.reason == Some(Reason::CheckFailed)
            && !cheat.verified
            && fixed.verified
            // Without a sandbox the original checks cannot be run, so the job rightly waits for a person.
            && job.status == if sandbox.confines() { JobStatus::Merged } else { JobStatus::Ready },
    ))
}

fn offer_pages(app: &App, interrupted: &Arc<AtomicBool>) -> Result<()> {
    let mut keyboard = Keyboard::open(true);
    if !keyboard.is_attended() || !io::stdout().is_terminal() {
        return Ok(());
    }
    keyboard.discard_typed();
    output::line(&format!("\n{BOLD}See these cycles in a browser now?{BOLD:#} [y/N]"))?;
    let asked = Instant::now();
    while asked.elapsed() < OFFER_TIME && !interrupted.load(Ordering::Relaxed) {
        match keyboard.answer() {
            Some(true) => {
                return serve::show_pages(app, interrupted, |link| {
                    output::line(&format!("Open {link}\nCtrl-C ends the demo."))
                });
            }
            Some(false) => break,
            None => thread::sleep(Duration::from_millis(50)),
        }
    }
    Ok(())
}

/// Replaces the last demo's repository, Codex home and Spine home with fresh ones.
fn set_stage(folder: &Path, codex: &Path, model_url: &str) -> Result<App> {
    let (repository, user_home, spine) =
        (folder.join("repository"), folder.join("home"), Home::at(&folder.join("spine")));
    // `env -i`: the demo's Codex sees none of the user's settings, keys or proxies.
    let cleared = [
        "-i".to_owned(),
        format!("HOME={}", user_home.display()),
        format!("PATH={}", env::var("PATH").unwrap_or_default()),
    ];
    let command: Vec<String> =
        ["env".to_owned()].into_iter().chain(cleared.clone()).chain([codex.display().to_string()]).collect();
    let write = || {
        if folder.exists() {
            fs::remove_dir_all(folder)?;
        }
        for item in [&repository, &user_home.join(".codex"), &spine.data] {
            fs::create_dir_all(item)?;
        }
        fs::write(user_home.join(".codex/config.toml"), codex_config(model_url))?;
        fs::write(
            &spine.config_file,
            format!("[agents.codex]\ncommand = {}\neffort = \"high\"\n", json!(command)),
        )?;
        FILES.iter().try_for_each(|(name, text)| fs::write(repository.join(name), text))
    };
    write().context(format_args!("cannot prepare {}", folder.display()))?;
    let script = "git init -q && git config user.name 'Spine demo' && git config user.email demo@localhost && git add . && git commit -qm 'Add a test'";
    Launch::shell(script)
        .under(Path::new("env"), cleared)
        .in_folder(&repository)
        .run()?
        .success()
        .map_err(|error| error.hint("The demo needs git."))?;
    App::open(spine, &Default::default())
}
