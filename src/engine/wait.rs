//! Waiting on a condition, with a deadline.

use std::time::Duration;

use tokio::time::Instant;

use super::StepContext;
use crate::error::{Error, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
pub(crate) const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// The answer of a condition that does not hold yet.
pub(crate) fn not_yet<T>(seen: impl std::fmt::Display) -> Result<T> {
    Err(Error::unreachable(seen))
}

/// Asks until `condition` gives anything but `Kind::Unreachable`. The pause grows with the time
/// waited, so that a short wait ends promptly and a long one stays cheap.
pub(crate) async fn retry<T, F>(limit: Duration, mut condition: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let start = Instant::now();
    loop {
        match condition().await {
            Err(error) if error.is_unreachable() && start.elapsed() < limit => {}
            result => return result,
        }
        tokio::time::sleep((start.elapsed() / 50).clamp(FIRST_PAUSE, LONGEST_PAUSE)).await;
    }
}

/// As [`retry`], showing what is awaited. Giving up is a failure that carries the last answer.
pub(crate) async fn until<T, F>(
    step: &StepContext,
    what: &str,
    limit: Duration,
    condition: impl FnMut() -> F,
) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    step.waiting(what);
    retry(limit, condition)
        .await
        .map_err(|error| if error.is_unreachable() { gave_up(what, limit).with_seen(error) } else { error })
}

pub(crate) fn gave_up(what: &str, limit: Duration) -> Error {
    Error::failed(format!("gave up after {} s of waiting for {what}", limit.as_secs()))
}
