//! Asks what only the checks before an upgrade need. A cluster that is at the inventory's version is asked nothing.

use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;

use super::Live;
use super::hosts::HOSTS_AT_ONCE;
use crate::clients::deprecations::{self, DeprecatedApi};
use crate::engine::{StepContext, wait};
use crate::error::{Error, Result};
use crate::host::facts::HostFacts;
use crate::host::facts::upgrade::UpgradeFacts;
use crate::host::layout::{RECORDS, SNAPSHOTS};
use crate::host::records::Component;
use crate::model::cluster::ClusterState;
use crate::model::node::{Node, Role};
use crate::model::operation::Operation;

/// For a server that was ready a moment ago.
const PATIENCE: Duration = Duration::from_secs(15);

impl Live {
    pub(super) async fn observe_for_upgrade(&mut self, step: &StepContext) {
        let decides = self.operation.prepares_hosts() || self.operation == Operation::Inspect;
        if self.state != ClusterState::Running || !decides {
            return;
        }
        let chosen = |test: &dyn Fn(&Node) -> bool| {
            Vec::from_iter((0..self.nodes.len()).filter(|at| self.nodes[*at].is_usable() && test(&self.nodes[*at])))
        };
        let (behind, changes_minor) = (chosen(&|node| self.is_behind(node)), self.is_about_to_change_minor());
        // One that is to leave has had its share of the clients too.
        let servers = chosen(&|node| changes_minor && node.is_control_plane() && node.shows(HostFacts::has_etcd_data));
        if behind.is_empty() && servers.is_empty() {
            return;
        }
        step.waiting("the checks before an upgrade");
        let hosts = Vec::from_iter(behind.iter().map(|at| self.upgrade_facts(&self.nodes[*at])));
        let (facts, apis) = tokio::join!(
            futures::stream::iter(hosts).buffered(HOSTS_AT_ONCE).collect::<Vec<_>>(),
            join_all(servers.iter().map(|at| self.deprecated_apis(&self.nodes[*at]))),
        );
        for (at, facts) in behind.into_iter().zip(facts) {
            self.nodes[at].observed_mut().upgrade_facts = facts;
        }
        for (at, apis) in servers.into_iter().zip(apis) {
            self.nodes[at].observed_mut().deprecated_apis = apis;
        }
    }

    fn is_behind(&self, node: &Node) -> bool {
        let is_older = |part| node.version(part) < self.inventory.kubernetes;
        let stays = !node.absent && node.role != Role::Balancer && node.shows(HostFacts::has_cluster_state);
        stays && (is_older(Component::Kubelet) || (node.is_control_plane() && is_older(Component::ControlPlane)))
    }

    async fn upgrade_facts(&self, node: &Node) -> Result<UpgradeFacts> {
        let images = self.image_store(node);
        let folders =
            [RECORDS].into_iter().chain(images.as_deref()).chain(node.is_control_plane().then_some(SNAPSHOTS));
        UpgradeFacts::gather(&node.ssh, folders.collect(), self.current.etcd_data_dir()).await
    }

    async fn deprecated_apis(&self, node: &Node) -> Result<Vec<DeprecatedApi>> {
        let disabled = self.current.api_server_flag("disabled-metrics").unwrap_or_default();
        if disabled.split(',').any(|name| name == deprecations::METRIC) {
            return Err(Error::failed(format!("--disabled-metrics turns off {}", deprecations::METRIC)));
        }
        let server = self.api_server(node).await?;
        wait::retry(if node.api_ready { PATIENCE } else { Duration::ZERO }, || deprecations::requested(&server)).await
    }
}
