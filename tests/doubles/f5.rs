//! iControl REST for one virtual server and its pool, over HTTPS with a private CA.
//!
//! The wording of its errors, and the status for a missing role, come from memory and not from a device.

use std::sync::Arc;

use percent_encoding::percent_decode_str;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use serde_json::{Value, json};
use tokio_rustls::TlsAcceptor;

use super::server::{Api, ChangeHook, Double, HealthHook, Request, Response};

/// The default. With another partition, the virtual server is `/PARTITION/api`.
pub(crate) const VIRTUAL_SERVER: &str = "/Common/api";
pub(crate) const USER: &str = "keelson";
/// May only read.
pub(crate) const VIEWER: &str = "viewer";
/// Of both users.
pub(crate) const PASSWORD: &str = "f5-double-password";
pub(crate) const SYNC_GROUP: &str = "pair";

pub(crate) type F5 = Double<BigIp>;

#[derive(Clone, Debug)]
pub(crate) struct PoolMember {
    pub(crate) name: String,
    pub(crate) partition: String,
    pub(crate) address: String,
    pub(crate) disabled: bool,
    pub(crate) forced_offline: bool,
    /// For an FQDN template, the addresses that its name resolves to.
    pub(crate) resolved: Option<Vec<String>>,
}

impl PoolMember {
    /// An enabled member of /Common, named `NODE:PORT`.
    pub(crate) fn new(name: &str, address: &str) -> Self {
        Self {
            name: name.into(),
            partition: "Common".into(),
            address: address.into(),
            disabled: false,
            forced_offline: false,
            resolved: None,
        }
    }

    /// A template, named `FQDN:PORT`. The device lists an ephemeral member beside it for each address.
    pub(crate) fn fqdn(name: &str, addresses: &[&str]) -> Self {
        Self { resolved: Some(addresses.iter().map(|it| it.to_string()).collect()), ..Self::new(name, "any6") }
    }

    fn ephemerals(&self) -> impl Iterator<Item = Self> {
        self.resolved.iter().flatten().map(|address| Self {
            name: self.name.replace(self.node(), &format!("_auto_{address}")),
            address: address.clone(),
            ..self.clone()
        })
    }

    fn full_path(&self) -> String {
        format!("/{}/{}", self.partition, self.name)
    }

    fn node(&self) -> &str {
        self.name.rsplit_once([':', '.']).unwrap_or_default().0
    }
}

pub(crate) struct BigIp {
    pub(crate) partition: &'static str,
    pub(crate) destination: &'static str,
    /// Each one's type and name.
    pub(crate) profiles: Vec<(String, String)>,
    /// An old release gives none.
    pub(crate) profile_links: bool,
    pub(crate) snat: bool,
    pub(crate) monitor: bool,
    pub(crate) pool: Vec<PoolMember>,
    /// Each one's name and address, in /Common.
    pub(crate) nodes: Vec<(String, String)>,
    pub(crate) failover: &'static str,
    pub(crate) sync_status: &'static str,
    pub(crate) saved: Vec<String>,
    pub(crate) token_seconds: u32,
    pub(crate) logins: usize,
    /// Each live token and its user.
    pub(crate) tokens: Vec<(String, String)>,
    /// A pool that shows after so many more reads.
    pending: Option<(Vec<PoolMember>, u32)>,
    ca: String,
    on_change: ChangeHook,
    health: HealthHook,
}

impl F5 {
    /// Members are written `192.0.2.11:6443`. The virtual server is fastL4, with SNAT and a monitor.
    pub(crate) fn start(members: &[&str]) -> Self {
        let (ca, tls) = private_ca();
        let device = BigIp {
            partition: "Common",
            destination: "192.0.2.10:6443",
            profiles: vec![("fastl4".into(), "fastL4".into())],
            profile_links: true,
            snat: true,
            monitor: true,
            pool: named(members),
            nodes: Vec::new(),
            failover: "ACTIVE",
            sync_status: "In Sync",
            saved: Vec::new(),
            token_seconds: 1200,
            logins: 0,
            tokens: Vec::new(),
            pending: None,
            ca,
            on_change: Box::new(|_| {}),
            health: Box::new(|_| Some(true)),
        };
        Self::serve(device, Some(tls))
    }

    /// What `caFile` must hold.
    pub(crate) fn ca_pem(&self) -> String {
        self.with(|device| device.ca.clone())
    }

    /// The names of the enabled members, sorted.
    pub(crate) fn members(&self) -> Vec<String> {
        self.with(|device| device.in_rotation())
    }

    /// Changes the membership as another tool would. The hook is called.
    pub(crate) fn set_members(&self, members: &[&str]) {
        self.with(|device| device.commit(named(members)));
    }

    /// Each is a type and a name, such as `("client-ssl", "clientssl")`.
    pub(crate) fn set_profiles(&self, profiles: &[(&str, &str)]) {
        self.with(|device| device.profiles = profiles.iter().map(|&(kind, name)| (kind.into(), name.into())).collect());
    }

    /// See [`ChangeHook`]. It gets the names of the enabled members.
    pub(crate) fn on_change(&self, hook: impl Fn(&[String]) + Send + 'static) {
        self.with(|device| device.on_change = Box::new(hook));
    }

    /// See [`HealthHook`]. It gets a member's name. Without it, every member is up.
    pub(crate) fn health_from(&self, hook: impl Fn(&str) -> Option<bool> + Send + 'static) {
        self.with(|device| device.health = Box::new(hook));
    }
}

fn named(members: &[&str]) -> Vec<PoolMember> {
    members.iter().map(|name| PoolMember::new(name, name.rsplit_once([':', '.']).unwrap().0)).collect()
}

fn private_ca() -> (String, TlsAcceptor) {
    let mut ca = CertificateParams::default();
    ca.distinguished_name.push(DnType::CommonName, "BIG-IP double CA");
    ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let leaf = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, &ca).unwrap();
    #[expect(deprecated, reason = "ring is the only provider in this build")]
    let config = rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![leaf.der().clone()], PrivateKeyDer::Pkcs8(key.serialize_der().into()))
        .unwrap();
    (ca.pem(), Arc::new(config).into())
}

pub(crate) fn error(status: u16, message: &str) -> Response {
    Response::new(status, json!({"code": status, "message": message, "errorStack": []}))
}

/// An empty collection has no `items`.
fn collection(items: Vec<Value>) -> Value {
    if items.is_empty() { json!({}) } else { json!({"items": items}) }
}

fn status(description: &str) -> Value {
    let entry = json!({"nestedStats": {"entries": {"status": {"description": description}}}});
    json!({"entries": {"https://localhost/mgmt/tm/cm/status/0": entry}})
}

impl Api for BigIp {
    fn is_change(request: &Request) -> bool {
        request.method != "GET" && request.path.contains("/members")
    }

    fn answer(&mut self, request: &Request, slow: bool) -> Response {
        if request.path == "/mgmt/shared/authn/login" {
            return self.log_in(&request.json());
        }
        let Some((_, user)) = self.tokens.iter().find(|(token, _)| token == request.header("x-f5-auth-token")) else {
            return error(401, "X-F5-Auth-Token does not exist.");
        };
        if user == VIEWER && request.method != "GET" {
            return error(
                401,
                &format!("Authorization failed: user={user} resource={} verb={}", request.path, request.method),
            );
        }
        match self.route(request, slow) {
            Ok(Value::Null) => Response::new(200, ""),
            Ok(body) => Response::new(200, body),
            Err(response) => response,
        }
    }

    fn expire_login(&mut self) {
        self.tokens.clear();
    }
}

impl BigIp {
    fn log_in(&mut self, body: &Value) -> Response {
        self.logins += 1;
        let user = body["username"].as_str().unwrap_or_default();
        if ![USER, VIEWER].contains(&user) || body["password"] != PASSWORD || body["loginProviderName"] != "tmos" {
            return error(401, "Authentication failed.");
        }
        let token = format!("F5DOUBLETOKEN{:013}", self.logins);
        self.tokens.push((token.clone(), user.into()));
        Response::new(200, json!({"token": {"token": token, "timeout": self.token_seconds}}))
    }

    fn route(&mut self, request: &Request, slow: bool) -> Result<Value, Response> {
        let missing = || error(404, &format!("01020036:3: The requested object ({}) was not found.", request.path));
        let path = request.path.strip_prefix("/mgmt/tm/").ok_or_else(missing)?;
        let names: Vec<_> =
            path.split('/').map(|part| percent_decode_str(part).decode_utf8_lossy().replace('~', "/")).collect();
        let (server, pool) = (format!("/{}/api", self.partition), format!("/{}/control-plane", self.partition));
        let body = request.json();
        Ok(match (request.method.as_str(), &names.iter().map(String::as_str).collect::<Vec<_>>()[..]) {
            ("GET", ["ltm", "virtual", name]) if *name == server => {
                let expanded = request.query.get("expandSubcollections").is_some_and(|value| value == "true");
                let profiles = self.profiles.iter().filter(|_| expanded).map(|(kind, name)| self.profile(kind, name));
                json!({
                    "destination": format!("/{}/{}", self.partition, self.destination),
                    "pool": pool,
                    "sourceAddressTranslation": {"type": if self.snat { "automap" } else { "none" }},
                    "profilesReference": collection(profiles.collect()),
                })
            }
            ("GET", ["ltm", "profile", wanted]) => {
                let of_kind = self.profiles.iter().filter(|(kind, _)| kind == wanted);
                collection(of_kind.map(|(kind, name)| self.profile(kind, name)).collect())
            }
            ("GET", ["ltm", "node"]) => {
                let node = |(name, address): &(_, _)| json!({"name": name, "partition": "Common", "address": address});
                collection(self.nodes.iter().map(node).collect())
            }
            ("GET", ["ltm", "pool", name]) if *name == pool && self.monitor => json!({"monitor": "/Common/readyz "}),
            ("GET", ["ltm", "pool", name]) if *name == pool => json!({}),
            ("GET", ["ltm", "pool", name, "members"]) if *name == pool => {
                match self.pending.take() {
                    Some((pool, 0)) => self.commit(pool),
                    later => self.pending = later.map(|(pool, reads)| (pool, reads - 1)),
                }
                collection(self.pool.iter().flat_map(|member| self.list(member)).collect())
            }
            (method, ["ltm", "pool", name, "members", member @ ..]) if *name == pool => {
                if self.pool.iter().flat_map(PoolMember::ephemerals).any(|known| member == [known.full_path()]) {
                    return Err(error(400, "0107189b:3: Cannot delete ephemeral object"));
                }
                let index = self.pool.iter().position(|known| member == [known.full_path()]);
                let mut next = self.pool.clone();
                match (method, index) {
                    ("POST", _) if member.is_empty() => next.push(self.create(&body)?),
                    ("PATCH", Some(index)) => patch(&mut next[index], &body)?,
                    ("DELETE", Some(index)) => drop(next.remove(index)),
                    _ => return Err(missing()),
                }
                self.sync_status = "Changes Pending";
                if slow {
                    self.pending = Some((next, 2));
                } else {
                    self.commit(next);
                }
                body
            }
            ("GET", ["cm", "failover-status"]) => status(self.failover),
            ("GET", ["cm", "sync-status"]) if self.sync_status == "Syncing" => {
                status(std::mem::replace(&mut self.sync_status, "In Sync"))
            }
            ("GET", ["cm", "sync-status"]) => status(self.sync_status),
            ("POST", ["cm"]) if body["utilCmdArgs"] == format!("config-sync to-group {SYNC_GROUP}") => {
                self.sync_status = "Syncing";
                body
            }
            ("POST", ["sys", "config"]) if body["command"] == "save" => {
                self.saved = self.in_rotation();
                body
            }
            _ => return Err(missing()),
        })
    }

    fn profile(&self, kind: &str, name: &str) -> Value {
        let mut profile = json!({"name": name, "fullPath": format!("/Common/{name}"), "context": "all"});
        if self.profile_links {
            let link = format!("https://localhost/mgmt/tm/ltm/profile/{kind}/~Common~{name}?ver=17.1.1");
            profile["nameReference"] = json!({"link": link});
        }
        profile
    }

    fn create(&self, body: &Value) -> Result<PoolMember, Response> {
        let field = |name: &str| body[name].as_str().ok_or_else(|| error(400, &format!("{name} is required")));
        let member =
            PoolMember { partition: field("partition")?.into(), ..PoolMember::new(field("name")?, field("address")?) };
        let separator = member.name.rfind([':', '.']).map(|at| &member.name[at..=at]);
        if separator != Some(if member.node().contains(':') { "." } else { ":" }) {
            return Err(error(400, "the member's name has no valid port"));
        }
        if self.pool.iter().any(|known| known.full_path() == member.full_path()) {
            return Err(error(409, "01020066:3: The requested Pool Member already exists."));
        }
        if self.nodes.iter().any(|(name, address)| *address == member.address && name != member.node()) {
            return Err(error(400, "0107176c:3: Invalid Node, the IP address already exists."));
        }
        Ok(member)
    }

    fn list(&self, member: &PoolMember) -> Vec<Value> {
        let mut own = self.describe(member);
        let Some(addresses) = &member.resolved else { return vec![own] };
        own["fqdn"] = json!({"autopopulate": "enabled", "tmName": member.node()});
        let ephemeral = |made: PoolMember| {
            let mut listed = self.describe(&made);
            (listed["ephemeral"], listed["fqdn"]) = ("true".into(), own["fqdn"].clone());
            listed
        };
        let ephemerals: Vec<Value> = member.ephemerals().map(ephemeral).collect();
        if !member.forced_offline {
            own["state"] = if addresses.is_empty() { "fqdn-up-no-addr" } else { "fqdn-up" }.into();
        }
        ephemerals.into_iter().chain([own]).collect()
    }

    fn describe(&self, member: &PoolMember) -> Value {
        let session = match (member.disabled, self.monitor) {
            (true, _) => "user-disabled",
            (false, true) => "monitor-enabled",
            (false, false) => "user-enabled",
        };
        let state = match (member.forced_offline, self.monitor) {
            (true, _) => "user-down",
            (false, true) => (self.health)(&member.name).map_or("checking", |up| if up { "up" } else { "down" }),
            (false, false) => "unchecked",
        };
        json!({
            "name": member.name,
            "partition": member.partition,
            "fullPath": member.full_path(),
            "address": member.address,
            "ephemeral": "false",
            "fqdn": {"autopopulate": "disabled"},
            "session": session,
            "state": state,
        })
    }

    fn in_rotation(&self) -> Vec<String> {
        let enabled = self.pool.iter().filter(|member| !member.disabled && !member.forced_offline);
        let mut names: Vec<_> = enabled.map(|member| member.name.clone()).collect();
        names.sort();
        names
    }

    fn commit(&mut self, pool: Vec<PoolMember>) {
        self.pool = pool;
        (self.on_change)(&self.in_rotation());
    }
}

fn patch(member: &mut PoolMember, body: &Value) -> Result<(), Response> {
    for (field, value) in body.as_object().into_iter().flatten() {
        match (field.as_str(), value.as_str().unwrap_or_default()) {
            ("session", value @ ("user-enabled" | "user-disabled")) => member.disabled = value == "user-disabled",
            ("state", value @ ("user-up" | "user-down")) => member.forced_offline = value == "user-down",
            _ => return Err(error(400, &format!("{field} cannot be set to {value}"))),
        }
    }
    Ok(())
}
