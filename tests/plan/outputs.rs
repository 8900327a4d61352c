//! The files that commands write where the user says.

use std::os::unix::fs::{FileTypeExt, PermissionsExt};

use super::*;

const WRITERS: [&str; 5] =
    ["apply --yes --report", "certs renew --yes --report", "plan --offline --out", "doctor --bundle", "bundle --out"];

#[test]
fn no_output_replaces_a_file_of_another_kind() {
    // Nothing listens at the mirror, should a refusal not come.
    let site = Site::new(&format!("{CLUSTER}artifacts: {{mirror: 'http://127.0.0.1:PORT'}}\n"));
    site.write("terraform.tfstate", "{\"version\": 4, \"serial\": 1}");
    site.write("folder/file", "");
    let before = ["cluster.yaml", "terraform.tfstate"].map(|name| site.read(name));
    for writer in WRITERS {
        site.keelson(&format!("{writer} cluster.yaml")).exits(2).says("delete that file first");
        site.keelson(&format!("{writer} terraform.tfstate")).exits(2).says("delete that file first");
        site.keelson(&format!("{writer} folder")).exits(2).says("it is a folder");
        site.keelson(&format!("{writer} folder/file/below")).exits(2).says("Not a directory");
    }
    assert_eq!(["cluster.yaml", "terraform.tfstate"].map(|name| site.read(name)), before);
}

#[test]
fn an_output_replaces_an_empty_file_and_then_its_own() {
    let site = Site::new(CLUSTER);
    for (words, code) in [("apply --yes --report a", 5), ("plan --offline --out b", 0), ("doctor --bundle c", 1)] {
        let name = words.rsplit(' ').next().unwrap();
        site.write(name, "");
        for _ in 0..2 {
            std::fs::set_permissions(site.path(name), PermissionsExt::from_mode(0o644)).unwrap();
            site.keelson(words).exits(code);
            let written = site.path(name).metadata().unwrap();
            assert!(written.len() > 0 && written.permissions().mode() & 0o777 == 0o600, "{words}");
        }
    }
    site.keelson("apply --yes --plan b --report b").exits(2).says("no report");
}

#[test]
fn a_pipe_is_written_to_and_stays_a_pipe() {
    let site = Site::new(CLUSTER);
    let pipe = site.path("pipe");
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let reader = std::thread::spawn(move || std::fs::read_to_string(pipe).unwrap());
    site.keelson("plan --offline --out pipe").exits(0);
    assert!(site.path("pipe").metadata().unwrap().file_type().is_fifo());
    assert_eq!(serde_json::from_str::<Value>(&reader.join().unwrap()).unwrap()["cluster"], "prod");
}
