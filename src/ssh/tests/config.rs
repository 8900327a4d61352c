use std::path::Path;

use tempfile::TempDir;

use crate::inventory::Ssh;
use crate::ssh::config::Config;
use crate::ssh::local::Local;
use crate::ssh::target::{Target, Via};
use crate::ssh::testing;

fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text.replace("@DIR@", folder.path().to_str().unwrap())).unwrap();
    }
    folder
}

async fn resolve(local: &Local, file: Option<&Path>, host: &str) -> crate::error::Result<Target> {
    let options = Config::load(local, file)?.options(local, host, &Ssh::default()).await?;
    Target::new(local, host, &Ssh::default(), &options)
}

const CONFIG: &str = r#"
Include @DIR@/conf.d/*.conf @DIR@/absent
Host cp? !cp3 Mixed
    HostName=%h.Example.test
    User = admin  # a comment
    IdentityFile "@DIR@/my key"
    ProxyCommand socat - "TCP:%h:%p" # 100%% %r %n
    ProxyJump ignored
Host cp* w1
    user other
    PORT 2222
    ProxyJump a@one:2200,[::1]:2201
    ConnectTimeout 1m5s
    Include @DIR@/nested
    HostKeyAlias Shared
    UnknownToKeelson yes
Host direct
    ProxyJump none
    StrictHostKeyChecking accept-new
Host *
    ProxyCommand fallback %h
    IdentityFile @DIR@/%r.key
    IdentityAgent none
    UserKnownHostsFile "@DIR@/known %h" @DIR@/second
    GlobalKnownHostsFile @DIR@/global
"#;

#[tokio::test]
async fn what_openssh_makes_of_the_config_is_what_counts() {
    let folder = folder(&[
        ("config", &format!("IgnoreUnknown UnknownToKeelson\n{CONFIG}")),
        ("conf.d/2.conf", "Host w1\nPort 2\nHostName 2001:db8::1\n"),
        ("conf.d/1.conf", "Host w1\nPort 1\nHost none\n"),
        ("nested", "IdentitiesOnly yes\nHost cp2 direct\nStrictHostKeyChecking yes\n"),
        ("my key", ""),
        ("admin.key", ""),
    ]);
    let (local, file) = (testing::local(folder.path()), folder.path().join("config"));
    let w1 = resolve(&local, Some(&file), "w1").await.unwrap();
    assert_eq!((w1.to_string(), w1.deadline.as_secs(), w1.identities_only), ("[2001:db8::1]:1".to_owned(), 65, true));
    assert_eq!(w1.known_hosts, ["known 2001:db8::1", "second"].map(|name| folder.path().join(name)));
    let cp1 = resolve(&local, Some(&file), "cp1").await.unwrap();
    assert_eq!(cp1.via, Via::Command(r#"socat - "TCP:cp1.example.test:2222" # 100% admin cp1"#.into()));
    assert_eq!(cp1.identity_files, ["my key", "admin.key"].map(|name| folder.path().join(name)));
}

#[tokio::test]
async fn a_config_needs_openssh_and_a_moved_home_is_followed() {
    let text = "Match host db user root\nPort 1\nHost *\nPort 2\n";
    let folder = folder(&[("config", text), ("home/.ssh/config", "Port 3")]);
    let (local, file) = (testing::local(folder.path()), folder.path().join("config"));
    assert_eq!(resolve(&local, Some(&file), "db").await.unwrap().port, 1);
    assert_eq!(resolve(&local, Some(&file), "web").await.unwrap().port, 2);
    let at_home = resolve(&local, None, "db").await.unwrap();
    assert_eq!((at_home.port, &at_home.known_hosts[0]), (3, &folder.path().join("home/.ssh/known_hosts")));

    // The system's file counts as well, and files that only look like the default are kept.
    let system = "Port 4\nUserKnownHostsFile /srv/ops/.ssh/known_hosts /srv/ops/.ssh/known_hosts2";
    std::fs::create_dir_all(&local.system).unwrap();
    std::fs::write(local.system.join("ssh_config"), system).unwrap();
    let both = resolve(&local, None, "db").await.unwrap();
    assert_eq!((both.port, &*both.known_hosts[0]), (3, Path::new("/srv/ops/.ssh/known_hosts")));

    let local = Local { ssh: folder.path().join("absent"), ..local };
    assert!(resolve(&local, Some(&file), "db").await.unwrap_err().message.contains("is not installed"));
    assert_eq!(resolve(&local, Some(Path::new("/dev/null")), "db").await.unwrap().port, 22);
    assert!(resolve(&local, Some(folder.path()), "db").await.unwrap_err().message.contains("must be a file"));
}

#[tokio::test]
async fn a_bad_config_says_what_and_where() {
    for (text, words) in [
        ("\nPort 99999", "config line 2"),
        ("User", "config line 1"),
        ("ProxyCommand nc %z", "unknown % token"),
        ("ConnectTimeout soon", "config line 1"),
        ("IdentityFile ${KEELSON_NOT_SET}/key", "KEELSON_NOT_SET, which is not set"),
    ] {
        let folder = folder(&[("config", text)]);
        let error =
            resolve(&testing::local(folder.path()), Some(&folder.path().join("config")), "a").await.unwrap_err();
        assert!(error.report().contains(words), "{}", error.report());
    }
}
