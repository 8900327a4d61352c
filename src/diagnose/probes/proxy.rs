//! Holds the proxy variables against the cluster's addresses, by the rules that Go programs follow.

use std::net::IpAddr;

use ipnet::IpNet;

use super::Subject;
use crate::diagnose::finding::Finding;

pub(super) fn judge(it: Subject) -> Vec<Finding> {
    let (cluster, endpoint) = (it.cluster, &it.cluster.inventory.endpoint);
    let servers = cluster.control_plane().filter(|node| !node.absent).filter_map(|node| node.addresses.first());
    let mut api: Vec<(String, u16)> = vec![(endpoint.host.clone(), endpoint.port)];
    api.extend(servers.map(|address| (address.to_string(), cluster.port())));
    let service =
        cluster.inventory.network.services.iter().filter_map(|range| range.hosts().find(|it| *it != range.network()));
    let service: Vec<(String, u16)> = service.map(|address| (address.to_string(), 443)).collect();

    let sources = it.survey.sections.below("proxies ").filter_map(|(source, variables)| {
        // Later lines win, and so do capitals.
        let value = |name: &str| {
            let last = |name: &str| variables.lines().rev().find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
            last(name)
                .filter(|value| !value.is_empty())
                .or_else(|| last(&name.to_lowercase()))
                .filter(|it| !it.is_empty())
        };
        value("HTTPS_PROXY")?;
        let exempt = value("NO_PROXY").unwrap_or_default();
        // containerd hands its variables to the network plugins, which call the API's Service.
        let dialled = if source == "containerd" { &service } else { &api };
        let proxied: Vec<&str> = dialled
            .iter()
            .filter(|(host, port)| !bypasses(exempt, host, *port))
            .map(|(host, _)| host.as_str())
            .collect();
        let finding = || {
            let text = format!("HTTPS_PROXY is set for {source}, and NO_PROXY leaves out {}", proxied.join(", "));
            Finding::error("proxy-no-proxy-missing", text)
        };
        // Keelson runs kubeadm with no proxy, so only the kubelet's can break a bootstrap.
        (!proxied.is_empty()).then(|| if source == "kubelet" { finding() } else { finding().softened() })
    });
    sources.collect()
}

fn bypasses(no_proxy: &str, host: &str, port: u16) -> bool {
    let address = host.parse::<IpAddr>().ok();
    let matches = |entry: &str| {
        let entry = entry.strip_suffix(&format!(":{port}")).unwrap_or(entry).trim_matches(['[', ']']).to_lowercase();
        match address {
            _ if entry == "*" => true,
            Some(address) => {
                entry.parse() == Ok(address) || entry.parse::<IpNet>().is_ok_and(|it| it.contains(&address))
            }
            None => match entry.trim_start_matches('*').strip_prefix('.') {
                Some(domain) => host.ends_with(&format!(".{domain}")),
                None => host == entry || host.ends_with(&format!(".{entry}")),
            },
        }
    };
    host == "localhost"
        || address.is_some_and(|address| address.is_loopback())
        || no_proxy.split(',').map(str::trim).filter(|entry| !entry.is_empty()).any(matches)
}

#[cfg(test)]
mod tests {
    #[test]
    fn reads_no_proxy_as_go_does() {
        for (no_proxy, host, exempt) in [
            ("localhost, 192.0.2.0/24", "192.0.2.10", true),
            ("192.0.2.*,192.0.2.1", "192.0.2.10", false),
            ("192.0.2.10:6443", "192.0.2.10", true),
            ("192.0.2.10:443", "192.0.2.10", false),
            ("[2001:db8::1]:6443", "2001:db8::1", true),
            ("Example.test", "api.example.test", true),
            ("*.example.test", "api.example.test", true),
            (".example.test", "example.test", false),
            ("ample.test", "example.test", false),
            ("192.0.2.0/24", "api.example.test", false),
            ("*", "api.example.test", true),
        ] {
            assert_eq!(super::bypasses(no_proxy, host, 6443), exempt, "{no_proxy} {host}");
        }
    }
}
