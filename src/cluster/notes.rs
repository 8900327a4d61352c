//! What a plan reports and leaves alone.

use serde::Serialize;

use super::node::{Course, Node};
use super::pool::Pool;
use super::records::Owed;
use super::world::World;
use crate::balancer::Health;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Note {
    /// The cause in the catalogue, if it is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) id: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) host: Option<String>,
    pub(crate) text: String,
}

pub(crate) const MEMBER_MISSING: &str = "lb-member-missing";

fn note(id: Option<&'static str>, host: Option<&str>, text: String) -> Note {
    Note { id, host: host.map(str::to_owned), text }
}

impl World {
    pub(crate) fn notes(&self) -> Vec<Note> {
        let mut notes: Vec<Note> = self.pools.iter().flat_map(|pool| self.pool_notes(pool)).collect();
        for (host, error) in self.unreachable() {
            notes.push(note(Some("host-unreachable"), Some(host), format!("{host} is left out: {error}")));
        }
        for name in self.api.iter().flat_map(|api| api.nodes.keys()).filter(|name| self.node(name).is_none()) {
            notes.push(note(
                None,
                Some(name),
                format!("the Node {name} is not in the inventory and is left alone; `state: absent` would remove it"),
            ));
        }
        let claimed =
            |id: u64| self.control_plane().any(|node| node.etcd_member.as_ref().is_some_and(|member| member.id == id));
        for member in self.etcd.iter().flat_map(|etcd| &etcd.members).filter(|member| !claimed(member.id)) {
            let id = (!member.alive).then_some("etcd-stale-member");
            notes.push(note(
                id,
                None,
                format!("{member} is not in the inventory and is left alone; `state: absent` would remove it"),
            ));
        }
        for node in self.nodes.iter().filter(|node| node.course == Course::Leave && !node.is_usable()) {
            notes.push(note(
                None,
                Some(&node.name),
                format!("the host of {} is not wiped: it cannot be reached, or has been put to other use", node.name),
            ));
        }
        notes
    }

    pub(crate) fn pool_notes(&self, pool: &Pool) -> Vec<Note> {
        let label = &pool.label;
        let mut notes: Vec<Note> = pool.inspection.warnings.iter().map(|text| note(None, None, text.clone())).collect();
        if let Some(error) = pool.trouble.as_ref().filter(|error| !error.is_unreachable()) {
            notes.push(note(Some("lb-access"), None, format!("{label}: {error}")));
        }
        let place = |node: &Node| match node.addresses.first() {
            Some(address) => format!("{} ({})", node.name, std::net::SocketAddr::new(*address, self.port())),
            None => node.name.clone(),
        };
        let list = |wanted: &dyn Fn(&Node) -> bool| {
            self.control_plane().filter(|node| wanted(node)).map(place).collect::<Vec<_>>().join(", ")
        };
        if !pool.is_managed() {
            let changing = list(&|node| node.is_entering() || node.control_plane_update.is_some());
            if !changing.is_empty() {
                notes.push(note(None, None, format!("Keelson may not change {label}: only its health check keeps traffic from nodes that are not ready")));
            }
            let (add, remove) = (
                list(&|node| node.is_entering() && pool.enables(&node.name) != Some(true)),
                list(&|node| node.course == Course::Leave),
            );
            notes.extend(
                (!add.is_empty()).then(|| note(None, None, format!("you must make these members of {label}: {add}"))),
            );
            notes.extend(
                (!remove.is_empty()).then(|| note(None, None, format!("you must remove these from {label}: {remove}"))),
            );
        }
        if pool.members.is_some() {
            let settled =
                self.control_plane().filter(|node| !node.absent && !node.is_entering() && !node.owes(Owed::Rotation));
            notes.extend(settled.filter_map(|node| membership_note(pool, node)));
        }
        for member in pool.strangers() {
            let id = &member.id;
            let text = match pool.node_behind(self, member) {
                Some(node) => format!("{label} has a member that may lead to {}, {id}; --prune keeps it", node.name),
                None if self.intent.prune && pool.is_managed() => continue,
                None => format!("{label} has a member that the inventory does not name, {id}; --prune would remove it"),
            };
            notes.push(note(Some("lb-member-unknown"), None, text));
        }
        notes
    }
}

fn membership_note(pool: &Pool, node: &Node) -> Option<Note> {
    let (name, label) = (&node.name, &pool.label);
    let (id, text) = match pool.member(name) {
        Some(member) if member.enabled && member.health == Health::Unhealthy && node.api_ready => (
            "lb-backend-unavailable",
            format!("{label} calls {name} unhealthy ({}), although its API server is ready", member.detail),
        ),
        Some(member) if member.enabled => return None,
        None if !node.held => {
            let remedy = if pool.is_managed() { "`keelson lb sync` adds it" } else { "add it there" };
            (MEMBER_MISSING, format!("drift: {name} is missing from {label} and gets no traffic; {remedy}"))
        }
        _ => (
            "lb-member-drained",
            format!("{name} was taken out of {label} and stays out; `keelson lb enable {name}` puts it back"),
        ),
    };
    Some(note(Some(id), Some(name), text))
}
