//! Reads a person's answer without blocking, since the question may be answered elsewhere first.

use std::{
    fs::File,
    io::{self, IsTerminal, Read},
    os::fd::AsFd,
};

use nix::unistd::getpgrp;
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    termios::{QueueSelector, tcflush, tcgetpgrp},
};

pub struct Keyboard {
    input: Option<File>,
    typed: Vec<u8>,
}

impl Keyboard {
    /// Standard input, or the terminal itself if standard input carried the task.
    pub fn open(stdin_is_free: bool) -> Self {
        let input = if stdin_is_free {
            io::stdin().as_fd().try_clone_to_owned().map(File::from)
        } else {
            File::open("/dev/tty")
        };
        Self { input: input.ok(), typed: Vec::new() }
    }

    /// Whether someone can both see a question and answer it.
    pub fn is_attended(&self) -> bool {
        io::stderr().is_terminal()
            && self.input.as_ref().is_some_and(|input| input.is_terminal() && !in_background(input))
    }

    /// Keys pressed before the question was shown are no answer to it.
    pub fn discard_typed(&self) {
        if let Some(input) = &self.input {
            tcflush(input, QueueSelector::IFlush).ok();
        }
    }

    /// Anything but `y` or `yes` is a no.
    pub fn answer(&mut self) -> Option<bool> {
        self.line().map(|line| matches!(line.to_lowercase().as_str(), "y" | "yes"))
    }

    /// Trimmed. It is empty if the terminal's input has ended.
    pub fn line(&mut self) -> Option<String> {
        let mut byte = [0];
        // Reading from the background would suspend the process, and its deadlines with it.
        while let Some(input) = self.input.as_mut().filter(|input| has_input(input) && !in_background(input))
        {
            match input.read(&mut byte) {
                Ok(1) if byte != *b"\n" => self.typed.push(byte[0]),
                Ok(1) => {
                    return Some(String::from_utf8_lossy(&std::mem::take(&mut self.typed)).trim().to_owned());
                }
                _ if input.is_terminal() => return Some(String::new()),
                _ => self.input = None,
            }
        }
        None
    }
}

fn has_input(input: &File) -> bool {
    poll(&mut [PollFd::new(input, PollFlags::IN)], Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
}

fn in_background(input: &File) -> bool {
    tcgetpgrp(input).is_ok_and(|group| group.as_raw_pid() != getpgrp().as_raw())
}
