//! Where a member's traffic goes. It shows a node behind a member that the driver could not match to one.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

const LOOKUP: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Default)]
pub(crate) struct Destination {
    /// The member's.
    pub(crate) id: String,
    pub(crate) addresses: Vec<IpAddr>,
    /// Host names, and what the balancer calls the machine.
    pub(crate) names: Vec<String>,
}

impl Destination {
    /// Each word is an address or a name. It may end a path, and have a port.
    pub(crate) fn new<'a>(id: &str, words: impl IntoIterator<Item = &'a str>) -> Self {
        let mut found = Self { id: id.to_owned(), ..Self::default() };
        for word in words.into_iter().filter_map(|word| word.rsplit('/').next()) {
            match word.parse().or_else(|_| word.parse().map(|socket: SocketAddr| socket.ip())) {
                Ok(address) if IpAddr::is_unspecified(&address) => {}
                Ok(address) => found.addresses.push(address),
                Err(_) => found.names.extend(word.split(':').next().map(str::to_owned)),
            }
        }
        found
    }

    /// With the addresses of its DNS names, where the balancer gave none.
    pub(crate) async fn resolved(mut self) -> Self {
        if self.addresses.is_empty() {
            for name in self.names.iter().filter(|name| name.contains('.')) {
                self.addresses.extend(resolve(name).await);
            }
        }
        self
    }
}

/// The addresses that this machine finds for a name.
pub(crate) async fn resolve(name: &str) -> Vec<IpAddr> {
    let found = tokio::time::timeout(LOOKUP, tokio::net::lookup_host((name, 0))).await;
    found.into_iter().flatten().flatten().map(|socket| socket.ip()).collect()
}

/// Whether two names are the same, or one is the other with a domain.
pub(crate) fn same_host(one: &str, other: &str) -> bool {
    one.split_terminator('.').zip(other.split('.')).all(|(one, other)| one.eq_ignore_ascii_case(other))
        && !one.is_empty()
}
