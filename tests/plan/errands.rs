//! What `certs`, `etcd` and `reset` refuse before they dial a host, and with hosts that do not answer.

use super::*;

#[test]
fn destroying_data_needs_the_clusters_name() {
    let site = Site::new(CLUSTER);
    for words in ["reset --yes", "etcd restore backup.tar --yes"] {
        site.keelson(words).exits(2).says("--confirm prod");
        site.keelson(&format!("{words} --confirm test")).exits(2).says("not \"test\"");
    }
    site.keelson("reset --node w9 --confirm prod --yes").exits(2).says("no node \"w9\"");
    site.keelson("reset --confirm prod --yes").exits(6).says("cp1, cp2, cp3, w1");
    site.keelson("certs renew --yes").exits(5).says("0 of 3 control-plane hosts");
}

#[test]
fn a_backup_that_cannot_be_made_leaves_no_file() {
    let site = Site::new(CLUSTER);
    site.write("old.tar", "kept");
    site.keelson("etcd backup --out old.tar").exits(2).says("replaces nothing");
    assert_eq!(site.read("old.tar"), "kept");
    site.keelson("etcd backup --out nowhere/new.tar").exits(2).says("no folder");
    site.keelson("etcd backup --out new.tar --passphrase-env UNSET").exits(2).says("not set");
    let run = site.keelson("etcd backup --out new.tar --recipient AGE-SECRET-KEY-1QQQ").exits(2).says("public key");
    assert!(!run.err.contains("1QQQ"));
    site.keelson("etcd backup --out new.tar").exits(5).says("no control-plane host that answers");
    assert!(!site.path("new.tar").exists());
}

#[test]
fn a_backup_goes_to_a_private_folder_of_the_state_folder_by_default() {
    use std::os::unix::fs::PermissionsExt;
    let site = Site::new(CLUSTER);
    site.keelson("etcd backup").exits(5).says("no control-plane host that answers");
    assert_eq!(site.path(".keelson/prod/backups").metadata().unwrap().permissions().mode() & 0o777, 0o700);
    assert!(site.read(".keelson/prod/.gitignore").ends_with("\n*\n"));
}

#[test]
fn a_file_that_is_no_backup_is_refused() {
    let site = Site::new(CLUSTER);
    site.keelson("etcd restore missing.tar --confirm prod --yes").exits(2).says("missing.tar");
    site.keelson("etcd restore cluster.yaml --confirm prod --yes").exits(5).says("is no backup");
}
