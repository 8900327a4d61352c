//! The program's exit codes.

use crate::error::Kind;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Success = 0,
    Failed = 1,
    Usage = 2,
    ChangesPending = 3,
    Locked = 4,
    Refused = 5,
    HostsUnreachable = 6,
    Interrupted = 130,
}

impl From<Kind> for Exit {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Failed | Kind::Unreachable => Self::Failed,
            Kind::Usage => Self::Usage,
            Kind::Locked => Self::Locked,
            Kind::Refused => Self::Refused,
        }
    }
}
