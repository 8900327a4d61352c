//! Waiting on a condition, with a deadline.

use std::fmt;
use std::time::Duration;

use tokio::time::Instant;

use super::StepContext;
use crate::error::{Error, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
pub(crate) const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// Why a condition was not seen to hold.
#[derive(Debug, PartialEq)]
pub(crate) enum Miss {
    /// It was asked, and this is what was seen.
    NotYet(String),
    Error(Error),
}

/// The answer of a condition.
pub(crate) type Check<T> = Result<T, Miss>;

impl From<Error> for Miss {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl fmt::Display for Miss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotYet(seen) => f.write_str(seen),
            Self::Error(error) => error.fmt(f),
        }
    }
}

impl Miss {
    /// Asking again may help: the condition may come to hold, or whoever knows may answer again.
    pub(crate) fn may_pass(&self) -> bool {
        match self {
            Self::NotYet(_) => true,
            Self::Error(error) => error.is_unreachable(),
        }
    }

    pub(crate) fn within(self, doing: impl fmt::Display) -> Self {
        match self {
            Self::NotYet(seen) => Self::NotYet(format!("{doing}: {seen}")),
            Self::Error(error) => Self::Error(error.within(doing)),
        }
    }

    /// For a caller that does not wait.
    pub(crate) fn into_error(self) -> Error {
        match self {
            Self::NotYet(seen) => Error::failed(seen),
            Self::Error(error) => error,
        }
    }
}

pub(crate) fn not_yet<T>(seen: impl fmt::Display) -> Check<T> {
    Err(Miss::NotYet(seen.to_string()))
}

/// The pause grows with the time waited, so that a short wait ends promptly and a long one stays cheap.
async fn repeat<T, E, F>(limit: Duration, mut ask: impl FnMut() -> F, again: fn(&E) -> bool) -> Result<T, E>
where
    F: Future<Output = Result<T, E>>,
{
    let start = Instant::now();
    loop {
        match ask().await {
            Err(miss) if again(&miss) && start.elapsed() < limit => {}
            result => return result,
        }
        tokio::time::sleep((start.elapsed() / 50).clamp(FIRST_PAUSE, LONGEST_PAUSE)).await;
    }
}

/// Makes a call again while nothing answers it.
pub(crate) async fn retry<T, F: Future<Output = Result<T>>>(limit: Duration, call: impl FnMut() -> F) -> Result<T> {
    repeat(limit, call, Error::is_unreachable).await
}

/// Asks until the condition holds or cannot come to, and gives the last answer once the time is up.
pub(crate) async fn poll<T, F: Future<Output = Check<T>>>(limit: Duration, condition: impl FnMut() -> F) -> Check<T> {
    repeat(limit, condition, Miss::may_pass).await
}

/// As [`poll`], showing what is awaited. Giving up is a failure that carries the last answer.
pub(crate) async fn until<T, F: Future<Output = Check<T>>>(
    step: &StepContext,
    what: &str,
    limit: Duration,
    condition: impl FnMut() -> F,
) -> Result<T> {
    step.waiting(what);
    let failure = |miss: Miss| if miss.may_pass() { gave_up(what, limit).with_seen(miss) } else { miss.into_error() };
    poll(limit, condition).await.map_err(failure)
}

pub(crate) fn gave_up(what: &str, limit: Duration) -> Error {
    Error::failed(format!("gave up after {} s of waiting for {what}", limit.as_secs()))
}
