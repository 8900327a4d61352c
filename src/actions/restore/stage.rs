//! Makes etcd's data folder from the backup on one host, before anything stops.

use std::io::{self, Write};

use bytes::Bytes;
use tokio::sync::mpsc;
use tokio_util::io::StreamReader;

use super::replace::restoring;

use crate::actions::prelude::*;
use crate::backup::Backup;
use crate::error::OrFail;
use crate::host::records::Component;
use crate::model::component;

pub(super) const FOLDER: &str = "/var/lib/keelson/restore/staged";

struct Pipe(mpsc::Sender<Bytes>);

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.blocking_send(Bytes::copy_from_slice(bytes)).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) struct Stage;

#[async_trait]
impl Action for Stage {
    fn plan(&self, cluster: &Cluster, _: &Node) -> Option<Change> {
        let backup = restoring(cluster).ok()?.backup;
        let (megabytes, taken) = (backup.snapshot_size.div_ceil(1_000_000), backup.manifest.taken);
        Some(Change::new(format!(
            "unpack the snapshot of {taken:.0} ({megabytes} MB); nothing stops before this works"
        )))
    }

    fn deadline(&self) -> Duration {
        Duration::from_secs(2 * 60 * 60)
    }

    async fn run(&self, run: &Run, node: &Node, step: &StepContext) -> Result<Outcome> {
        let restoring = restoring(run)?;
        let (order, backup) = (restoring.order.clone(), restoring.backup);
        let (sender, mut receiver) = mpsc::channel(8);
        let reading =
            tokio::task::spawn_blocking(move || Backup::read(&order.file, &order.keys, &mut Pipe(sender)).map(drop));
        let pieces =
            futures::stream::poll_fn(move |context| receiver.poll_recv(context).map(|it| it.map(io::Result::Ok)));
        step.waiting("the snapshot to be sent");
        node.ssh
            .upload(&format!("{FOLDER}/snapshot.db"), 0o600, backup.snapshot_size, StreamReader::new(pieces))
            .await?;
        reading.await.or_fail("cannot read the backup")??;

        let kubelet = component::applied(run, node, Component::Kubelet);
        let socket = kubelet["criSocket"].as_str().unwrap_or_default();
        let script = scripts::StageSnapshot {
            folder: FOLDER,
            checksum: &backup.snapshot_sum,
            name: &node.name,
            peer_url: &node.peer_url()?,
            token: &restoring.order.id,
            socket,
        };
        step.waiting("etcdutl");
        run.phases(node, step, &run.current, script.command()).await?;
        Ok(Outcome::Changed)
    }
}
