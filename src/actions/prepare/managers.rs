//! Keeps systemd-networkd and NetworkManager away from the pod network's links and routes.

use super::HEADER;
use super::seen::Seen;
use super::task::Survey;
use crate::actions::prelude::*;

/// What the pod networks and kube-proxy make. The lengths spare a host's own links, such as `lxcbr0`.
const LINKS: [&str; 12] = [
    "cni0",
    "veth????????",
    "flannel*",
    "cali???????????",
    "vxlan.calico",
    "vxlan-v6.calico",
    "wireguard.cali",
    "wg-v6.cali",
    "cilium_*",
    "lxc????????????",
    "lxc_health",
    "kube-ipvs0",
];

fn files(manager: &str) -> Vec<File> {
    let file = |path: &str, text: String| File::new(path, 0o644, format!("{HEADER}{text}"));
    if manager == "NetworkManager" {
        let links = LINKS.map(|link| format!("interface-name:{link}")).join(";");
        let section = format!("[device-keelson]\nmatch-device={links}\nmanaged=0\n");
        return vec![file("/etc/NetworkManager/conf.d/keelson.conf", section)];
    }
    let foreign = "[Network]\nManageForeignRoutes=no\nManageForeignRoutingPolicyRules=no\n";
    let unmanaged = format!("[Match]\nName={}\n\n[Link]\nUnmanaged=yes\n", LINKS.join(" "));
    vec![
        file("/etc/systemd/networkd.conf.d/keelson.conf", foreign.to_owned()),
        file("/etc/systemd/network/05-keelson-pods.network", unmanaged),
    ]
}

/// Returns the managers that must read their files again. A node in service gets the files with its next rollout.
pub(super) fn configure<'a>(node: &Node, seen: Seen<'a>, survey: &mut Survey) -> Vec<&'a str> {
    let mut reloads = Vec::new();
    for manager in seen.0.software.network_managers.iter().filter(|_| node.is_entering() || node.rolls_out()) {
        let lacking = Vec::from_iter(files(manager).into_iter().filter(|file| !seen.has_file(file)));
        // A reload of networkd would also apply whatever else has changed on the disk, and may drop an address.
        if !lacking.is_empty() && (node.is_entering() || manager == "NetworkManager") {
            reloads.push(manager.as_str());
        }
        lacking.into_iter().for_each(|file| survey.write(file));
    }
    reloads
}
