//! etcd's membership and health, through its JSON gateway, so that hosts need no etcdctl.

use std::net::IpAddr;
use std::time::Duration;

use serde_json::{Value, json};

use super::alarms::Alarm;
use super::https::{self, Https, Identity, JsonLines, SILENCE};
use crate::encoding;
use crate::error::{Error, Result};
use crate::shared::Shared;
use crate::ssh::Host;

const CLIENT_PORT: u16 = 2379;
/// What `etcdctl endpoint health` allows a member.
const KEEPING_UP: Duration = Duration::from_secs(5);
/// For what reads or rewrites the whole database.
const MAINTENANCE: Duration = Duration::from_secs(10 * 60);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Member {
    pub(crate) id: u64,
    /// Empty until the member has started.
    pub(crate) name: String,
    pub(crate) address: Option<IpAddr>,
    pub(crate) learner: bool,
    /// It answered for itself. A listed member may be long dead.
    pub(crate) alive: bool,
    /// It has a leader, and has applied all that the others had agreed on when it was asked.
    pub(crate) healthy: bool,
    /// `None` unless it answered.
    pub(crate) storage: Option<Storage>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Storage {
    /// That of its database's file, which is what counts towards the quota.
    pub(crate) size: u64,
    pub(crate) in_use: u64,
    pub(crate) version: String,
}

impl Member {
    pub(crate) fn condition(&self) -> &'static str {
        match self {
            Self { healthy: true, .. } => "is healthy",
            Self { alive: true, learner: true, .. } => "answers",
            Self { alive: true, .. } => "answers, but has no leader or is not keeping up",
            _ => "does not answer",
        }
    }
}

impl std::fmt::Display for Member {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let kind = if self.learner { "learner" } else { "member" };
        write!(f, "etcd {kind} {:x}", self.id)?;
        match (self.name.as_str(), self.address) {
            ("", Some(address)) => write!(f, " ({address})"),
            (name, _) => write!(f, " ({name})"),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Membership {
    pub(crate) cluster_id: u64,
    pub(crate) members: Vec<Member>,
    /// The list was confirmed by a majority. Without that it may be out of date.
    pub(crate) quorum: bool,
    pub(crate) alarms: Vec<Alarm>,
    /// Its id, or zero.
    pub(crate) leader: u64,
}

impl Membership {
    pub(crate) fn voters(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| !member.learner)
    }

    /// The member with this name or, failing that, an unstarted one at this address.
    pub(crate) fn find(&self, name: &str, address: Option<IpAddr>) -> Option<&Member> {
        let unstarted =
            || self.members.iter().find(|it| it.name.is_empty() && address.is_some() && it.address == address);
        self.members.iter().find(|member| member.name == name).or_else(unstarted)
    }

    fn healthy_voters_but(&self, id: u64) -> usize {
        self.voters().filter(|member| member.healthy && member.id != id).count()
    }

    pub(crate) fn survives_removal_of(&self, id: u64) -> bool {
        self.quorum && self.healthy_voters_but(id) > self.voters().filter(|member| member.id != id).count() / 2
    }

    pub(crate) fn survives_restart_of(&self, id: u64) -> bool {
        self.quorum && self.healthy_voters_but(id) > self.voters().count() / 2
    }

    pub(crate) fn summary(&self) -> String {
        let state = |member: &Member| format!("{member} {}", member.condition());
        self.members.iter().map(state).collect::<Vec<_>>().join("\n")
    }
}

pub(crate) struct Status {
    pub(crate) id: u64,
    pub(crate) leader: u64,
    pub(crate) revision: u64,
    pub(crate) storage: Storage,
    /// It reports an alarm, or that it has no leader.
    complains: bool,
}

/// One member, as seen from one host.
pub(crate) struct Etcd {
    https: Https,
    from: Host,
    identity: Shared<Identity>,
}

impl Etcd {
    pub(crate) fn new(from: &Host, address: IpAddr, identity: &Identity) -> Self {
        let https = Https::new(from, address, CLIENT_PORT, &address.to_string(), identity);
        Self { https, from: from.clone(), identity: Shared::new(identity.clone()) }
    }

    async fn call(&self, path: &str, body: Value) -> Result<Value> {
        self.call_within(SILENCE, path, body).await
    }

    async fn call_within(&self, deadline: Duration, path: &str, body: Value) -> Result<Value> {
        let answer = self.https.request_within(deadline, https::post(&format!("/v3/{path}"), &body)?).await?;
        let message = || format!("etcd, from {}: {}", self.from.label(), answer.message());
        match answer.status.as_u16() {
            200 => answer.read().map_err(|error| error.within(format!("etcd, from {}", self.from.label()))),
            // No leader, a timeout, or "unhealthy cluster" in the seconds after a member connects.
            503 | 504 | 408 => Err(Error::unreachable(message())),
            _ => Err(Error::failed(message())),
        }
    }

    pub(crate) async fn status(&self) -> Result<Status> {
        let status = self.call("maintenance/status", json!({})).await?;
        Ok(Status {
            id: required(&status["header"]["member_id"])?,
            complains: status["errors"].as_array().is_some_and(|errors| !errors.is_empty()),
            leader: number(&status["leader"]),
            revision: number(&status["header"]["revision"]),
            storage: Storage {
                size: number(&status["dbSize"]),
                in_use: number(&status["dbSizeInUse"]),
                version: super::api::text(&status["version"]),
            },
        })
    }

    /// The members, none of them yet known to be alive. `confirmed` fails without a quorum.
    pub(crate) async fn list(&self, confirmed: bool) -> Result<Membership> {
        let list = self.call("cluster/member/list", json!({ "linearizable": confirmed })).await?;
        Ok(Membership { quorum: confirmed, ..membership(&list)? })
    }

    /// The members, each asked from this host how it is.
    pub(crate) async fn membership(&self) -> Result<Membership> {
        let status = self.status().await?;
        let confirmed = match status.leader {
            0 => None,
            _ => self.list(true).await.ok(),
        };
        let mut membership = match confirmed {
            Some(membership) => membership,
            None => self.list(false).await?,
        };
        let quorum = membership.quorum;
        membership.leader = status.leader;
        if quorum && status.complains {
            membership.alarms = self.alarms().await?;
        }
        let asks = membership.members.iter_mut().map(|member| async move {
            let Some(address) = member.address else { return };
            let etcd = Self::new(&self.from, address, &self.identity);
            let Some(status) = etcd.status().await.ok().filter(|status| status.id == member.id) else { return };
            (member.alive, member.storage) = (true, Some(status.storage));
            // A member answers a confirmed read only once it has caught up with the leader.
            let caught_up =
                async { tokio::time::timeout(KEEPING_UP, etcd.list(true)).await.is_ok_and(|it| it.is_ok()) };
            member.healthy = quorum && status.leader != 0 && !member.learner && caught_up.await;
        });
        futures::future::join_all(asks).await;
        Ok(membership)
    }

    pub(crate) async fn alarms(&self) -> Result<Vec<Alarm>> {
        let reply = self.call("maintenance/alarm", json!({"action": "GET"})).await?;
        let read = |alarm: &Value| Alarm::new(number(&alarm["memberID"]), alarm["alarm"].as_str().unwrap_or_default());
        Ok(reply["alarms"].as_array().into_iter().flatten().filter_map(read).collect())
    }

    pub(crate) async fn disarm(&self, alarm: &Alarm) -> Result<()> {
        let request =
            json!({"action": "DEACTIVATE", "memberID": alarm.member.to_string(), "alarm": alarm.fault.name()});
        self.call("maintenance/alarm", request).await.map(drop)
    }

    /// Drops the history on every member.
    pub(crate) async fn compact(&self) -> Result<()> {
        let request = json!({"revision": self.status().await?.revision.to_string(), "physical": true});
        match self.call_within(MAINTENANCE, "kv/compaction", request).await {
            // etcd gives a future revision the same gRPC code, so its own clients go by the text too.
            Err(error) if !error.message.contains("has been compacted") => Err(error),
            _ => Ok(()),
        }
    }

    /// Gives back this member's unused space. It serves nothing meanwhile.
    pub(crate) async fn defragment(&self) -> Result<()> {
        self.call_within(MAINTENANCE, "maintenance/defragment", json!({})).await.map(drop)
    }

    /// Up to `limit` keys from `start` to before `end`, with their values.
    pub(crate) async fn range(&self, start: &str, end: &str, limit: usize) -> Result<Vec<(String, Vec<u8>)>> {
        let page = self
            .call(
                "kv/range",
                json!({"key": encoding::base64(start), "range_end": encoding::base64(end), "limit": limit}),
            )
            .await?;
        required(&page["header"]["member_id"])?;
        let bytes = |field: &Value| field.as_str().and_then(encoding::from_base64).unwrap_or_default();
        let pair = |pair: &Value| (String::from_utf8_lossy(&bytes(&pair["key"])).into_owned(), bytes(&pair["value"]));
        Ok(page["kvs"].as_array().into_iter().flatten().map(pair).collect())
    }

    pub(crate) async fn remove(&self, id: u64) -> Result<()> {
        self.call("cluster/member/remove", json!({ "ID": id.to_string() })).await.map(drop)
    }

    /// Only the leader accepts this.
    pub(crate) async fn hand_over_to(&self, id: u64) -> Result<()> {
        self.call("maintenance/transfer-leadership", json!({ "targetID": id.to_string() })).await.map(drop)
    }

    /// Each line has a piece of the database, in base64, at `result.blob`.
    pub(crate) async fn snapshot(&self) -> Result<JsonLines> {
        self.https.stream(https::post("/v3/maintenance/snapshot", &json!({}))?, 4 * SILENCE).await
    }
}

/// The gateway writes 64-bit numbers as strings, and leaves zeros out.
fn number(value: &Value) -> u64 {
    value.as_str().and_then(|text| text.parse().ok()).unwrap_or(0)
}

fn unreadable() -> Error {
    Error::failed("etcd's reply cannot be read")
}

/// An id, which no sound reply lacks.
fn required(value: &Value) -> Result<u64> {
    Some(number(value)).filter(|id| *id != 0).ok_or_else(unreadable)
}

fn membership(list: &Value) -> Result<Membership> {
    let members = list["members"].as_array().filter(|members| !members.is_empty()).ok_or_else(unreadable)?;
    let members = members.iter().map(member).collect::<Result<_>>()?;
    Ok(Membership { cluster_id: required(&list["header"]["cluster_id"])?, members, ..Membership::default() })
}

fn member(value: &Value) -> Result<Member> {
    let url = value["peerURLs"][0].as_str().and_then(|url| url::Url::parse(url).ok());
    Ok(Member {
        id: required(&value["ID"])?,
        name: value["name"].as_str().unwrap_or_default().to_owned(),
        address: url.and_then(|url| url.host_str()?.trim_matches(['[', ']']).parse().ok()),
        learner: value["isLearner"] == true,
        alive: false,
        healthy: false,
        storage: None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// V is a healthy voter, v a dead one, c one that answers and is cut off, and l a learner. Ids count from 0.
    fn cluster(members: &str) -> Membership {
        let member = |(id, kind)| Member {
            id,
            name: String::new(),
            address: None,
            learner: kind == 'l',
            alive: kind != 'v',
            healthy: kind == 'V',
            storage: None,
        };
        Membership {
            cluster_id: 1,
            members: (0..).zip(members.chars()).map(member).collect(),
            quorum: true,
            ..Membership::default()
        }
    }

    #[test]
    fn knows_which_changes_keep_a_quorum() {
        for (members, id, removal, restart) in [
            ("VVV", 0, true, true),
            ("VVv", 2, true, true),
            ("VVv", 0, false, false),
            ("VVc", 0, false, false),
            ("VVc", 2, true, true),
            ("VV", 0, true, false),
            ("V", 0, false, false),
            ("Vl", 1, true, true),
            ("Vl", 0, false, false),
            ("VVVvv", 0, false, false),
            ("VVVVv", 0, true, true),
        ] {
            let cluster = cluster(members);
            assert_eq!(
                (cluster.survives_removal_of(id), cluster.survives_restart_of(id)),
                (removal, restart),
                "{members} {id}"
            );
        }
        assert!(!Membership { quorum: false, ..cluster("VVV") }.survives_removal_of(0));
    }

    #[test]
    fn reads_an_unstarted_learner() {
        let read = member(
            &json!({"ID": "18446744073709551615", "peerURLs": ["https://[2001:db8::1]:2380"], "isLearner": true}),
        );
        assert_eq!(read.unwrap().to_string(), "etcd learner ffffffffffffffff (2001:db8::1)");
    }

    #[test]
    fn a_reply_that_cannot_be_read_is_not_a_cluster_with_no_members() {
        let header = json!({"cluster_id": "1"});
        assert!(membership(&json!({"header": header, "members": [{"ID": "2"}]})).is_ok());
        for reply in
            [json!({"header": header}), json!({"header": header, "members": [{}]}), json!({"members": [{"ID": "2"}]})]
        {
            assert!(membership(&reply).is_err(), "{reply}");
        }
    }
}
