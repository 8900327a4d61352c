use super::*;

/// The logs in a folder of `tests/explain`, each with the start of its name: for a failure, that is its cause.
fn fixtures(folder: &str) -> Vec<(String, String)> {
    let entries = std::fs::read_dir(format!("{}/tests/explain/{folder}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let read = |path: std::path::PathBuf| {
        (path.file_prefix().unwrap().to_str().unwrap().to_owned(), std::fs::read_to_string(path).unwrap())
    };
    entries.map(|entry| read(entry.unwrap().path())).collect()
}

fn ids(log: impl AsRef<[u8]>) -> Vec<&'static str> {
    explain(log.as_ref()).unwrap().iter().map(|finding| finding.id).collect()
}

/// Checks that every failure still gets its cause first, and every healthy log none, after `disguise`.
fn sees_through<T: AsRef<[u8]>>(disguise: impl Fn(&str) -> T) {
    let failed = fixtures("failed").into_iter().map(|(cause, log)| (Some(cause), log));
    let healthy = fixtures("healthy").into_iter().map(|(_, log)| (None, log));
    let misses: Vec<_> = failed
        .chain(healthy)
        .map(|(cause, log)| (cause, ids(disguise(&log))))
        .filter(|(cause, found)| found.first().copied() != cause.as_deref())
        .collect();
    assert!(misses.is_empty(), "{misses:?}");
}

fn each_line(log: &str, change: impl Fn(&str) -> String) -> String {
    log.lines().map(|line| change(line) + "\n").collect()
}

fn cut_at(width: usize, log: &str) -> String {
    each_line(log, |line| line.as_bytes().chunks(width).map(String::from_utf8_lossy).collect::<Vec<_>>().join("\n"))
}

#[test]
fn every_cause_with_signatures_has_a_log() {
    let logs = fixtures("failed");
    for cause in catalogue::all().filter(|cause| !cause.signatures.is_empty()) {
        assert!(logs.iter().any(|(id, _)| *id == cause.id), "{} has none", cause.id);
    }
}

#[test]
fn reads_plain_logs() {
    sees_through(str::to_owned);
}

#[test]
fn reads_colours_prefixes_and_crlf() {
    sees_through(|log| {
        each_line(log, |line| format!("Mar 03 10:53:00 cp1 sh[7]: {}\r", line.replace(' ', "\x1b[0m \x1b[1;31m")))
    });
}

#[test]
fn reads_lines_cut_at_a_fixed_width() {
    for width in [61, 80] {
        sees_through(|log| cut_at(width, log));
    }
}

#[test]
fn reads_lines_wrapped_between_words() {
    let words = regex::Regex::new(r"(.{40,72}|\S{73,}) ").unwrap();
    sees_through(|log| words.replace_all(log, "$1\n").into_owned());
}

#[test]
fn reads_ansible_output() {
    let failed = |result: serde_json::Value| format!("changed: [cp1] => {result}");
    sees_through(|log| failed(serde_json::json!({"stderr": log.replace(' ', "\x1b[0m ")})));
    sees_through(|log| failed(serde_json::json!({"msg": serde_json::json!({"stderr": log}).to_string()})));
}

#[test]
fn reads_utf16_in_either_order() {
    let log = "\u{276f} [ERROR Swap]: swap \u{2260} off\r\n";
    for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let encoded: Vec<u8> = format!("\u{feff}{log}").encode_utf16().flat_map(bytes).collect();
        assert_eq!(explain(&encoded[..]).unwrap()[0].evidence, log.trim());
    }
}

#[test]
fn reads_past_invalid_bytes() {
    assert_eq!(ids(b"\xc3\x28\x00\xff\n[ERROR \xf0Swap]: \xfe on"), ["swap-enabled"]);
}

#[test]
fn finds_a_message_wherever_an_enormous_line_is_cut() {
    for before in [16 * 1024 - 6, 256 * 1024 - 70, 256 * 1024 - 6, 1200 * 1024] {
        let log = format!("{}[ERROR\x1b[0m Swap]{}", "x".repeat(before), "\u{e9}".repeat(20_000));
        let evidence = &explain(log.as_bytes()).unwrap()[0].evidence;
        assert!(evidence.contains("[ERROR Swap]") && evidence.len() < 500, "{evidence}");
    }
}

#[test]
fn a_proof_silences_the_noise_that_follows_from_it() {
    let noise = "E0303 10:00:00.1 dial tcp 203.0.113.11:6443: connect: connection refused\n".repeat(50);
    assert!(ids(&noise).len() >= 3);
    assert_eq!(
        ids(format!("{noise}E0303 10:00:01.1 running with swap on is not supported\n{noise}")),
        ["swap-enabled"]
    );
}

#[test]
fn success_cancels_only_the_passing_errors_before_it() {
    let refused = "dial tcp 203.0.113.11:6443: connect: connection refused\n";
    let registered = "I0303 10:00:05.1 \"Successfully registered node\"\n";
    assert!(ids(format!("{refused}{registered}")).is_empty());
    assert_eq!(ids(format!("{refused}{registered}{refused}")), ids(refused));
    assert_eq!(ids(format!("error execution phase preflight: {refused}{registered}")), ids(refused));
}

#[test]
fn evidence_hides_a_token_even_when_it_is_wrapped() {
    let log = "error execution phase preflight: could not find a JWS signature for k33lsn.0123456789abcdef here";
    for width in [80, 200] {
        let evidence = &explain(cut_at(width, log).as_bytes()).unwrap()[0].evidence;
        assert!(evidence.ends_with("k33lsn.[hidden] here"), "{evidence}");
    }
}
