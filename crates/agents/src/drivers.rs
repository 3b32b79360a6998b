//! Chooses the module that speaks an agent's protocol. A new driver is named here.

use spine_core::{DriverKind, Result};

use crate::{Agent, Driver, Invocation, Login, acp, claude, codex, wire::Protocol};

impl Agent {
    /// A driver for one run of the agent's process. It refuses an invocation that the agent would not honour.
    pub fn drive(&self, invocation: Invocation) -> Result<Box<dyn Driver>> {
        Ok(match self.driver {
            DriverKind::Codex => Box::new(codex::Codex::new(self.clone(), invocation)?),
            DriverKind::Claude => Box::new(claude::Claude::new(self.clone(), invocation)?),
            DriverKind::Acp => Box::new(acp::Acp::new(self.clone(), invocation)?),
        })
    }

    /// The messages that the installed program accepts.
    pub fn protocol(&self) -> Result<Protocol> {
        match self.driver {
            DriverKind::Codex => codex::protocol(self, Some(&self.version()?)),
            DriverKind::Claude => {
                Err(claude::no_schema().hint("Spine compares the settings that it reports instead."))
            }
            DriverKind::Acp => acp::protocol(),
        }
    }

    pub fn login(&self) -> Result<Login> {
        match self.driver {
            DriverKind::Codex => codex::login(self),
            DriverKind::Claude => claude::login(self),
            DriverKind::Acp => Ok(Login::Present(
                "ACP reports none; an agent that needs one refuses to open a session".to_owned(),
            )),
        }
    }
}
