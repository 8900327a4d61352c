//! containerd's configuration: the host's own, with only what the cluster needs changed.

use semver::Version;
use serde_json::{Value, json};

use super::seen::Seen;
use super::task::Survey;
use super::{HEADER, images, proxy};
use crate::actions::prelude::*;
use crate::artifacts::registry::{self, served_at};
use crate::error::OrFail;
use crate::kubeadm::{diff, merge};

pub(super) const CONFIG: &str = crate::host::layout::CONTAINERD_CONFIG;
const HOSTS: &str = "/etc/containerd/certs.d";
const CNI_PROGRAMS: &str = "/opt/cni/bin";

/// Where a format keeps the CRI's settings.
struct Format {
    runtime: &'static str,
    images: &'static str,
    /// Below `images`.
    sandbox: &'static [&'static str],
}

const VERSION_2: Format =
    Format { runtime: "io.containerd.grpc.v1.cri", images: "io.containerd.grpc.v1.cri", sandbox: &["sandbox_image"] };
const VERSION_3: Format = Format {
    runtime: "io.containerd.cri.v1.runtime",
    images: "io.containerd.cri.v1.images",
    sandbox: &["pinned_images", "sandbox"],
};

fn parse(text: Option<&str>) -> Result<Value> {
    // The library's full message quotes the line, which may hold a password.
    toml::from_str(text.unwrap_or_default()).map_err(|error: toml::de::Error| {
        Error::refused(format!("{CONFIG} is not valid TOML: {}", error.message()))
            .with_fix("mend the file, or remove it")
    })
}

fn toml_file(path: &str, mode: u32, value: &Value) -> Result<File> {
    Ok(File::new(path, mode, HEADER.to_owned() + &toml::to_string(value).or_fail(format_args!("cannot write {path}"))?))
}

fn get<'a>(config: &'a Value, plugin: &str, path: &[&str]) -> &'a Value {
    path.iter().fold(&config["plugins"][plugin], |value, key| &value[key])
}

fn set(config: &mut Value, plugin: &str, path: &[&str], value: Value) {
    let nested = path.iter().rev().fold(value, |inner, key| json!({*key: inner}));
    merge(config, &json!({"plugins": {plugin: nested}}));
}

pub(super) fn is_own(seen: Seen) -> bool {
    seen.containerd_config.as_deref().is_some_and(|text| text.starts_with(HEADER))
}

/// Adds the configuration to the survey, if it must change. `version` is that of the containerd that will read it.
pub(super) fn configure(
    cluster: &Cluster,
    node: &Node,
    seen: Seen,
    version: &Version,
    survey: &mut Survey,
) -> Result<()> {
    let provision = &cluster.inventory.provision;
    if !node.is_entering() && !is_own(seen) && provision.registries.is_empty() && provision.containerd.is_null() {
        return Ok(());
    }
    let current = parse(seen.containerd_config.as_deref())?;
    // Starting from the original lets a setting that leaves the inventory leave the file.
    let mut config = if is_own(seen) { parse(seen.containerd_original.as_deref())? } else { current.clone() };
    let found = config["version"].as_u64().filter(|number| *number > 1);
    let kept = found.or(current["version"].as_u64().filter(|number| *number > 1));
    let number = provision.containerd["version"].as_u64().or(kept).unwrap_or(if version.major < 2 { 2 } else { 3 });
    if config["plugins"].as_object().is_some_and(|it| !it.is_empty()) && found.is_none_or(|it| (it > 2) != (number > 2))
    {
        return Err(Error::refused(format!("{CONFIG} is not in format {number}"))
            .with_fix("convert it with `containerd config migrate`, or remove it"));
    }
    config["version"] = number.into();
    let format = if number == 2 { VERSION_2 } else { VERSION_3 };

    let is_cri = |name: &Value| name == "cri" || name == VERSION_2.runtime;
    if let Some(disabled) = config.get_mut("disabled_plugins").and_then(Value::as_array_mut) {
        disabled.retain(|name| !is_cri(name));
    }
    let cgroups = for_kubernetes(cluster, node, &format, &current, &mut config)?;
    for_registries(cluster, &format, &mut config);
    merge(&mut config, &provision.containerd);
    if config == current {
        return Ok(());
    }

    if current["disabled_plugins"].as_array().is_some_and(|names| names.iter().any(is_cri)) {
        survey.need("cri-plugin-disabled", "enable containerd's CRI plugin");
    }
    // An imported file may have the setting.
    if cgroups && current["imports"].as_array().is_none_or(Vec::is_empty) {
        survey.need("cgroup-driver-mismatch", "give containerd the kubelet's cgroup driver");
    }
    survey.write(toml_file(CONFIG, 0o600, &config)?);
    let (mut before, mut after) = (current, config);
    [&mut before, &mut after].into_iter().for_each(hide);
    let lines = if seen.containerd_config.as_deref().is_some() { diff(&before, &after) } else { Vec::new() };
    lines.into_iter().for_each(|line| survey.want(format!("  {line}")));
    Ok(())
}

/// True if the cgroup driver changes. A node that is in service keeps these settings as they are.
fn for_kubernetes(
    cluster: &Cluster,
    node: &Node,
    format: &Format,
    current: &Value,
    config: &mut Value,
) -> Result<bool> {
    let name =
        get(config, format.runtime, &["containerd", "default_runtime_name"]).as_str().unwrap_or("runc").to_owned();
    let kind = ["containerd", "runtimes", &name, "runtime_type"];
    let cgroups = ["containerd", "runtimes", &name, "options", "SystemdCgroup"];
    let programs = ["cni", "bin_dir"];
    let now = |plugin: &str, path: &[&str]| get(current, plugin, path).clone();
    let systemd = cluster.current.kubelet["cgroupDriver"] != "cgroupfs";
    let changes = node.is_entering() && now(format.runtime, &cgroups).as_bool().unwrap_or(false) != systemd;

    let mut settings = [
        (format.runtime, &kind[..], now(format.runtime, &kind)),
        (format.runtime, &cgroups[..], now(format.runtime, &cgroups)),
        (format.runtime, &programs[..], now(format.runtime, &programs)),
        (format.images, format.sandbox, now(format.images, format.sandbox)),
    ];
    if node.is_entering() {
        let [(.., kind), (.., cgroups), (.., programs), (.., sandbox)] = &mut settings;
        if changes {
            *cgroups = systemd.into();
            // containerd 1.x forgets the default of a table that is mentioned.
            *kind = kind.as_str().unwrap_or("io.containerd.runc.v2").into();
        }
        // Debian's package points this at a folder in which pod networks do not install their plugins.
        if programs.as_str().is_some_and(|folder| !folder.is_empty()) {
            *programs = CNI_PROGRAMS.into();
        }
        *sandbox = images::sandbox(cluster)?.into();
    }
    for (plugin, path, value) in settings.into_iter().filter(|(.., value)| !value.is_null()) {
        set(config, plugin, path, value);
    }
    Ok(changes)
}

fn for_registries(cluster: &Cluster, format: &Format, config: &mut Value) {
    let registries = &cluster.inventory.provision.registries;
    let others = get(config, format.images, &["registry", "config_path"]).as_str().unwrap_or_default();
    if !registries.is_empty() && !others.split(':').any(|folder| folder == HOSTS) {
        let folders = format!("{HOSTS}:{others}");
        set(config, format.images, &["registry", "config_path"], folders.trim_end_matches(':').into());
    }
    for registry in registries {
        if let Some((user, source)) = registry.access.user.as_ref().zip(registry.access.password.as_ref()) {
            let login = json!({"username": user, "password": proxy::password(cluster, source)});
            set(config, format.images, &["registry", "configs", served_at(&registry.name), "auth"], login);
        }
    }
}

/// Each registry's `hosts.toml` and CA.
pub(super) fn registry_files(cluster: &Cluster) -> Result<Vec<File>> {
    let registries = &cluster.inventory.provision.registries;
    let ca_path = |name: &str| format!("/etc/keelson/registries/{name}.crt");
    let mut files = Vec::new();
    for registry in registries {
        if let Some(path) = &registry.access.ca_file {
            files.push(File::new(
                ca_path(&registry.name),
                0o644,
                [HEADER.as_bytes(), &registry::ca_text(path)?].concat(),
            ));
        } else if registry.mirrors.is_empty() {
            continue;
        }
        // Written by hand, because the order of the tables is the order in which they are asked.
        let (mut last, mut tables) = (String::new(), String::new());
        for server in registry::servers(registries, &registry.name)? {
            let mut settings = String::new();
            if let Some(entry) = server.entry.filter(|entry| entry.access.ca_file.is_some()) {
                settings.push_str(&format!("ca = {}\n", json!(ca_path(&entry.name))));
            }
            if !server.api.path().ends_with("/v2") {
                settings.push_str("override_path = true\n");
            }
            let url = json!(server.api.as_str());
            tables.push_str(&format!("\n[host.{url}]\ncapabilities = [\"pull\", \"resolve\"]\n{settings}"));
            // With no `server`, containerd would go on to the registry itself.
            last = format!("server = {url}\n{settings}");
        }
        files.push(File::new(
            format!("{HOSTS}/{}/hosts.toml", registry.name),
            0o644,
            format!("{HEADER}{last}{tables}"),
        ));
    }
    Ok(files)
}

fn hide(value: &mut Value) {
    for (key, value) in value.as_object_mut().into_iter().flatten() {
        let secret = ["password", "auth", "identitytoken", "authorization"].contains(&key.to_lowercase().as_str());
        if secret && !value.is_object() { *value = proxy::STAND_IN.into() } else { hide(value) }
    }
}

/// For `plan --render`. The host's own configuration may hold credentials too.
pub(super) fn hide_secrets(file: &mut File) {
    let text = String::from_utf8_lossy(&file.content).into_owned();
    if file.path == CONFIG {
        let mut config = parse(Some(&text)).unwrap_or_default();
        hide(&mut config);
        file.content = toml_file(CONFIG, file.mode, &config).map(|file| file.content).unwrap_or_default();
    } else if file.path == proxy::ENVIRONMENT {
        file.content = crate::secret::redact(&text).replace("[hidden]", proxy::STAND_IN).into_bytes();
    }
}

/// Whether `hosts.toml` files in the usual folder say all that there is to say about registries.
pub(super) fn has_no_cri_registries(cluster: &Cluster, seen: Seen) -> bool {
    let own = parse(seen.containerd_config.as_deref()).unwrap_or_default();
    [&own, &cluster.inventory.provision.containerd].into_iter().all(|config| {
        let tables = [VERSION_2, VERSION_3].map(|format| get(config, format.images, &["registry"]).as_object());
        let harmless = |(key, value): (&String, &Value)| {
            (key == "config_path" && (value == HOSTS || value == "")) || *value == json!({})
        };
        config["imports"].as_array().is_none_or(Vec::is_empty) && tables.into_iter().flatten().flatten().all(harmless)
    })
}
