//! Inventories in a folder of their own, planned and run against real sshds.

use std::path::Path;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::actions::Run;
use crate::cluster::world::{Intent, Site, World};
use crate::engine::{Event, Outcome, Sink, StepContext};
use crate::error::Result;
use crate::inventory::{self, Purpose, Ssh};
use crate::plan::goal::Goal;
use crate::plan::{Plan, extras};
use crate::sealed::Sealed;
use crate::ssh::Dialer;
use crate::ssh::testing::{Sshd, closed_port};

struct Silence;

impl Sink for Silence {
    fn emit(&self, _: &Event) {}
}

pub(crate) fn step() -> StepContext {
    StepContext::detached("test", Arc::new(Silence))
}

/// Blank hosts cp1 to cp3 and w1, with `lines` added to their inventory.
pub(crate) fn world(folder: &Path, lines: &str) -> Result<World> {
    let network = if lines.contains("network:") { "" } else { "network: {cni: none}" };
    let text = format!(
        "apiVersion: keelson/v1\nname: test\nkubernetes: 1.34.3\nendpoint: 192.0.2.10:6443\nloadBalancer: {{type: unmanaged}}\n\
         controlPlane: [{{name: cp1, host: 192.0.2.11}}, {{name: cp2, host: 192.0.2.12}}, {{name: cp3, host: 192.0.2.13}}]\n\
         workers: [{{name: w1, host: 192.0.2.21}}]\n{network}\n{lines}\n"
    );
    let inventory = inventory::parse(&text, &folder.join("cluster.yaml"), Purpose::Cluster)?.inventory;
    extras::check(&inventory)?;
    let site = Site {
        inventory: Sealed::new(inventory),
        folder: folder.to_owned(),
        state_dir: folder.join("state"),
        dialer: Sealed::new(Dialer::new(Some(Path::new("/dev/null")))?),
    };
    World::offline(&site, Intent::default())
}

pub(crate) async fn plan(world: &mut World) -> Result<Plan> {
    let plan = Goal::Apply.plan(world)?;
    extras::complete(plan, world, &step()).await
}

/// Whether `later` cannot start before `earlier` has ended.
pub(crate) fn waits(plan: &Plan, later: &str, earlier: &str) -> bool {
    let steps = plan.graph.steps();
    let index = |id: &str| steps.iter().position(|step| step.id == id).unwrap_or_else(|| panic!("{id} is not planned"));
    let (mut behind, mut next) = (vec![index(later)], 0);
    while let Some(&at) = behind.get(next) {
        let new: Vec<usize> = steps[at].earlier().filter(|it| !behind.contains(it)).collect();
        behind.extend(new);
        next += 1;
    }
    behind[1..].contains(&index(earlier))
}

/// An sshd whose /etc and /var/lib are its own. The test sees them in its folder, as `etc` and `lib`.
pub(crate) async fn host() -> Sshd {
    let setup = "mkdir etc lib && cp -a /etc/{passwd,group,shadow,nsswitch.conf} etc
        mount --bind etc /etc && mount --bind lib /var/lib";
    Sshd::with("", setup).await
}

/// As [`world`], with `hosts` in the places of the first nodes. The others are closed ports on loopback.
pub(crate) async fn observed(folder: &Path, lines: &str, hosts: &[&Sshd]) -> World {
    let mut world = world(folder, lines).unwrap();
    let closed = Ssh { port: Some(closed_port()), ..hosts[0].settings() };
    world.nodes.iter_mut().for_each(|node| node.ssh = hosts[0].dialer().host(&node.name, "127.0.0.1", &closed));
    for (node, sshd) in world.nodes.iter_mut().zip(hosts) {
        node.ssh = sshd.host().await;
        node.seen = Some(crate::cluster::host::HostFacts::gather(&node.ssh, true, "/var/lib/etcd", &[]).await.unwrap());
    }
    world.offline = false;
    world
}

/// Runs the planned steps whose ids start with `prefix`, in order, and says how each ended.
pub(crate) async fn run(mut world: World, prefix: &str) -> Result<Vec<(String, Outcome)>> {
    let plan = plan(&mut world).await?;
    let (run, mut outcomes) = (Run::new(world, CancellationToken::new(), CancellationToken::new()), Vec::new());
    for (planned, work) in plan.graph.steps().iter().zip(&plan.work).filter(|(it, _)| it.id.starts_with(prefix)) {
        outcomes.push((planned.id.clone(), work.action.run(&run, &run.nodes[work.node], &step()).await?));
    }
    Ok(outcomes)
}
