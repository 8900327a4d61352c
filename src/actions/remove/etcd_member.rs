//! Removes a node's etcd member, and confirms that from a survivor.

use crate::actions::prelude::*;
use crate::engine::wait;
use crate::host::job;

pub(super) struct Remove;

#[async_trait]
impl Action for Remove {
    fn plan(&self, _: &Cluster, node: &Node) -> Option<Change> {
        let member = node.etcd_member.as_ref()?;
        let why = match node.action {
            NodeAction::Leave => "",
            _ if member.learner => ", left by a join that did not finish",
            _ => ", whose data is gone",
        };
        Some(Change::destructive(format!("remove {member}{why}")))
    }

    async fn run(&self, run: &Run, node: &Node, step: &StepContext) -> Result<Outcome> {
        let Some(planned) = &node.etcd_member else { return Ok(Outcome::Unchanged) };
        if node.is_usable() {
            // A kubeadm that is still running could promote the learner at any moment.
            job::stop(&node.ssh).await?;
        }
        wait::until(
            step,
            &format!("a survivor to confirm that {planned} is gone"),
            Duration::from_secs(120),
            || async {
                let (etcd, membership) = run.survivor(Some(node)).await?;
                let Some(member) = membership.members.iter().find(|member| member.id == planned.id) else {
                    return Ok(Outcome::Changed);
                };
                if !node.absent && member.alive && !member.learner {
                    return Err(
                        Error::refused(format!("{member} has become a working voter since the plan was made")).into()
                    );
                }
                if !membership.survives_removal_of(member.id) {
                    return wait::not_yet(format!("etcd would lose its quorum:\n{}", membership.summary()));
                }
                run.still_locked()?;
                let removed = etcd.remove(member.id).await;
                // The answer may be lost or late, so the list decides.
                let listed = etcd.list(true).await?.members.iter().any(|other| other.id == member.id);
                if listed {
                    removed?;
                    wait::not_yet("it is still listed")
                } else {
                    Ok(Outcome::Changed)
                }
            },
        )
        .await
    }
}
