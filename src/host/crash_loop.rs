//! Notices a crash loop while something else is awaited, long before kubeadm's own deadline.

use super::job;
use super::scripts::WatchPods;
use crate::engine::StepContext;
use crate::error::{Error, Result, Symptom};
use crate::ssh::Host;

/// The error for the first part of the node that keeps crashing. If the watch breaks, it stays silent.
async fn crash_loop(host: &Host) -> Error {
    let watch = async { host.spawn(WatchPods {}.command()).await?.line().await };
    match watch.await {
        Ok(Some(part)) => {
            Error::failed(format!("{part} keeps crashing on {}", host.label())).with_symptom(Symptom::Crashing(part))
        }
        _ => std::future::pending().await,
    }
}

/// Gives `work` up, and stops the node's job, if the kubelet or a static pod keeps crashing.
pub(crate) async fn watching<T>(host: &Host, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        biased;
        result = work => result,
        error = crash_loop(host) => job::stop(host).await.and(Err(error)),
    }
}

/// Waits for an earlier run's job, unless it is waiting for something that keeps crashing.
pub(crate) async fn wait_for_job(host: &Host, step: &StepContext) -> Result<()> {
    tokio::select! {
        biased;
        result = job::wait_for(host) => result,
        error = crash_loop(host) => {
            step.warn(format!("{error}; stopping the command that waits for it"));
            job::stop(host).await
        }
    }
}

#[cfg(test)]
mod tests {
    use super::WatchPods;

    /// Stands in for the pause between two rounds, and plays one of the script's arguments in each.
    const HOST: &str = r#"
mkdir -p run/systemd/system proc/7 && touch -d yesterday run/systemd/system
scene=("$@")
start() {
  local folder=var/log/pods/kube-system_pod/$1 && mkdir -p $folder
  local logs=($folder/*) && echo started >$folder/${#logs[@]}.log
}
api() { start kube-apiserver; }
etcd() { start etcd && echo etcd >proc/7/comm; }
etcd_crashes() { start etcd; }
read() { ((round <= ${#scene[@]})) && eval "${scene[round - 1]}" && return 142; }
"#;

    /// The part that the watch names, if any.
    fn named(rounds: &[&str]) -> String {
        let folder = tempfile::tempdir().unwrap();
        let script = ["var", "run", "proc"]
            .iter()
            .fold(WatchPods::TEXT.to_owned(), |it, top| it.replace(&format!(" /{top}/"), &format!(" {top}/")));
        let mut bash = std::process::Command::new("bash");
        let output =
            bash.args(["-c", &format!("{HOST}{script}"), "-"]).args(rounds).current_dir(&folder).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    #[test]
    fn a_third_start_is_a_crash_loop() {
        assert_eq!(named(&["api", "etcd", "api"]), "");
        assert_eq!(named(&["api", "etcd", "api", "api"]), "kube-apiserver");
        assert_eq!(named(&["api; etcd_crashes", "api; etcd_crashes", "api; etcd_crashes"]), "etcd");
    }

    #[test]
    fn an_api_server_whose_etcd_is_late_gets_one_more_start() {
        assert_eq!(named(&["api", "api", "etcd", "api"]), "");
        assert_eq!(named(&["api", "api", "api", "api"]), "kube-apiserver");
    }
}
