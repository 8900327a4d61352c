//! containerd's configuration: the host's own, with only what the cluster needs changed.

use semver::Version;
use serde_json::Value;

use super::containerd_format::{Format, VERSION_2, VERSION_3, get, latest, latest_for, set};
use super::seen::Seen;
use super::task::Survey;
use super::{HEADER, images, proxy, registries};
use crate::actions::prelude::*;
use crate::error::OrFail;
use crate::kubeadm::{diff, merge};

pub(super) const CONFIG: &str = crate::host::layout::CONTAINERD_CONFIG;
/// Where tools such as NVIDIA's put their settings.
pub(super) const DROP_IN_FOLDER: &str = "/etc/containerd/conf.d";
const DROP_INS: &str = "/etc/containerd/conf.d/*.toml";
const CNI_PROGRAMS: &str = "/opt/cni/bin";

pub(super) fn parse(text: Option<&str>) -> Result<Value> {
    // The library's full message quotes the line, which may hold a password.
    toml::from_str(text.unwrap_or_default()).map_err(|error: toml::de::Error| {
        Error::refused(format!("{CONFIG} is not valid TOML: {}", error.message()))
            .with_fix("mend the file, or remove it")
    })
}

fn toml_file(path: &str, mode: u32, value: &Value) -> Result<File> {
    Ok(File::new(path, mode, HEADER.to_owned() + &toml::to_string(value).or_fail(format_args!("cannot write {path}"))?))
}

pub(super) fn is_own(seen: Seen) -> bool {
    seen.containerd_config.as_deref().is_some_and(|text| text.starts_with(HEADER))
}

fn imports(config: &Value) -> impl Iterator<Item = &Value> {
    config["imports"].as_array().into_iter().flatten()
}

/// Whether other files may hold some of the settings.
pub(super) fn imports_any(config: &Value, seen: Seen) -> bool {
    imports(config).any(|path| path != DROP_INS || seen.has_any_in(DROP_IN_FOLDER))
}

fn import_drop_ins(config: &mut Value) {
    if imports(config).all(|path| path != DROP_INS) {
        config["imports"] = imports(config).cloned().chain([DROP_INS.into()]).collect();
    }
}

/// The format that the file keeps, or gets if it has none. `base` is what Keelson starts from.
fn format_number(own: &Value, base: &Value, current: &Value, version: &Version) -> Result<u64> {
    let [found, now] = [base, current].map(|config| config["version"].as_u64().filter(|number| *number > 1));
    let suited = latest_for(version, [base, own]);
    let kept = match (found, now) {
        (None | Some(3), Some(4)) => suited.max(found.unwrap_or(2)),
        _ => found.or(now).unwrap_or(suited),
    };
    let number = own["version"].as_u64().unwrap_or(kept);
    if base["plugins"].as_object().is_some_and(|it| !it.is_empty()) && found.is_none_or(|it| (it > 2) != (number > 2)) {
        return Err(Error::refused(format!("{CONFIG} is not in format {number}"))
            .with_fix("convert it with `containerd config migrate`, or remove it"));
    }
    Ok(number)
}

/// Adds the configuration to the survey, if it must change. `version` is that of the containerd that will read it.
pub(super) fn configure(
    cluster: &Cluster,
    node: &Node,
    seen: Seen,
    version: &Version,
    survey: &mut Survey,
) -> Result<()> {
    let (provision, own) = (&cluster.inventory.provision, &cluster.containerd_settings(node));
    if !node.is_entering() && !is_own(seen) && provision.registries.is_empty() && own.is_null() {
        return Ok(());
    }
    let current = parse(seen.containerd_config.as_deref())?;
    // Starting from the original lets a setting that leaves the inventory leave the file.
    let mut config = if is_own(seen) { parse(seen.containerd_original.as_deref())? } else { current.clone() };
    let number = format_number(own, &config, &current, version)?;
    config["version"] = number.into();
    let format = if number == 2 { VERSION_2 } else { VERSION_3 };

    let is_cri = |name: &Value| name == "cri" || name == VERSION_2.runtime;
    if let Some(disabled) = config.get_mut("disabled_plugins").and_then(Value::as_array_mut) {
        disabled.retain(|name| !is_cri(name));
    }
    let cgroups = for_kubernetes(cluster, node, &format, &current, &mut config)?;
    registries::configure(cluster, &format, &current, &mut config);
    if node.is_entering() || node.rolls_out() {
        registries::avoid_lists(cluster, seen, version, &format, &mut config);
    }
    if imports(&current).any(|path| path == DROP_INS) {
        import_drop_ins(&mut config);
    }
    let with_own = |mut config: Value| {
        merge(&mut config, own);
        config
    };
    if with_own(config.clone()) == current {
        return Ok(());
    }

    registries::avoid_lists(cluster, seen, version, &format, &mut config);
    // A file that changes anyway is made ready for drop-ins. containerd refuses one of a later format than the file's,
    // and 1.x lets one replace a plugin's whole table.
    if number == 3 && own["version"].is_null() {
        config["version"] = latest_for(version, [&config, own]).max(3).into();
    }
    if version.major > 1 && config["version"] == latest(version) {
        import_drop_ins(&mut config);
    }
    let config = with_own(config);

    if current["disabled_plugins"].as_array().is_some_and(|names| names.iter().any(is_cri)) {
        survey.need("cri-plugin-disabled", "enable containerd's CRI plugin");
    }
    // An imported file may have the setting.
    if cgroups && !imports_any(&current, seen) {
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
    let (programs, folders) = (["cni", "bin_dir"], ["cni", "bin_dirs"]);
    let now = |plugin: &str, path: &[&str]| get(current, plugin, path).clone();
    let systemd = cluster.current.kubelet["cgroupDriver"] != "cgroupfs";
    let changes = node.is_entering() && now(format.runtime, &cgroups).as_bool().unwrap_or(false) != systemd;

    let mut settings = [
        (format.runtime, &kind[..], now(format.runtime, &kind)),
        (format.runtime, &cgroups[..], now(format.runtime, &cgroups)),
        (format.runtime, &programs[..], now(format.runtime, &programs)),
        (format.runtime, &folders[..], now(format.runtime, &folders)),
        (format.images, format.sandbox, now(format.images, format.sandbox)),
    ];
    if node.is_entering() {
        let [(.., kind), (.., cgroups), (.., programs), (.., folders), (.., sandbox)] = &mut settings;
        if changes {
            *cgroups = systemd.into();
            // containerd 1.x forgets the default of a table that is mentioned.
            *kind = kind.as_str().unwrap_or("io.containerd.runc.v2").into();
        }
        // Debian's package points this at a folder in which pod networks do not install their plugins.
        if programs.as_str().is_some_and(|folder| !folder.is_empty()) {
            *programs = CNI_PROGRAMS.into();
        }
        if let Some(folders) = folders.as_array_mut().filter(|it| !it.is_empty() && !it.contains(&CNI_PROGRAMS.into()))
        {
            folders.insert(0, CNI_PROGRAMS.into());
        }
        *sandbox = images::sandbox(cluster)?.into();
    }
    for (plugin, path, value) in settings.into_iter().filter(|(.., value)| !value.is_null()) {
        set(config, plugin, path, value);
    }
    Ok(changes)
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::facts::HostFacts;

    #[test]
    fn a_released_config_is_known_as_keelsons() {
        let is_known = |text: &str| is_own(Seen(&HostFacts::parse(&format!("\x1e{CONFIG}\n{text}\x1eend\n")).unwrap()));
        let text = crate::testing::released::text("containerd.toml");
        assert!(is_known(&text));
        assert!(!is_known(text.split_once('\n').unwrap().1));
    }
}
