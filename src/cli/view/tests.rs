use std::os::unix::fs::PermissionsExt;

use serde_json::Value;
use tempfile::TempDir;

use super::*;
use crate::engine::tests::{run, step};
use crate::engine::{Step, StepContext, Through, Wait};

#[derive(Clone, Default)]
struct Captured {
    data: Arc<Mutex<Vec<String>>>,
    progress: Arc<Mutex<Vec<String>>>,
}

impl Screen for Captured {
    fn data(&self, line: &str) {
        self.data.lock().unwrap().push(line.to_owned());
    }

    fn progress(&self, line: &str) {
        self.progress.lock().unwrap().push(console::strip_ansi_codes(line).into_owned());
    }

    fn live(&self) -> Option<ProgressBar> {
        None
    }
}

const MARKUP: &str = "<script>alert('x')</script>\"</pre>";

/// Runs a step that talks and one that fails. Tracing reaches every view, so each test names a host of its own.
async fn shown(host: &str, format: Format, verbose: bool) -> (Arc<View>, Captured, TempDir) {
    let (screen, folder) = (Captured::default(), TempDir::new().unwrap());
    let view = View::on(Box::new(screen.clone()), format, verbose);
    view.report_to(&folder.path().join("new/report.html"), MARKUP).unwrap();
    StepContext::detached("observe", view.clone()).waiting("the hosts");
    let steps = vec![step(&format!("a/talk@{host}"), &[]), step(&format!("a/fail@{host}"), &[0])];
    view.start(&Graph::new(steps.clone()).unwrap(), &folder.path().join("logs")).unwrap();
    view.initial_rotation(host, "front", false);
    let report = run(steps, view.clone(), |index, context| async move {
        context.output(MARKUP);
        if index == 1 {
            let error = Error::failed(format!("broke \x1b[2J{MARKUP}")).with_cause("lb-hairpin", "a loop");
            return Err(error.with_fix("open the port"));
        }
        tracing::debug!(code = 0, "ran kubeadm --token abcdef.0123456789abcdef");
        tracing::debug!(target: "russh", "a packet");
        for line in ["\x1b]0;title\x07hello", "-----BEGIN PRIVATE KEY-----", "S0VZ", "-----END PRIVATE KEY-----"] {
            context.output(line);
        }
        context.rotation("front", true);
        Ok(Outcome::Changed)
    });
    view.finish(1, Some(&report.await.failed[0].1));
    (view, screen, folder)
}

#[tokio::test]
async fn json_is_one_event_a_line_and_ends_with_run_finished() {
    let (view, screen, _folder) = shown("json", Format::Json, false).await;
    StepContext::detached("late", view).warn("too late");
    let events: Vec<Value> = screen.data.lock().unwrap().iter().map(|line| line.parse().unwrap()).collect();
    let names: Vec<_> = events.iter().map(|event| event["event"].as_str().unwrap()).collect();
    assert_eq!(
        names,
        ["step-waiting", "step-started", "rotation", "step-finished", "step-started", "step-failed", "run-finished"]
    );
    assert!(events.iter().all(|event| event["time"].as_str().unwrap().parse::<Timestamp>().is_ok()));
    assert_eq!(events[5]["step"], "a/fail@json");
    assert_eq!(events[5]["error"]["cause"]["id"], "lb-hairpin");
    assert_eq!((&events[6]["exitCode"], &events[6]["error"]), (&1.into(), &events[5]["error"]));
    let progress = screen.progress.lock().unwrap().join("\n");
    assert!(progress.contains("done   a/talk@json") && progress.contains("critical path"), "{progress}");
    assert!(!progress.contains("hello"), "{progress}");
}

#[tokio::test]
async fn output_and_traces_reach_the_log_and_a_verbose_terminal_scrubbed() {
    let (view, screen, _folder) = shown("log", Format::Text, true).await;
    let path = view.log_path("a/talk@log");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(screen.data.lock().unwrap().is_empty());
    for text in [std::fs::read_to_string(path).unwrap(), screen.progress.lock().unwrap().join("\n")] {
        assert!(text.contains("hello") && text.contains("# ran kubeadm --token abcdef.[hidden] code=0"), "{text}");
        assert!(
            !["S0VZ", "0123456789abcdef", "\x1b", "\x07", "a packet"].iter().any(|bad| text.contains(bad)),
            "{text}"
        );
    }
    assert!(!std::fs::read_to_string(view.log_path("a/fail@log")).unwrap().contains("kubeadm"));
}

#[tokio::test]
async fn the_report_shows_the_diagnosis_and_keeps_output_as_text() {
    let (_, _, folder) = shown("report", Format::Text, false).await;
    let html = std::fs::read_to_string(folder.path().join("new/report.html")).unwrap();
    assert!(!html.contains("<script") && !html.contains("\"</pre>"));
    let escaped = "<pre>&lt;script&gt;alert(&#39;x&#39;)&lt;/script&gt;&quot;&lt;/pre&gt;</pre>";
    for part in [escaped, "a loop (lb-hairpin)", "open the port", "bar failed critical", "span out", "span in"] {
        assert_eq!(html.matches(part).count(), 1, "{part}");
    }
}

#[test]
fn a_run_without_steps_still_has_a_report() {
    let (view, folder) = (View::on(Box::new(Captured::default()), Format::Text, false), TempDir::new().unwrap());
    view.report_to(&folder.path().join("report.html"), "empty").unwrap();
    view.finish(4, Some(&Error::refused("held by someone")));
    let html = std::fs::read_to_string(folder.path().join("report.html")).unwrap();
    assert!(html.contains("No step ran") && html.contains("held by someone"));
}

#[test]
fn a_report_that_cannot_be_written_in_the_end_is_a_warning() {
    let (screen, folder) = (Captured::default(), TempDir::new().unwrap());
    let (view, path) = (View::on(Box::new(screen.clone()), Format::Text, false), folder.path().join("report.html"));
    view.report_to(&path, "blocked").unwrap();
    std::fs::create_dir(path).unwrap();
    view.finish(0, None);
    assert!(screen.progress.lock().unwrap()[0].starts_with("warning: cannot write"));
}

#[tokio::test]
async fn many_hosts_without_a_terminal_get_totals_and_the_first_failures() {
    let (screen, folder) = (Captured::default(), TempDir::new().unwrap());
    let view = View::on(Box::new(screen.clone()), Format::Json, false);
    let steps: Vec<_> = (0..300).map(|host| step(&format!("crowd/join@w{host}"), &[])).collect();
    view.start(&Graph::new(steps.clone()).unwrap(), folder.path()).unwrap();
    let work =
        |index, _| async move { if index < 100 { Err(Error::failed("no mirror")) } else { Ok(Outcome::Changed) } };
    run(steps, view.clone(), work).await;
    let bar = view.state().live.clone().unwrap();
    assert!(view.redraw(&bar));
    view.finish(1, None);
    assert!(!view.redraw(&bar));

    let lines = screen.progress.lock().unwrap();
    let count = |text| lines.iter().filter(|line| line.contains(text)).count();
    assert_eq!([count("no mirror"), count(" start "), count(" done   ")], [FAILURES_SHOWN, 0, 0], "{lines:#?}");
    assert!(count("200/300 steps and 200/300 hosts done, 100 failed") >= 2, "{lines:#?}");
    assert_eq!(screen.data.lock().unwrap().len(), 601);
}

#[test]
fn every_id_has_a_log_of_its_own_inside_the_folder() {
    let folder = TempDir::new().unwrap();
    let mut logs = Logs::create(folder.path()).unwrap();
    let long = "é".repeat(300);
    let ids = ["a/b@h", "a_b@h", "../x@h", "/x@h", "..", "a\0\n@h", &format!("{long}1"), &format!("{long}2")];
    assert!(ids.iter().all(|id| logs.append(id, Timestamp::now(), "text").is_none()));
    assert_eq!(folder.path().read_dir().unwrap().count(), ids.len());

    drop(folder);
    assert!(logs.append("a@h", Timestamp::now(), "text").unwrap().contains("the logs will be incomplete"));
    assert_eq!(logs.append("a@h", Timestamp::now(), "text"), None);
}

fn planned(steps: Vec<Step>) -> Timeline {
    let mut timeline = Timeline::default();
    timeline.plan(&Graph::new(steps).unwrap());
    timeline
}

fn begin(timeline: &mut Timeline, id: &str, second: u64, after: Option<(&str, Through)>) {
    let waited_for = after.map(|(step, through)| Wait { step: step.to_owned(), through });
    let what = What::StepStarted { host: timeline.host_of(id).to_owned(), summary: "work".to_owned(), waited_for };
    timeline.apply(id, &what, Duration::from_secs(second));
}

fn end(timeline: &mut Timeline, id: &str, second: u64) {
    timeline.apply(id, &What::StepFinished { outcome: Outcome::Changed }, Duration::from_secs(second));
}

/// Ten seconds in: `join@cp2` has just started, and `join@cp3` waits for its lock.
fn joining() -> Timeline {
    let join = |id| Step { lock: Some("etcd".to_owned()), ..step(id, &[0]) };
    let mut timeline = planned(vec![step("init@cp1", &[]), join("join@cp2"), join("join@cp3"), step("add@w1", &[1])]);
    begin(&mut timeline, "init@cp1", 0, None);
    end(&mut timeline, "init@cp1", 10);
    begin(&mut timeline, "join@cp2", 10, Some(("init@cp1", Through::Edge)));
    timeline
}

#[test]
fn the_critical_path_counts_a_lock_until_its_release() {
    let mut timeline = joining();
    begin(&mut timeline, "join@cp3", 13, Some(("join@cp2", Through::Lock)));
    end(&mut timeline, "join@cp2", 25);
    begin(&mut timeline, "add@w1", 25, Some(("join@cp2", Through::Edge)));
    end(&mut timeline, "add@w1", 26);
    end(&mut timeline, "join@cp3", 28);
    let last = "  15.0s join@cp3, after waiting for the lock etcd";
    assert_eq!(timeline.critical_summary(), ["critical path, 28.0s:", "  10.0s init@cp1", "   3.0s join@cp2", last]);
}

#[test]
fn the_critical_path_of_a_run_that_was_left_ends_with_the_step_that_hung() {
    let mut timeline = joining();
    timeline.apply("", &What::RunFinished { exit_code: 130, error: None }, Duration::from_secs(50));
    assert_eq!(timeline.critical_summary(), ["critical path, 50.0s:", "  10.0s init@cp1", "  40.0s join@cp2"]);
}

fn board(timeline: &Timeline, second: u64) -> Vec<String> {
    let board = board::draw(timeline, Duration::from_secs(second), 40, 60);
    console::strip_ansi_codes(&board).lines().map(str::to_owned).collect()
}

#[test]
fn the_board_says_what_each_host_waits_for() {
    let mut timeline = joining();
    let awaited = "etcd to promote the learner to a voter".to_owned();
    timeline.apply("join@cp2", &What::StepWaiting { awaited }, Duration::ZERO);
    let expected = [
        "  12.0s 1/4 steps and 1/4 hosts done, 1 running",
        "  cp1   1/1         done",
        "  cp2   0/1    2.0s join: waiting for etcd to promote th...",
        "  cp3   0/1         join waits for the lock etcd",
        "  w1    0/1         add waits for join@cp2",
    ];
    assert_eq!(board(&timeline, 12), expected);
}

#[test]
fn with_many_hosts_the_board_shows_totals_and_the_slowest() {
    let mut timeline = planned((0..300).map(|host| step(&format!("join@w{host}"), &[])).collect());
    (0..50).for_each(|host| begin(&mut timeline, &format!("join@w{host}"), host, None));
    end(&mut timeline, "join@w0", 55);
    let lines = board(&timeline, 70);
    assert_eq!(lines[..2], ["  1m10s 1/300 steps and 1/300 hosts done, 49 running", "  1m09s join@w1: work"]);
    assert_eq!(lines.len(), 6);
}
