//! `certs renew`: new certificates on every control-plane node, and no other change.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::cluster::course::{course_in, refuse_all};
use crate::cluster::node::{Course, Node, Standing};
use crate::cluster::records::{Owed, Part};
use crate::cluster::update::{self, Update};
use crate::cluster::world::{Phase, World};
use crate::cluster::{layout, pki};
use crate::error::{Error, Result};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Renewal {
    /// By node: the checksum of the certificate that it had when it was first seen. One that has another is done.
    before: BTreeMap<String, String>,
}

fn certificate(node: &Node) -> String {
    pki::sha256(node.facts().sections.get(&format!("{}/apiserver.crt", layout::PKI)).unwrap_or_default().as_bytes())
}

fn expired_ca(node: &Node) -> Option<Error> {
    let expiry = |path: &str| pki::expiry(node.facts().sections.get(path)?.as_bytes());
    let expired = |path: &&str| expiry(path).is_some_and(|expiry| expiry < Timestamp::now());
    let path = [layout::CA_CERTIFICATE, layout::ETCD_CA].into_iter().find(expired)?;
    let error = Error::refused(format!("the CA in {path} on {} has expired", node.name));
    Some(error.with_fix("Keelson does not renew a CA: sign its certificate anew, with the same key, on every node"))
}

impl Renewal {
    pub(crate) fn decide(&mut self, world: &mut World) -> Result<()> {
        world.admit_hosts()?;
        world.refuse_half_restore()?;
        world.refuse_no_cluster()?;
        refuse_all(world.ambiguity.clone())?;
        let members = || world.control_plane().filter(|node| !node.absent && node.standing == Standing::Member);
        refuse_all(members().find_map(expired_ca))?;
        for node in members() {
            self.before.entry(node.name.clone()).or_insert_with(|| certificate(node));
        }
        if world.phase == Phase::Dark {
            return world.decide();
        }
        refuse_all(
            members()
                .filter(|node| node.owes(Owed::Update) && update::is_outdated(world, node, Part::ControlPlane))
                .map(|node| {
                    Error::refused(format!("a change to {} was cut short", node.name))
                        .with_fix("finish it with `keelson apply`")
                }),
        )?;

        // What the inventory has changed waits for `apply`.
        world.keep_settings();
        for node in world.nodes.iter_mut().filter(|node| !node.absent && node.standing == Standing::Member) {
            if node.is_control_plane() {
                node.course = if node.owes(Owed::Update) { Course::Stay } else { course_in(node).0 };
                let due = node.owes(Owed::Update) || self.before.get(&node.name) == Some(&certificate(node));
                node.control_plane_update = due.then(|| Update::renewal(update::first_expiry(node)));
            } else if node.facts().needs_kubelet_certificate() {
                node.course = Course::Finish;
            }
        }
        world.count_courses();
        refuse_all(costs_the_quorum(world))?;
        world.admit_balancers()
    }
}

/// With fewer than three voters any restart does, and the plan shows the outage.
fn costs_the_quorum(world: &World) -> Option<Error> {
    let etcd = world.etcd.as_ref().filter(|_| world.control_plane().any(|node| node.control_plane_update.is_some()))?;
    let started = |name: &str| {
        world
            .node(name)
            .is_some_and(|node| node.course == Course::Finish || (node.is_active() && node.owes(Owed::Update)))
    };
    let (voters, up) = (etcd.voters().count(), etcd.voters().filter(|it| it.healthy || started(&it.name)).count());
    (voters >= 3 && up <= voters / 2 + 1).then(|| {
        Error::refused("restarting a control-plane node would cost etcd its quorum")
            .with_seen(etcd.summary())
            .with_fix("first bring back or replace the members that are not healthy")
    })
}
