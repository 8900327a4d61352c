//! Installs the pod network or an add-on.

use std::collections::BTreeSet;

use super::prelude::*;
use crate::addons::record::{self, Record};
use crate::addons::{Loaded, Release, install, network};
use crate::artifacts::Reference;
use crate::observe::Live;
use crate::shared::Shared;

pub(super) const ACTIONS: super::Actions = &[("install-release", &Install(None))];

/// For applying, beside the release's own time to become ready.
const APPLYING: Duration = Duration::from_secs(10 * 60);

/// It has nothing to do until it is given a release that is due.
pub(crate) struct Install(Option<Shared<Due>>);

struct Due {
    name: String,
    change: Change,
    timeout: Duration,
    /// An offline plan downloads nothing.
    loaded: Option<Loaded>,
}

async fn recorded(cluster: &Live, name: &str) -> Result<Option<Record>> {
    match cluster.api {
        Some(_) => Record::read(cluster.api().await?, name).await,
        None => Ok(None),
    }
}

impl Install {
    pub(crate) async fn of_network(cluster: &Live, step: &StepContext) -> Result<Self> {
        if !network::is_from_upstream(&cluster.inventory) {
            return Ok(Self(None));
        }
        let record = recorded(cluster, record::NETWORK).await?;
        if record.is_none() && cluster.api.iter().flat_map(|api| api.nodes.values()).any(|node| node.ready) {
            step.warn("the cluster has a pod network that Keelson did not install, and it is left as it is");
            return Ok(Self(None));
        }
        match network::release(&cluster.inventory, record.as_ref().and_then(|record| record.network.as_ref()))? {
            Some(release) => Self::new(cluster, &release, record, step).await,
            None => Ok(Self(None)),
        }
    }

    pub(crate) async fn of_addon(cluster: &Live, release: &Release, step: &StepContext) -> Result<Self> {
        Self::new(cluster, release, recorded(cluster, &release.record_name()).await?, step).await
    }

    async fn new(cluster: &Live, release: &Release, record: Option<Record>, step: &StepContext) -> Result<Self> {
        let (digest, rolls_out) = (release.digest()?, cluster.active().any(Node::rolls_out));
        let change = match record {
            None => Change::new(format!("install {}, checksum {digest:.12}", release.describe())),
            Some(record) => match record.reasons(cluster.api().await?, release, rolls_out, step).await? {
                reasons if reasons.is_empty() => return Ok(Self(None)),
                reasons => {
                    Change::new(format!("apply {}, checksum {digest:.12}", release.describe())).with_details(reasons)
                }
            },
        };
        let mut loaded = None;
        if !cluster.offline || release.is_at_hand() {
            let content = release.load(&cluster.inventory, &cluster.artifacts, step).await?;
            if let Err(error) = content.objects() {
                step.warn(format!("{} cannot be rendered ahead of its turn: {}", release.name, error.report()));
            }
            loaded = Some(content);
        }
        Ok(Self(Some(Shared::new(Due { name: release.name.clone(), change, timeout: release.timeout, loaded }))))
    }

    /// The images that it needs and that the inventory's bundle does not have.
    pub(crate) fn lacking(&self, cluster: &Live) -> Result<Vec<Error>> {
        let loaded = self.0.as_ref().and_then(|due| due.loaded.as_ref()).filter(|_| !cluster.offline);
        let Some(loaded) = loaded else { return Ok(Vec::new()) };
        let Some(bundle) = cluster.artifacts.bundle()? else { return Ok(Vec::new()) };
        let held: BTreeSet<&String> = bundle.images(false).collect();
        let is_held = |image: &String| image.parse::<Reference>().is_ok_and(|name| held.contains(&name.to_string()));
        let lacks = |image| {
            Error::refused(format!("the bundle lacks the image {image}")).with_fix(crate::artifacts::bundle::REMAKE)
        };
        Ok(loaded.images().into_iter().filter(|image| !is_held(image)).map(lacks).collect())
    }
}

#[async_trait]
impl Action for Install {
    fn plan(&self, _: &Cluster, _: &Node) -> Option<Change> {
        self.0.as_ref().map(|due| due.change.clone())
    }

    /// No host gets this file. It shows what goes to the API.
    fn files(&self, _: &Cluster, _: &Node) -> Result<Vec<File>> {
        let Some((due, loaded)) = self.0.as_ref().and_then(|due| Some((due, due.loaded.as_ref()?))) else {
            return Ok(Vec::new());
        };
        Ok(vec![File::new(format!("/manifests/{}.yaml", due.name), 0o600, loaded.rendered()?)])
    }

    fn deadline(&self) -> Duration {
        // A chart's hooks have the same time again.
        APPLYING + self.0.as_ref().map_or(Duration::ZERO, |due| 2 * due.timeout)
    }

    async fn run(&self, run: &Run, _: &Node, step: &StepContext) -> Result<Outcome> {
        let Some(loaded) = self.0.as_ref().and_then(|due| due.loaded.as_ref()) else { return Ok(Outcome::Unchanged) };
        run.still_locked()?;
        install::install(run, loaded, step).await?;
        Ok(Outcome::Changed)
    }
}
