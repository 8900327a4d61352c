//! The deprecated APIs that an API server has been asked for since it started.

use std::fmt;

use super::https::{self, Https};
use crate::error::{Error, Result};
use crate::versions::Series;

pub(crate) const METRIC: &str = "apiserver_requested_deprecated_apis";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct DeprecatedApi {
    /// As in an object's `apiVersion`.
    pub(crate) version: String,
    pub(crate) resource: String,
    /// `None` if no release is to remove it.
    pub(crate) removed_in: Option<Series>,
}

impl fmt::Display for DeprecatedApi {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {}", self.resource, self.version)
    }
}

pub(crate) async fn requested(server: &Https) -> Result<Vec<DeprecatedApi>> {
    let answer = server.request(https::get("/metrics")?).await?;
    match answer.status.as_u16() {
        200 => parse(&String::from_utf8_lossy(&answer.body)),
        429 | 500.. => Err(Error::unreachable(format!("/metrics: {}", answer.message()))),
        _ => Err(Error::failed(format!("/metrics: {}", answer.message()))),
    }
}

fn parse(metrics: &str) -> Result<Vec<DeprecatedApi>> {
    // The metric has no line until such a request comes, so any other text would pass for a good answer.
    if !metrics.lines().any(|line| line.starts_with("apiserver_")) {
        return Err(Error::failed("/metrics has none of an API server's metrics"));
    }
    let read = |sample: &str| {
        let labels = sample.split_once('}')?.0;
        let label =
            |name| labels.split(',').find_map(|it| it.strip_prefix(name)?.strip_prefix("=\"")?.strip_suffix('"'));
        let removed_in = match label("removed_release")? {
            "" => None,
            release => {
                let (major, minor) = release.split_once('.')?;
                Some((major.parse().ok()?, minor.parse().ok()?))
            }
        };
        let version = format!("{}/{}", label("group")?, label("version")?).trim_start_matches('/').to_owned();
        Some(DeprecatedApi { version, resource: label("resource")?.to_owned(), removed_in })
    };
    let samples = metrics.lines().filter_map(|line| line.strip_prefix(METRIC)?.strip_prefix('{'));
    samples
        .map(|sample| read(sample).ok_or_else(|| Error::failed(format!("{METRIC}{{{sample} cannot be read"))))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_api_servers_metrics_count_as_an_answer() {
        let line = |group, release| {
            format!(
                "{METRIC}{{group=\"{group}\",removed_release=\"{release}\",resource=\"things\",subresource=\"status\",version=\"v1\"}} 1\n"
            )
        };
        let found = parse(&format!("# TYPE {METRIC} gauge\n{}{}", line("", ""), line("a.test", "1.34"))).unwrap();
        let found = Vec::from_iter(found.iter().map(|api| (api.to_string(), api.removed_in)));
        assert_eq!(found, [("things in v1".to_owned(), None), ("things in a.test/v1".to_owned(), Some((1, 34)))]);
        assert_eq!(parse("apiserver_request_total{code=\"200\"} 7\n"), Ok(Vec::new()));
        for text in ["", "<html>", &line("a.test", "soon")] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
