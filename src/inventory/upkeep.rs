//! How a running cluster is kept up: certificates and rollouts.

use jiff::{SignedDuration, Span, SpanRelativeTo};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const LONGEST: SignedDuration = SignedDuration::from_hours(24 * 36_500);

fn one() -> u16 {
    1
}

fn renew_before() -> String {
    "30d".into()
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Upkeep {
    /// When `apply` renews the control plane's certificates.
    #[serde(default)]
    pub(crate) certificates: Certificates,
    /// How many workers an upgrade, a change of kubelet settings or a wipe takes at once.
    #[serde(default = "one")]
    #[schemars(range(min = 1))]
    pub(crate) max_unavailable: u16,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Certificates {
    /// Renew a node's certificates when the first of them has less than this left, such as `30d` or `720h`.
    #[serde(default = "renew_before")]
    #[schemars(extend("format" = "duration"))]
    renew_before: String,
}

impl Default for Certificates {
    fn default() -> Self {
        Self { renew_before: renew_before() }
    }
}

impl Certificates {
    pub(crate) fn renew_before(&self) -> SignedDuration {
        duration(&self.renew_before).unwrap_or_default()
    }
}

/// Months and years have no fixed length, so they are not accepted.
pub(super) fn duration(text: &str) -> Option<SignedDuration> {
    let length = text.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
    (!length.is_negative() && length <= LONGEST).then_some(length)
}
