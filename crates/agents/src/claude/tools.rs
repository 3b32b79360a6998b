//! The tools that Claude Code is not offered under Spine. `tests/providers/tools.rs` lists those that it is.

pub const SWITCHED_OFF: &[&str] = &[
    // Plan mode needs a person to leave it, and would change the permission mode that Spine has checked.
    "EnterPlanMode",
    "ExitPlanMode",
    // The work would land in a folder that no receipt covers.
    "EnterWorktree",
    "ExitWorktree",
    // Each promises a later turn, and a cycle has ended by then.
    "ScheduleWakeup",
    "CronCreate",
    "CronDelete",
    "CronList",
    "Monitor",
    // These start or reach agents outside the cycle's conversation, its sandbox and its budget.
    "Workflow",
    "RemoteTrigger",
    "ListAgents",
    "SendMessage",
    // It reports to a window that a cycle does not have.
    "ReportFindings",
];
