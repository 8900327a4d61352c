//! The limit on open files. Each host takes a socket, or three pipes, for the whole run.

use std::fs::File;
use std::os::fd::AsRawFd;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::error::{Error, Result};

/// For the journal, the logs and downloads.
const SPARE: u64 = 32;

/// The usual soft limit is 1,024.
pub(super) fn raise_limit() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    // macOS reports no hard limit, yet refuses more than 10,240.
    for wanted in [65_536, 10_240] {
        let wanted = maximum.unwrap_or(wanted).min(wanted);
        let enough = current.is_none_or(|current| current >= wanted);
        if enough || setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum }).is_ok() {
            return;
        }
    }
}

/// Refuses once few are left. Otherwise the hosts that find none would pass for unreachable, and be left out.
pub(super) fn keep_spare() -> Result<()> {
    let Some(limit) = getrlimit(Resource::Nofile).current else { return Ok(()) };
    // A new file gets the lowest number that is free.
    let in_use = match File::open("/dev/null") {
        Ok(file) => file.as_raw_fd().unsigned_abs().into(),
        Err(error) if error.raw_os_error() == Some(rustix::io::Errno::MFILE.raw_os_error()) => limit,
        Err(_) => 0,
    };
    if in_use + SPARE <= limit {
        return Ok(());
    }
    Err(Error::refused(format!("this machine allows Keelson {limit} open files, too few for these hosts"))
        .with_fix("raise the hard limit (ulimit -Hn): each host takes one file, or three with a ProxyCommand"))
}
