//! Brings up the control plane of a cluster that has no quorum or no API server. The rest is planned afterwards.

use crate::actions::phases;
use crate::actions::prelude::*;
use crate::actions::rollout::rollback;
use crate::cluster::pods;
use crate::cluster::records::Part;
use crate::cluster::world::Phase;

pub(super) struct Revive;

fn expired(node: &Node) -> Option<String> {
    let (file, expiry) = node.facts().first_expiry().filter(|(_, expiry)| *expiry < jiff::Timestamp::now())?;
    Some(format!("{file} expired on {}: renew its certificates", expiry.strftime("%F")))
}

/// The manifests that were changed by hand. With no API there is no rollout to mend them.
fn edited<'a>(world: &World, node: &'a Node) -> Vec<&'a str> {
    let applied = node.applied(Part::ControlPlane).filter(|_| world.phase == Phase::Dark && !node.owes(Owed::Update));
    let recorded = applied.filter(|_| node.facts().runs("kubelet.service")).into_iter().flat_map(|it| &it.checksums);
    let changed = recorded.filter(|(path, sum)| node.facts().checksum(path).is_some_and(|now| now != *sum));
    changed.map(|(path, _)| path.as_str()).collect()
}

/// Starts what has stopped and makes what is missing, from the node's own record where it has one.
pub(super) async fn start(run: &Run, node: &Node, step: &StepContext) -> Result<()> {
    let settings = node
        .applied(Part::ControlPlane)
        .map_or_else(|| run.current.clone(), |it| run.current.with_control_plane_part(&it.settings));
    let flag = |set: bool| if set { "yes" } else { "" };
    let register = node.is_unregistered(run.phase);
    let args = [node.owes(Owed::Update), expired(node).is_some(), node.facts().kubelet_certificate_expired(), register]
        .map(flag);
    let args: Vec<&str> = args.into_iter().chain(edited(run, node)).collect();
    step.waiting("its control plane to start");
    run.phases(node, step, &settings, "start", phases!("rollout/pods.sh", "join/start.sh"), &args).await?;
    pods::watching(node, run.api_ready(node, step)).await?;
    if node.owes(Owed::Update) {
        rollback::forget_previous(node).await?;
    }
    Ok(())
}

#[async_trait]
impl Action for Revive {
    fn plan(&self, world: &World, node: &Node) -> Option<Change> {
        let undo =
            node.owes(Owed::Update).then(|| "restore the files from before the change that was cut short".to_owned());
        let edits =
            edited(world, node).into_iter().map(|path| format!("drift: make {path} anew, and keep the edited one"));
        let change = Change::new("start its control plane, and wait for a quorum")
            .with_details(undo.into_iter().chain(expired(node)).chain(edits).collect());
        (node.course == Course::Finish).then_some(change)
    }

    async fn run(&self, run: &Run, node: &Node, step: &StepContext) -> Result<Outcome> {
        start(run, node, step).await?;
        Ok(Outcome::Changed)
    }
}

#[cfg(test)]
mod tests {
    /// A host whose kubelet has just started.
    const HOST: &str = r#"
mkdir -p etc/kubernetes var/lib/kubelet run/systemd/units
touch -d yesterday etc/kubernetes/kubelet.conf var/lib/kubelet/{config.yaml,kubeadm-flags.env}
started=run/systemd/units/invocation:kubelet.service active=true register=
ln -s id $started && touch -hd '1 second ago' $started
systemctl() { if [[ $2 == is-active ]]; then $active; else echo "$1"; fi; }
"#;

    fn restarts(after: &str) -> bool {
        let folder = tempfile::tempdir().unwrap();
        let pods = include_str!("../../../templates/rollout/pods.sh").to_owned();
        let pods =
            ["etc", "var", "run"].iter().fold(pods, |it, top| it.replace(&format!(" /{top}/"), &format!(" {top}/")));
        let script = format!("{HOST}{pods}{after}\nrefresh_kubelet \"$register\"");
        let mut bash = std::process::Command::new("bash");
        let output = bash.args(["-euo", "pipefail", "-c", &script]).current_dir(&folder).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        output.stdout.ends_with(b"restart\n")
    }

    #[test]
    fn only_a_kubelet_that_has_just_started_with_its_present_files_is_left_running() {
        assert!(!restarts(""));
        for change in [
            "active=false",
            "register=yes",
            "rm $started",
            "touch -hd '1 hour' $started",
            "touch -hd '1 hour ago' $started",
            "touch etc/kubernetes/kubelet.conf",
            "touch var/lib/kubelet/config.yaml",
            "touch var/lib/kubelet/kubeadm-flags.env",
        ] {
            assert!(restarts(change), "{change}");
        }
    }
}
